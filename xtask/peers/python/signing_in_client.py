"""A client on the official Python SDK that knows only a URL, and signs in by itself.

Its arguments are that URL and the person at the browser. It prints the tools.
"""

import json
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client


async def main(url: str, user: str) -> None:
    async def browse(link: str) -> None:
        async with httpx2.AsyncClient(cookies={"user": user}) as browser:
            (await browser.get(link, follow_redirects=True)).raise_for_status()

    async with anyio.create_task_group() as tasks:

        async def open_url(link: str) -> None:
            tasks.start_soon(browse, link)

        http = create_mcp_http_client(auth=BrowserAuth("python-sdk", open_url=open_url))
        async with Client(streamable_http_client(url, http_client=http)) as client:
            tools = (await client.list_tools()).tools
            print(json.dumps([tool.name for tool in tools]))


anyio.run(main, sys.argv[1], sys.argv[2])
