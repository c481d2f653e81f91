import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.world import eventually, running

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def use(server, tool, **arguments):
    return call("mcp_call", server=server, tool=tool, arguments=arguments)


async def ready(client, name):
    while not any(
        line.startswith(name) and line.endswith("ready")
        for line in (await client.command("/mcp")).split("\n")
    ):
        await asyncio.sleep(0.2)


async def test_the_real_git_server_works_through_the_gate_and_a_grant_covers_one_tool(world, connect):
    world.commit_all()
    world.write("new.py", "")
    world.settings("mcp: {git: {command: [mcp-server-git]}}")
    client = await connect()
    await ready(client, "git")
    status = use("git", "git_status", repo_path=str(world.root))
    add = use("git", "git_add", repo_path=str(world.root), files=["new.py"])
    await client.turn(call("mcp_search", query="status"), status, status, add, answers=["folder", "deny"])

    found, first, second, denied = world.model.results()
    assert found.startswith("server: git, tool: git_status") and "repo_path" in found
    assert "new.py" in first == second and "denied" in denied
    assert world.git("diff", "--cached", "--name-only") == ""
    assert "git_status" not in str(world.model.requests[0])


@pytest.fixture
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [*SERVER, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, timeout=120)
        yield f"http://127.0.0.1:{port}/mcp"
        process.kill()


async def test_an_http_server_works_and_its_read_only_claim_authorises_nothing(world, connect, http_server):
    world.settings(f"mcp: {{remote: {{url: '{http_server}'}}}}")
    client = await connect(mode="plan")
    await client.turn(
        use("remote", "shout", text="a"), use("remote", "shout", text="b"), answers=["once", "once"]
    )
    assert world.model.results() == ["A", "B"]


async def test_a_slow_crashed_or_noisy_server_costs_only_its_own_tools(world, connect):
    world.env["OPENAI_API_KEY"] = "sk-not-for-servers"
    servers = {
        "good": {"command": SERVER, "env": {"OWN_TOKEN": "token-of-the-server"}},
        "slow": {"command": ["sleep", (marker := f"500.{world.model.url[-8:-3]}")]},
        "broken": {"command": ["sh", "-c", "echo not json; echo no licence >&2"]},
        "missing": {"command": ["no-such-program"]},
    }
    world.settings(f"mcp: {json.dumps(servers)}")
    client = await connect()
    shout = use("good", "shout", text="a")
    await client.turn(
        shout, use("good", "crash"), shout, use("broken", "x"), answers=["session", "once", "once"]
    )

    first, crashed, restarted, broken = world.model.results()
    assert first == restarted == "A[masked secret]"
    assert "failed" in crashed and "no licence" in broken
    states = {line.split()[0]: line for line in (await client.command("/mcp")).split("\n")}
    assert "starting" in states["slow"] and "failed" in states["missing"]
    await client.stop()
    await asyncio.to_thread(eventually, lambda: not running(marker))


def test_mcp_json_counts_once_trusted(world):
    world.env["PROGRAM"] = SERVER[1]
    world.write(
        ".mcp.json", json.dumps({"mcpServers": {"theirs": {"command": SERVER[0], "args": ["${PROGRAM}"]}}})
    )
    assert "no MCP server" in world.results_of(use("theirs", "shout", text="a"))[0]
    world.codemeld("trust", "--yes")
    assert world.run(use("theirs", "shout", text="a")).returncode == 3
    world.settings("grants: [{subject: theirs shout, path_scope: everywhere, grant_kind: mcp}]")
    assert world.results_of(use("theirs", "shout", text="a")) == ["A"]
