"""An application's own model calls, and the link over which its code asks before it sends one.

The command then gives a stored reply, or lets the request go and is told the provider's. The
worker process imports this, so it imports little.
"""

import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from typing import NamedTuple

# An SDK refuses to start without a key, although a replay needs none.
PLACEHOLDER_KEY = "evalconf-placeholder-key"
# By protocol. The first variable gets the placeholder, where none of them is set.
KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
# These describe the bytes on the wire, and a reply's body is kept as it is once unpacked.
WIRE_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding"})

_PROTOCOL_BY_PATH = (
    (re.compile(r"/chat/completions/?$"), "openai"),
    (re.compile(r"(?<!/threads)/responses/?$"), "responses"),
    (re.compile(r"/embeddings/?$"), "embeddings"),
    (re.compile(r"/v1/messages/?$|/anthropic/models/[^/]+:(streamR|r)awPredict$"), "anthropic"),
    (re.compile(r"/[^/]+:(streamG|g)enerateContent$"), "gemini"),
)

# Whose model calls the running code makes: an attempt's, LEFT_ALONE, or else nobody's.
current_owner: ContextVar[object] = ContextVar("owner", default=None)
LEFT_ALONE = "left alone"  # as are those of a check, a judge and evalconf itself

GIVEN_UP = "the application gave the call up"


class ProviderRequest(NamedTuple):
    """A request of an application, as it would go to the provider."""

    url: str
    headers: dict[str, str]  # the names are in lower case
    body: bytes


class ProviderReply(NamedTuple):
    """A provider's whole reply, or its whole stream, with any status."""

    status: int
    headers: dict[str, str]
    body: bytes


# Sends a request to the provider, and gives the whole reply. It raises CallError for no reply.
Send = Callable[[], Awaitable[ProviderReply]]


def protocol_of_request(method: str, url: str) -> str | None:
    """The protocol in which a request to this address calls a model. None for other traffic."""
    path = url.partition("?")[0]
    for pattern, protocol in _PROTOCOL_BY_PATH if method.upper() == "POST" else ():
        if pattern.search(path):
            return protocol
    return None


def unset_keys() -> list[str]:
    """The variables in which an application gets a placeholder for its key."""
    return [names[0] for names in KEY_VARIABLES.values() if not any(map(os.environ.get, names))]


@contextmanager
def owned_by(owner: object) -> Iterator[None]:
    """Count the model calls within this block as this owner's."""
    token = current_owner.set(owner)
    try:
        yield
    finally:
        current_owner.reset(token)


class Asked(NamedTuple):
    """Users' code is about to send a request."""

    call: int
    owner: int | None  # the number of the invocation that it belongs to
    request: ProviderRequest


class Decided(NamedTuple):
    """The reply that users' code is to take. With none, it sends the request."""

    call: int
    reply: ProviderReply | None


class Reported(NamedTuple):
    """What came of a request that was sent: the whole reply, or why there is none."""

    call: int
    outcome: ProviderReply | str
    may_be_billed: bool = False


# Takes the reply to use, None for leave to send the request, or the error to raise.
OnDecision = Callable[[ProviderReply | ConnectionError | None], object]


class Link:
    """The end that users' code has. Any thread may use it."""

    def __init__(self, post: Callable[[Asked | Reported], None], *, lets_go: bool = False) -> None:
        """With `lets_go`, a task that a case leaves behind may call models once this is closed."""
        self.is_open, self.lets_go = True, lets_go
        self.is_blocking = threading.Event()  # while a thread may be waiting for a decision
        self._post = post
        self._is_answered = True
        self._numbers = count()
        self._waiting: dict[int, OnDecision] = {}

    def ask(self, owner: int | None, request: ProviderRequest, on_decision: OnDecision) -> int:
        """Ask the command whether a request may go out, and return the call's number."""
        call = next(self._numbers)
        self._waiting[call] = on_decision
        self._post(Asked(call, owner, request))
        if not self._is_answered:
            self.hang_up()
        return call

    def decide(self, decided: Decided) -> None:
        on_decision = self._waiting.pop(decided.call, None)
        if not self._waiting:
            self.is_blocking.clear()
        if on_decision:
            on_decision(decided.reply)

    def report(self, reported: Reported) -> None:
        self._waiting.pop(reported.call, None)  # it may be given up before it is decided
        self._post(reported)

    def hang_up(self) -> None:
        """Code that has outlived its run gets no further call, since nobody would count it."""
        self._is_answered = False
        while self._waiting:
            with suppress(KeyError):
                self._waiting.popitem()[1](ConnectionError("the run has ended"))

    def close(self) -> None:
        """Close the link of a process that goes on after the run. Its later calls are its own."""
        self.is_open = False
        self.hang_up()


class Owner(NamedTuple):
    """The invocation whose code is running, and the link over which it asks."""

    link: Link
    number: int
