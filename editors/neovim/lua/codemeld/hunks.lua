---A file under review is fixed stretches of lines with a hunk between each two. Whatever the user does to the
---proposal, with `do`, undo or plain typing, the answer for each hunk is read back from its text.
local M = {}

---@class codemeld.Hunk
---@field id integer
---@field line integer
---@field old string[]
---@field new string[]
---@field conflict? boolean

---@class codemeld.Layout
---@field hunks codemeld.Hunk[]
---@field gaps string[][] One more than there are hunks

---@param lines string[] The file as it is now
---@param hunks codemeld.Hunk[]
---@param applied? boolean The file has each hunk's `new` lines already
---@return codemeld.Layout
function M.layout(lines, hunks, applied)
  local layout, at = { hunks = {}, gaps = {} }, 1
  for _, hunk in ipairs(hunks) do
    if not hunk.conflict then
      table.insert(layout.hunks, hunk)
      table.insert(layout.gaps, vim.list_slice(lines, at, hunk.line - 1))
      at = hunk.line + #(applied and hunk.new or hunk.old)
    end
  end
  table.insert(layout.gaps, vim.list_slice(lines, at))
  return layout
end

---@param layout codemeld.Layout
---@param version fun(hunk: codemeld.Hunk): string[]
---@return string[]
function M.join(layout, version)
  local lines = vim.list_slice(layout.gaps[1])
  for index, hunk in ipairs(layout.hunks) do
    vim.list_extend(vim.list_extend(lines, version(hunk)), layout.gaps[index + 1])
  end
  return lines
end

local function has(lines, at, wanted)
  for index, line in ipairs(wanted) do
    if lines[at + index - 1] ~= line then
      return false
    end
  end
  return true
end

---The inverse of `join`.
---@param layout codemeld.Layout
---@param lines string[]
---@return { first: integer, length: integer }[]? places Of each hunk; nil if a fixed stretch was changed
function M.locate(layout, lines)
  local gaps, count = layout.gaps, #layout.hunks
  -- The last line on which the stretch after each hunk can begin, if those below it are to fit.
  local latest, limit = {}, #lines + 1
  for index = count, 1, -1 do
    limit = limit - #gaps[index + 1]
    while index < count and limit > 0 and not has(lines, limit, gaps[index + 1]) do
      limit = limit - 1
    end
    latest[index] = limit
  end
  if
    limit <= #gaps[1]
    or not has(lines, 1, gaps[1])
    or not has(lines, latest[count] or 1, gaps[count + 1])
  then
    return nil
  end

  local places, at = {}, #gaps[1] + 1
  for index, hunk in ipairs(layout.hunks) do
    local function fits(length)
      local stop = at + length
      return stop == latest[index]
        or (index < count and stop < latest[index] and has(lines, stop, gaps[index + 1]))
    end
    local length = 0
    for _, likely in ipairs({ hunk.old, hunk.new }) do
      length = has(lines, at, likely) and fits(#likely) and #likely or length
    end
    while not fits(length) do
      length = length + 1
    end
    places[index], at = { first = at, length = length }, at + length + #gaps[index + 1]
  end
  return at == #lines + 1 and places or nil
end

return M
