"""The cases that the list shows. Only those in sight are read."""

from dataclasses import dataclass, field

from evalconf.app.archive import Results, browsing
from evalconf.core.result import Brief, Standing

_PAGE = 100
FAILING = "failures and errors"
GROUPS = {
    FAILING: [Standing.NEW, Standing.KNOWN, Standing.ADVISORY, Standing.ERROR],
    "new failures": [Standing.NEW],
    "known failures": [Standing.KNOWN],
    "advisory failures": [Standing.ADVISORY],
    "errors": [Standing.ERROR],
    "fixed": [Standing.FIXED],
    "pass": [Standing.FIXED, Standing.FINE],
    "na": [Standing.FINE],
    "all cases": list(Standing),
}


@dataclass(frozen=True)
class Filter:
    group: str = FAILING
    check: str = ""
    where: dict[str, list[str]] = field(default_factory=dict)
    text: str = ""
    cause: str = ""
    within: tuple[str, str] | None = None  # a slice

    @property
    def outcome(self) -> str:
        return self.group if self.group in ("pass", "na") else ""

    @property
    def needs_search(self) -> bool:
        return any((self.check, self.where, self.text, self.outcome, self.cause, self.within))

    def search(self, results: Results) -> list[str]:
        asked = {"outcome": self.outcome, "check": self.check, "text": self.text}
        return browsing.find_cases(
            results,
            GROUPS[self.group],
            where=self.where,
            cause=self.cause,
            within=self.within,
            **asked,
        )

    def __str__(self) -> str:
        fields = (f"{path}={values[0]}" for path, values in self.where.items())
        within = "=".join(self.within or ())
        parts = (
            self.group,
            self.cause,
            self.check,
            *fields,
            within,
            self.text and f'"{self.text}"',
        )
        return " · ".join(filter(None, parts))


class CaseListing:
    """Either these ids, or every case of some standings."""

    def __init__(self, results: Results, group: str, ids: list[str] | None = None) -> None:
        self._results, self._ids = results, ids
        self._standings = GROUPS[group]
        self._pages: dict[int, list[Brief]] = {}

    def __len__(self) -> int:
        counts = (self._results.run.tally.standings[standing] for standing in self._standings)
        return sum(counts) if self._ids is None else len(self._ids)

    def at(self, index: int) -> Brief | None:
        """None where the run has lost the case meanwhile."""
        if self._ids is not None:
            case_id = self._ids[index : index + 1]
            return self._results.brief(case_id[0]) if case_id else None
        page, offset = divmod(index, _PAGE)
        if page not in self._pages:
            briefs = self._results.briefs(self._standings, "standing", _PAGE, page * _PAGE)
            self._pages[page] = list(briefs)
        return next(iter(self._pages[page][offset:]), None)

    def index_of(self, case_id: str) -> int | None:
        if self._ids is not None:
            return self._ids.index(case_id) if case_id in self._ids else None
        return browsing.rank_among(self._results, self._standings, case_id)
