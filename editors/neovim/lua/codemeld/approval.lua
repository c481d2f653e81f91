---A floating window with all there is to know about an ask, and a key for each choice.
local asks = require("codemeld.asks")
local markdown = require("codemeld.markdown")
local ui = require("codemeld.ui")
local api = vim.api
local M = {}

local MAX_WIDTH = 100
local MOTIONS = "gwjk" -- `gg` in a long command must not grant it everywhere

local namespace = api.nvim_create_namespace("codemeld.approval")

local function key_of(choice)
  return choice.key and not MOTIONS:find(choice.key, 1, true) and choice.key or nil
end

---@return { text: string, hl?: string, upto?: integer, choice?: codemeld.Choice }[]
local function rows_of(ask)
  local rows = {}
  local function add(text, is_diff)
    for _, line in ipairs(text and ui.lines(text:gsub("\n?$", "\n\n", 1)) or {}) do
      is_diff = is_diff or (ask.solicited and line:find("^%-%-%- a/")) -- as in the preview of /undo
      table.insert(rows, { text = line, hl = is_diff and markdown.diff_colour(line) or nil })
    end
  end
  add(ask.body)
  for _, file in ipairs(ask.files or {}) do
    add(file.diff, true)
  end
  for _, choice in ipairs(ask.choices) do
    local key = " " .. (key_of(choice) or "⏎")
    table.insert(
      rows,
      { text = key .. "  " .. choice.label, hl = "CodemeldKey", upto = #key, choice = choice }
    )
    for _, line in ipairs(choice.detail and ui.lines(choice.detail) or {}) do
      table.insert(rows, { text = "    " .. line, hl = "CodemeldDim" })
    end
  end
  return rows
end

local function float(buf, title)
  local width, room = math.max(math.min(MAX_WIDTH, vim.o.columns - 6), 1), math.max(vim.o.lines - 6, 1)
  local place =
    { relative = "editor", row = 1, col = (vim.o.columns - width) / 2 - 1, width = width, height = 1 }
  local look = { style = "minimal", border = "rounded", title = " " .. title .. " " }
  local win = api.nvim_open_win(buf, true, vim.tbl_extend("error", place, look))
  ui.set(win, { wrap = true, linebreak = true, breakindent = true, foldenable = false, smoothscroll = true })
  local needed = api.nvim_win_text_height(win, {}).all
  place.height = math.min(needed, room)
  place.row = (room - place.height) / 2 + 1
  place.footer = (needed > room and " There is more below ·" or "") .. " <CR> lists the choices · q closes "
  api.nvim_win_set_config(win, place)
end

---@param ask codemeld.Ask
function M.open(ask)
  local rows = rows_of(ask)
  local buf = ui.scratch("approval", ui.pluck(rows, "text"))
  vim.bo[buf].modifiable, vim.bo[buf].bufhidden, vim.b[buf].codemeld_root =
    false, "wipe", ask.chat.server.root
  local function choose()
    local choice = rows[vim.fn.line(".")].choice
    if choice then
      asks.choose(ask, choice.id)
    else
      asks.select(ask)
    end
  end
  local dismiss = ui.bind(asks.dismiss, ask)
  local keys = { { "<CR>", "choose", choose }, { "q", "close", dismiss }, { "<Esc>", "close", dismiss } }
  for line, row in ipairs(rows) do
    api.nvim_buf_set_extmark(
      buf,
      namespace,
      line - 1,
      0,
      { end_col = row.upto or #row.text, hl_group = row.hl }
    )
    if row.choice and key_of(row.choice) then
      table.insert(keys, { row.choice.key, row.choice.label, ui.bind(asks.choose, ask, row.choice.id) })
    end
  end
  ui.map(buf, keys)
  vim.cmd.stopinsert()
  float(buf, ask.title)
  ask.leave = ui.bind(ui.wipe, buf)
end

return M
