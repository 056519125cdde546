"""FastMCP as a probe: see `../probes/protocol.rs`. It also takes `{"openapi": file}`."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastmcp import Client, FastMCP


async def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


async def load_skills(folder: str) -> int:
    from fastmcp.skills.provider import SkillsDirectoryProvider

    server = FastMCP(providers=[SkillsDirectoryProvider(Path(folder))])
    resources = await server.list_resources()
    return sum(str(resource.uri).endswith("SKILL.md") for resource in resources)


async def load_document(file: str) -> int:
    import yaml  # type: ignore[import-untyped]

    document = yaml.load(Path(file).read_text(), Loader=yaml.CSafeLoader)
    return len(await FastMCP.from_openapi(document).list_tools())


async def answer(
    names: list[str], call: Callable[[str, dict[str, Any]], Awaitable[Any]]
) -> None:
    print(json.dumps(names), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        reply: int | str = 0
        if "skills" in request:
            reply = await load_skills(request["skills"])
        if "openapi" in request:
            reply = await load_document(request["openapi"])
        for _ in range(request.get("times", 0)):
            result = await call(request["tool"], request["arguments"])
            reply = result.content[0].text
        print(json.dumps(reply), flush=True)


async def main() -> None:
    if sys.argv[1:]:
        async with Client({"mcpServers": {"s": {"command": sys.argv[1]}}}) as client:
            tools = await client.list_tools()
            await answer([tool.name for tool in tools], client.call_tool)
    else:
        server = FastMCP(tools=[add])
        await answer(["add"], server.call_tool)


asyncio.run(main())
