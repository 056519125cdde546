"""A client on the official Python SDK.

Its argument is JSON: a `command` or a `url`, a `mode`, and the `calls` to make. It
prints the revision, the tools, the results and the progress that it saw.
"""

import json
import sys
from typing import Any

import anyio
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.types import ElicitResult


async def answer(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "Ada"})


async def main(plan: dict[str, Any]) -> None:
    seen: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        seen.append(progress)

    if "url" in plan:
        http = create_mcp_http_client(headers={"Authorization": "Bearer secret"})
        transport: Any = streamable_http_client(plan["url"], http_client=http)
    else:
        program, *args = plan["command"]
        transport = stdio_client(StdioServerParameters(command=program, args=args))
    async with Client(
        transport, mode=plan["mode"], elicitation_callback=answer
    ) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [
            await client.call_tool(name, arguments, progress_callback=note)
            for name, arguments in plan["calls"]
        ]
        texts = [result.content[0].model_dump()["text"] for result in results]
        print(json.dumps([client.protocol_version, tools, texts, seen]))


anyio.run(main, json.loads(sys.argv[1]))
