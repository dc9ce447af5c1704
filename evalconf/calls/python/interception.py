"""Catching the model calls of users' code, in the HTTP libraries that SDKs send them with.

A library's own transport is wrapped, so a mock stays a mock, and a live request still goes out
with the application's proxy, certificates and time limits.
"""

import asyncio
import io
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial, wraps
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from evalconf.calls.python.loading import when_imported
from evalconf.calls.python.threads import call_on, pass_to_pools
from evalconf.calls.traffic import (
    GIVEN_UP,
    KEY_VARIABLES,
    LEFT_ALONE,
    PLACEHOLDER_KEY,
    WIRE_HEADERS,
    Link,
    OnDecision,
    Owner,
    ProviderReply,
    ProviderRequest,
    Reported,
    current_owner,
    owned_by,
    protocol_of_request,
    unset_keys,
)
from evalconf.core.environment import is_users

_links: list[Link] = []  # the last that is open gets the calls that belong to no case
_setting_up = threading.Lock()
_PLACEHOLDER_VARIABLES = [names[0] for names in KEY_VARIABLES.values()]
_PART_OF_ENVIRON = ("os", "collections.abc", "_collections_abc", __name__)


def start_intercepting(link: Link) -> None:
    """Have captured code ask over this link before each model call, from here on."""
    if _links[-1:] == [link]:
        return
    with _setting_up:
        _wrap_libraries()
        _links[:] = [*(one for one in _links if one.is_open and one is not link), link]


@cache
def _wrap_libraries() -> None:
    os.environ.__class__ = _Environment
    pass_to_pools(current_owner)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leave_child_alone)
    for name in ("httpx", "httpx2"):
        when_imported(name, _wrap_httpx)
    when_imported("litellm.llms.custom_httpx.aiohttp_transport", _wrap_aiohttp_transports)
    when_imported("httpx_aiohttp", _wrap_aiohttp_transports)
    when_imported("google.genai._api_client", _wrap_genai)
    when_imported("requests.adapters", _wrap_requests)
    when_imported("urllib.request", _wrap_urllib)
    when_imported("dotenv.main", _wrap_dotenv)


def _leave_child_alone() -> None:
    """A forked process would ask in its parent's name, and the parent would get the answer."""
    for link in _links:
        link.is_open, link.lets_go = False, True


class _Call:
    """A model call, from asking for it to reporting its reply."""

    def __init__(self, link: Link, owner: int | None, url: str) -> None:
        self._link, self._owner, self._url = link, owner, url
        self._number = 0

    def ask(self, headers: Any, body: bytes | str) -> ProviderReply | None:
        """Wait for the reply to use. With none, the request is to be sent."""
        decision: SimpleQueue[ProviderReply | ConnectionError | None] = SimpleQueue()
        self._post(headers, body, decision.put)
        self._link.is_blocking.set()
        return _unless_ended(decision.get())

    async def ask_async(self, headers: Any, body: bytes) -> ProviderReply | None:
        decision = asyncio.get_running_loop().create_future()
        self._post(headers, body, partial(_settle, decision))
        return _unless_ended(await decision)

    def _post(self, headers: Any, body: bytes | str, on_decision: OnDecision) -> None:
        content = body.encode() if isinstance(body, str) else body
        request = ProviderRequest(self._url, _plain(headers), content)
        self._number = self._link.ask(self._owner, request, on_decision)

    def report(self, status: int, headers: Any, body: bytes) -> None:
        self._link.report(Reported(self._number, ProviderReply(status, _plain(headers), body)))

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            kind = type(error).__name__
            cause = f"{kind}: {error}" if isinstance(error, Exception) else GIVEN_UP
            never_left = "Connect" in kind or kind in ("URLError", "PoolTimeout", "ProxyError")
            self._link.report(Reported(self._number, cause, may_be_billed=not never_left))
            raise


def _settle(decision: asyncio.Future[Any], value: object) -> None:
    def settle() -> None:
        if not decision.done():
            decision.set_result(value)

    with suppress(RuntimeError):  # the loop has been closed
        call_on(decision.get_loop(), settle)


def _unless_ended(decision: ProviderReply | ConnectionError | None) -> ProviderReply | None:
    if isinstance(decision, ConnectionError):
        raise decision
    return decision


def _call_to(method: str, address: object) -> _Call | None:
    """None for all that is left alone."""
    owner = current_owner.get()
    if owner is LEFT_ALONE or not protocol_of_request(method, url := str(address)):
        return None
    if isinstance(owner, Owner) and owner.link.is_open:
        return _Call(owner.link, owner.number, url)
    # An owner that has ended may have left a task behind, which serves a later run.
    link = next((one for one in reversed(_links) if one.is_open), None)
    if link is None and isinstance(owner, Owner) and not owner.link.lets_go:
        link = owner.link  # which refuses it
    return _Call(link, None, url) if link else None


def _plain(headers: Any) -> dict[str, str]:
    return {str(name).lower(): str(value) for name, value in headers.items()}


def _is_stream(response: Any) -> bool:
    return "event-stream" in response.headers.get("content-type", "")


def _wrap_httpx(httpx: ModuleType) -> None:
    handle = httpx.HTTPTransport.handle_request

    class Relay(_Relay, httpx.SyncByteStream):  # type: ignore[misc,name-defined]
        pass

    @wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        if not (call := _call_to(request.method, request.url)):
            return handle(transport, request)
        if reply := call.ask(request.headers, request.read()):
            return _stored_response(httpx, reply)
        with call.reporting_failure():
            live = handle(transport, request)
            if _is_stream(live):
                return _relayed_response(httpx, live, Relay(call, live))
            with closing(live.stream):
                wire = b"".join(live.stream)
            return _reported_response(httpx, call, live, wire)

    httpx.HTTPTransport.handle_request = handle_request
    _wrap_async_transport(httpx, httpx.AsyncHTTPTransport)


def _wrap_aiohttp_transports(module: ModuleType) -> None:
    for name in ("AiohttpTransport", "LiteLLMAiohttpTransport"):
        if "handle_async_request" in vars(transport := getattr(module, name, object)):
            _wrap_async_transport(sys.modules["httpx"], transport)


def _wrap_async_transport(httpx: ModuleType, kind: Any) -> None:
    handle = kind.handle_async_request

    class Relay(_AsyncRelay, httpx.AsyncByteStream):  # type: ignore[misc,name-defined]
        pass

    @wraps(handle)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if not (call := _call_to(request.method, request.url)):
            return await handle(transport, request)
        body = await request.aread()
        with call.reporting_failure():
            if reply := await call.ask_async(request.headers, body):
                return _stored_response(httpx, reply)
            with owned_by(LEFT_ALONE):  # one transport may hand over to another
                live = await handle(transport, request)
            if _is_stream(live):
                return _relayed_response(httpx, live, Relay(call, live))
            try:
                wire = b"".join([part async for part in live.stream])
            finally:
                await live.stream.aclose()
            return _reported_response(httpx, call, live, wire)

    kind.handle_async_request = handle_async_request


def _stored_response(httpx: Any, reply: ProviderReply) -> Any:
    return httpx.Response(reply.status, headers=reply.headers, stream=httpx.ByteStream(reply.body))


def _reported_response(httpx: Any, call: _Call, live: Any, wire: bytes) -> Any:
    """The provider's own response, to be read once more."""
    live.stream = httpx.ByteStream(wire)
    if "content-encoding" in live.headers:
        wire = httpx.Response(live.status_code, headers=live.headers, content=wire).content
    call.report(live.status_code, live.headers, wire)
    return live


def _relayed_response(httpx: Any, live: Any, stream: Any) -> Any:
    headers = [pair for pair in live.headers.raw if pair[0].decode().lower() not in WIRE_HEADERS]
    return httpx.Response(
        live.status_code, headers=headers, stream=stream, extensions=live.extensions
    )


class _Relay:
    """Passes a stream on as it comes, and reads it to its end however far the application does.

    Only a whole stream can be counted and replayed.
    """

    def __init__(self, call: _Call, live: Any) -> None:
        self._parts: SimpleQueue[bytes | Exception | None] = SimpleQueue()
        self._reader = threading.Thread(target=self._read, args=(call, live), daemon=True)
        self._reader.start()

    def _read(self, call: _Call, live: Any) -> None:
        body = bytearray()
        try:
            with call.reporting_failure():
                for part in live.iter_bytes():
                    body += part
                    self._parts.put(part)
            call.report(live.status_code, live.headers, bytes(body))
        except Exception as error:
            self._parts.put(error)
        finally:
            self._parts.put(None)
            live.close()

    def __iter__(self) -> Iterator[bytes]:
        while (part := self._parts.get()) is not None:
            if isinstance(part, Exception):
                raise part
            yield part

    def close(self) -> None:
        self._reader.join()


class _AsyncRelay:
    """The same for a coroutine."""

    def __init__(self, call: _Call, live: Any) -> None:
        self._parts: asyncio.Queue[bytes | Exception | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read(call, live))

    async def _read(self, call: _Call, live: Any) -> None:
        body = bytearray()
        try:
            with call.reporting_failure():
                async for part in live.aiter_bytes():
                    body += part
                    self._parts.put_nowait(part)
            call.report(live.status_code, live.headers, bytes(body))
        except Exception as error:
            self._parts.put_nowait(error)
        finally:
            self._parts.put_nowait(None)
            await live.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (part := await self._parts.get()) is not None:
            if isinstance(part, Exception):
                raise part
            yield part

    async def aclose(self) -> None:
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            await asyncio.wait([self._reader])


def _wrap_genai(module: ModuleType) -> None:
    """Google's SDK prefers aiohttp wherever that is installed, as it is beside evalconf."""
    module.has_aiohttp = False  # type: ignore[attr-defined]


def _wrap_requests(adapters: ModuleType) -> None:
    send = adapters.HTTPAdapter.send

    @wraps(send)
    def send_captured(adapter: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        is_whole = isinstance(request.body, bytes | str)
        if not (is_whole and (call := _call_to(request.method, request.url))):
            return send(adapter, request, *arguments, **keywords)
        if reply := call.ask(request.headers, request.body):
            raw = sys.modules["urllib3"].HTTPResponse(
                io.BytesIO(reply.body), reply.headers, reply.status, preload_content=False
            )
            return adapter.build_response(request, raw)
        with call.reporting_failure():
            live = send(adapter, request, *arguments, **keywords)
            call.report(live.status_code, live.headers, live.content)
        return live

    adapters.HTTPAdapter.send = send_captured


def _wrap_urllib(urllib: ModuleType) -> None:
    do_open = urllib.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def open_captured(handler: Any, kind: Any, request: Any, **keywords: Any) -> Any:
        from email.message import Message
        from http.client import responses

        is_whole = isinstance(request.data, bytes)
        if not (is_whole and (call := _call_to(request.get_method(), request.full_url))):
            return do_open(handler, kind, request, **keywords)
        if not (reply := call.ask(dict(request.header_items()), request.data)):
            with call.reporting_failure(), do_open(handler, kind, request, **keywords) as live:
                reply = ProviderReply(live.status, dict(live.headers), live.read())
            call.report(*reply)
        headers = Message()
        for name, value in reply.headers.items():
            headers[name] = value
        response = urllib.addinfourl(
            io.BytesIO(reply.body), headers, request.full_url, reply.status
        )
        response.msg = response.reason = responses.get(reply.status, "")
        return response

    urllib.AbstractHTTPHandler.do_open = open_captured


class _Environment(type(os.environ)):  # type: ignore[misc]
    """Has a placeholder for a provider's key that is unset, but only for code that is captured."""

    def __getitem__(self, name: str) -> str:
        if name in _PLACEHOLDER_VARIABLES and name in _placeholders():
            return PLACEHOLDER_KEY
        return str(super().__getitem__(name))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*super().__iter__(), *_placeholders()]))

    def setdefault(self, name: str, value: str) -> str:
        with owned_by(LEFT_ALONE):
            return str(super().setdefault(name, value))

    def pop(self, *arguments: Any) -> Any:
        with owned_by(LEFT_ALONE):
            return super().pop(*arguments)

    def clear(self) -> None:
        with owned_by(LEFT_ALONE):
            super().clear()


def _placeholders() -> list[str]:
    owner = current_owner.get()
    if not (isinstance(owner, Owner) and owner.link.is_open):
        return []
    with owned_by(LEFT_ALONE):
        unset = unset_keys()
    # An application may choose its provider by the key that is set, and must not be led astray.
    frame = sys._getframe(2)
    is_optional = frame.f_globals.get("__name__") in _PART_OF_ENVIRON
    while frame.f_back and frame.f_globals.get("__name__") in _PART_OF_ENVIRON:
        frame = frame.f_back
    has_a_key = len(unset) < len(_PLACEHOLDER_VARIABLES)
    return [] if has_a_key and is_optional and is_users(frame.f_code.co_filename) else unset


def _wrap_dotenv(dotenv: ModuleType) -> None:
    """It sets only what is unset, and a placeholder must not keep a real key out."""
    load: Callable[..., Any] = dotenv.DotEnv.set_as_environment_variables
    dotenv.DotEnv.set_as_environment_variables = owned_by(LEFT_ALONE)(load)
