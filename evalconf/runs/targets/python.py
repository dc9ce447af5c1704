"""A target that is a user's Python function."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import orjson
from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, clean_response
from evalconf.calls.capture import Capture
from evalconf.calls.captured_model import price_call
from evalconf.calls.errors import endings_in, raise_unless_answer, with_ending
from evalconf.calls.python.functions import FunctionError
from evalconf.calls.recording import NO_CASE
from evalconf.calls.request import Endpoint, Request
from evalconf.core.case import Case
from evalconf.core.errors import IncompleteError, InputError, UndecidedError
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import plain_json
from evalconf.core.output import Output, Response, data_of, response_of, steps_if_any
from evalconf.core.secrets import safe_message
from evalconf.core.settings import ModelEntry
from evalconf.core.steps import ModelCall, Retrieval
from evalconf.core.text import excerpt
from evalconf.runs.targets.base import Chunks, TargetSetup
from evalconf.runs.targets.environment import current_environment

_KNOWN_KEYS = ("output", "retrieved", "tool_calls")
_RETURN_THEM = "return `tool_calls` ([] for none), or `messages` that go on to the answer"


async def start_application(setup: TargetSetup, account: Account) -> None:
    """Import a Python target whose calls are captured, since it may call models as it starts."""
    reference, services = setup.settings.python or "", setup.services
    caller = Caller(account, NO_CASE)
    capture = Capture(caller, setup.name, setup.project.model_entries)
    try:
        await services.functions.load_captured(reference, capture, None, setup.pins.code)
        capture.raise_for_refusal()
    except (InputError, UndecidedError):
        try:
            capture.raise_for_refusal()
        except UndecidedError as error:
            raise IncompleteError(
                f"{reference} cannot start: {error}",
                hint="record its calls where there is a key: `evalconf run --record`",
            ) from None
        raise
    capture.record_failures()
    caller.finish()
    if recording := account.recording:
        first = services.share(("started", reference), lambda: recording)
        recording.share_start(first, setup.name)


class PythonTarget:
    """Calls a user's function with the case. It also answers its own requests."""

    remote = False
    address = b""

    def __init__(self, setup: TargetSetup) -> None:
        self.reusable = setup.is_cached
        self._setup = setup
        self._models = setup.project.model_entries
        self._reference = setup.settings.python or ""
        setup.services.functions.load(self._reference, version=setup.pins.code)
        if setup.settings.params and "params" not in setup.services.functions.names(
            self._reference
        ):
            raise InputError(
                f"{setup.place('params')}: {self._reference} takes no `params`",
                hint="define it with the parameters (case, params)",
            )
        self._chunks = Chunks(setup) if setup.takes_chunks else None

    @property
    def endpoint(self) -> Endpoint:
        return {}

    async def run(self, case: Case, caller: Caller) -> Output:
        offered: dict[str, Any] = {"repeat": caller.repeat}
        environment = current_environment()
        if environment and self._setup.services.functions.takes(self._reference, "tools"):
            offered["tools"] = environment.hand_over_functions()
        hashes: list[str] = []
        if self._chunks:
            offered["chunks"], *hashes = self._chunks.for_target(case)
        request = self._setup.request(self, canonical_json(case.given), caller.repeat, *hashes)
        is_captured = self._setup.settings.capture
        capture = Capture(caller, self._setup.name, self._models) if is_captured else None
        request = replace(request, params=offered, capture=capture)
        response = await caller.respond(request, self._setup.name)
        output = response.as_output()
        # An earlier version's cache does not say whether they were reported.
        is_told = response.reported or response.origin == "estimated"
        if is_told or (response.reported is None and (response.steps or response.tool_calls)):
            return output
        return replace(output, unreported=_RETURN_THEM)

    def reprice(self, response: Response) -> Response:
        return response

    async def call(self, request: Request) -> Response:
        functions, seconds = self._setup.services.functions, self._setup.settings.timeout
        started = time.monotonic()
        try:
            # A copy of its own, so that the function cannot change what the checks see.
            returned, spans = await functions.call(
                self._reference,
                orjson.loads(request.json),
                seconds=seconds,
                offered=request.params | {"params": deepcopy(self._setup.settings.params)},
                traced=True,
                capture=request.capture,
            )
        except FunctionError as error:
            return self._read_exception(error, round(time.monotonic() - started, 4))
        latency = round(time.monotonic() - started, 4)
        reply = {"output": returned} if isinstance(returned, str) else returned
        messages = reply.get("messages") if isinstance(reply, dict) else None
        unread = None
        if messages is not None and reply.get("output") is not None:
            steps, unread = steps_if_any(reply, "messages")
            messages = steps or None
        if not isinstance(reply, dict) or (
            reply.get("output") is None and not (reply.get("tool_calls") or messages)
        ):
            raise UndecidedError(
                f"{self._reference} must return text or "
                "{output, retrieved, tool_calls, messages}, "
                f"not {excerpt(safe_message(ascii(returned)))}"
            )
        cost = reply["cost"] if type(reply.get("cost")) in (int, float) else None
        read = [key for key, one in (("cost", cost), ("messages", messages)) if one is not None]
        data = data_of(reply, (*_KNOWN_KEYS, *read))
        output, retrieved, tool_calls = map(reply.get, _KNOWN_KEYS)
        response = response_of(output, retrieved, tool_calls, messages)
        if messages is None and reply.get("tool_calls") is None:
            response = with_spans(response, spans, self._models)
        response = replace(
            response,
            latency=latency,
            cost=response.cost if cost is None else cost,
            data=data,
            # SDKs give None for a reply without calls.
            reported=response.reported or "tool_calls" in reply,
            unread=unread or response.unread,
        )
        endings = endings_in(reply)
        raise_unless_answer(endings, response, "; if it is one, return it under another key")
        return with_ending(response, endings)

    def _read_exception(self, error: FunctionError, latency: float) -> Response:
        """An exception that `fails_on` names is the application's failure. Any other is raised."""
        if error.raised is None:
            raise error
        done = Response("", latency, reported=False)
        with suppress(UndecidedError):
            done = with_spans(done, error.raised.spans, self._models)
        if set(self._setup.settings.fails_on).isdisjoint(error.raised.kinds):
            error.steps = clean_response(done).steps
            raise error
        return replace(done, unfinished=str(error))


def with_spans(
    response: Response, rows: Sequence[dict[str, Any]], models: Mapping[str, ModelEntry]
) -> Response:
    """Add the steps and the model calls that a function's spans show."""
    if not rows:
        return response
    from evalconf.core.spans import otlp
    from evalconf.core.spans.assembly import assemble_trace

    spans = [span for row in rows for span in otlp.read_otlp_json(plain_json(row))]
    if all(span.kind == "other" for span in spans):
        return response
    found = assemble_trace(spans)
    if found.unread:
        raise UndecidedError(
            f"its spans cannot be read ({found.unread[0]}); "
            "return `messages` or `tool_calls` to be graded without them"
        )
    is_told = response.retrieved is not None
    steps = tuple(step for step in found.steps if not (is_told and isinstance(step, Retrieval)))
    calls = [
        price_call(ModelCall(span.model, span.tokens_in, span.tokens_out), models)
        for span in found.calls
        if span.model
    ]
    costs = [call.cost for call in calls if call.cost is not None]
    return replace(
        response,
        steps=steps,
        calls=tuple(calls),
        cost=sum(costs) if costs and len(costs) == len(found.calls) else None,
        from_spans=True,
        reported=any(span.kind in ("model", "tool") for span in spans),
        tokens_in=response.tokens_in or found.tokens_in,
        tokens_out=response.tokens_out or found.tokens_out,
    )
