"""How the Responses and Anthropic wires ask for reasoning, and hand it back."""

from codemeld.providers.conversation import ToolResult, UserMessage
from tests.providers.formats import ANTHROPIC, RESPONSES, typed
from tests.support.remote import Plain, Stream, error

STEP = {"reasoning": "Hm", "text": ["Reading."], "calls": [("a", "read_file", '{"path":"p"}')]}


async def second_request(bench, model):
    reply = await bench.ask(first := UserMessage("Go"), model=model)
    await bench.ask(first, reply, ToolResult("a", "content"), model=model, cache_key="session")
    return bench.sent


async def test_openai_gets_its_items_back_in_order_and_stores_nothing(bench):
    bench.add("openai")
    bench.remote.on("/responses", Stream(list(RESPONSES.events(**STEP))))
    body = await second_request(bench, "openai/m")
    assert (body["store"], body["prompt_cache_key"]) == (False, "session")
    assert body["include"] == ["reasoning.encrypted_content"]
    summary = [{"type": "summary_text", "text": "Hm"}]
    assert body["input"][1:] == [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed-thought"},
        {"type": "message", "role": "assistant", "content": "Reading.", "phase": "commentary"},
        {"type": "function_call", "call_id": "a", "name": "read_file", "arguments": '{"path":"p"}'},
        {"type": "function_call_output", "call_id": "a", "output": "content"},
    ]


async def test_item_ids_are_dropped_for_a_server_that_looks_them_up(bench):
    bench.add("openai")
    unknown = error(
        404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."
    )
    bench.remote.on(
        "/responses", lambda seen: unknown if b"rs_1" in seen.body else Stream(list(RESPONSES.events(**STEP)))
    )
    assert "sealed-thought" in str(await second_request(bench, "openai/m"))


async def test_a_model_without_reasoning_is_not_asked_for_it(bench):
    bench.add("openai")
    bench.remote.on(
        "/responses",
        error(400, "Your organization must be verified.", param="reasoning.summary"),
        error(400, "Encrypted content is not supported with this model.", param="include"),
        Stream(list(RESPONSES.events(text=["Hi"]))),
    )
    assert (await bench.ask(model="openai/m")).text == "Hi"
    assert not bench.sent.keys() & {"reasoning", "include"}


async def test_items_that_come_only_with_the_end_count_and_bare_reasoning_is_not_kept(bench):
    bench.add("openai")
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "a", "name": "read_file", "arguments": "{}"},
    ]
    bench.remote.on("/responses", Stream([typed("response.completed", response={"output": output})]))
    reply = await bench.ask(model="openai/m")
    assert (reply.text, len(reply.calls), reply.opaque) == ("Hi", 1, None)


async def test_anthropic_gets_its_blocks_back_unaltered_and_caches_the_prompt(bench):
    bench.add("anthropic")
    events = list(ANTHROPIC.events(**STEP))
    redacted, textless = (
        {"type": "redacted_thinking", "data": "x"},
        {"type": "thinking", "thinking": "", "signature": "s"},
    )
    events[1:1] = [
        typed("content_block_start", index=8 + n, content_block=b) for n, b in enumerate((redacted, textless))
    ]
    bench.remote.on("/messages", Stream(events))
    body = await second_request(bench, "anthropic/m")
    assert body["messages"][1]["content"] == [
        redacted,
        textless,
        {"type": "thinking", "thinking": "Hm", "signature": "signed-thought"},
        {"type": "text", "text": "Reading."},
        {"type": "tool_use", "id": "a", "name": "read_file", "input": {"path": "p"}},
    ]
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert body["thinking"]["type"] == "adaptive"
    headers = bench.remote.seen[-1].headers
    assert headers["x-api-key"] == bench.key and "authorization" not in headers

    from anthropic._constants import ANTHROPIC_API_VERSION

    assert headers["anthropic-version"] == ANTHROPIC_API_VERSION


async def test_an_older_claude_thinks_by_budget_within_its_output_limit(bench):
    bench.add("anthropic")
    capabilities = {"thinking": {"types": {"adaptive": {"supported": False}}}}
    bench.remote.on(
        "/models", Plain({"data": [{"id": "m", "max_tokens": 8000, "capabilities": capabilities}]})
    )
    bench.remote.on("/messages", Stream(list(ANTHROPIC.events(text=["Hi"]))))
    await bench.providers.learn("anthropic/m")
    await bench.ask(model="anthropic/m", effort="high")
    ANTHROPIC.validate(bench.sent)
    assert (bench.sent["max_tokens"], bench.sent["thinking"]) == (
        8000,
        {"type": "enabled", "budget_tokens": 6000},
    )
    await bench.ask(model="anthropic/m")
    assert "thinking" not in bench.sent


async def test_without_a_model_list_its_refusals_teach_the_same(bench):
    bench.add("anthropic")
    bench.remote.on(
        "/messages",
        error(400, "adaptive thinking is not supported on this model"),
        error(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"),
        Stream(list(ANTHROPIC.events(text=["Hi"]))),
    )
    await bench.ask(model="anthropic/m", effort="low")
    assert (bench.sent["max_tokens"], bench.sent["thinking"]) == (
        8192,
        {"type": "enabled", "budget_tokens": 2048},
    )
