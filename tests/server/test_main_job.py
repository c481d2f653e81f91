"""The agent does real work through `codemeld serve`."""

import asyncio
import threading

from tests.support.model import Deltas, bash, call, edit, read
from tests.support.world import eventually, running


async def test_a_failing_test_is_fixed_with_an_approved_edit_and_command(world, client):
    world.write("calc.py", "def add(a, b):\n    return a - b\n")
    world.write("test_calc.py", "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n")
    world.commit_all()
    world.model.script(
        [call("grep", pattern="def add"), read("test_calc.py")],
        edit("calc.py", "a - b", "a + b"),
        bash("pytest -q -p no:cacheprovider"),
        "Fixed.",
    )
    await client.prompt("Fix the failing test.")

    review = await client.next("ask", kind="review")
    assert "-    return a - b\n+    return a + b\n" in review["files"][0]["diff"]
    assert "a - b" in world.read("calc.py")
    await client.answer(review, "accept")
    permission = await client.next("ask", kind="permission")
    assert "$ pytest -q" in permission["body"]
    assert f"Folder: {world.root}" in permission["body"]
    await client.answer(permission, "once")

    assert (await client.finish())["reason"] == "finished"
    assert "1 passed" in world.model.results()[-1]
    assert client.all("assistant")[-1]["text"] == "Fixed."
    numbers = [event["seq"] for event in client.events if "seq" in event]
    assert numbers == sorted(set(numbers))


async def test_cancel_during_a_reply_keeps_its_text_and_the_next_turn_works(world, client):
    world.model.script(Deltas(["Half of "], hold=threading.Event()))
    await client.prompt()
    await client.next("text")
    assert await client.request("cancel") == {"done": True}
    assert (await client.finish())["reason"] == "cancelled"

    assert (await client.turn("Whole."))["reason"] == "finished"
    assert "Half of" in world.model.heard()


async def test_cancel_during_a_command_kills_its_tree_and_answers_every_call(world, client):
    marker = f"sleep 98{world.model.url[-8:-3]}"
    world.model.script([bash(f"echo started; setsid {marker} & {marker}"), bash("touch later")])
    await client.prompt()
    await client.answer(await client.next("ask"), "once")
    await client.next("output")
    await client.request("cancel")
    assert (await client.finish())["reason"] == "cancelled"
    await asyncio.to_thread(eventually, lambda: not running(marker.replace(" ", "\0")))

    assert (await client.turn())["reason"] == "finished"
    first, second = world.model.results()
    assert "started" in first and "interrupted" in first
    assert "before this call ran" in second
    assert not (world.root / "later").exists()


async def test_cancel_withdraws_a_question_and_a_late_answer_does_nothing(world, client):
    world.model.script(bash("touch made"))
    await client.prompt()
    ask = await client.next("ask")
    await client.request("cancel")
    assert "choice" not in await client.next("ask_closed", id=ask["id"])
    await client.finish()
    assert await client.answer(ask, "once") == {}
    assert not (world.root / "made").exists()


async def test_a_prompt_right_after_a_cancel_begins_the_next_turn(world, connect):
    client = await connect(mode="auto-edits")
    world.model.script(bash("echo on; sleep 500"))
    await client.prompt()
    await client.next("output")
    await asyncio.gather(client.request("cancel"), client.prompt("Instead, this."))
    await client.next("turn_end", reason="finished")
    assert world.model.heard().endswith("Instead, this.")
