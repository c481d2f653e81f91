---Streamed Markdown as rows, and their colours. Only the lines on screen are ever looked at, so a long chat
---costs no more than a short one, and a fence left open in one reply cannot colour the next.
local api = vim.api
local M = {}

local MAX_LINE_BYTES = 4000 -- a longer line is broken, since Neovim lays out all of it at every redraw
local MAX_CODE_LINES = 400

M.CITATION = "[%w_./~@+-]*[%w_]%.%w+:%d+"

-- The pattern, its colour, and how many characters to hide at each end. An earlier match wins.
local INLINE = {
  { "`[^`]+`", "CodemeldCode", 1 },
  { "%*%*[^%s*][^*]*%*%*", "CodemeldBold", 2 },
  { "%f[%w*]%*[^%s*][^*]*%*%f[^%w*]", "CodemeldItalic", 1 },
  { "%f[%w_./~@+-]" .. M.CITATION, "CodemeldLink" },
  { "%f[%w]https?://[^%s)>]+", "CodemeldLink" },
  { "^%s*[-*+] ", "CodemeldKey" },
  { "^%s*%d+%. ", "CodemeldKey" },
}

local function classify(block, line, whole)
  local code, marker, language = block.code, line:match("^%s*(```+)%s*([^`%s]*)[^`]*$")
  if marker and (not code or (#marker >= #code.marker and language == "")) then
    if whole then
      block.code = not code and { marker = marker, language = language, lines = {} } or nil
    end
    if code then
      code.closed = true
    end
    return { text = line, hl = "CodemeldDim" }
  elseif code and whole then
    table.insert(code.lines, line)
    return { text = line, code = code, index = #code.lines }
  end
  return { text = line, code = code }
end

---@param block codemeld.Block
---@param text string
---@return integer first The first row that changed
function M.append(block, text)
  local first = math.max(#block.rows, 1)
  local unfinished = block.rows[first] and block.rows[first].text or ""
  local lines = {}
  for line in vim.gsplit(unfinished .. text, "\n", { plain = true }) do
    local at = 1
    while #line - at >= MAX_LINE_BYTES do
      local piece = line:sub(at, at + MAX_LINE_BYTES - 1)
      piece = piece:match("^.* ") or piece:match("^(.+)[^\128-\191]") or piece
      lines[#lines + 1], at = piece, at + #piece
    end
    table.insert(lines, line:sub(at))
  end
  for index, line in ipairs(lines) do
    local whole = index < #lines
    block.rows[first + index - 1] = classify(block, whole and line:gsub("\r$", "") or line, whole)
  end
  return first
end

---@param line string Of a unified diff
function M.diff_colour(line)
  return ({ ["+"] = "CodemeldAdded", ["-"] = "CodemeldRemoved", ["@"] = "CodemeldDim" })[line:sub(1, 1)]
end

---The tree-sitter captures of a finished code block, by line.
local function captures(code)
  local filetype = vim.filetype.match({ filename = "code." .. code.language }) or code.language
  local language, source =
    vim.treesitter.language.get_lang(filetype) or filetype, table.concat(code.lines, "\n")
  local root = vim.treesitter.get_string_parser(source, language):parse()[1]:root()
  local query, spans = vim.treesitter.query.get(language, "highlights"), vim.defaulttable(vim.empty_dict)
  for id, node in query:iter_captures(root, source, 0, -1) do
    local first, from, last, to = node:range()
    for line = first, last do
      table.insert(
        spans[line + 1],
        { line == first and from or 0, line == last and to, "@" .. query.captures[id] }
      )
    end
  end
  return spans
end

local namespace = api.nvim_create_namespace("codemeld.markdown")

---@type table<integer, codemeld.Transcript>
local transcripts = setmetatable({}, { __mode = "v" })

local function paint_code(row, mark)
  local code = row.code
  if code.closed and code.spans == nil then
    local parsed, spans = false, nil
    if #code.lines <= MAX_CODE_LINES and code.language:find("^[%w_]+$") then
      parsed, spans = pcall(captures, code) -- there may be no parser
    end
    code.spans = parsed and spans
  end
  if code.spans and row.index then
    for _, span in ipairs(code.spans[row.index]) do
      mark(span[1], span[2] or #row.text, span[3])
    end
  else
    mark(0, #row.text, code.language == "diff" and M.diff_colour(row.text) or "CodemeldCode")
  end
end

local function paint_prose(text, mark)
  mark(0, #text, text:find("^#+ ") and "CodemeldHeading" or text:find("^>") and "CodemeldDim" or nil)
  for _, rule in ipairs(INLINE) do
    local pattern, colour, hidden = unpack(rule)
    text = text:gsub(pattern:gsub("^%^?", "%0()", 1) .. "()", function(from, to)
      mark(from - 1, to - 1, colour)
      if hidden then
        mark(from - 1, from - 1 + hidden, nil, "")
        mark(to - 1 - hidden, to - 1, nil, "")
      end
      return ("x"):rep(to - from)
    end)
  end
end

api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    return transcripts[buf] ~= nil
  end,
  on_line = function(_, _, buf, line)
    local row = transcripts[buf].rows[line + 1] or { text = "" }
    local function mark(from, to, colour, conceal)
      local options = { end_col = to, hl_group = colour, conceal = conceal, ephemeral = true, strict = false }
      api.nvim_buf_set_extmark(buf, namespace, line, from, options)
    end
    if row.hl then
      mark(0, #row.text, row.hl)
    elseif row.code then
      paint_code(row, mark)
    else
      paint_prose(row.text, mark)
    end
  end,
})

---@param transcript codemeld.Transcript
function M.paint(transcript)
  transcripts[transcript.buf] = transcript
end

return M
