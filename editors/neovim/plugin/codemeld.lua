-- All that runs at start-up. The modules load on first use.
if vim.g.loaded_codemeld then
  return
end
vim.g.loaded_codemeld = true

if vim.fn.has("nvim-0.10") == 0 then
  vim.notify("codemeld needs Neovim 0.10 or later.", vim.log.levels.WARN)
  return
end

vim.api.nvim_create_user_command("Codemeld", function(command)
  require("codemeld.commands").run(command)
end, {
  nargs = "*",
  range = true,
  desc = "The codemeld coding agent",
  complete = function(_, line, column)
    return require("codemeld.commands").complete(line:sub(1, column))
  end,
})

for _, name in ipairs({ "toggle", "fix", "approve", "review", "accept", "reject", "refine", "cancel", "mode" }) do
  vim.api.nvim_set_keymap("n", "<Plug>(codemeld-" .. name .. ")", "<Cmd>Codemeld " .. name .. "<CR>", {})
end

for _, name in ipairs({ "ask", "add", "rewrite" }) do
  local operator = ("v:lua.require'codemeld.commands'.operator('%s')"):format(name)
  for _, mode in ipairs({ "n", "x" }) do
    vim.api.nvim_set_keymap(
      mode,
      "<Plug>(codemeld-" .. name .. ")",
      operator,
      { expr = true, noremap = true }
    )
  end
end
