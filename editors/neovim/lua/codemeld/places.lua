---Jumping to the files and lines that commands and the model name.
local markdown = require("codemeld.markdown")
local api = vim.api
local M = {}

local function is_for_editing(win)
  local kind = vim.bo[api.nvim_win_get_buf(win)].buftype
  return kind == "" and api.nvim_win_get_config(win).relative == "" and not vim.wo[win].winfixbuf
end

function M.enter_editing_window()
  local windows = { vim.fn.win_getid(vim.fn.winnr("#")), unpack(api.nvim_tabpage_list_wins(0)) }
  local win = vim.iter(windows):find(is_for_editing)
  if win and win ~= 0 then
    api.nvim_set_current_win(win)
  else
    vim.cmd("topleft vnew")
  end
end

---Fills the quickfix list, and opens nothing. A list of the user's own stays, under `:colder`.
---@param title string
---@param problems codemeld.Problem[]
function M.list(title, problems)
  local items = vim.tbl_map(function(problem)
    local kind = problem.severity and problem.severity:sub(1, 1):upper()
    return {
      filename = problem.path,
      lnum = problem.line,
      col = problem.column,
      text = problem.message,
      type = kind,
    }
  end, problems)
  local ours = vim.fn.getqflist({ context = 0 }).context == "codemeld"
  vim.fn.setqflist(
    {},
    ours and "r" or " ",
    { title = "codemeld: " .. title, items = items, context = "codemeld" }
  )
end

---Each `path:line` in `text` whose file exists.
---@param root string
---@param text string
---@return (codemeld.Problem|{ to: integer })[]
function M.cited(root, text)
  local found = {}
  for citation, to in text:gmatch("%f[%w_./~@+-](" .. markdown.CITATION .. ")()") do
    local name, line = citation:match("(.*):(%d+)")
    local path = vim.fs.normalize(name:find("^[/~]") and name or root .. "/" .. name, { expand_env = false })
    if vim.fn.filereadable(path) == 1 then
      table.insert(
        found,
        { path = path, line = math.min(tonumber(line), 2 ^ 31 - 1), message = text, to = to }
      )
    end
  end
  return found
end

---Opens the place at or after the cursor, in a window for editing. CTRL-O returns to what that showed.
---@param chat codemeld.Chat
---@return boolean found
function M.follow(chat)
  local root, row = chat.server.root, chat.transcript.rows[vim.fn.line(".")]
  local cited = M.cited(root, row.text)
  local place = vim.iter(cited):find(function(each)
    return each.to > vim.fn.col(".")
  end) or cited[#cited] or { path = row.path or vim.fs.joinpath(root, vim.fn.expand("<cfile>")) }
  if vim.fn.filereadable(place.path) == 0 then
    return false
  end
  M.enter_editing_window()
  vim.cmd("normal! m'")
  local buf = vim.fn.bufadd(place.path) -- not :edit, which would expand what the model wrote
  vim.bo[buf].buflisted = true
  vim.cmd("hide buffer " .. buf)
  if place.line then
    vim.fn.cursor(place.line, 1)
    vim.cmd("normal! zv^")
  end
  return true
end

return M
