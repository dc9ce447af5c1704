"""Embeddings through litellm, in batches, with the retries and limits of every other call."""

import asyncio
import math
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from hashlib import sha256
from operator import mul
from typing import Any

import orjson

from evalconf.calls.budget import BudgetSpentError
from evalconf.calls.caller import Account
from evalconf.calls.chat import ChatModel
from evalconf.calls.errors import CallError
from evalconf.calls.litellm import Gateway
from evalconf.calls.prices import compute_cost, estimate_tokens, find_price
from evalconf.calls.providers import resolve_address
from evalconf.calls.request import Request
from evalconf.calls.retry import Retrier, Throttle
from evalconf.core.errors import InputError
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Response
from evalconf.core.secrets import safe_message
from evalconf.core.settings import ModelEntry
from evalconf.core.text import money, plural

CONCURRENCY = 4
_MARGIN = 1.5  # on an estimate, since most languages take more tokens than English does


class Embedder:
    """Calls the model `name` at the endpoint of an entry of `models`.

    With an `account`, its calls count in that run's cost and budget. They are made before the
    run's other calls, so none of the budget is set aside meanwhile.
    """

    def __init__(
        self, entry: ModelEntry, name: str, params: dict[str, Any], account: Account | None = None
    ) -> None:
        self._entry, self._account = entry, account
        model, address = entry.settings, resolve_address(entry)
        self._connect = cache(partial(Gateway, name, model, address))
        self._params = params
        at = f" at {safe_message(address.api_base)}" if address.api_base else ""
        self._retrier = Retrier(
            f"the embedding model '{entry.name}' ({name}{at})",
            f"check {entry.place}, its server and its key",
            Throttle(
                model.concurrency or CONCURRENCY, model.requests_per_minute, model.tokens_per_minute
            ),
            retries=model.retries,
            timeout=model.timeout,
        )
        self._loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        # A thread of its own, because the caller may be inside another event loop.
        self._thread = ThreadPoolExecutor(1)

    def embed(self, batches: Sequence[Sequence[str]]) -> list[bytes]:
        """A vector of 32-bit floats for each text. Each batch is one request."""
        self.require_budget([text for batch in batches for text in batch])
        self._connect()  # outside of the calls' time limit
        try:
            return self._thread.submit(self._loop.run, self._all(batches)).result()
        except CallError as error:
            raise self._retrier.stop(error) from None

    def require_budget(self, texts: Sequence[str]) -> None:
        """Raise unless what is left of the budget would cover these texts."""
        if not (budget := self._account and self._account.services.budget):
            return
        if (cost := estimate_embedding(self._entry, texts)[1]) is None:
            raise InputError(
                f"--budget cannot be kept, because the price of '{self._entry.name}' is unknown",
                hint=f"add a price at {self._entry.place}",
            )
        if budget.spent + _MARGIN * cost > budget.dollars:
            raise BudgetSpentError(
                f"the budget of ${budget.dollars:g} would not cover embedding "
                f"{plural(len(texts), 'text')} for the search, at up to {money(_MARGIN * cost)}",
                hint="raise --budget; a text is embedded once, and then cached",
            )

    def close(self) -> None:
        self._thread.submit(self._loop.close)
        self._thread.shutdown()

    async def _all(self, batches: Sequence[Sequence[str]]) -> list[bytes]:
        results = await asyncio.gather(*map(self._one, batches))
        return [vector for batch in results for vector in batch]

    async def _one(self, texts: Sequence[str]) -> list[bytes]:
        vectors: list[bytes] = []
        tokens = estimate_tokens("".join(texts).encode())

        async def send() -> Response:
            # litellm's blocking client is safe to share among the threads of a server.
            reply = await asyncio.to_thread(self._connect().embed, list(texts), self._params)
            self._pay(getattr(reply.usage, "prompt_tokens", None) or tokens)
            vectors[:] = (vector.tobytes() for vector in read_vectors(reply, len(texts)))
            return Response("")

        await self._retrier.call(send, tokens)
        return vectors

    def _pay(self, tokens: int) -> None:
        if account := self._account:
            cost = compute_cost(find_price(self._entry.settings), tokens, 0)
            account.spending.count(Response("", tokens_in=tokens, cost=cost), None)
            if budget := account.services.budget:
                budget.charge(self._entry.name, cost or 0)


def estimate_embedding(entry: ModelEntry, texts: Sequence[str]) -> tuple[int, float | None]:
    """The tokens and the cost of embedding these texts."""
    tokens = sum(estimate_tokens(text.encode()) for text in texts)
    return tokens, compute_cost(find_price(entry.settings), tokens, 0)


def read_vectors(reply: Any, count: int) -> list["array[float]"]:
    """The `count` vectors of a reply, in the order of their texts. Raises for any unusable one."""
    try:
        ordered = sorted(reply.data, key=lambda item: item["index"])
        vectors = [array("f", item["embedding"]) for item in ordered]
    except (KeyError, TypeError, OverflowError):
        raise CallError("the reply does not hold lists of numbers") from None
    if len(vectors) != count:
        raise CallError(f"the reply has {len(vectors)} vectors for {count} texts")
    if not all(0 < math.hypot(*vector) < math.inf for vector in vectors):
        raise CallError("the reply holds a vector that is empty, all zeros or not finite")
    return vectors


class NearnessModel(ChatModel):
    """An embedding model that gives the first text's cosine to each other one.

    Vectors would bloat recordings.
    """

    def request(self, text: str, references: list[str]) -> Request:
        texts = [text, *references]
        key = sha256(canonical_json(["cosines", self.settings.name, self.settings.params, texts]))
        return Request(self, texts, canonical_json(texts), key.digest()[:16])

    def estimate(self, request: Request) -> tuple[int, int]:
        return estimate_tokens(request.json), 0

    async def call(self, request: Request) -> Response:
        gateway, texts = self._gateway, request.payload  # outside of the call's time limit

        async def send() -> Response:
            reply = await asyncio.to_thread(gateway.embed, texts, self.settings.params)
            first, *others = read_vectors(reply, len(texts))
            cosines = orjson.dumps([_cosine(first, other) for other in others]).decode()
            tokens = getattr(reply.usage, "prompt_tokens", None) or None
            return Response(cosines, tokens_in=tokens, tokens_out=0)

        return self._add_cost(await self._retrier.call(send, self.estimate(request)[0]))

    @cached_property
    def _gateway(self) -> Gateway:
        return Gateway(self.settings.name, self.settings, self._address)


def _cosine(one: "array[float]", other: "array[float]") -> float:
    if len(one) != len(other):
        raise CallError("the reply holds vectors of different lengths")
    return round(math.fsum(map(mul, one, other)) / math.hypot(*one) / math.hypot(*other), 6)
