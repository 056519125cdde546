"""A FastMCP server behind FastMCP's own OAuth provider, which approves every sign-in.

Its argument, if it has one, is the URL of a proxy in front of it.
"""

import hashlib
import sys

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from listen import serve
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.types import ASGIApp


def make_app(url: str) -> ASGIApp:
    registration = ClientRegistrationOptions(enabled=True)
    provider = InMemoryOAuthProvider(
        base_url=sys.argv[1] if sys.argv[1:] else url,
        client_registration_options=registration,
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

    @server.tool
    def token_digest() -> str:
        token = get_access_token()
        assert token is not None
        return hashlib.sha256(token.token.encode()).hexdigest()

    @server.tool
    async def revoke_mine() -> str:
        token = get_access_token()
        assert token is not None
        await provider.revoke_token(provider.access_tokens[token.token])
        return "revoked"

    return server.http_app()


serve(make_app)
