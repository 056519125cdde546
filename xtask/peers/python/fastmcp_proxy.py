"""FastMCP's proxy on stdio, in front of the program that is its argument."""

import sys

from fastmcp.server import create_proxy

proxy = create_proxy({"mcpServers": {"s": {"command": sys.argv[1]}}})
proxy.run(show_banner=False, log_level="ERROR")
