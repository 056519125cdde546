"""Both ends of a trace, on the official Python SDK.

With `stdio` or `http`, it is a server whose tool returns the `_meta` that it got. With
`client URL MODE CARRIER CALLS`, it makes the calls within the context that the carrier
names, which the SDK passes on by itself, and prints their texts.
"""

import json
import sys
from typing import Any

import anyio
from listen import serve
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared._httpx_utils import create_mcp_http_client
from opentelemetry import context, propagate

server = MCPServer("traced", log_level="ERROR")


@server.tool()
def meta(note: str, ctx: Context) -> str:
    return json.dumps({"note": note, **(ctx.request_context.meta or {})}, default=str)


async def call(url: str, mode: Any, carrier: str, calls: str) -> None:
    context.attach(propagate.extract(json.loads(carrier)))
    http = create_mcp_http_client(headers={"Authorization": "Bearer secret"})
    async with Client(streamable_http_client(url, http_client=http), mode=mode) as to:
        results = [await to.call_tool(*each) for each in json.loads(calls)]
    print(json.dumps([result.content[0].model_dump()["text"] for result in results]))


match sys.argv[1]:
    case "stdio":
        server.run()
    case "http":
        serve(lambda _: server.streamable_http_app())
    case "client":
        url, mode, carrier, calls = sys.argv[2:]
        anyio.run(call, url, mode, carrier, calls)
