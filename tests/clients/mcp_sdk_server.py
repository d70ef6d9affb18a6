"""An MCP server on the official Python SDK.

Usage: mcp_sdk_server.py stdio | bearer KEY | older KEY | oauth SECONDS
Over HTTP, it prints its port. `older` speaks only the versions that have sessions. With `oauth` it is its own
authorization server, lets everybody in, and issues tokens that last SECONDS.
"""

import secrets
import socket
import sys
import time
from typing import Any

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class Provider:
    """A code or a refresh token works once."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client: Client) -> None:
        self.clients[client.client_id] = client

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code, asked = secrets.token_hex(), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, code: str) -> AuthorizationCode | None:
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client: Client, code: AuthorizationCode) -> OAuthToken:
        return self.issue(client_id=client.client_id, scopes=code.scopes, resource=code.resource)

    async def load_refresh_token(self, client: Client, token: str) -> RefreshToken | None:
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client: Client, token: RefreshToken, scopes: list[str]) -> OAuthToken:
        return self.issue(client_id=client.client_id, scopes=scopes, resource=token.resource)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    def issue(self, **grant: Any) -> OAuthToken:
        access, refresh = "access-" + secrets.token_hex(), "refresh-" + secrets.token_hex()
        self.access[access] = AccessToken(token=access, **grant)
        self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.seconds)


def with_tools(server: MCPServer, provider: Provider) -> MCPServer:
    @server.tool()
    async def add(a: int, b: int, context: Context) -> int:
        """Add two numbers."""
        await context.report_progress(1, 2, "adding")
        return a + b

    @server.tool()
    def picture() -> Image:
        """Show a picture."""
        return Image(data=b"\x89PNG\r\n\x1a\n", format="png")

    @server.tool()
    def token() -> str:
        """Echo the caller's token."""
        access = get_access_token()
        return f"your token is {access and access.token}"

    @server.tool()
    def forget(refresh_too: bool) -> str:
        """Revoke every access token."""
        provider.access.clear()
        if refresh_too:
            provider.refresh.clear()
        return "forgotten"

    return server


def without_discovery(app: ASGIApp) -> ASGIApp:
    async def older(scope: Scope, receive: Receive, send: Send) -> None:
        is_new = (b"mcp-method", b"server/discover") in scope.get("headers", [])
        await (PlainTextResponse("No session", 400) if is_new else app)(scope, receive, send)

    return older


def main(mode: str, value: str = "") -> None:
    provider = Provider(int(value) if mode == "oauth" else 0)
    if mode == "stdio":
        with_tools(MCPServer("sdk"), provider).run()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=True,
        required_scopes=["tools"],
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    if mode != "oauth":
        provider.access[value] = AccessToken(token=value, client_id="key", scopes=["tools"], resource=f"{origin}/mcp")
    server = with_tools(MCPServer("sdk", auth_server_provider=provider, auth=auth, log_level="ERROR"), provider)
    app = server.streamable_http_app()
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(without_discovery(app) if mode == "older" else app, log_level="error")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
