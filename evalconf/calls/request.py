"""A request to something that answers: a model, an HTTP endpoint or a Python function."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from msgspec import Struct

from evalconf.calls.traffic import ProviderReply, ProviderRequest, Send
from evalconf.core.output import Response

# Given each paid response. It raises UnusableReplyError to have the call made again.
Accept = Callable[[Response], object]
# The hashes of an address and of the headers that choose a model. One that is unset is "".
Endpoint = dict[str, str]


class Service(Protocol):
    """What answers a request."""

    reusable: bool  # whether a response may serve later runs
    remote: bool  # whether --offline forbids calling it

    @property
    def address(self) -> bytes:
        """What the cache tells apart: endpoint and headers. Raises where one is unset."""

    @property
    def endpoint(self) -> Endpoint:
        """The same, as a recording remembers it."""

    async def call(self, request: "Request") -> Response: ...

    def reprice(self, response: Response) -> Response:
        """A stored response, at today's price."""


class OwnCalls(Protocol):
    """Answers the model calls that an application makes for one request. See `Capture`."""

    async def answer(
        self, request: ProviderRequest, send: Send, *, is_stray: bool = False
    ) -> ProviderReply | None: ...

    async def follow(self, application: Awaitable[Response]) -> Response: ...

    def note_stray(self, refusal: str | None = None) -> None: ...

    def restart(self) -> None: ...


class Request(Struct, frozen=True):
    """What is asked of a service, with the key under which its response is stored."""

    service: Service
    payload: Any
    json: bytes  # the payload, as it is shown and stored
    key: bytes  # the hash of all that shapes the response, but for the address
    params: Any = None
    must_run: bool = False  # it acts on an environment, so nothing stored may answer it
    of_user: bool = False  # whether it is for the model that plays a user
    capture: OwnCalls | None = None  # where the service is an application that calls models
    # The rest is for one of that application's calls.
    scope: bytes = b""  # the cache gives its response only within this
    asked: Callable[[], dict[str, Any]] | None = None  # gives what a recording keeps of it
    cannot_go: str | None = None  # why only a stored response can answer it
