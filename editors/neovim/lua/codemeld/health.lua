---`:checkhealth codemeld`
local M = {}

local WAIT_MS = 60000

local function run(...)
  return vim.system(assert(require("codemeld.server").command(...)), { text = true }):wait(WAIT_MS)
end

function M.check()
  local Server, health = require("codemeld.server"), vim.health
  health.start("The program")
  local command, problem = Server.command()
  if not command then
    return health.error(problem)
  end
  local version = run("--version")
  if version.code ~= 0 then
    return health.error(command[1] .. " does not run: " .. version.stderr)
  end
  health.ok(("%s (%s)"):format(vim.trim(version.stdout), command[1]))
  for root, server in pairs(Server.all) do
    health.info(("%s: %s"):format(root, server.rpc and "running" or "not running"))
  end
  health.info("What a server prints as it fails is in " .. vim.lsp.log.get_filename())

  health.start("The sandbox")
  local doctor = run("doctor", "--json")
  local parsed, report = pcall(vim.json.decode, doctor.stdout, { luanil = { object = true } })
  if not parsed then
    health.error("`codemeld doctor` failed: " .. doctor.stderr)
  elseif report.sandbox.tier == "unavailable" then
    health.warn("sandbox: unavailable, so commands are asked about in every mode", "Run `codemeld doctor`.")
  else
    health.ok("sandbox: " .. report.sandbox.tier)
  end
end

return M
