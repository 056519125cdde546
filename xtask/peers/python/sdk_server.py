"""A server on the official Python SDK. Its argument is `stdio`, `http` or `sse`."""

import sys
from typing import Annotated

import anyio
from listen import serve
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("python-sdk", instructions="Adds numbers.", log_level="ERROR")
cancellations: list[str] = []


class Person(BaseModel):
    name: str


def ask_name() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_name)]) -> str:
    return f"Hello, {person.name}"


@server.tool()
async def count(to: int, ctx: Context) -> str:
    for step in range(1, to + 1):
        await ctx.report_progress(step, to)
    return "counted"


@server.tool()
async def wait(ctx: Context) -> str:
    try:
        await ctx.report_progress(0)
        await anyio.sleep_forever()
    finally:
        cancellations.append(ctx.request_id)
    return "never"


@server.tool()
def cancelled() -> int:
    return len(cancellations)


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(add, name="grown")
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "grown"


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"A note on {name}"


match sys.argv[1]:
    case "stdio":
        server.run()
    case "http":
        serve(lambda _: server.streamable_http_app())
    case "sse":
        serve(lambda _: server.sse_app())
