"""A fixture's chunks, as users' functions are handed them."""

from collections.abc import Iterable

from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.hashing import digest
from evalconf.ingest.chunks import Chunk
from evalconf.targets.target import Setup
from evalconf.usercode.values import DottedDict


class Chunks:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._records = {name: _records(one.chunks) for name, one in setup.fixtures.items()}

    def of(self, fixture: str) -> list[DottedDict]:
        return list(self._records[fixture])  # the function may sort it in place

    def for_target(self, case: Case) -> tuple[list[DottedDict], str]:
        """With a hash of them, for the cache."""
        if case.fixture is None:
            cause = "the target takes chunks, but neither case nor suite names a fixture"
            raise UndecidedError(cause)
        if self._setup.oracle and (expected := self._setup.oracle.chunks(case)):
            return _records(expected), digest(list(map(tuple, expected)))
        return self.of(case.fixture), self._setup.fixtures[case.fixture].digest


def _records(chunks: Iterable[Chunk]) -> list[DottedDict]:
    return [DottedDict(chunk._asdict()) for chunk in chunks]
