"""One configured chat model."""

import os
from functools import cache, cached_property, partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evalconf.calls.errors import DeniedError, SchemaRefusedError, UnusableReplyError
from evalconf.calls.prices import (
    Rates,
    bound_fewest_tokens,
    compute_cost,
    estimate_tokens,
    fewest_tokens,
    find_price,
    look_up_model,
)
from evalconf.calls.protocols.base import Json
from evalconf.calls.providers import (
    Address,
    endpoint_hashes,
    identifying_headers,
    provider_of,
    resolve_address,
)
from evalconf.calls.request import Endpoint, Request
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Billing, Response
from evalconf.core.secrets import safe_message
from evalconf.core.settings import ModelEntry

if TYPE_CHECKING:
    from _hashlib import HASH

    from evalconf.calls.retry import Retrier
    from evalconf.calls.transports import Transport

USUAL_OUTPUT_TOKENS = 300  # assumed where params set no max_tokens
_SMALLEST_CONTEXT = 250  # tokens; a lower count is a server's stand-in for a real one
_PLAIN_BILLING = Billing()


class ChatModel:
    """An entry of `models` as a service: it makes requests, sends them and prices the replies."""

    reusable = True
    remote = True

    def __init__(self, entry: ModelEntry, concurrency: int) -> None:
        name = entry.name
        self.name = name
        self.settings = model = entry.settings
        self._entry = entry
        self._transport: Transport | None = None
        self._schema_refused = False
        self._price_at = cache(partial(find_price, model))
        self._concurrency = min(concurrency, model.concurrency or concurrency)

    def requests(
        self,
        *,
        tools: list[Json] | None = None,
        schema: Json | None = None,
        params: Json | None = None,
    ) -> "Requests":
        """A maker of requests that share these tools, or this schema for their reply."""
        extra: Json = {"tools": [_as_openai_tool(tool) for tool in tools]} if tools else {}
        return Requests(self, {**self.settings.params, **(params or {}), **extra}, schema)

    @cached_property
    def price(self) -> Rates | None:
        return find_price(self.settings)

    @cached_property
    def address(self) -> bytes:
        endpoint = self._address.api_base or self._urls_in_environment()
        return canonical_json([endpoint, identifying_headers(self._address.headers)])

    @cached_property
    def endpoint(self) -> Endpoint:
        url = self.settings.api_base
        if not url and (provider := provider_of(self.settings.name)[0]):
            url = next(filter(None, map(os.environ.get, provider.url_variables)), None)
        url = url or next(filter(None, self._urls_in_environment()), None)
        return endpoint_hashes(url, self.settings.headers)

    def _urls_in_environment(self) -> list[str | None]:
        """Those that litellm also takes an endpoint from."""
        provider = self.settings.name.partition("/")[0].upper() if "/" in self.settings.name else ""
        return [os.environ.get(f"{provider or 'OPENAI'}_{end}") for end in ("API_BASE", "BASE_URL")]

    def estimate(self, request: Request) -> tuple[int, int]:
        """Tokens in and out, before the call. Output is taken at its limit."""
        params = request.params[0]
        limit = params.get("max_tokens") or params.get("max_completion_tokens")
        tools = canonical_json(params.get("tools", ""))
        tokens_out = limit if isinstance(limit, int) else USUAL_OUTPUT_TOKENS
        return estimate_tokens(request.json + tools), tokens_out

    def reprice(self, response: Response) -> Response:
        return response if self.settings.price is None else self._add_cost(response)

    async def call(self, request: Request) -> Response:
        params, schema = request.params
        held = self._with_schema(params, schema)
        try:
            return await self._complete(request, held)
        except SchemaRefusedError:
            if held is params or self.settings.reply_schema != "auto":
                raise
        # litellm's table was wrong about this model. The prompt asks for the same JSON.
        self._schema_refused = True
        return await self._complete(request, params)

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()

    async def _complete(self, request: Request, params: Json) -> Response:
        from evalconf.calls.transports import Transport

        self._transport = self._transport or Transport(self.settings, self._address)
        try:
            complete = self._transport.prepare(request.payload, params)
        except DeniedError as error:
            raise self._retrier.stop(error) from None

        async def send() -> Response:
            response = await complete()
            _raise_if_prompt_was_cut(request, response)
            # Only a conversation with tools needs the turn back as it came.
            return response if "tools" in params else replace(response, echo=None)

        tokens = sum(self.estimate(request)) if self.settings.tokens_per_minute else 0
        try:
            return self._add_cost(await self._retrier.call(send, tokens))
        except UnusableReplyError as refusal:
            refusal.response = self._add_cost(refusal.response)
            raise

    def _add_cost(self, response: Response) -> Response:
        billing = response.billing or _PLAIN_BILLING
        cost = billing.reported
        if cost is None:
            tokens = (response.tokens_in, response.tokens_out, billing.cached, billing.written)
            cost = compute_cost(self._price_at(billing.tier), *tokens)
        return response if cost == response.cost else replace(response, cost=cost)

    @cached_property
    def _address(self) -> Address:
        return resolve_address(self._entry)

    @cached_property
    def _retrier(self) -> "Retrier":
        from evalconf.calls.retry import Retrier, Throttle

        model, address = self.settings, self._address
        at = f" at {safe_message(address.custom_url)}" if address.custom_url else ""
        key = f"the key in {address.key_variable}" if address.key_variable else "the provider's key"
        return Retrier(
            f"the model '{self.name}' ({model.name}{at})",
            f"check {self._entry.place}, its server, and {key}",
            Throttle(self._concurrency, model.requests_per_minute, model.tokens_per_minute),
            retries=model.retries,
            timeout=model.timeout,
        )

    def _with_schema(self, params: Json, schema: Json | None) -> Json:
        way = self.settings.reply_schema
        if schema is None or way == "off" or "response_format" in params:
            return params
        if way == "llama_cpp":
            return {**params, "response_format": {"type": "json_object", "schema": schema}}
        # What a server behind an api_base accepts cannot be told from the model's name.
        if way == "auto" and (
            self.settings.api_base
            or self._schema_refused
            or not look_up_model(self.settings.name).get("supports_response_schema")
        ):
            return params
        if self._address.provider and not self._address.provider.takes_json_schema:
            return {**params, "response_format": {"type": "json_object"}}
        described = {"name": "reply", "schema": schema, "strict": True}
        return {**params, "response_format": {"type": "json_schema", "json_schema": described}}


class Requests:
    """Makes requests to one model that share their params, tools and schema."""

    def __init__(self, model: ChatModel, params: Json, schema: Json | None) -> None:
        self._model = model
        self._params = (params, schema)
        held_to = schema and [model.settings.reply_schema, schema]
        self._shared = sha256(canonical_json([model.settings.name, params, held_to]))

    def make(self, messages: list[Json], repeat: int = 0) -> Request:
        json = canonical_json(messages)
        hashed = self._shared.copy()
        hashed.update(json)
        hashed.update(b"%d" % repeat)
        return Request(
            service=self._model,
            payload=messages,
            json=json,
            key=hashed.digest()[:16],
            params=self._params,
        )

    def thread(self, repeat: int, *, of_user: bool = False) -> "GrowingRequest":
        return GrowingRequest(
            replace(self.make([], repeat), of_user=of_user), self._shared.copy(), repeat
        )


class GrowingRequest:
    """A conversation that grows. Its requests are those of `make`, but each message is encoded
    and hashed once, so that a long one takes linear time.
    """

    def __init__(self, empty: Request, hashed: "HASH", repeat: int) -> None:
        self._empty, self._hashed, self._ending = empty, hashed, b"]%d" % repeat
        self._json = bytearray()
        self.messages: list[Json] = []

    def add(self, *messages: Json) -> None:
        for message in messages:
            encoded = (b"," if self.messages else b"[") + canonical_json(message)
            self._json += encoded
            self._hashed.update(encoded)
            self.messages.append(message)

    def request(self) -> Request:
        hashed = self._hashed.copy()
        hashed.update(self._ending)
        json, key = bytes(self._json) + b"]", hashed.digest()[:16]
        return replace(self._empty, payload=list(self.messages), json=json, key=key)


def _raise_if_prompt_was_cut(request: Request, response: Response) -> None:
    """Ollama drops what does not fit its context, and only the count of tokens shows it."""
    read = response.tokens_in or 0
    if not _SMALLEST_CONTEXT <= read < bound_fewest_tokens(request.json):
        return
    if read < estimate_tokens(request.json) and read < (fewest := fewest_tokens(request.payload)):
        raise UnusableReplyError(
            f"the server cut the prompt: it read {read:,} tokens of at least {fewest:,}; "
            "raise its context size, which for Ollama is OLLAMA_CONTEXT_LENGTH",
            response,
        )


def _as_openai_tool(tool: dict[str, Any]) -> Json:
    return tool if "type" in tool else {"type": "function", "function": tool}
