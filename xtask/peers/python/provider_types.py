"""Checks our envelopes against the types of the providers' own SDKs.

Stdin holds one JSON object to a line: a `style`, and any of `tools`, `response`,
`messages`, `requests` and `events`.
"""

import json
import sys
from collections.abc import Iterable
from typing import Any

from anthropic import types as anthropic
from google.genai import types as gemini
from openai.types import chat, responses
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.alias_generators import to_camel


class GeminiRequest(BaseModel):
    """The SDK has a type for each field of the body, and none for the whole."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    contents: list[gemini.Content]
    system_instruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    tool_config: gemini.ToolConfig | None = None
    generation_config: gemini.GenerationConfig | None = None


TYPES: dict[str, dict[str, Any]] = {
    "openai": {
        "tools": chat.ChatCompletionFunctionToolParam,
        "response": chat.ChatCompletion,
        "requests": chat.CompletionCreateParams,
        "events": chat.ChatCompletionChunk,
        "messages": chat.ChatCompletionMessageParam,
    },
    "openai-responses": {
        "tools": responses.FunctionToolParam,
        "response": responses.Response,
        "requests": responses.ResponseCreateParams,
        "events": responses.ResponseStreamEvent,
        "messages": responses.ResponseInputItemParam,
    },
    "anthropic": {
        "tools": anthropic.ToolParam,
        "response": anthropic.Message,
        "requests": anthropic.MessageCreateParams,
        "events": anthropic.RawMessageStreamEvent,
        "messages": anthropic.MessageParam,
    },
    "gemini": {
        "tools": gemini.Tool,
        "response": gemini.GenerateContentResponse,
        "messages": gemini.Content,
        "requests": GeminiRequest,
        "events": gemini.GenerateContentResponse,
    },
}


def exhaust(value: object) -> object:
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: exhaust(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | BaseModel):
        return [exhaust(item) for item in value]
    return value


def check(adapter: TypeAdapter[Any], value: object) -> None:
    checked = exhaust(adapter.validate_python(value))
    # A typed dict drops a key that it does not know, where a provider refuses it.
    if not isinstance(checked, BaseModel) and checked != value:
        sys.exit(f"the SDK does not know all of {json.dumps(value)}")


def main() -> None:
    count = 0
    for line in sys.stdin:
        envelopes = json.loads(line)
        types = TYPES[envelopes.pop("style")]
        for part, values in envelopes.items():
            adapter = TypeAdapter(types[part])
            for value in values if isinstance(values, list) else [values]:
                check(adapter, value)
                count += 1
    if count == 0:
        sys.exit("there was nothing to check")
    print(f"The SDKs' types take all {count} envelopes.")


main()
