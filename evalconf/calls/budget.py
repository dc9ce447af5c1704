"""Stopping before a limit on spending is passed."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from evalconf.calls.errors import StopError

# An application may answer some cases with no model. Then it is not yet known to be captured.
_ATTEMPTS_WITHOUT_CALLS = 8


class BudgetSpentError(StopError):
    """The budget would not cover another call, or cannot be kept."""

    code = "BUDGET_SPENT"


class Budget:
    """Sets aside each call's likely cost before it starts, so calls in flight cannot overshoot."""

    def __init__(self, dollars: float) -> None:
        self.dollars = dollars
        self.spent = 0.0
        self.unanswered = 0.0  # the part of that for calls that timed out
        self._reserved: list[float] = []
        self._dearest: dict[object, float] = {}
        self._uncounted: dict[object, str] = {}  # why, by service
        self._itemised: set[object] = set()  # applications whose own calls are each counted
        self._without_calls: Counter[object] = Counter()  # attempts, by application
        self._settled = asyncio.Condition()

    @asynccontextmanager
    async def reserve(
        self, service: object, name: str, estimate: float | None
    ) -> AsyncIterator["Reservation"]:
        """Set a call's cost aside. `estimate` is None where only the answer can tell it."""
        reservation = Reservation(self, service, name, estimate)
        await reservation.renew()
        token = reservation_of_call.set(reservation)
        try:
            yield reservation
        finally:
            reservation_of_call.reset(token)
            await reservation.release()

    def on_new_loop(self) -> "Budget":
        """Make the budget of one more run, which goes on from what the others have spent."""
        self._dearest, self._settled = {}, asyncio.Condition()
        return self

    def charge(self, service: object, cost: float) -> None:
        self.spent += cost
        self._dearest[service] = max(cost, self._dearest.get(service, 0))

    def lose_count(self, service: object, cause: str) -> None:
        """Refuse further calls of a service whose cost cannot be counted."""
        if service not in self._itemised:
            self._uncounted[service] = cause

    def itemise(self, service: object) -> None:
        """Mark a service as an application whose model calls each set their own cost aside."""
        self._itemised.add(service)

    def miss_calls(self, service: object, name: str) -> None:
        """An attempt told of no cost, and none of its calls was captured. The next goes alone."""
        self._without_calls[service] += 1
        if self._without_calls[service] == _ATTEMPTS_WITHOUT_CALLS:
            unseen = f"no model call was captured in {_ATTEMPTS_WITHOUT_CALLS} attempts"
            self.lose_count(service, f"'{name}' reports no cost, and {unseen}")

    async def set_aside(self, service: object, estimate: float) -> float | None:
        """Wait until the budget has room for a call. Gives the amount, where one is set aside."""
        async with self._settled:
            while service not in self._itemised:
                if service in self._uncounted:
                    raise BudgetSpentError(
                        f"--budget cannot be kept, because {self._uncounted[service]}",
                        hint="have a Python target return `cost`, set `http.cost` for an endpoint, "
                        "or go on without a budget: `evalconf run --resume`",
                    )
                amount = max(estimate, self._dearest.get(service, 0))
                fits = self.spent + sum(self._reserved) + amount <= self.dollars + 1e-12
                if not fits and not self._reserved:
                    raise self._spent_error()
                # A service's first call goes alone: only its bill shows how good the estimate is.
                if fits and (service in self._dearest or not self._reserved):
                    self._reserved.append(amount)
                    return amount
                await self._settled.wait()
        return None

    async def give_back(self, amount: float) -> None:
        self._reserved.remove(amount)
        async with self._settled:
            self._settled.notify_all()

    def _spent_error(self) -> BudgetSpentError:
        spent = f"${self.spent:.4f} spent"
        if self.unanswered:
            spent += f", counting ${self.unanswered:.4f} for calls that timed out and may be billed"
        return BudgetSpentError(
            f"the budget of ${self.dollars:g} would not cover another call ({spent})",
            hint="go on with a higher budget, as in `evalconf run --resume --budget USD`",
        )


class Reservation:
    """What is set aside for one call."""

    def __init__(self, budget: Budget, service: object, name: str, estimate: float | None) -> None:
        self._budget, self._service, self._name, self._estimate = budget, service, name, estimate
        self._amount: float | None = None

    async def renew(self) -> None:
        """Set the cost of one more try aside, or raise where the budget would not cover it."""
        if self._amount is None:
            self._amount = await self._budget.set_aside(self._service, self._estimate or 0)

    async def itemise(self) -> None:
        """Make way for the model calls of the application that this was set aside for."""
        self._budget.itemise(self._service)
        await self.release()

    async def release(self) -> None:
        amount, self._amount = self._amount, None
        if amount is not None:
            await self._budget.give_back(amount)

    def charge(self, cost: float | None) -> None:
        if (cost := self._estimate if cost is None else cost) is None:
            self._budget.lose_count(self._service, f"'{self._name}' reports no cost")
        else:
            self._budget.charge(self._service, cost)

    def miss_calls(self) -> None:
        self._budget.miss_calls(self._service, self._name)

    async def charge_timeout(self) -> None:
        """The provider may have gone on, and bill the whole of it."""
        if self._estimate is None and not self._amount:
            cause = f"a call of '{self._name}' timed out, and what it cost is unknown"
            self._budget.lose_count(self._service, cause)
        elif self._amount:
            self._budget.charge(self._service, self._amount)
            self._budget.unanswered += self._amount
        await self.release()


# Retries happen deep inside a service, and each may cost as much as the first try.
reservation_of_call: ContextVar[Reservation | None] = ContextVar("reservation", default=None)
