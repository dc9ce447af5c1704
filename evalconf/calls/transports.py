"""The two ways to a chat model. Each takes messages in OpenAI's shapes, and gives a response."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import orjson

from evalconf.calls.errors import DeniedError
from evalconf.calls.litellm import Gateway, close_litellm
from evalconf.calls.prices import look_up_model
from evalconf.calls.protocols import responses
from evalconf.calls.protocols.base import OTHER_SHAPE, Json, UntranslatedError, Wire, require
from evalconf.calls.providers import PROVIDERS, Address, Provider
from evalconf.calls.replies import PROTOCOLS, read_reply
from evalconf.core.output import Response
from evalconf.core.settings import Model

if TYPE_CHECKING:
    from evalconf.calls.http import HttpClient

Send = Callable[[], Awaitable[Response]]


class Transport:
    """Sends a request directly where it can be translated whole, and else through litellm."""

    def __init__(self, settings: Model, address: Address) -> None:
        self._settings, self._address = settings, address
        self._clients: dict[str, HttpClient] = {}  # by path
        self._gateway: Gateway | None = None

    def prepare(self, messages: list[Json], params: Json) -> Send:
        """Make a request ready to send. Slow imports happen here, outside of its time limit."""
        settings, address = self._settings, self._address
        if settings.api_key_env and not address.key and not address.api_base:
            raise self._no_key()
        if address.provider and settings.transport == "auto":
            with suppress(UntranslatedError):
                return self._direct(address.provider, messages, params)
        self._gateway = self._gateway or Gateway(settings.name, settings, address)
        return partial(self._gateway.complete, messages, params)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()
        if self._gateway:
            await close_litellm()

    def _direct(self, provider: Provider, messages: list[Json], params: Json) -> Send:
        from evalconf.calls.http import HttpClient

        address = self._address
        require(address.key or not os.environ.get(provider.login_variable or ""))
        require(address.custom_url or provider.url)
        if not address.key and not address.custom_url:
            raise self._no_key()
        facts = partial(look_up_model, self._settings.name)
        protocol: str = provider.protocol
        if provider is PROVIDERS["openai"] and responses.is_needed(address.model, facts, params):
            protocol = "responses"
        try:
            wire = PROTOCOLS[protocol].request(address, facts, messages, params)
            body = {**wire.body, **wire.body.get("extra_body", {})}
        except OTHER_SHAPE:
            raise UntranslatedError from None
        body.pop("extra_body", None)
        if wire.path not in self._clients:
            self._clients[wire.path] = HttpClient(build_url(address, wire.path), {})
        client, headers = self._clients[wire.path], self._headers(provider, wire)
        content = orjson.dumps(body)

        async def send() -> Response:
            return read_reply(protocol, await client.send(content, headers))

        return send

    def _headers(self, provider: Provider, wire: Wire) -> dict[str, str]:
        variables = {} if self._address.api_base else provider.header_variables
        headers = {name: os.environ[v] for v, name in variables.items() if os.environ.get(v)}
        headers = {name.lower(): value for name, value in (headers | wire.headers).items()}
        for name, value in self._address.headers.items():
            adds = name.lower() == "anthropic-beta" and "anthropic-beta" in headers
            headers[name.lower()] = f"{headers['anthropic-beta']},{value}" if adds else value
        return headers

    def _no_key(self) -> DeniedError:
        return DeniedError(f"there is no key: {self._address.key_variable} is not set", always=True)


def build_url(address: Address, path: str) -> str:
    """The whole address of a request: the model's base, with the protocol's path."""
    base = address.custom_url or (address.provider and address.provider.url) or ""
    base, _, query = base.partition("?")
    base = base.rstrip("/").removesuffix(path)
    if address.provider is PROVIDERS["anthropic"]:
        base = base.removesuffix("/v1")  # its path has one
    return f"{base}{path}?{query}" if query else f"{base}{path}"
