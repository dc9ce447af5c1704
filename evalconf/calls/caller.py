"""Getting a response: from a recording, else the cache, else a live call."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, cast

from msgspec import Struct, convert, field, to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from evalconf.calls.budget import Budget, BudgetSpentError, Reservation
from evalconf.calls.chat import ChatModel
from evalconf.calls.errors import (
    AllRejectedError,
    CallError,
    NotStoredError,
    StopError,
    UnusableReplyError,
)
from evalconf.calls.prices import compute_cost, estimate_tokens
from evalconf.calls.python.functions import Functions, LateFunctionError
from evalconf.calls.python.threads import run_to_end
from evalconf.calls.recording import Place, Recording, Use
from evalconf.calls.request import Accept, Request
from evalconf.core.errors import InputError
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Response, Spending, add_costs
from evalconf.core.result import NOT_STORED
from evalconf.core.run import CallOptions
from evalconf.core.secrets import secret_hider
from evalconf.core.settings import ModelEntry
from evalconf.core.text import make_json_safe, storable, too_deep_error
from evalconf.store.cache import Cache
from evalconf.store.database import Store, open_store

Value = TypeVar("Value")
ModelKind = TypeVar("ModelKind", bound=ChatModel)

_REPEATS_OF_UNUSABLE_REPLY = 2

Item = TypeVar("Item")
OnTotal = Callable[[int, int], object]  # done, and of how many
SAVE_SECONDS = 0.25  # the most that a crash can lose
_SAVE_ITEMS = 500


class Services:
    """Models, functions, the cache, the budget and the limits. Use it in an `async with` block."""

    def __init__(self, store: Store, options: CallOptions, functions: Functions) -> None:
        self.store, self.options = store, options
        self.cache = Cache(store)
        self.functions = functions
        self.budget = None if options.budget is None else Budget(options.budget)
        self.slots = asyncio.Semaphore(options.concurrency)
        self.under_way: dict[bytes, asyncio.Event] = {}  # by the request's key
        self.closers: list[Callable[[], Awaitable[None]]] = [functions.close]
        self._models: dict[tuple[type, str], ChatModel] = {}
        self._shared: dict[Hashable, Any] = {}

    def offline(self) -> Self:
        """The same services, for work that may only use what is stored."""
        offline = copy(self)
        offline.options = replace(self.options, offline=True)
        return offline

    def with_own_functions(self) -> Self:
        """The same services, but a command imports users' code anew, in another worker."""
        own = copy(self)
        own.functions = Functions(self.functions.root)
        self.closers.append(own.functions.close)
        return own

    def share(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Something that all attempts of a command use, made by the first that needs it."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(Value, self._shared[key])

    def model(self, entry: ModelEntry) -> ChatModel:
        return self.model_as(ChatModel, entry)

    def model_as(self, kind: type[ModelKind], entry: ModelEntry) -> ModelKind:
        name = entry.name
        if (kind, name) not in self._models:
            self._models[kind, name] = model = kind(entry, self.options.concurrency)
            self.closers.append(model.close)
            if self.budget and model.price is None:
                raise InputError(
                    f"--budget cannot be kept, because the price of '{name}' is unknown",
                    hint=f"add a price at {entry.place}",
                )
        return cast(ModelKind, self._models[kind, name])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            self.cache.flush()
        finally:
            self.cache.close()
            for close in self.closers:
                await close()


class Folders(Protocol):
    """Where a project has its files and its store."""

    @property
    def root(self) -> Path: ...
    @property
    def home(self) -> Path: ...


def with_services(
    project: Folders,
    options: CallOptions,
    work: Callable[[Services], Awaitable[Value]],
    functions: Functions | None = None,
) -> Value:
    """Do work that makes calls, from ordinary code. It gets a store of its own."""
    return run_to_end(awith_services(project, options, work, functions))


async def awith_services(
    project: Folders,
    options: CallOptions,
    work: Callable[[Services], Awaitable[Value]],
    functions: Functions | None = None,
) -> Value:
    """Do what `with_services` does, on the loop that is running."""
    with open_store(project.home) as store:
        async with Services(store, options, functions or Functions(project.root)) as services:
            return await work(services)


class Account(Struct, frozen=True):
    """Where the calls of one run, or one measurement, are counted and kept."""

    services: Services
    spending: Spending = field(default_factory=Spending)
    recording: Recording | None = None
    # Responses that the cache would not give again are kept for this run, for --resume.
    scratch_of: str | None = None
    resuming: bool = False


class Caller:
    """Makes the calls of one attempt, through recording, cache, budget and limits."""

    is_dry = False  # a dry run's attempt may cause nothing

    def __init__(self, account: Account, case_id: str = "", repeat: int = 0) -> None:
        self._account, self.services = account, account.services
        self.case_id, self.repeat = case_id, repeat
        self.prompt: bytes | None = None  # what the target sent, which outlasts its failure
        self.cost: float | None = 0.0  # of the responses, whether or not this command paid
        self._asked: defaultdict[tuple[str, bytes], int] = defaultdict(int)
        self._unanswered = 0
        self._for_application: Reservation | None = None

    async def respond(self, request: Request, by: str, accept: Accept | None = None) -> Response:
        """Get the response to a request. `by` names who asks.

        Raises CallError if this request failed, and StopError if all would.
        """
        account, place = self._account, self._place(request, by)
        self._asked[by, request.key] += 1
        self._unanswered += 1
        cost_before = self.cost
        response = self._find_stored(request, place)
        # Equal requests share one call, or a rerun from the cache would differ from this run.
        while response is None and (twin := self.services.under_way.get(_twin_key(request))):
            await twin.wait()
            response = self._find_stored(request, place)
        if response is None:
            response = await self._call_and_store(request, by, accept)
        else:
            model = model_of(request)
            account.spending.count(response, model.name if model else None, of_user=request.of_user)
        self._record_at(place, request, response)
        self._unanswered -= 1
        # An application's response costs what its own calls do, which have been added one by one.
        self.cost = add_costs(cost_before if request.capture else self.cost, response.cost)
        return response

    async def respond_to_application(self, request: Request, by: str) -> Response:
        """Answer a model call that the application makes itself, and may try again if it fails."""
        if self._for_application:
            await self._for_application.itemise()
        try:
            response = await self.respond(request, by)
        except BaseException:
            self._asked[by, request.key] -= 1
            self._unanswered -= 1
            raise
        if model := model_of(request):
            self._account.spending.count_model(model.name)
        return response

    def record(self, request: Request, by: str, failure: Response) -> None:
        """Under --record, keep how a call of the application failed."""
        self._record_at(self._place(request, by), request, failure)

    def recorded_failure(self, request: Request, by: str) -> Response | None:
        recording = None if self.services.options.no_cache else self._account.recording
        return recording.failure_at(self._place(request, by)) if recording else None

    def _record_at(self, place: Place, request: Request, response: Response) -> None:
        recording = self._account.recording
        if self.services.options.record and recording and request.service.reusable:
            asked = request.asked() if request.asked else {}
            recording.keep(place, response, request.service.endpoint, asked)

    def recorded_requests(self, by: str) -> list[dict[str, Any]]:
        """The parts of the requests that the application made for this case in the recording."""
        recording = self._account.recording
        return [entry.asked for entry in recording.of_case(self.case_id, by)] if recording else []

    def finish(self) -> None:
        """The attempt has come to its end. Under --record, only such a one replaces an older."""
        recording = self._account.recording
        if self.services.options.record and recording and not self._unanswered:
            recording.finish(self.case_id, self.repeat)

    def _place(self, request: Request, by: str) -> Place:
        again = self._asked[by, request.key]
        return Place(Use(self.case_id, by, self.repeat), request.key.hex(), again)

    def _find_stored(self, request: Request, place: Place) -> Response | None:
        """The response that needs no call, if there is one."""
        if request.must_run:
            return None
        account, service, found = self._account, request.service, None
        if service.reusable and not self.services.options.no_cache:
            found = self._find_kept(request, place)
        elif account.resuming and account.scratch_of:
            found = self.services.cache.get(
                _scope_key(_twin_key(request), account.scratch_of.encode())
            )
        if found is None or (request.asked and not found.raw):
            return None
        if found.is_captured and self.services.options.record:
            return None  # its own calls are to be recorded too, and so the application has to run
        return service.reprice(found)

    def _find_kept(self, request: Request, place: Place) -> Response | None:
        recording = self._account.recording
        offline = self.services.options.offline or bool(request.cannot_go)
        if recording and (entry := recording.find(place, request, offline=offline)):
            return replace(entry.response, origin="recorded")
        return self.services.cache.get(_scope_key(_twin_key(request), request.service.address))

    async def _call_and_store(self, request: Request, by: str, accept: Accept | None) -> Response:
        service, services, scratch_of = request.service, self.services, self._account.scratch_of
        if services.options.offline and service.remote:
            raise NotStoredError(f"--offline, and {NOT_STORED}")
        if request.cannot_go:
            raise NotStoredError(f"{request.cannot_go}, and {NOT_STORED}")
        if shared := service.reusable and not services.options.no_cache:
            services.under_way[_twin_key(request)] = asyncio.Event()
        try:
            response = await self._call_until_usable(request, by, accept)
            if service.reusable:
                services.cache.put(_scope_key(_twin_key(request), service.address), response)
            if not shared and scratch_of:
                services.cache.put(
                    _scope_key(_twin_key(request), scratch_of.encode()), response, scratch_of
                )
            return response
        except StopError as stop:
            if isinstance(stop, AllRejectedError) and any(self._account.spending.calls.values()):
                # Other cases were answered, so these are rejected for their own sake.
                raise CallError(stop.rejection) from None
            recording = self._account.recording
            is_budget = isinstance(stop, BudgetSpentError)
            if shared and recording and not (recording.is_empty or is_budget):
                lack = (
                    "the recording lacks this request: after a change to a prompt, setting or "
                    f"case, run `{recording.command}` with a key"
                )
                stop.details[:] = dict.fromkeys([*stop.details, lack])
            raise
        finally:
            if shared:
                services.under_way.pop(_twin_key(request)).set()

    async def _call_until_usable(
        self, request: Request, by: str, accept: Accept | None
    ) -> Response:
        model = model_of(request)
        repeats = min(model.settings.retries, _REPEATS_OF_UNUSABLE_REPLY) if model and accept else 0
        while True:
            try:
                response = await self._call_and_pay(request, by, model)
                if accept:
                    accept(response)
                return response
            except UnusableReplyError:
                if not repeats:
                    raise
                repeats -= 1

    async def _call_and_pay(self, request: Request, by: str, model: ChatModel | None) -> Response:
        budget = self.services.budget
        estimate = (
            (compute_cost(model.price, *model.estimate(request)) or 0) if model and budget else None
        )
        name = model.name if model else None

        def pay(response: Response) -> None:
            if response.is_captured:
                cost: float | None = self._pay_beyond_calls(request, response)
            else:
                cost = response.cost
                self._account.spending.count(response, name, of_user=request.of_user)
            if reservation and cost is None and request.capture:
                reservation.miss_calls()
            elif reservation:
                reservation.charge(_guess_cost(request, response) if cost is None else cost)

        with ExitStack() as slot:
            # An application holds a slot already, and its call would wait for that one.
            if not request.asked:
                await self.services.slots.acquire()
                slot.callback(self.services.slots.release)
            reserving = budget.reserve(request.service, by, estimate) if budget else nullcontext()
            async with reserving as reservation:
                try:
                    called = request.service.call(request)
                    if request.capture:
                        self._for_application = reservation
                        called = request.capture.follow(_then_make_way(called, slot))
                    response = clean_response(await called)
                except LateFunctionError:
                    if reservation:
                        await reservation.charge_timeout()
                    raise
                except UnusableReplyError as refusal:
                    pay(clean_response(refusal.response))
                    raise
                pay(response)
                return response

    def _pay_beyond_calls(self, request: Request, response: Response) -> float:
        """Count what an application says that it spent beyond its model calls, and give that.

        Its calls are remembered, since a dry run must not start it to find them out.
        """
        calls = Response("", calls=response.calls, data={"request": request.key.hex()})
        self.services.cache.put(self._last_calls_key(), calls)
        costs = [call.cost for call in response.calls if call.cost is not None]
        if response.origin != "live" or len(costs) < len(response.calls):
            return 0.0
        beyond = max(0.0, round((response.cost or 0) - sum(costs), 9))
        self._account.spending.cost = add_costs(self._account.spending.cost, beyond)
        return beyond

    def _last_calls_key(self) -> bytes:
        recording = self._account.recording
        suite_and_target = recording.path.parts[-2:] if recording else ()
        return _scope_key(
            b"last calls", canonical_json([suite_and_target, self.case_id, self.repeat])
        )


async def _then_make_way(application: Awaitable[Response], slot: ExitStack) -> Response:
    """Let the next attempt start before this one is read and graded.

    Attempts tend to end together, and the application would stand still for all of them.
    """
    response = await application
    slot.close()
    for _ in range(2):  # one turn of the loop starts the next, and another sends it off
        await asyncio.sleep(0)
    return response


def _guess_cost(request: Request, response: Response) -> float | None:
    """For a model's reply that does not tell its tokens, as a stream does only if asked."""
    if not (model := model_of(request)):
        return None
    tokens_in, tokens_out = model.estimate(request)
    said = encode([response.text, response.reasoning, response.tool_calls])
    return compute_cost(model.price, tokens_in, max(tokens_out, estimate_tokens(said)))


def model_of(request: Request) -> ChatModel | None:
    """The model that a request is for. None for an endpoint, a function or a command."""
    return request.service if isinstance(request.service, ChatModel) else None


def _twin_key(request: Request) -> bytes:
    """It is the same for requests that share one call."""
    return request.key + request.scope


def _scope_key(key: bytes, scope: bytes) -> bytes:
    return sha256(key + scope).digest()[:16]


def clean_response(live: Response) -> Response:
    """A live response without any secret that it echoes, or what the store could not hold."""
    hide = secret_hider()
    try:
        fields = to_builtins(live)
    except RecursionError:
        raise too_deep_error() from None
    return convert(make_json_safe(fields, lambda text: hide(storable(text))), Response)


class CallEstimate(Struct):
    """The calls of one target or judge in one run. Tokens and `cost` are those of live calls."""

    suite: str
    target: str
    kind: str  # generation or judge
    name: str
    live: int = 0
    cached: int = 0
    recorded: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cost: float | None = 0.0
    full_cost: float | None = 0.0  # were nothing cached
    variant: str = ""


class DryCaller(Caller):
    """Counts what each call would cost, and makes none."""

    is_dry = True

    def __init__(
        self, lines: Mapping[str, CallEstimate], account: Account, case_id: str, repeat: int
    ) -> None:
        """`lines` has each judge's under its name, and the target's under the empty one."""
        super().__init__(account, case_id, repeat)
        self._lines = lines
        self._unseen: int | None = None  # the tokens of an output that is not known yet

    async def respond(self, request: Request, by: str, accept: Accept | None = None) -> Response:
        line = self._lines[by if accept else ""]
        if self._unseen is None and (
            stored := self._find_stored(request, self._place(request, by))
        ):
            line.cached += stored.origin == "cached"
            line.recorded += stored.origin == "recorded"
            line.full_cost = add_costs(line.full_cost, stored.cost)
            return stored
        if request.capture and self._count_own_calls(request, by, line):
            return Response("", origin="estimated")
        cost, tokens_out = None, 0
        if model := model_of(request):
            tokens_in, tokens_out = model.estimate(request)
            tokens_in += self._unseen or 0
            line.tokens_in += tokens_in
            line.tokens_out += tokens_out
            cost = compute_cost(model.price, tokens_in, tokens_out)
        if line.kind == "generation":
            self._unseen = tokens_out
        line.live += 1
        line.cost, line.full_cost = add_costs(line.cost, cost), add_costs(line.full_cost, cost)
        return Response("", origin="estimated")

    def _count_own_calls(self, request: Request, by: str, line: CallEstimate) -> bool:
        """Count the calls that an application made for this case last time, if any are known.

        Once its code or the case has changed, each of them is taken to be paid for again.
        """
        recording, last = self._account.recording, self.services.cache.get(self._last_calls_key())
        entries = recording.of_case(self.case_id, by) if recording else []
        recorded = [entry.response for entry in entries if entry.repeat == self.repeat]
        calls = last.calls if last else recorded
        has_changed = last is not None and last.data["request"] != request.key.hex()
        for call in calls:
            line.full_cost = add_costs(line.full_cost, call.cost)
            if has_changed or self.services.options.no_cache:
                line.live += 1
                line.tokens_in += call.tokens_in or 0
                line.tokens_out += call.tokens_out or 0
                line.cost = add_costs(line.cost, call.cost)
            elif recorded:
                line.recorded += 1
            else:
                line.cached += 1
        if calls:
            self._unseen = calls[-1].tokens_out or 0
        return bool(calls)


async def for_each(
    services: Services,
    items: Iterable[Item],
    work: Callable[[Item], Awaitable[object]],
    save: Callable[[int], object] = lambda _: None,
) -> None:
    """Do the work on each item, several at once, until the first exception.

    `save` is given the count so far, now and then.
    """
    queue, done, saved, saved_at = iter(items), 0, 0, time.monotonic()

    def save_if_due() -> bool:
        nonlocal saved, saved_at
        if is_due := time.monotonic() - saved_at > SAVE_SECONDS or done - saved >= _SAVE_ITEMS:
            save(done)
            services.cache.flush()
            saved, saved_at = done, time.monotonic()
        return is_due

    async def worker() -> None:
        nonlocal done
        for item in queue:
            await work(item)
            done += 1
            if save_if_due():
                await asyncio.sleep(0)  # work that never waits would leave Ctrl-C no chance

    # More items than calls, so that while some are being graded, others keep the calls going.
    working = {asyncio.create_task(worker()) for _ in range(2 * services.options.concurrency)}
    workers = list(working)
    try:
        while working:
            ended, working = await asyncio.wait(
                working, timeout=SAVE_SECONDS / 2, return_when=asyncio.FIRST_EXCEPTION
            )
            for task in ended:
                task.result()
            save_if_due()
    finally:
        for task in workers:
            task.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
