"""Holds each request that creel sent in its tests, and each mock reply, to the official packages' types."""

import collections
import functools
import json
import sys
import types
import typing

import anthropic.types
import openai.types.chat
import openai.types.responses
import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

REQUESTS = {
    "Chat": CompletionCreateParamsStreaming,
    "Responses": ResponseCreateParamsStreaming,
    "Anthropic": MessageCreateParamsStreaming,
}
EVENTS = {
    "Chat": pydantic.TypeAdapter(openai.types.chat.ChatCompletionChunk),
    "Responses": pydantic.TypeAdapter(openai.types.responses.ResponseStreamEvent),
    "Anthropic": pydantic.TypeAdapter(anthropic.types.RawMessageStreamEvent),
}
# What other providers add to chat completions. Any other unknown key is an error.
EXTENSIONS = {
    "CompletionCreateParamsStreaming": {"reasoning", "thinking", "cache_control"},
    "ChatCompletionAssistantMessageParam": {"reasoning_content", "reasoning", "reasoning_details"},
    "ChatCompletionMessageFunctionToolCallParam": {"extra_content"},
}


@functools.cache
def fields(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def fits(value, kind):
    """Pydantic checks the items of an `Iterable` only as they are read, and ignores unknown keys, so this walks the type."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return any(value == choice and type(value) is type(choice) for choice in arguments)
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin is not None:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        known = fields(kind)
        required = {name for name, field in known.items() if typing.get_origin(field) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= known.keys() | EXTENSIONS.get(kind.__name__, set())
            and all(fits(item, known[name]) for name, item in value.items() if name in known)
        )
    return isinstance(value, (int, float) if kind is float else kind)


@functools.cache
def check_field(format, name, text):
    """Most requests repeat most of another, so each distinct message and tool is judged once."""
    request = REQUESTS[format]
    if name not in EXTENSIONS.get(request.__name__, ()) and not fits(json.loads(text), fields(request)[name]):
        sys.exit(f"{format}: the official types refuse {name}: {text[:2000]}")


def check_request(format, body):
    if not fits({name: [] if isinstance(value, list) else value for name, value in body.items()}, REQUESTS[format]):
        sys.exit(f"{format}: the official types refuse {json.dumps(body)[:2000]}")
    for name, value in body.items():
        for item in value if isinstance(value, list) else ():
            check_field(format, name, json.dumps([item]))


@functools.cache
def check_event(format, data):
    # The official clients take these out of a stream before they apply a type.
    if data not in ("", "[DONE]") and json.loads(data).get("type") != "ping":
        EVENTS[format].validate_json(data, strict=True)


counts = collections.Counter()
with open(sys.argv[1], encoding="utf-8") as log:
    for line in log:
        exchange = json.loads(line)
        check_request(exchange["format"], json.loads(exchange["request"]))
        for event in (exchange["stream"] or "").split("\n"):
            if event.startswith("data:"):
                check_event(exchange["format"], event.removeprefix("data:").strip())
        counts[exchange["format"]] += 1
assert counts.keys() == REQUESTS.keys(), f"not every format was used: {counts}"
print(f"The official types accept all requests and replies: {dict(counts)}")
