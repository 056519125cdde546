"""Serves an ASGI app on a free loopback port, and prints the port."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp


def serve(make_app: Callable[[str], ASGIApp]) -> None:
    """`make_app` gets the base URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    # asyncio sets this only on its own sockets. Without it, replies stall for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    app = make_app(f"http://127.0.0.1:{port}")
    print(port, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run(sockets=[listener])
