"""A person at the official Python SDK's client, who signs in to a gateway's server `s`.

Its arguments are the gateway's URL, a bearer token and the client's mode.
"""

import json
import re
import sys
from typing import Any

import anyio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.types import ElicitResult


async def main(url: str, token: str, mode: Any) -> None:
    asked: list[str] = []
    pages: list[str] = []

    async def answer(context: object, params: Any) -> ElicitResult:
        asked.append(params.mode)
        if params.mode == "url":
            async with create_mcp_http_client() as browser:
                page = await browser.get(params.url, follow_redirects=True)
            pages.append(page.text)
            return ElicitResult(action="accept")
        [code] = re.findall('id="code">([^<]+)', pages[-1])
        return ElicitResult(action="accept", content={"code": code})

    http = create_mcp_http_client(headers={"Authorization": f"Bearer {token}"})
    transport = streamable_http_client(url, http_client=http)
    async with Client(transport, mode=mode, elicitation_callback=answer) as client:
        before = [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("s_sign_in", {})
        after = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("s_whoami", {})
    account = result.content[0].model_dump()["text"]
    seen = {"before": before, "asked": asked, "after": after, "account": account}
    print(json.dumps(seen))


anyio.run(main, sys.argv[1], sys.argv[2], sys.argv[3])
