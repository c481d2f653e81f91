"""How each wire's server says things, and how its maker's SDK says a request must look."""

import types
import typing
from collections.abc import Iterable, Sequence

import typing_extensions

from tests.support.remote import event

USAGE = {"input": 100, "cached": 60, "output": 7}


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def chunk(finish=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def typed(kind, **fields):
    return b"event: %b\n" % kind.encode() + event({"type": kind, **fields})


class Chat:
    api, path, history = "chat", "/chat/completions", "messages"
    overflow = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
    kept_reasoning = "Let me think."

    def events(self, text=(), reasoning="", calls=(), cut=False):
        yield chunk(role="assistant", content="")
        yield from (chunk(reasoning_content=piece) for piece in halves(reasoning))
        yield from (chunk(content=piece) for piece in text)
        for index, (call_id, name, arguments) in enumerate(calls):
            function = {"name": name, "arguments": ""}
            yield chunk(
                tool_calls=[{"index": index, "id": call_id, "type": "function", "function": function}]
            )
            for piece in halves(arguments):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        yield chunk("length" if cut else "tool_calls" if calls else "stop")
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
        yield event({"choices": [], "usage": usage})
        yield event(b"[DONE]")

    def failure(self, code, message):
        return event({"error": {"code": code, "message": message}})

    def validate(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        for message in body["messages"]:
            message.pop("reasoning_content", None)  # only ever sent to a server that sent it
        conform(body, CompletionCreateParamsStreaming)


class Responses:
    api, path, history = "responses", "/responses", "input"
    overflow = "Your input exceeds the context window of this model, a limit of 8192 tokens."
    kept_reasoning = "sealed-thought"

    def events(self, text=(), reasoning="", calls=(), cut=False):
        yield typed("response.created", response={})
        if reasoning:
            item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "seal"}
            yield typed("response.output_item.added", item=item)
            yield typed("response.reasoning_summary_part.added")
            yield from (typed("response.reasoning_summary_text.delta", delta=p) for p in halves(reasoning))
            summary = [{"type": "summary_text", "text": reasoning}]
            item |= {"summary": summary, "encrypted_content": "sealed-thought"}
            yield typed("response.output_item.done", item=item)
        if text:
            item = {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "content": [],
                "phase": "commentary",
            }
            yield typed("response.output_item.added", item=item)
            yield from (typed("response.output_text.delta", delta=piece) for piece in text)
            item["content"] = [{"type": "output_text", "text": "".join(text)}]
            yield typed("response.output_item.done", item=item)
        for call_id, name, arguments in calls:
            item = {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": ""}
            yield typed("response.output_item.added", item=item)
            yield from (typed("response.function_call_arguments.delta", delta=p) for p in halves(arguments))
            yield typed("response.output_item.done", item=item | {"arguments": arguments})
        usage = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}
        response = {
            "output": [],
            "usage": usage,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        }
        yield typed("response.incomplete" if cut else "response.completed", response=response)

    def failure(self, code, message):
        return typed("response.failed", response={"error": {"code": code, "message": message}})

    def validate(self, body):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        conform(body, ResponseCreateParamsStreaming)


class Anthropic:
    api, path, history = "anthropic", "/messages", "messages"
    overflow = "prompt is too long: 9000 tokens > 8192 maximum"
    kept_reasoning = "signed-thought"

    def events(self, text=(), reasoning="", calls=(), cut=False):
        usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
        yield typed("message_start", message={"usage": usage | {"output_tokens": 1}})
        blocks = []
        if reasoning:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(reasoning)]
            deltas.append({"type": "signature_delta", "signature": "signed-thought"})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if text:
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in text]))
        for call_id, name, arguments in calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(arguments)]
            blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
        for index, (block, deltas) in enumerate(blocks):
            yield typed("content_block_start", index=index, content_block=block)
            yield typed("ping")
            yield from (typed("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield typed("content_block_stop", index=index)
        reason = "max_tokens" if cut else "tool_use" if calls else "end_turn"
        yield typed(
            "message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 7, "input_tokens": None}
        )
        yield typed("message_stop")

    def failure(self, code, message):
        return typed("error", error={"type": code, "message": message})

    def validate(self, body):
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        conform(body, MessageCreateParamsStreaming)


CHAT, RESPONSES, ANTHROPIC = FORMATS = Chat(), Responses(), Anthropic()


class Mismatch(AssertionError):
    pass


def conform(value, kind, where="body"):
    """Strictly: pydantic would check an `Iterable` only when it is read, and let unknown keys through."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.Annotated):
        return conform(value, arguments[0], where)
    if origin in (typing.Union, types.UnionType):
        return _conform_to_one(value, arguments, where)
    parts = []
    if typing_extensions.is_typeddict(kind):
        hints = typing.get_type_hints(kind, include_extras=True)
        required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        fits = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        parts = [(item, hints[key], f"{where}.{key}") for key, item in value.items()] if fits else []
    elif origin in (list, Iterable, Sequence):
        fits = isinstance(value, list)
        parts = [(item, arguments[0], f"{where}[{n}]") for n, item in enumerate(value)] if fits else []
    elif origin is typing.Literal:
        fits = value in arguments
    else:
        fits = isinstance(value, origin or kind)
    if not fits:
        raise Mismatch(f"{where} is not {kind}: {value!r}")
    for part in parts:
        conform(*part)
    return None


def _conform_to_one(value, kinds, where):
    for kind in kinds:
        try:
            return conform(value, kind, where)
        except Mismatch:
            continue
    raise Mismatch(f"{where} is none of its types: {value!r}")
