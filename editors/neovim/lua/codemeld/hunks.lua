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

---Depth first, trying the likely lengths before the others.
local function fill(layout, lines, index, at, found, hopeless)
  local hunk, gap = layout.hunks[index], layout.gaps[index + 1]
  if not hunk then
    return at == #lines + 1
  end
  local function fits(length)
    found[index] = { first = at, length = length }
    return at + length + #gap <= #lines + 1
      and has(lines, at + length, gap)
      and fill(layout, lines, index + 1, at + length + #gap, found, hopeless)
  end
  -- What does not fit from one line on cannot fit from a later one.
  if at >= (hopeless[index] or math.huge) then
    return false
  elseif (has(lines, at, hunk.new) and fits(#hunk.new)) or (has(lines, at, hunk.old) and fits(#hunk.old)) then
    return true
  end
  for length = 0, #lines + 1 - at - #gap do
    if fits(length) then
      return true
    end
  end
  hopeless[index] = at
  return false
end

---The inverse of `join`.
---@param layout codemeld.Layout
---@param lines string[]
---@return { first: integer, length: integer }[]? places Of each hunk; nil if a fixed stretch was changed
function M.locate(layout, lines)
  local found = {}
  return has(lines, 1, layout.gaps[1]) and fill(layout, lines, 1, #layout.gaps[1] + 1, found, {}) and found
    or nil
end

return M
