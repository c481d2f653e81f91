local M = {}

---@class codemeld.Options
---@field command? string|string[] The program, without `serve`
---@field width? number Of the chat: columns, or below 1 a share of the screen

---@type codemeld.Options
M.options = { command = "codemeld", width = 0.4 }

local TYPES = { command = { "string", "table" }, width = { "number" } }

---Optional, and starts nothing.
---@param options? codemeld.Options
function M.setup(options)
  for name, value in pairs(options or {}) do
    if not TYPES[name] then
      error(("codemeld has no option `%s`. It has `command` and `width`."):format(name), 0)
    elseif not vim.list_contains(TYPES[name], type(value)) then
      error(("codemeld's `%s` must be a %s."):format(name, table.concat(TYPES[name], " or a ")), 0)
    end
    M.options[name] = value
  end
end

---For a status line, such as "build · sandbox off · 1 waiting". Empty until first use. It never holds a `%`.
---@return string
function M.status()
  local status = package.loaded["codemeld.status"]
  return status and status.summary() or ""
end

return M
