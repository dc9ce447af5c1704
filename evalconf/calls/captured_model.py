"""A model call that an application makes, and the model that it is for: price, limits, reply."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import orjson
from msgspec.structs import replace

from evalconf.calls.budget import BudgetSpentError, reservation_of_call
from evalconf.calls.caller import Services
from evalconf.calls.chat import USUAL_OUTPUT_TOKENS, ChatModel
from evalconf.calls.conversation import Parts, is_message, split_request
from evalconf.calls.errors import (
    BrokenOffError,
    CallError,
    TransientError,
    UnusableReplyError,
    classify_error,
)
from evalconf.calls.prices import compute_cost, estimate_tokens, find_price
from evalconf.calls.protocols.base import Json
from evalconf.calls.providers import PROVIDERS, endpoint_hashes
from evalconf.calls.replies import read_reply
from evalconf.calls.request import Endpoint, Request
from evalconf.calls.retry import Throttle
from evalconf.calls.traffic import (
    PLACEHOLDER_KEY,
    ProviderReply,
    ProviderRequest,
    Send,
    protocol_of_request,
)
from evalconf.core import limits
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import too_large_error
from evalconf.core.output import Echo, RawReply, Response
from evalconf.core.secrets import holds_secret, keep_secret, secret_hider, with_texts
from evalconf.core.settings import Model, ModelEntry
from evalconf.core.steps import ModelCall
from evalconf.core.text import make_json_safe

if TYPE_CHECKING:
    from _hashlib import HASH

_NO_LIMIT = 1_000_000  # an attempt's calls overlap as they would in production
_LONGEST_PAUSE_SECONDS = 60
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments|endpoints)/([^/:]+)")
_SHAPING_HEADER = re.compile(r"beta|^anthropic-version|model|provider|config|virtual-key")
_NAMED_TOKEN = re.compile(rb'"([\w-]{1,80})":"((?:\w+ )?[\w.~+/=:-]{16,})"')
_OUTPUT_LIMITS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
    "generationConfig.max_output_tokens",
)


class CapturedCall:
    """One request of the application, and what came of it."""

    def __init__(self, request: ProviderRequest, protocol: str, body: Json, send: Send) -> None:
        self.request, self.protocol, self.send = request, protocol, send
        in_path = _MODEL_IN_PATH.search(request.url)
        self.model = str(body.get("model") or (unquote(in_path[1]) if in_path else ""))
        self.parts: Parts = {"model": self.model} | split_request(body)
        self.encoded = {name: _encode_part(name, value) for name, value in self.parts.items()}
        self.new: Parts = {}  # the parts that no earlier request of the attempt had
        self.has_placeholder = PLACEHOLDER_KEY in " ".join([request.url, *request.headers.values()])
        self.sent_at: float | None = None
        self.ended_at = 0.0
        self.reply: ProviderReply | None = None  # the provider's, where it was sent
        self.response: Response | None = None
        self.error: Exception | None = None
        self.failure: Response | None = None  # the error as the application met it, for a replay

    def hash_request(self) -> "HASH":
        """Over all that shapes the reply, but for the address and the headers."""
        hashed = sha256(canonical_json([self.protocol, ":streamG" in self.request.url]))
        for name, value in sorted(self.encoded.items()):
            hashed.update(name.encode() + value)
            # A model writes a schema's properties in their order, which canonical JSON has lost.
            if not is_message(name) and b'"properties"' in value:
                hashed.update(canonical_json(list(_list_property_names(self.parts[name]))))
        return hashed

    def parts_beyond(self, known: set[tuple[str, bytes]]) -> Parts:
        """List the call's parts, less those that are known by their name and their JSON."""
        new = (name for name, encoded in self.encoded.items() if (name, encoded) not in known)
        return {name: self.parts[name] for name in new}


def _encode_part(name: str, part: Any) -> bytes:
    """A token among the settings, as for a hosted MCP server, is a secret and shapes no reply."""
    encoded = canonical_json(part)
    if is_message(name):
        return encoded
    for field, token in _tokens_in(encoded):
        keep_secret(None, {field: token})
        encoded = encoded.replace(token.encode(), b"")
    return encoded


@lru_cache(maxsize=256)  # an application sends the same tools with each call
def _tokens_in(encoded: bytes) -> list[tuple[str, str]]:
    named = ((field.decode(), value.decode()) for field, value in _NAMED_TOKEN.findall(encoded))
    return [pair for pair in named if holds_secret(*pair)]


def _list_property_names(value: Any) -> Iterator[list[str]]:
    if isinstance(value, list):
        for item in value:
            yield from _list_property_names(item)
    elif isinstance(value, dict):
        if isinstance(value.get("properties"), dict):
            yield list(value["properties"])
        for name in sorted(value):
            yield from _list_property_names(value[name])


def read_captured_call(request: ProviderRequest, send: Send) -> CapturedCall | None:
    """Read a request as a model call. None where its body shows it to be other traffic."""
    protocol = protocol_of_request("POST", request.url) or ""
    try:
        body = orjson.loads(request.body)
    except orjson.JSONDecodeError:
        body = _parse_leniently(request.body)
    if not isinstance(body, dict):  # it may be compressed
        body = {"unread": sha256(request.body).hexdigest()}
    call = CapturedCall(request, protocol, body, send)
    # Only models have these two addresses. A local server or a stored prompt needs no model's name.
    is_for_model = (
        protocol in ("openai", "gemini")
        or (protocol == "responses" and lookup(body, "prompt.id"))
        or (protocol == "embeddings" and "input" in body)
    )
    return call if call.model or is_for_model else None


def _parse_leniently(body: bytes) -> object:
    """Python's own JSON also writes half an emoji, NaN and numbers of any size."""
    import json

    try:
        return make_json_safe(json.loads(body))
    except (ValueError, RecursionError, UndecidedError):
        return None


def find_model(
    services: Services, call: CapturedCall, models: Mapping[str, ModelEntry]
) -> "CapturedModel":
    """The model that a call is for. All attempts of a command share it, and its limits."""
    url, sent = call.request.url, call.request.headers
    headers = {name: value for name, value in sent.items() if _SHAPING_HEADER.search(name)}
    if not call.has_placeholder:
        keep_secret(url, sent)
    entry = services.share(
        ("entry", call.model, url),
        lambda: make_model_entry(call.model, _provider_at(url, call.protocol), models),
    )
    settings = entry.settings
    most = settings.concurrency or _NO_LIMIT
    throttle = services.share(
        ("throttle", entry.name),
        lambda: Throttle(most, settings.requests_per_minute, settings.tokens_per_minute),
    )
    return services.share(
        ("model", call.model, url, *sorted(headers.items())),
        lambda: CapturedModel(
            entry=entry, name=call.model, url=url, headers=headers, throttle=throttle
        ),
    )


def _provider_at(url: str, protocol: str) -> str:
    """The prefix that litellm's table has for the models at this address."""
    host = urlsplit(url).hostname
    at_host = (name for name, one in PROVIDERS.items() if urlsplit(one.url or "").hostname == host)
    return next(at_host, protocol if protocol in PROVIDERS else "openai")


def make_model_entry(model: str, provider: str, models: Mapping[str, ModelEntry]) -> ModelEntry:
    """The entry of `models` for a model that an application calls, or else one with defaults."""
    for name in (f"{provider}/{model}", model, None):
        for entry in models.values():
            own = entry.settings.name
            if own == name or (name is None and own.partition("/")[2] == model):
                return entry
    return ModelEntry(model, Model(name=f"{provider}/{model}"), "")


def price_call(call: ModelCall, models: Mapping[str, ModelEntry]) -> ModelCall:
    """Add its cost to a call of which only the model's name and the tokens are known."""
    own = make_model_entry(call.model, "", models)
    price = find_price(own.settings if own.place else Model(name=call.model))
    return replace(call, cost=compute_cost(price, call.tokens_in, call.tokens_out))


class CapturedModel(ChatModel):
    """A model that an application calls at one address."""

    def __init__(
        self,
        entry: ModelEntry,
        name: str,
        url: str,
        headers: dict[str, str],
        throttle: Throttle,
    ) -> None:
        super().__init__(entry, _NO_LIMIT)
        self.name = name
        self.stray_draws: dict[bytes, set[int]] = {}
        is_usual = any(one.url and url.startswith(one.url) for one in PROVIDERS.values())
        self.address = canonical_json(endpoint_hashes(url, headers))
        self.endpoint: Endpoint = endpoint_hashes(None if is_usual else url, headers)
        self._throttle = throttle

    def estimate(self, request: Request) -> tuple[int, int]:
        call: CapturedCall = request.payload
        given = (lookup(call.parts, path) for path in _OUTPUT_LIMITS)
        tokens_out = next((one for one in given if isinstance(one, int)), USUAL_OUTPUT_TOKENS)
        return estimate_tokens(request.json), 0 if call.protocol == "embeddings" else tokens_out

    async def call(self, request: Request) -> Response:
        call: CapturedCall = request.payload
        reservation = reservation_of_call.get()
        if reservation and self.price is None:
            raise BudgetSpentError(
                f"--budget cannot be kept, because the price of '{self.name}' is unknown",
                hint=f"add it to `models` in evals.yaml, as {{name: {self.settings.name}, "
                "price: {input: USD, output: USD}}, and run `evalconf run --resume`",
            )
        tokens = sum(self.estimate(request)) if self.settings.tokens_per_minute else 0
        async with self._throttle.slot(tokens) as slot:
            call.sent_at = slot.started
            try:
                call.reply = await call.send()
                response = _read_reply(call.protocol, call.reply)
            except (asyncio.CancelledError, TransientError) as error:
                if isinstance(error, TransientError) and error.busy:
                    pause = min(error.retry_after or 0, _LONGEST_PAUSE_SECONDS)
                    self._throttle.note_busy(slot, pause)
                elif reservation and isinstance(error, asyncio.CancelledError | BrokenOffError):
                    await reservation.charge_timeout()
                raise
            self._throttle.note_success()
            if response.tokens_in is not None:
                slot.tokens = response.tokens_in + (response.tokens_out or 0)
        return self._add_cost(replace(response, latency=round(time.monotonic() - slot.started, 4)))


def _read_reply(protocol: str, reply: ProviderReply) -> Response:
    """What a reply holds, with its bytes. An error or an outage is raised, and so never stored."""
    if len(reply.body) > limits.RESPONSE_BYTES and protocol != "embeddings":
        raise too_large_error()
    text = reply.body.decode("utf-8", "replace")
    if reply.status >= 300:
        raise classify_error(reply.status, text, reply.headers)
    raw = RawReply(text, reply.headers.get("content-type", "application/json"))
    try:
        read = _read_embeddings(text) if protocol == "embeddings" else read_reply(protocol, text)
    except UnusableReplyError as refusal:
        read, raw = refusal.response, replace(raw, fault=str(refusal))
    except TransientError as error:
        raise BrokenOffError(str(error)) from None
    except CallError as error:
        if type(error) is not CallError:
            raise
        read = Response("", unread=str(error))
    echo = read.echo and Echo({}, [{"id": one.get("id")} for one in read.echo.calls])
    read = replace(read, echo=echo, reasoning="")
    # A secret that a stream gives in pieces could not be hidden in its bytes.
    is_stream = not text.lstrip().startswith("{")
    is_in_pieces = is_stream and with_texts(read, secret_hider()) is not read
    return replace(read, raw=None if is_in_pieces else raw)


def _read_embeddings(text: str) -> Response:
    reply = _parse_leniently(text.encode())
    if not isinstance(lookup(reply, "data"), list):
        raise TransientError(f"the reply holds no vectors: {text}")
    tokens = lookup(reply, "usage.prompt_tokens")
    return Response("", tokens_in=tokens if type(tokens) is int else None, tokens_out=0)
