---What the server may do to a file buffer: edit it, save it, and have it read again. None asks a question.
local documents = require("codemeld.documents")
local ui = require("codemeld.ui")
local api = vim.api
local M = {}

local function end_undo_step()
  vim.cmd("let &l:undolevels = &l:undolevels")
end

---Runs `work` in the buffer. The server has checked the file's permissions, so 'readonly' has no say.
local function within(buf, work)
  local readonly = vim.bo[buf].readonly
  vim.bo[buf].readonly = false
  local ok = pcall(api.nvim_buf_call, buf, work)
  vim.bo[buf].readonly = readonly
  return ok
end

---@return codemeld.Document?
local function at_version(uri, version)
  documents.flush()
  local document = documents.find(uri)
  return document and document.version == version and document or nil
end

local function splice(buf, edits)
  -- An edit can add or remove the final line feed, so for a moment that becomes a line of its own.
  local reaches_end = edits[#edits].range["end"].line >= api.nvim_buf_line_count(buf) - 1
  if reaches_end and vim.bo[buf].endofline and not documents.is_empty(buf) then
    api.nvim_buf_set_lines(buf, -1, -1, true, { "" })
  end
  for index = #edits, 1, -1 do
    local from, to = edits[index].range.start, edits[index].range["end"]
    local lines = vim.split(edits[index].newText, "\n", { plain = true })
    api.nvim_buf_set_text(buf, from.line, from.character, to.line, to.character, lines)
  end
  if reaches_end then
    local ended = api.nvim_buf_get_lines(buf, -2, -1, true)[1] == ""
    vim.bo[buf].endofline = ended
    if ended then
      api.nvim_buf_set_lines(buf, -2, -1, true, {})
    end
  end
end

---Answers `workspace/applyEdit`.
function M.apply(params)
  local change = params.edit.documentChanges[1]
  local document = at_version(change.textDocument.uri, change.textDocument.version)
  local applied = document ~= nil
    and within(document.buf, function()
      end_undo_step()
      splice(document.buf, change.edits)
      end_undo_step()
    end)
  documents.flush()
  return { applied = applied }
end

---Reads the file again if it changed and the buffer did not. Neovim's own check would ask.
---@param document codemeld.Document
local function catch_up(document)
  local buf, outdated = document.buf, false
  local path = api.nvim_buf_get_name(buf)
  if not document.on_disk and vim.uv.fs_stat(path) then
    outdated = vim.bo[buf].modified or not within(buf, function()
      vim.cmd("silent edit!")
    end)
  elseif document.on_disk then
    local hook = ui.on("FileChangedShell", { buffer = buf }, function()
      outdated = vim.v.fcs_reason == "conflict"
      vim.v.fcs_choice = vim.v.fcs_reason == "changed" and "edit" or ""
    end)
    pcall(vim.cmd, "silent checktime " .. buf)
    pcall(api.nvim_del_autocmd, hook)
  end
  if outdated and not document.outdated then
    document.outdated = true
    ui.announce(vim.fs.basename(path) .. " changed on disk; your unsaved text is kept", true)
  end
end

function M.refresh()
  vim.tbl_map(catch_up, vim.tbl_values(documents.open))
  documents.flush()
end

---Answers `codemeld/save`. No autocommand runs, so no formatter does.
function M.save(params)
  local document = at_version(params.uri, params.version)
  if document then
    catch_up(document)
  end
  if not document or document.outdated or document ~= at_version(params.uri, params.version) then
    return { done = false }
  end
  local buf = document.buf
  local path = api.nvim_buf_get_name(buf)
  local compressed = vim.fn.exists("#gzip#BufWritePost#*." .. vim.fn.fnamemodify(path, ":e")) == 1
  if compressed or (vim.uv.fs_stat(path) and vim.fn.filewritable(path) ~= 1) then
    return { done = false }
  end
  local fixes = vim.bo[buf].fixendofline
  vim.bo[buf].fixendofline = false
  local done = within(buf, function()
    vim.cmd("silent noautocmd lockmarks write! ++p")
  end)
  vim.bo[buf].fixendofline = fixes
  if done then
    documents.written(document)
    require("codemeld.language").saved(buf)
  end
  return { done = done }
end

return M
