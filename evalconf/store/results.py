"""A run's stored results: writing, reading and searching them."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import orjson
from msgspec import UNSET, Struct, UnsetType, convert, to_builtins
from msgspec.json import Decoder, decode, encode
from msgspec.structs import replace

from evalconf.core.case import Case, Place
from evalconf.core.fields import Where, as_list, as_text, leaves, matches
from evalconf.core.output import Origin, Output, Usage
from evalconf.core.result import Attempt, Brief, Grades, Outcome, Result, Standing, blame_of
from evalconf.core.run import Run
from evalconf.core.steps import Step
from evalconf.core.tally import slices_of
from evalconf.core.text import loose_form
from evalconf.core.transcript import find_divergence
from evalconf.store.database import Store, store_texts

if TYPE_CHECKING:
    from evalconf.core.redaction import Redactor

_MARKS = ("blocking", "known", "fixed", "unconfirmed", "redraws")

_ORDERS = {"position": "position", "id": "case_id", "standing": "standing, position"}
_STANDINGS = list(Standing)
_ROWS_A_READ = 32  # few, as one may hold a long conversation

_read_grades = lru_cache(maxsize=1024)(Decoder(Grades).decode)  # shared: do not change them
Standings = Collection[Standing] | None


class Details(Struct, frozen=True, omit_defaults=True):
    """The parts of a result that have no column of their own, stored as one JSON text."""

    error: str | None = None
    steps: tuple[Step, ...] = ()
    data: dict[str, Any] = {}
    reasoning: str = ""
    output_cost: float | UnsetType | None = UNSET  # where it is not all of the result's
    attempts: tuple[Attempt, ...] = ()  # where there are several. They share the record's prompt.
    blocking: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()
    redraws: tuple[Attempt, ...] = ()
    unfinished: str | None = None
    unreported: str | None = None
    unread: str | None = None
    exposed: str = ""


class ResultRecord(Struct, frozen=True):
    """A result as one row of the store, or one line of an export.

    Its output is that of the worst attempt.
    """

    case_id: str
    case_hash: str
    position: int
    outcome: Outcome
    standing: Standing
    line: int
    origin: Origin | None
    truncated: bool
    flaky: bool
    latency: float | None
    cost: float | None
    tokens_in: int | None
    tokens_out: int | None
    file: str | None
    input_json: bytes | None
    prompt_json: bytes | None
    output: str | None
    grades: Grades
    details: Details


def _encode_result(result: Result) -> ResultRecord:
    case, worst, cost = result.case, result.worst, result.cost
    output = worst.output or Output("")
    usage = output.usage
    details = Details(
        error=result.failure,
        steps=result.steps,
        data=output.data,
        reasoning=output.reasoning,
        output_cost=usage.cost if usage.origin and usage.cost != cost else UNSET,
        attempts=_without_shared_prompt(result) if len(result.attempts) > 1 else (),
        blocking=result.blocking,
        known=result.known,
        fixed=result.fixed,
        unconfirmed=result.unconfirmed,
        redraws=result.redraws,
        unfinished=output.unfinished,
        unreported=output.unreported,
        unread=output.unread,
        exposed=output.exposed,
    )
    return ResultRecord(
        case_id=case.id,
        case_hash=case.hash,
        position=case.origin.position,
        outcome=result.outcome,
        standing=result.standing,
        line=case.origin.line,
        origin=usage.origin,
        truncated=result.truncated,
        flaky=result.flaky,
        latency=result.latency,
        cost=cost,
        tokens_in=usage.tokens_in,
        tokens_out=usage.tokens_out,
        file=case.origin.file,
        input_json=case.json,
        prompt_json=worst.prompt,
        output=result.text,
        grades=result.grades,
        details=details,
    )


def _without_shared_prompt(result: Result) -> tuple[Attempt, ...]:
    shared = result.worst.prompt
    return tuple(replace(a, prompt=None) if a.prompt == shared else a for a in result.attempts)


def decode_result(record: ResultRecord) -> Result:
    """Rebuild a result from its row."""
    fields, details = orjson.loads(record.input_json or "{}"), record.details
    case = Case.of(
        record.case_id,
        fields,
        graders=tuple(record.grades),
        always=tuple(as_list(fields.get("judge"))),
        origin=Place(record.file, record.line, record.position),
        hash=record.case_hash,
        json=record.input_json,
    )
    prompt = record.prompt_json
    attempts = [replace(one, prompt=one.prompt or prompt) for one in details.attempts]
    if not attempts:
        only = Attempt(
            output=_decode_output(record),
            grades=record.grades,
            failure=details.error,
            prompt=prompt,
            cost=record.cost,
        )
        attempts = [only if only.output else replace(only, steps=details.steps)]
    marks = {name: getattr(details, name) for name in _MARKS}
    return replace(
        Result.of(case, *attempts), flaky=record.flaky, standing=record.standing, **marks
    )


def _decode_output(record: ResultRecord) -> Output | None:
    if record.output is None:
        return None
    details = record.details
    cost = record.cost if details.output_cost is UNSET else details.output_cost
    usage = Usage(
        origin=record.origin,
        latency=record.latency,
        cost=cost,
        tokens_in=record.tokens_in,
        tokens_out=record.tokens_out,
    )
    return Output(
        text=record.output,
        steps=details.steps,
        data=details.data,
        usage=usage if record.origin else Usage(),
        truncated=record.truncated,
        reasoning=details.reasoning,
        unfinished=details.unfinished,
        unreported=details.unreported,
        unread=details.unread,
        exposed=details.exposed,
    )


def _text(column: str) -> str:
    return f"(SELECT text FROM texts WHERE id = {column}_text) AS {column}"


def _json(column: str) -> str:
    return f"(SELECT CAST(text AS BLOB) FROM texts WHERE id = {column}_text) AS {column}_json"


_WHOLE = f"""
    SELECT results.*, {_text("file")}, {_json("input")}, {_text("output")},
           {_json("prompt")}, {_text("grades")}, {_text("details")}
    FROM results
"""
_BRIEF = f"""
    SELECT case_id, case_hash, position, outcome, standing, flaky, latency, cost, {_text("grades")}
    FROM results
"""

_read_details = Decoder(Details).decode


class Results:
    """One run's results in the store.

    `order` is "id", "position" or "standing". Only "position" has to sort.
    """

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.run = store, run

    def of_run(self, run: Run) -> Self:
        return type(self)(self.store, run)

    def get(self, case_id: str) -> Result | None:
        return next(map(decode_result, self._records([case_id])), None)

    def read(
        self, standings: Standings = None, order: str = "standing", limit: int = -1
    ) -> Iterator[Result]:
        return map(decode_result, self.records(standings, order, limit))

    def records(
        self, standings: Standings = None, order: str = "position", limit: int = -1
    ) -> Iterator[ResultRecord]:
        # Ids first, so that SQLite sorts those and not every text of the run.
        return self._records(self.ids(standings, order, limit))

    def ids(self, standings: Standings = None, order: str = "id", limit: int = -1) -> list[str]:
        return [
            row[0] for row in self._select("SELECT case_id FROM results", standings, order, limit)
        ]

    def flaky_ids(self, limit: int = -1) -> list[str]:
        query = "SELECT case_id FROM results WHERE run = ? AND flaky LIMIT ?"
        return [row[0] for row in self.store.execute(query, (self.run.number, limit))]

    def field_by_case(self, name: str) -> dict[str, str]:
        """One field of each case as JSON, without reading the rest."""
        query = """
            SELECT case_id, json_quote(json_extract(CAST(text AS TEXT), ?))
            FROM results JOIN texts ON texts.id = input_text WHERE run = ?
        """
        return dict(map(tuple, self.store.execute(query, (f"$.{name}", self.run.number))))

    def briefs(
        self, standings: Standings = None, order: str = "id", limit: int = -1, offset: int = 0
    ) -> Iterator[Brief]:
        return map(_brief, self._select(_BRIEF, standings, order, limit, offset))

    def brief(self, case_id: str) -> Brief | None:
        query = f"{_BRIEF} WHERE run = ? AND case_id = ?"
        row = self.store.execute(query, (self.run.number, case_id)).fetchone()
        return _brief(row) if row else None

    def add(self, results: Iterable[Result]) -> None:
        self.add_records(list(map(_encode_result, results)))

    def add_records(self, records: Sequence[ResultRecord]) -> None:
        texts, run = list(map(_texts, records)), self.run.number
        with self.store.transaction():
            id_of = store_texts(self.store, (text for row in texts for text in row)).get
            self.store.executemany(
                f"INSERT INTO results VALUES ({','.join('?' * 20)})",
                [
                    (
                        run,
                        r.case_id,
                        r.case_hash,
                        r.position,
                        r.outcome,
                        int(r.standing),
                        r.line,
                        r.origin,
                        int(r.truncated),
                        int(r.flaky),
                        r.latency,
                        r.cost,
                        r.tokens_in,
                        r.tokens_out,
                        *map(id_of, row),
                    )
                    for r, row in zip(records, texts, strict=True)
                ],
            )

    def copy_from(self, other: Run) -> None:
        columns = [row[1] for row in self.store.execute("PRAGMA table_info(results)")][1:]
        query = f"INSERT INTO results SELECT ?, {', '.join(columns)} FROM results WHERE run = ?"
        self.store.execute(query, (self.run.number, other.number))

    def delete(self, ids: Collection[str]) -> None:
        query = "DELETE FROM results WHERE run = ? AND case_id = ?"
        self.store.executemany(query, [(self.run.number, case_id) for case_id in ids])

    def _select(
        self, what: str, standings: Standings, order: str, limit: int, offset: int = 0
    ) -> sqlite3.Cursor:
        among = ",".join(map("{:d}".format, standings or ()))
        where = f"WHERE run = ? {'' if standings is None else f'AND standing IN ({among})'}"
        query = f"{what} {where} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
        return self.store.execute(query, (self.run.number, limit, offset))

    def _records(self, ids: Sequence[str]) -> Iterator[ResultRecord]:
        for start in range(0, len(ids), _ROWS_A_READ):
            some = ids[start : start + _ROWS_A_READ]
            query = f"{_WHOLE} WHERE run = ? AND case_id IN ({','.join('?' * len(some))})"
            found = self.store.execute(query, (self.run.number, *some))
            columns = [column[0] for column in found.description]
            rows = {row["case_id"]: dict(zip(columns, row, strict=True)) for row in found}
            yield from (self._record(rows[case_id]) for case_id in some if case_id in rows)

    def _record(self, row: dict[str, Any]) -> ResultRecord:
        parts = {
            "grades": _read_grades(row["grades"]),
            "details": _read_details(row["details"] or "{}"),
        }
        return convert(row | parts, ResultRecord, strict=False)


class SharedResults(Results):
    """A run's results without secrets and personal data, for every report and export."""

    @cached_property
    def _redactor(self) -> "Redactor":
        from evalconf.core.redaction import Redactor

        return Redactor()

    def _record(self, row: dict[str, Any]) -> ResultRecord:
        record, shared = super()._record(row), self._redactor.redact_for_others
        return replace(
            record,
            input_json=self._json(record.input_json),
            prompt_json=self._json(record.prompt_json),
            output=shared(record.output),
            grades=convert(shared(to_builtins(record.grades)), Grades),
            details=convert(
                shared(to_builtins(self._details(record.details)), in_output=True), Details
            ),
        )

    def _details(self, details: Details) -> Details:
        """Prompts are bytes, in which `for_others` finds no text."""
        attempts, redraws = (
            tuple(replace(one, prompt=self._json(one.prompt)) for one in own)
            for own in (details.attempts, details.redraws)
        )
        return replace(details, attempts=attempts, redraws=redraws)

    def _json(self, text: bytes | None) -> bytes | None:
        if not text:
            return text
        shared = self._redactor.redact_for_others(value := decode(text))
        return text if shared == value else encode(shared)


def _texts(record: ResultRecord) -> list[bytes | None]:
    file, output, details = record.file, record.output, encode(record.details)
    return [
        None if file is None else file.encode(),
        record.input_json,
        record.prompt_json,
        None if output is None else output.encode(),
        encode(record.grades),
        None if details == b"{}" else details,
    ]


def _brief(row: sqlite3.Row) -> Brief:
    standing, flaky, grades = _STANDINGS[row[4]], bool(row[5]), _read_grades(row[8])
    return Brief._make((*row[:4], standing, flaky, row[6], row[7], grades))


class Sighting(Struct, frozen=True):
    """A case's outcome in one earlier run."""

    run: str
    outcome: str
    case_hash: str


def read_case_history(results: Results, case_id: str, limit: int) -> list[Sighting]:
    """The case's outcome in the last runs of this suite and target, the oldest first."""
    rows = results.store.execute(
        """
        SELECT id, outcome, case_hash
        FROM runs CROSS JOIN results ON results.run = runs.number AND case_id = ?
        WHERE suite = ? AND target = ? AND status != 'baseline'
          AND coalesce(json_extract(scope, '$.oracle'), 0) = ?
        ORDER BY number DESC LIMIT ?
        """,
        (case_id, results.run.suite, results.run.target, results.run.scope.oracle, limit),
    )
    return [Sighting(*row) for row in rows][::-1]


def find_cases(
    results: Results,
    standings: Collection[Standing],
    *,
    outcome: str = "",
    check: str = "",
    where: Where,
    text: str = "",
    cause: str = "",
    within: tuple[str, str] | None = None,
) -> list[str]:
    """Find the ids of the cases that fit a search, the most urgent first.

    `check` must have the outcome asked for, or else not pass. `within` is a slice: a field, and one
    of its values.
    """
    words = loose_form(text)

    def fits(result: Result) -> bool:
        grade = result.grades.get(check)
        if check and not (grade and grade.outcome in ([outcome] if outcome else ["fail", "error"])):
            return False
        if outcome and not check and result.outcome != outcome:
            return False
        if cause and not ((blame := blame_of(result.grades)) and blame.cause == cause):
            return False
        if within and within[1] not in slices_of(result.case.fields, within[0]):
            return False
        return matches(result.case.fields, where) and (not words or words in _searchable(result))

    return [result.case.id for result in results.read(standings) if fits(result)]


def _searchable(result: Result) -> str:
    inputs = (as_text(value) for _, value in leaves(result.case.fields))
    reasons = (grade.reason for grade in result.grades.values())
    return loose_form("\n".join([result.case.id, result.text or "", *reasons, *inputs]))


def find_cases_with_other_output(results: Results, before: Run) -> list[str]:
    rows = results.store.execute(
        """
        SELECT old.case_id FROM results AS old JOIN results AS new USING (case_id, case_hash)
        WHERE old.run = ? AND new.run = ? AND old.output_text != new.output_text
        """,
        (before.number, results.run.number),
    )
    return [row[0] for row in rows]


def find_cases_with_other_calls(results: Results, before: Run) -> list[str]:
    """The cases whose tool calls differ, as an agent may take two paths to the same words."""
    rows = results.store.execute(
        """
        SELECT old.case_id FROM results AS old JOIN results AS new USING (case_id, case_hash)
        WHERE old.run = ? AND new.run = ? AND old.details_text IS NOT new.details_text
          AND EXISTS (SELECT 1 FROM texts WHERE id IN (old.details_text, new.details_text)
                                            AND instr(text, '"kind":"tool"'))
        """,
        (before.number, results.run.number),
    ).fetchall()
    earlier = Results(results.store, before)
    pairs = ((earlier.get(row[0]), results.get(row[0])) for row in rows)
    return [new.case.id for old, new in pairs if old and new and find_divergence(old, new)]


def rank_among(results: Results, standings: Collection[Standing], case_id: str) -> int | None:
    """A case's place among those of these standings, the most urgent first."""
    run, brief = results.run, results.brief(case_id)
    if brief is None or brief.standing not in standings:
        return None
    ahead = sum(run.tally.standings[other] for other in standings if other < brief.standing)
    query = "SELECT count(*) FROM results WHERE run = ? AND standing = ? AND position < ?"
    row = results.store.execute(query, (run.number, int(brief.standing), brief.position)).fetchone()
    return ahead + int(row[0])
