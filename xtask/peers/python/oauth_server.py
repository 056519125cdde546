"""A FastMCP server behind FastMCP's own OAuth provider, which approves every sign-in."""

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from listen import serve
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.types import ASGIApp


def make_app(url: str) -> ASGIApp:
    registration = ClientRegistrationOptions(enabled=True)
    provider = InMemoryOAuthProvider(
        base_url=url, client_registration_options=registration
    )
    server = FastMCP("oauth", auth=provider)

    @server.tool
    def ping() -> str:
        return "pong"

    @server.tool
    def expire(refresh_too: bool = False) -> str:
        provider.access_tokens.clear()
        if refresh_too:
            provider.refresh_tokens.clear()
        return "expired"

    return server.http_app()


serve(make_app)
