"""Slash commands and completion."""

import json
import threading

import pytest
from pygls.exceptions import JsonRpcException

from tests.support.model import Deltas

NAMED = (
    "help mode plan build model models connect status usage sessions resume clear rename delete permissions "
    "blocked exit undo redo rewind fork diff effort compact context jobs mcp init task"
)


async def completions(client, text):
    found = await client.request("complete", text=text)
    return found["word"], [item["text"] for item in found["items"]]


async def test_help_lists_every_command(client):
    listed = [line.split()[0] for line in (await client.command("/help")).split("\n") if line.startswith("/")]
    assert {f"/{name}" for name in NAMED.split()} <= set(listed)


async def test_modes_are_switched_by_name_or_from_a_picker(world, client):
    await client.prompt("/mode")
    await client.answer(await client.next("ask", kind="pick", solicited=True), "auto-edits")
    await client.next("status", mode="auto-edits")
    await client.turn(text="/PLAN look around")
    assert "Mode: plan" in world.model.heard() and "look around" in world.model.heard()
    assert "Sandbox   on" in await client.command("/status")


async def test_sessions_are_renamed_cleared_resumed_and_deleted(world, client):
    await client.turn("Remembered.")
    assert "tokens in" in await client.command("/usage")
    await client.command("/rename The first")
    first = client.all("status")[-1]["session"]
    await client.prompt("/clear")
    assert (await client.next("reset"))["session"] != first
    await client.idle()
    assert "The first" in await client.command("/sessions")

    await client.prompt("/resume")
    await client.answer(await client.next("ask"), first)
    await client.next("assistant", text="Remembered.")
    await client.next("status", title="The first")
    await client.prompt(f"/delete {first}")
    await client.answer(await client.next("ask"), "delete")
    await client.next("notice")
    assert not list(world.home.glob("sessions/*/*"))


async def test_what_would_disturb_a_turn_is_refused_during_one(world, client):
    world.model.script(Deltas(["Busy"], hold=threading.Event()))
    await client.prompt()
    await client.next("text")
    with pytest.raises(JsonRpcException, match="until the turn ends"):
        await client.prompt("/clear")
    assert "Session" in await client.command("/status")


async def test_a_prompt_may_begin_with_a_path(world, client):
    await client.turn(text="/tmp is full")
    await client.turn(text="/no/such/file.py fails")
    assert len(world.model.requests) == 2


async def test_prompt_files_and_init_become_prompts(world, client):
    (world.home / "commands").mkdir()
    (world.home / "commands/Greet.md").write_bytes(
        b"\xef\xbb\xbf---\r\ndescription: Says: hello\r\n---\r\nGreet $2, then $ARGUMENTS.\r\n"
    )
    world.write(".claude/commands/git/sync.md", "Sync it.")
    unaccepted = world.write(".codemeld/commands/unaccepted.md", "Not yet.")
    listed = await client.command("/help")
    assert "Says: hello" in listed and "unaccepted" not in listed
    unaccepted.unlink()
    await client.turn(text="/greet A 'B C'")
    await client.turn(text="/git:sync now")
    await client.turn(text="/init")
    prompts = [event["text"] for event in client.all("user")]
    assert prompts[:2] == ["Greet B C, then A 'B C'.", "Sync it.\n\nnow"] and "AGENTS.md" in prompts[2]


async def test_completion(world, connect):
    for name in ("src/parser.py", "my notes.md", ".env"):
        world.write(name, "")
    client = await connect()
    assert (await completions(client, "/pe"))[1][0] == "/permissions"
    assert await completions(client, "/mode a") == ("a", ["auto-edits"])
    assert await completions(client, "Fix @prs") == ("@prs", ["@src/parser.py"])
    assert (await completions(client, "@not"))[1] == ['@"my notes.md"']
    assert (await completions(client, "@.env"))[1] == (await completions(client, "me@src"))[1] == []


async def test_task_lists_the_projects_own_and_its_failures_become_problems(world, connect):
    world.write("package.json", json.dumps({"scripts": {"lint": "eslint"}}))
    world.write("pnpm-lock.yaml", "")
    world.write("Makefile", "FLAGS := -O\nbuild: x\n\tcc\n")
    world.write("tests/test_a.py", "def test_a():\n    assert False\n")
    client = await connect(mode="auto-edits")
    await client.prompt("/task")
    ask = await client.next("ask")
    assert [choice["id"] for choice in ask["choices"]] == ["make build", "pnpm run lint", "pytest"]
    await client.answer(ask, "pytest")
    assert (await client.next("problems"))["problems"][0]["line"] == 2
    await client.finish()
    await client.turn()
    assert "tests run with: pytest" in world.model.heard() and "1 failed" in world.model.heard()
