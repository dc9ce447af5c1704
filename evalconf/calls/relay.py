"""The loopback endpoint through which a command's own model calls pass.

Each attempt gets a path that only it knows. What comes under that path goes to the provider's
address and nowhere else, and a model call goes through the attempt's `Capture`.
"""

import asyncio
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from secrets import token_urlsafe
from typing import Any
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from yarl import URL

from evalconf.calls.errors import CallError, GivenUpError, TransientError, UnreachableError
from evalconf.calls.http import open_session, proxy_for
from evalconf.calls.request import OwnCalls
from evalconf.calls.traffic import (
    GIVEN_UP,
    PLACEHOLDER_KEY,
    ProviderReply,
    ProviderRequest,
    protocol_of_request,
    unset_keys,
)
from evalconf.core.errors import InputError
from evalconf.core.secrets import safe_message

# By its name in the path: the variable that SDKs read, and the provider's own address.
_PROVIDERS = {
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
}
# These describe one connection or one encoding of the body, and so are not passed on.
_OWN_HEADERS = {
    *("host", "connection", "keep-alive", "upgrade", "expect", "te", "trailer"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    *("proxy-authorization", "proxy-connection"),
}
_MOST_BYTES = 1 << 28  # of a request, or of a reply such as a batch of embeddings


class Relay:
    """One endpoint for all the attempts of a target. `start` it before `serving`."""

    def __init__(self) -> None:
        self._bases = {name: _read_base_url(*provider) for name, provider in _PROVIDERS.items()}
        self._captures: dict[str, OwnCalls] = {}  # by the attempt's secret
        self._sessions: dict[str, tuple[aiohttp.ClientSession, str | None]] = {}  # with its proxy
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        app = web.Application(client_max_size=_MOST_BYTES)
        app.router.add_route("*", "/{secret}/{provider}/{rest:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        self._is_started = False

    async def start(self) -> None:
        """Start serving, unless it already does. The socket queues what comes in the meantime."""
        if not self._is_started:
            self._is_started = True
            await self._runner.setup()
            await web.SockSite(self._runner, self._socket, backlog=1024).start()

    async def close(self) -> None:
        await self._runner.cleanup()
        self._socket.close()
        for session, _ in self._sessions.values():
            await session.close()

    @contextmanager
    def serving(self, capture: OwnCalls) -> Iterator[dict[str, str]]:
        """Serve one attempt in this block, and yield the variables that lead its calls here."""
        secret = token_urlsafe(16)
        own = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{secret}"
        addresses = {variable: f"{own}/{name}" for name, (variable, _) in _PROVIDERS.items()}
        self._captures[secret] = capture
        try:
            yield addresses | dict.fromkeys(unset_keys(), PLACEHOLDER_KEY)
        finally:
            del self._captures[secret]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        _, secret, provider, rest = request.raw_path.split("/", 3)
        capture = self._captures.get(secret)
        climbs = ".." in unquote(rest.partition("?")[0]).replace("\\", "/").split("/")
        if capture is None or provider not in self._bases or climbs:
            raise web.HTTPNotFound
        sent = ProviderRequest(
            url=self._address(provider, rest),
            headers=_passed_on(request.headers),
            body=await request.read(),
        )
        stream = web.StreamResponse()
        hung_up: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        replies: list[ProviderReply] = []

        async def send() -> ProviderReply:
            forwarding = asyncio.create_task(self._forward(provider, sent, request, stream))
            try:
                await asyncio.wait([forwarding, hung_up], return_when=asyncio.FIRST_COMPLETED)
                # A reply that the program never saw must not become a step, nor be replayed.
                if hung_up.done() and not stream.prepared:
                    raise GivenUpError(GIVEN_UP)
                replies.append(await forwarding)
            finally:
                forwarding.cancel()
            return replies[0]

        stored = None
        try:
            if protocol_of_request(request.method, sent.url):
                stored = await asyncio.shield(capture.answer(sent, send))
            else:
                with suppress(CallError):
                    await send()
        finally:
            hung_up.set_result(None)  # aiohttp cancels a handler whose client has gone
        last = stored or next(iter(replies), None)
        if last is None:
            request.protocol.force_close()  # as the provider's connection did
        elif not stream.prepared:
            return web.Response(
                status=last.status, headers=_passed_on(last.headers), body=last.body
            )
        return stream

    def _address(self, provider: str, rest: str) -> str:
        base = self._bases[provider]
        # Anthropic's SDK adds /v1 to the variable, while Vercel's takes it to be there already.
        if base == _PROVIDERS["anthropic"][1] and not rest.startswith("v1/"):
            return f"{base}/v1/{rest}"
        return f"{base}/{rest}"

    async def _forward(
        self,
        provider: str,
        sent: ProviderRequest,
        request: web.Request,
        stream: web.StreamResponse,
    ) -> ProviderReply:
        """The provider's whole reply. A stream is also passed on, as it comes."""
        url, body = URL(sent.url, encoded=True), bytearray()
        if provider not in self._sessions:
            # The program has its own time limits. One of evalconf's would also strike whenever
            # this process is kept busy, as by a slow import.
            self._sessions[provider] = open_session(url, connect_seconds=None), proxy_for(url)
        session, proxy = self._sessions[provider]
        ask = partial(session.request, proxy=proxy, allow_redirects=False)
        try:
            async with ask(request.method, url, data=sent.body, headers=sent.headers) as reply:
                headers = _passed_on(reply.headers)
                is_stream = reply.content_type == "text/event-stream"
                if is_stream:
                    stream.set_status(reply.status)
                    stream.headers.update(headers)
                async for part in reply.content.iter_any():
                    body += part
                    if len(body) > _MOST_BYTES:
                        raise CallError(f"the reply is larger than {_MOST_BYTES >> 20} MiB")
                    if is_stream:
                        with suppress(ConnectionError):  # what is paid for is read to its end
                            await stream.prepare(request)
                            await stream.write(part)
        except aiohttp.ClientConnectorError as error:
            raise UnreachableError(safe_message(str(error))) from None
        except (aiohttp.ClientError, ValueError) as error:
            raise TransientError(safe_message(f"the connection failed: {error}")) from None
        return ProviderReply(status=reply.status, headers=headers, body=bytes(body))


def _read_base_url(variable: str, default: str) -> str:
    base = os.environ.get(variable, "").strip().rstrip("/") or default
    with suppress(ValueError):
        if (url := URL(base)).scheme in ("http", "https") and url.host and not url.query:
            return base
    raise InputError(
        f"{variable} is not an address that a command's model calls can be sent to",
        hint=f"unset it, or write it like {default}",
    )


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    lowered = {name.lower(): value for name, value in headers.items()}
    return {name: value for name, value in lowered.items() if name not in _OWN_HEADERS}
