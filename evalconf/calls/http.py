"""Sending JSON over HTTP with aiohttp: direct calls to models, and HTTP targets."""

import os
import ssl
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from evalconf.calls.errors import DeniedError, TransientError, UnreachableError, classify_error
from evalconf.core import limits
from evalconf.core.messages import too_large_error
from evalconf.core.secrets import keep_secret

_CONNECT_SECONDS = 5


class HttpReply(NamedTuple):
    """A successful reply."""

    text: str
    content_type: str
    sets_cookie: bool


class HttpClient:
    """Sends JSON to one address, and raises evalconf's own errors."""

    def __init__(self, url: str, headers: Mapping[str, str], method: str = "POST") -> None:
        self._method = method
        try:
            self._url = URL(url)
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise DeniedError("the address must start with http:// or https://", always=True)
        keep_secret(url, headers)
        self._proxy = proxy_for(self._url)
        # Given with each request: aiohttp copies a session's own headers into a proxy's CONNECT.
        self._headers = {"content-type": "application/json"}
        self._headers |= {name.lower(): value for name, value in headers.items()}
        self._session = open_session(self._url)

    async def send(self, body: bytes, headers: Mapping[str, str] | None = None) -> str:
        """Send a body and return the reply's text. `headers` are this request's, in lower case."""
        return (await self.exchange(body, headers)).text

    async def exchange(
        self,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        on_part: Callable[[bytes], bool] | None = None,
        cookies: aiohttp.CookieJar | None = None,
    ) -> HttpReply:
        """Send a body and return the whole reply.

        `on_part` gets a successful reply's bytes as they come, and says when it has enough.
        `cookies` are those of one conversation. The client itself keeps none.
        """
        kind, content = "reply", bytearray()
        sent = {**self._headers, **(headers or {})}
        if cookies and (due := cookies.filter_cookies(self._url)):
            pairs = (f"{name}={cookie.coded_value}" for name, cookie in due.items())
            own = (one.strip() for one in sent.get("cookie", "").split(";"))
            kept = (one for one in own if one and one.partition("=")[0] not in due)
            sent["cookie"] = "; ".join([*kept, *pairs])
        try:
            # A redirect would take the request to a host that nobody configured.
            async with self._session.request(
                self._method,
                self._url,
                data=body,
                headers=sent,
                proxy=self._proxy,
                allow_redirects=False,
            ) as reply:
                kind = "stream" if on_part or reply.content_type == "text/event-stream" else kind
                async for part in reply.content.iter_any():
                    content += part
                    if len(content) > limits.RESPONSE_BYTES:
                        raise too_large_error()
                    if on_part and reply.status < 300 and on_part(part):
                        break
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UnreachableError(str(error)) from None
        except aiohttp.ClientError as error:
            if kind == "stream":
                raise TransientError(f"the stream broke off after {len(content):,} bytes") from None
            raise TransientError(f"the connection failed: {error!r}") from None
        except ValueError as error:  # such as a line break in a header or key
            raise DeniedError(f"the request cannot be sent: {error}", always=True) from None
        text = content.decode("utf-8-sig", "replace")
        if reply.status >= 300:
            raise classify_error(reply.status, text, reply.headers)
        if cookies is not None:
            cookies.update_cookies(reply.cookies, self._url)
        return HttpReply(text, reply.content_type, cookies is not None and bool(reply.cookies))

    async def close(self) -> None:
        await self._session.close()


def open_session(
    url: URL, connect_seconds: float | None = _CONNECT_SECONDS
) -> aiohttp.ClientSession:
    """A pool of connections to this address, which keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=url.scheme == "http" or _trust()),
        timeout=aiohttp.ClientTimeout(sock_connect=connect_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def proxy_for(url: URL) -> str | None:
    """Look it up once: aiohttp's own `trust_env` does it in a thread for each request."""
    proxy = None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def cookie_jar() -> aiohttp.CookieJar:
    """One that also serves an address of digits, and sends each value back as it came."""
    return aiohttp.CookieJar(unsafe=True, quote_cookie=False)


@cache
def _trust() -> ssl.SSLContext:
    """The system's authorities and, as some Pythons come with none, those that litellm trusts."""
    context = ssl.create_default_context()
    if not os.environ.get("SSL_CERT_FILE"):
        context.load_verify_locations(certifi.where())
    return context
