---The buffer that prompts are written in. The server completes `@` and `/`.
local ui = require("codemeld.ui")
local api = vim.api
local M = {}

local WAIT_MS = 2000

local namespace = api.nvim_create_namespace("codemeld.compose")

local function before_cursor()
  local line, column = unpack(api.nvim_win_get_cursor(0))
  return table.concat(api.nvim_buf_get_text(0, 0, 0, line - 1, column, {}), "\n")
end

---@param chat codemeld.Chat
---@param draft string
---@return { word: string, items: table[] }
function M.completions(chat, draft)
  local found
  chat.server:request("complete", { chat = chat.id, text = draft }, function(_, result)
    found = result or false
  end)
  vim.wait(WAIT_MS, function()
    return found ~= nil
  end, 2)
  return found or { word = "", items = {} }
end

local function menu(found)
  return vim.tbl_map(function(item)
    return { word = item.text, menu = item.detail, equal = 1 } -- the server has matched them, fuzzily
  end, found.items)
end

local offered

---For CTRL-X CTRL-O, and for completion plugins with an omnifunc source.
function M.omnifunc(finding_start)
  if finding_start == 0 then
    return menu(offered)
  end
  offered = M.completions(require("codemeld.chat").current(), before_cursor())
  return #offered.items > 0 and api.nvim_win_get_cursor(0)[2] - #offered.word or -3
end

local function complete_while_typing(chat)
  local asked
  ui.on({ "TextChangedI", "TextChangedP" }, { buffer = chat.compose }, function()
    local draft = before_cursor()
    local choosing = vim.fn.complete_info({ "selected" }).selected ~= -1
    local wanted = draft:find("^/[^\n]*$") or draft:sub(-300):find('@"?%S*$')
    if draft == asked or choosing or not wanted or not chat.server.rpc then
      asked = draft
      return
    end
    asked = draft
    chat.server:request("complete", { chat = chat.id, text = draft }, function(_, found)
      local typing = api.nvim_get_current_buf() == chat.compose and vim.fn.mode() == "i"
      if found and typing and before_cursor() == draft and (#found.items > 0 or vim.fn.pumvisible() == 1) then
        local preference = vim.o.completeopt
        vim.o.completeopt = "menuone,noselect" -- so that the menu changes nothing that is typed
        vim.fn.complete(vim.fn.col(".") - #found.word, menu(found))
        vim.o.completeopt = preference
      end
    end)
  end)
end

---@param chat codemeld.Chat
---@param selections? codemeld.Selection[] What goes with the next prompt from now on
function M.attach(chat, selections)
  chat.attached = selections or {}
  api.nvim_buf_clear_namespace(chat.compose, namespace, 0, -1)
  local labels = vim.tbl_map(function(selection)
    return { { "+ " .. selection:label(), "CodemeldDim" } }
  end, chat.attached)
  api.nvim_buf_set_extmark(chat.compose, namespace, 0, 0, { virt_lines = labels, right_gravity = false })
end

local function send(chat)
  local lines, attached = api.nvim_buf_get_lines(chat.compose, 0, -1, false), chat.attached
  local text = table.concat(lines, "\n")
  if vim.trim(text) == "" then
    return
  end
  api.nvim_buf_set_lines(chat.compose, 0, -1, false, {})
  M.attach(chat)
  chat:prompt(text, attached, function()
    if api.nvim_buf_is_loaded(chat.compose) then -- it was refused, so the draft comes back
      local typed_since = api.nvim_buf_get_lines(chat.compose, 0, -1, false)
      api.nvim_buf_set_lines(chat.compose, 0, vim.deep_equal(typed_since, { "" }) and -1 or 0, false, lines)
      M.attach(chat, attached)
    end
  end)
end

---@param chat codemeld.Chat
---@return integer buf
function M.new(chat)
  local buf = ui.scratch("compose")
  local send_draft = ui.bind(send, chat)
  chat.compose, vim.bo[buf].omnifunc = buf, "v:lua.require'codemeld.compose'.omnifunc"
  vim.keymap.set({ "n", "i" }, "<C-s>", send_draft, { buffer = buf, desc = "codemeld: send" })
  ui.map(buf, {
    { "<CR>", "send", send_draft },
    { "gx", "drop the attachments", ui.bind(M.attach, chat) },
  })
  complete_while_typing(chat)
  return buf
end

return M
