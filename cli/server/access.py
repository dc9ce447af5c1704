"""Who may ask what, and how much they may send."""

import base64
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalconf.core.errors import InputError

from .bodies import refusal_reply

Role = Literal["admin", "reader", "sender"]

BODY_BYTES = 64 * 1024
EXPORT_BYTES = 16 * 1024 * 1024
TRACES, LOGS = "/v1/traces", "/v1/logs"
HEALTH = "/health"
PAGE, PAGE_SCHEMA, PAGE_ASSETS = "/docs", "/openapi.json", "/docs-assets"


@dataclass(frozen=True)
class Tokens:
    """The server's tokens, one for each role. An empty one lets nobody in."""

    admin: str
    reader: str
    is_generated: bool
    sender: str = ""

    @classmethod
    def from_environment(cls) -> "Tokens":
        admin = os.environ.get("EVALCONF_TOKEN", "").strip()
        reader = os.environ.get("EVALCONF_READ_TOKEN", "").strip()
        if reader and reader == admin:
            raise InputError(
                "EVALCONF_READ_TOKEN is the same as EVALCONF_TOKEN, so readers could promote",
                hint="give each a value of its own",
            )
        sender = os.environ.get("EVALCONF_TRACES_TOKEN", "").strip()
        if sender and sender in (admin, reader):
            raise InputError(
                "EVALCONF_TRACES_TOKEN is the same as another token, so it could do more than send",
                hint="give each a value of its own",
            )
        return cls(admin or secrets.token_hex(24), reader, not admin, sender)

    def role_of(self, offered: bytes) -> Role | None:
        if secrets.compare_digest(offered, os.fsencode(self.admin)):
            return "admin"
        if self.reader and secrets.compare_digest(offered, os.fsencode(self.reader)):
            return "reader"
        if self.sender and secrets.compare_digest(offered, os.fsencode(self.sender)):
            return "sender"
        return None


class Guard:
    """Checks the token before any route, so none is left open and no stranger's body is read."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._tokens = tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, path = self._app, scope["path"]
        # A browser cannot send a bearer token for a page, but it can ask for a password.
        is_page = path in (PAGE, PAGE_SCHEMA) or path.startswith(f"{PAGE_ASSETS}/")
        role = self._tokens.role_of(_read_token(Headers(scope=scope), as_password=is_page))
        if role is None and path != HEALTH:
            challenge = f'{"Basic" if is_page else "Bearer"} realm="evalconf"'
            reason = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            app = refusal_reply(401, reason, {"WWW-Authenticate": challenge})
        elif role == "sender" and path not in (TRACES, LOGS, HEALTH):
            app = refusal_reply(403, f"the token for traces can only send them, to {TRACES}")
        most = EXPORT_BYTES if path in (TRACES, LOGS) else BODY_BYTES
        await app({**scope, "auth": role}, _limit_body(receive, most), send)


def _read_token(headers: Headers, *, as_password: bool) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() == b"basic" and as_password:
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return b""


def too_large_error(most: int) -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {most // 1024:,} KiB")


def _limit_body(receive: Receive, most: int) -> Receive:
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most:
            raise too_large_error(most)
        return message

    return receive_within_limit
