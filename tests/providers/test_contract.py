"""What every wire must do, against a server on loopback."""

import asyncio
import json
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codemeld.protocol.values import Image, ToolCall, Usage
from codemeld.providers import exchange, http
from codemeld.providers.conversation import ContextOverflow, ProviderError, Reply, ToolResult, UserMessage
from tests.providers.formats import FORMATS, USAGE, Mismatch
from tests.support.remote import Plain, Stream, error, event

CALLS = [("call_a", "read_file", '{"path": "naïve 🙂.txt"}'), ("call_b", "read_file", '{"path": "b"}')]
EVERYTHING = {"text": ["Two ", "files\u2028é", "🙂"], "reasoning": "Let me think.", "calls": CALLS}
PICTURE = Image("image/png", "aW1hZ2U=")


@pytest.fixture(params=FORMATS, ids=lambda format: format.api)
def wire(request, bench):
    bench.add(api=request.param.api)
    return request.param


def says(wire, then="end", **reply):
    return Stream(list(wire.events(**reply or {"text": ["Hi"]})), then)


def results(reply, **fields):
    return [ToolResult(call.id, "content", **fields) for call in reply.calls]


def assert_everything(reply):
    assert (reply.text, reply.reasoning) == ("Two files\u2028é🙂", "Let me think.")
    assert reply.calls == [ToolCall(*call) for call in CALLS]
    assert (reply.usage, reply.cut_short) == (Usage(**USAGE), None)


async def test_text_reasoning_calls_and_usage_arrive(bench, wire):
    bench.remote.on(wire.path, says(wire, **EVERYTHING))
    reply = await bench.ask()
    assert_everything(reply)
    assert ("".join(bench.heard.texts), "".join(bench.heard.thoughts)) == (reply.text, reply.reasoning)
    assert bench.heard.warnings == []


async def test_a_stream_may_come_one_byte_at_a_time(bench, wire):
    data = b"".join(wire.events(**EVERYTHING)).replace(b"\\u00e9", "é".encode())
    bench.remote.on(wire.path, Stream([data[n : n + 1] for n in range(len(data))]))
    assert_everything(await bench.ask())


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
async def test_a_stream_may_be_split_at_any_byte(bench, wire, line_end, monkeypatch):
    """The kernel joins what a server sends in parts, so here the split is made on arrival."""
    data = b"".join(wire.events(**EVERYTHING)).replace(b"\\u00e9", "é".encode()).replace(b"\n", line_end)
    bench.remote.on(wire.path, Plain(data))
    arriving = http._chunks

    async def in_two(response, url):
        whole = b"".join([chunk async for chunk in arriving(response, url)])
        yield whole[:split]
        yield whole[split:]

    monkeypatch.setattr(http, "_chunks", in_two)
    for split in range(1, len(data)):  # noqa: B007
        assert_everything(await bench.ask())


async def test_requests_fit_the_makers_types(bench, wire):
    bench.remote.on(wire.path, says(wire, **EVERYTHING))
    first = UserMessage("What is this?", [PICTURE])
    reply = await bench.ask(first)
    answers = [ToolResult("call_a", "a picture", images=[PICTURE]), ToolResult("call_b", "", failed=True)]
    foreign = Reply("other/m", "Hm", calls=[ToolCall("x.y:0", "read_file", "{}")], opaque='{"chat": {}}')
    history = [first, reply, *answers, UserMessage("Go on"), UserMessage("Now"), foreign, *results(foreign)]
    await bench.ask(*history, effort="high", cache_key="session")
    wire.validate(bench.sent)
    assert bench.remote.seen[-1].body.count(PICTURE.data.encode()) == 2
    assert b'"high"' in bench.remote.seen[-1].body

    spoiled = bench.sent
    spoiled[wire.history][-1]["surplus"] = 1
    with pytest.raises(Mismatch):
        wire.validate(spoiled)


async def test_each_request_begins_with_the_one_before_on_one_connection(bench, wire):
    bench.remote.on(wire.path, says(wire, **EVERYTHING))
    history = [UserMessage("Go")]
    for _ in range(4):
        reply = await bench.ask(*history)
        history += [reply, *results(reply), UserMessage("More")]
    bodies = [seen.body.removesuffix(b"]}") for seen in bench.remote.seen]
    assert all(later.startswith(earlier) for earlier, later in pairwise(bodies))
    assert len({seen.port for seen in bench.remote.seen}) == 1
    ids = [call.id for message in history if isinstance(message, Reply) for call in message.calls]
    assert len(set(ids)) == 8  # though the server sent the same two each time


async def test_a_resumed_conversation_is_sent_as_it_was(bench, wire):
    bench.remote.on(wire.path, says(wire, **EVERYTHING))
    reply = await bench.ask(first := UserMessage("Go"))
    await bench.ask(first, reply, *results(reply))
    await bench.ask(UserMessage("Go"), reply, *results(reply))
    assert bench.remote.seen[-1].body == bench.remote.seen[-2].body


async def test_a_rewritten_history_is_sent_as_it_is_now(bench, wire):
    bench.remote.on(wire.path, says(wire, calls=CALLS[:1]))
    reply = await bench.ask(first := UserMessage("Go"))
    await bench.ask(first, reply, ToolResult("call_a", "long output"))
    await bench.ask(first, reply, ToolResult("call_a", "pruned"))
    assert "pruned" in str(bench.sent) and "long output" not in str(bench.sent)


@pytest.mark.parametrize("other", FORMATS, ids=lambda format: f"to-{format.api}")
async def test_reasoning_goes_back_only_to_the_model_that_wrote_it(bench, wire, other):
    bench.add("other", api=other.api)
    bench.remote.on(other.path, says(other))
    bench.remote.on(wire.path, says(wire, **EVERYTHING))
    reply = await bench.ask(first := UserMessage("Go"))
    await bench.ask(first, reply, *results(reply))
    assert wire.kept_reasoning in str(bench.sent)
    await bench.ask(first, reply, *results(reply), model="other/m")
    other.validate(bench.sent)
    assert wire.kept_reasoning not in str(bench.sent)
    assert "Two files" in str(bench.sent) and str(bench.sent).count("call_b") == 2


async def test_refused_reasoning_is_left_out_from_then_on(bench, wire):
    stale = error(400, "Invalid `signature` in `thinking` block: it is bound to a different conversation")
    bench.remote.on(wire.path, says(wire, **EVERYTHING), stale, says(wire, **EVERYTHING))
    history = [UserMessage("Go")]
    for _ in range(3):
        reply = await bench.ask(*history)
        history += [reply, *results(reply)]
    assert [seen.body.count(wire.kept_reasoning.encode()) for seen in bench.remote.seen] == [0, 1, 0, 1]


async def test_broken_arguments_reach_the_caller_but_not_the_server(bench, wire):
    bench.remote.on(wire.path, says(wire, calls=[("a", "read_file", '{"path": oops'), ("", "list_dir", "")]))
    reply = await bench.ask(first := UserMessage("Go"))
    assert [call.arguments for call in reply.calls] == ['{"path": oops', "{}"]
    assert reply.calls[1].id
    await bench.ask(first, reply, *results(reply))
    assert "oops" not in str(bench.sent)


async def test_the_output_limit_drops_the_call_that_it_cut(bench, wire):
    bench.remote.on(wire.path, says(wire, calls=[CALLS[0], ("b", "write_file", '{"content": "ha')], cut=True))
    reply = await bench.ask()
    assert ([call.id for call in reply.calls], reply.cut_short) == (["call_a"], "its output limit")


async def test_an_empty_reply_is_not_sent_back(bench, wire):
    bench.remote.on(wire.path, says(wire, reasoning="Only thoughts."))
    reply = await bench.ask(first := UserMessage("Go"))
    await bench.ask(first, reply, UserMessage("Well?"))
    assert [item["role"] for item in bench.sent[wire.history]][-2:] == ["user", "user"]


async def test_halves_of_a_character_are_joined_and_strays_replaced(bench, wire):
    calls = [("a", "read_file", '{"path": "\ud800"}')]
    bench.remote.on(
        wire.path, says(wire, text=["a\ud83d", "\ude42b\udc00", "\ud83d"], reasoning="\ud800 x", calls=calls)
    )
    reply = await bench.ask(first := UserMessage("not UTF-8: \udcff"))
    assert reply.text == "".join(bench.heard.texts) == "a🙂b\ufffd\ufffd"
    assert reply.calls[0].arguments == '{"path": "\ufffd"}'
    await bench.ask(first, reply, ToolResult("a", "\udcfe"))
    json.dumps(bench.sent, ensure_ascii=False).encode()  # raises on a stray half


@pytest.mark.parametrize("ending", ["cut", "end"])
async def test_a_stream_that_breaks_off_never_yields_half_a_call(bench, wire, ending, monkeypatch):
    monkeypatch.setattr(exchange, "ATTEMPTS", 1)
    data, whole = b"".join(wire.events(**EVERYTHING)), 0
    for length in range(0, len(data), 7):
        bench.remote.on(wire.path, Stream([data[:length]], ending))
        try:
            assert (await bench.ask()).calls == [ToolCall(*call) for call in CALLS]
            whole += 1
        except ProviderError:
            assert not whole
    assert whole < 40  # only where the model had finished, and the counts were still to come


async def test_a_cut_stream_is_tried_again_and_the_user_is_told(bench, wire):
    bench.remote.on(wire.path, Stream(says(wire, **EVERYTHING).pieces[:6], "cut"), says(wire))
    reply = await bench.ask()
    assert (reply.text, reply.reasoning, reply.calls) == ("Hi", "", [])
    assert "try 2 of 6" in bench.heard.warnings[0]


async def test_a_stalled_stream_is_an_error(bench, wire, monkeypatch):
    monkeypatch.setattr(http, "LOCAL_STALL_TIMEOUT_S", 0.05)
    monkeypatch.setattr(exchange, "ATTEMPTS", 1)
    bench.remote.on(wire.path, Stream(says(wire, **EVERYTHING).pieces[:6], "stall"))
    with pytest.raises(ProviderError, match="stalled"):
        await bench.ask()


async def test_a_server_that_stays_silent_after_the_end_does_not_hold_the_reply(bench, wire, monkeypatch):
    monkeypatch.setattr(exchange, "DRAIN_TIMEOUT_S", 0.01)
    bench.remote.on(wire.path, says(wire, "stall"))
    assert (await bench.ask()).text == "Hi"


async def test_cancelling_hangs_up_and_the_next_request_works(bench, wire):
    bench.remote.on(wire.path, Stream(says(wire, text=["a"] * 9).pieces[:6], "stall"), says(wire))
    asking = asyncio.create_task(bench.ask())
    while not bench.heard.texts:
        await asyncio.sleep(0.005)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert await asyncio.to_thread(bench.remote.hung_up.wait, 30)
    assert (await bench.ask()).text == "Hi"


async def test_an_overload_in_mid_stream_is_tried_again(bench, wire):
    overloaded = Stream([*says(wire).pieces[:2], wire.failure("overloaded_error", "Overloaded")])
    bench.remote.on(wire.path, overloaded, says(wire))
    assert (await bench.ask()).text == "Hi"
    assert "Overloaded" in bench.heard.warnings[0]


async def test_a_billing_error_in_mid_stream_is_not(bench, wire):
    bench.remote.on(wire.path, Stream([wire.failure("insufficient_quota", "Please try again later")]))
    with pytest.raises(ProviderError, match="out of credit"):
        await bench.ask()
    assert len(bench.remote.seen) == 1


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_overflow_teaches_the_window(bench, wire, streamed):
    refusal = (
        Stream([wire.failure("invalid_request_error", wire.overflow)])
        if streamed
        else error(400, wire.overflow)
    )
    bench.remote.on(wire.path, refusal)
    with pytest.raises(ContextOverflow) as raised:
        await bench.ask()
    assert raised.value.window == bench.providers.window("mock/m") == 8192


async def test_a_model_without_eyes_is_told_of_the_image(bench, wire):
    bench.remote.on(wire.path, error(404, "No endpoints found that support image input"), says(wire))
    await bench.ask(UserMessage("Look", [PICTURE]))
    assert PICTURE.data not in str(bench.sent) and "cannot see images" in str(bench.sent)
    assert "cannot see images" in bench.heard.warnings[0]


async def test_a_refused_effort_is_left_out_and_another_is_still_sent(bench, wire):
    bench.remote.on(wire.path, error(400, "This model does not support the effort 'max'."), says(wire))
    await bench.ask(effort="max")
    assert "effort" not in str(bench.sent) and "effort" in bench.heard.warnings[0]
    await bench.ask(effort="low")
    assert "'low'" in str(bench.sent)


@pytest.mark.parametrize(
    "nonsense", [b"{not json", b"[1]", b'{"choices": 3, "type": "response.completed"}', b"[" * 10**5]
)
async def test_nonsense_in_a_stream_is_an_error(bench, wire, nonsense):
    bench.remote.on(wire.path, Stream([b"data: %b\n\n" % nonsense]))
    with pytest.raises(ProviderError):
        await bench.ask()


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=150)
@given(data=st.data())
async def test_any_field_of_any_event_may_hold_anything(bench, wire, monkeypatch, data):
    """The outcome is an error, or a reply that can be stored and sent back."""
    monkeypatch.setattr(exchange, "ATTEMPTS", 1)
    pieces = [piece.partition(b"data: ")[2] for piece in wire.events(**EVERYTHING)]
    events = [json.loads(piece) for piece in pieces if b"[DONE]" not in piece]
    holder, key = data.draw(st.sampled_from(list(places(events))))
    holder[key] = data.draw(
        st.sampled_from([None, True, -1, 1e999, 10**30, "", "\ud800", [], [1], {}, {"a": 1}])
    )
    bench.remote.on(wire.path, Stream([*map(event, events)]), says(wire))
    try:
        reply = await bench.ask(first := UserMessage("Go"))
    except ProviderError:
        return
    stored = msgspec.json.decode(msgspec.json.encode(reply), type=Reply)
    await bench.ask(first, stored, *results(stored))
