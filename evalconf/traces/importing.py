"""Taking in traces, from rows, files of spans or an exporter, and reading their dates."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import to_builtins
from msgspec.structs import replace

from evalconf.core.errors import InputError, UndecidedError, notify
from evalconf.core.fields import as_text, assign, first_field, leaves, lookup
from evalconf.core.files import shown_path
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import last_text, plain_json, read_passages, read_steps
from evalconf.core.records import Record, read_records
from evalconf.core.redaction import Redactor
from evalconf.core.spans import vendors
from evalconf.core.spans.assembly import AssembledTrace, assemble_trace
from evalconf.core.spans.files import format_of, read_export, read_file
from evalconf.core.spans.span import SECOND, TraceSpan, content_id, without_unknown
from evalconf.core.steps import Retrieval, ToolCall
from evalconf.core.text import list_values, plural
from evalconf.project.loading import Project
from evalconf.project.settings import PERSONAL, Traces
from evalconf.store.database import Store, open_store
from evalconf.store.traces import (
    SpanSorter,
    Trace,
    TraceCounts,
    add_spans,
    add_traces,
    delete_traces,
    has_more_spans,
    mark_current,
    mark_outdated,
    outdated_traces,
    put_trace,
    read_spans,
    read_trace,
    trace_ids,
    trace_times,
)
from evalconf.traces.shared_sample import (
    FileMapping,
    MissingTraceError,
    missing_sample_hint,
    note_import,
    read_sample,
    saved_mapping,
)
from evalconf.traces.trace import as_trace, last_turn, redacted, redactor_for

# Where no mapping names a field's column, these are tried in turn.
_USUAL = {
    "id": ("id", "trace_id", "draft_id"),
    "draft": ("draft",),
    "sent": ("sent",),
    "retrieved": ("retrieved",),
    "created": ("created", "created_at", "timestamp", "date"),
}
_REPLY_FIELDS = ("output", "response", "completion", "answer")
_OWN_LISTS = ("messages", "retrieved", "steps", "tool_calls")

CAPTURE_HINT = (
    "most SDKs record no prompts or replies unless told to, as with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (`true` in older ones); "
    "where they go into log records, import that export too"
)
_NO_TRACE = ""
_SPANS_OF_A_SHORT_TRACE = 32
_NOT_MAPPED = ("id", "created")

_SETTLING_MINUTES = 5  # more spans of a younger trace may be on their way

_DAY_AND_MONTH = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d{2}(?:\d{2})?\b")
_EPOCH = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?")
_SPREADSHEET_DAYS = re.compile(r"[45]\d{4}(?:[.,]\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}")


class TraceFile:
    """A file with one trace in each row. `warnings` is complete once all have been read."""

    def __init__(self, path: Path, settings: Traces) -> None:
        self.path, self.paths = path, [path]
        self.mapping = FileMapping()
        self._settings = settings
        self.redactor = Redactor(settings.redact)
        self._columns = _USUAL | {field: (column,) for field, column in settings.fields.items()}
        self._dates = Dates(settings.dates, self._all_dates)
        self._undated: list[Record] = []
        self._no_draft: list[int] = []
        self._alike: Counter[str] = Counter()  # rows without an id, by their content

    def __iter__(self) -> Iterator[Trace]:
        seen: dict[str, tuple[int, int]] = {}  # by id: the line, and a hash of the content
        unused = set(self._settings.fields.values())
        self._undated, self._no_draft, self._alike = [], [], Counter()
        for record in self._records():
            unused = {column for column in unused if lookup(record.data, column) is None}
            try:
                trace = self._read_trace(record)
            except UndecidedError as error:
                raise record.error(str(error)) from None
            if not trace.data["draft"].strip():
                self._no_draft.append(record.line)
            own = record.line, hash(canonical_json(trace.data))
            line, content = seen.setdefault(trace.id, own)
            if content != own[1]:
                raise record.error(
                    f"the id '{trace.id}' is already taken by another trace, on line {line}",
                    "map `id` to a column that is unique, as in --map id='Message ID'",
                )
            if seen[trace.id] is own:
                yield trace
        if not seen:
            raise InputError(f"{shown_path(self.path)}: holds no traces")
        if unused:
            raise InputError(
                f"{shown_path(self.path)}: no trace has the mapped field '{min(unused)}'"
            )

    @property
    def warnings(self) -> Iterator[str]:
        if lines := self._no_draft:
            traces = plural(len(lines), "trace")
            yield f"{shown_path(self.path)}:{lines[0]}: the draft is empty in {traces}"
        if self._undated:
            first = self._undated[0]
            yield (
                f"{first.place}: '{self._value(first, 'created')}' is not a date, so "
                f"{plural(len(self._undated), 'trace')} will be missing from the weekly trend"
            )

    def _records(self) -> Iterator[Record]:
        known = [column for columns in self._columns.values() for column in columns]
        # A path into a cell, such as `messages[-1].content`, wants that cell opened.
        inside = [first_field(column) for column in known if first_field(column) != column]
        return read_records(
            self.path,
            known=[*known, *inside, "messages"],
            literals=[*self._columns["retrieved"], *inside],
            structured=_OWN_LISTS,
            unformatted=self._columns["created"],
            rows_field=self._rows_field,
        )

    def _rows_field(self, whole: dict[str, Any]) -> str | None:
        """The longest list of objects, in an object that is no trace itself."""
        if lookup(whole, self._columns["draft"][0]) is not None:
            return None
        sizes = {
            field: len(value)
            for field, value in whole.items()
            if isinstance(value, list) and all(isinstance(row, dict) for row in value)
            if field not in _OWN_LISTS or any("draft" in row for row in value)
        }
        return max(sizes, key=sizes.__getitem__, default=None)

    def _value(self, record: Record, field: str) -> Any:
        values = (lookup(record.data, column) for column in self._columns[field])
        return next((value for value in values if value is not None), None)

    def _all_dates(self) -> Iterator[str]:
        return (as_text(self._value(record, "created")) for record in self._records())

    def _read_trace(self, record: Record) -> Trace:
        values = {field: self._value(record, field) for field in self._columns}
        if values["draft"] is None and "draft" not in self._settings.fields:
            values |= _from_messages(record.data)
        if values["id"] is None and "id" not in self._settings.fields:
            # Equal rows are each a piece of traffic, so they are counted off.
            self._alike[own := content_id(record.data)] += 1
            values["id"] = own if self._alike[own] == 1 else f"{own}-{self._alike[own]}"
        for field in ("draft", "id"):
            if values[field] is None or (field == "id" and values[field] == ""):
                raise record.error(
                    f"'{self._columns[field][0]}' is missing "
                    f"(the fields there: {', '.join(record.data)})",
                    f"say which field holds it, as in --map {field}=COLUMN",
                )
        taken = {*self._settings.fields.values(), *values}
        data = {name: value for name, value in record.data.items() if name not in taken}
        for field, value in values.items():
            if value not in (None, ""):
                assign(data, field, value)
        data["id"] = replace(record, data=data).name("id")
        data["draft"] = as_text(values["draft"])
        if "sent" in data:
            data["sent"] = as_text(data["sent"])
        if "retrieved" in data:
            data["retrieved"] = to_builtins(read_passages(data["retrieved"]))
        if created := "created" in data and self._read_created(record, as_text(data["created"])):
            data["created"] = created
        return as_trace(data, created or None, self.redactor)

    def _read_created(self, record: Record, text: str) -> str | None:
        try:
            created = self._dates.read(text)
        except AmbiguousDateError:
            raise record.error(
                f"in the date '{text}', either the day or the month could come first",
                "pass --dates dmy or --dates mdy, or set `traces.dates` in evals.yaml",
            ) from None
        if created is None:
            self._undated.append(self._undated[0] if self._undated else record)
        return created


def _from_messages(row: dict[str, Any]) -> dict[str, Any]:
    """The input and the draft of a row that holds a conversation."""
    if not row.get("messages"):
        return {}
    steps = read_steps(row["messages"])
    reply = next((row[field] for field in _REPLY_FIELDS if isinstance(row.get(field), str)), None)
    if reply is None:
        answered = last_turn(steps) + 1
        steps, answer = steps[:answered], steps[answered:]
        # A turn may end at a tool. An earlier text would be the answer to something else.
        has_calls = any(isinstance(step, ToolCall) for step in answer)
        reply = last_text(answer) or ("" if has_calls else last_text(steps))
    return {"draft": reply, "input": row.get("input", last_text(steps, "user"))}


class SpanFiles:
    """Files of spans, which are read together, since a trace may be spread over them."""

    def __init__(
        self, formats: Mapping[Path, str], settings: Traces, mapped: Collection[str] = ()
    ) -> None:
        """The `mapped` fields were asked for with these files, so some trace must have each."""
        self.path, self.paths = next(iter(formats)), list(formats)
        self.mapping = FileMapping()
        self._mapped = mapped
        if fixed := [field for field in _NOT_MAPPED if field in mapped]:
            raise InputError(
                f"{shown_path(self.path)}: '{fixed[0]}' comes from the spans, and cannot be mapped"
            )
        self._formats = formats
        self._settings = settings
        self.redactor = Redactor(settings.redact)
        self.without_content = 0
        self._no_draft: list[str] = []
        self._unread: list[str] = []
        self._stray_scores: list[str] = []  # the names of those that are on no trace

    def __iter__(self) -> Iterator[Trace]:
        found = False
        for trace in self.traces(None):
            found = True
            yield trace
        if not found:
            raise InputError(f"{shown_path(self.path)}: no trace has content", hint=CAPTURE_HINT)

    def traces(self, store: Store | None) -> Iterator[Trace]:
        """Put the spans together as traces. With a store, the spans that it holds count too."""
        self.without_content, self._no_draft, self._unread = 0, [], []
        unused, present = {self._settings.fields[field] for field in self._mapped}, set[str]()
        for spans in self.sorted_spans:
            earlier = read_spans(store, spans[0].trace) if store else []
            if (trace := make_trace([*earlier, *spans], self._settings, self.redactor)) is None:
                self.without_content += 1
                continue
            if unused := {path for path in unused if lookup(trace.data, path) is None}:
                present.update(path for path, _ in leaves(trace.data))
            if not trace.data["draft"].strip():
                self._no_draft.append(trace.id)
            if unread := trace.data.get("unread"):
                self._unread.append(self._unread[0] if self._unread else f"{trace.id}: {unread[0]}")
            yield trace
        if unused and present:
            raise InputError(
                f"{shown_path(self.path)}: no trace has the mapped field '{min(unused)}'",
                hint=f"map one of the fields that they have: {list_values(sorted(present), 40)}",
            )

    def keep_spans(self, store: Store) -> None:
        for spans in self.sorted_spans:
            redactor = redactor_for(store, spans[0].trace, self.redactor)
            is_done = redactor.kinds == self.redactor.kinds
            add_spans(store, spans if is_done else [_redacted(one, redactor) for one in spans])

    @property
    def warnings(self) -> Iterator[str]:
        if self.without_content:
            yield f"{plural(self.without_content, 'trace')} had no content: {CAPTURE_HINT}"
        if ids := self._no_draft:
            yield f"the draft is empty in {plural(len(ids), 'trace')}, the first of them {ids[0]}"
        if causes := self._unread:
            yield f"steps are missing from {plural(len(causes), 'trace')}, as from {causes[0]}"
        if names := self._stray_scores:
            yield (
                f"left out {plural(len(names), 'score')} on a session or an experiment, and so on "
                f"no trace: {list_values(names)}"
            )

    @cached_property
    def sorted_spans(self) -> SpanSorter:
        sorter = SpanSorter()
        links: dict[str, vendors.CallLink] = {}
        for path, format_name in self._formats.items():
            try:
                sorter.add(self._read_spans(path, format_name, links))
            except (UnicodeError, RecursionError):
                raise InputError(f"{shown_path(path)}: a span cannot be stored as JSON") from None
        for calls in vendors.link_conversations(list(links.values())):
            taken = [sorter.take(_NO_TRACE, call) for call in calls]
            sorter.add(replace(span, trace=calls[0], turn=at) for at, span in enumerate(taken))
        return sorter

    def _read_spans(
        self, path: Path, format_name: str, links: dict[str, vendors.CallLink]
    ) -> Iterator[TraceSpan]:
        span = None
        for span in read_file(path, format_name):
            if span.trace == _NO_TRACE and span.kind == "score":
                self._stray_scores.append(self.redactor.redact(span.name))
                continue
            if span.trace == _NO_TRACE:
                links[span.id] = vendors.read_link(span)
            yield _redacted(span, self.redactor)
        if span is None:
            raise InputError(f"{shown_path(path)}: holds no traces")


def receive_spans(store: Store, spans: Iterable[TraceSpan], settings: Traces) -> None:
    """Add the spans, and make each short trace anew. A long one is made when it is next read.

    Making it after every batch would take time in the square of its length.
    """
    asked, by_trace = Redactor(settings.redact), defaultdict(list)
    for span in spans:
        by_trace[span.trace].append(span)
    with store.transaction():
        for trace_id, own in by_trace.items():
            redactor = redactor_for(store, trace_id, asked)
            add_spans(store, [_redacted(span, redactor) for span in own])
            stored_id = redactor.redact_id(trace_id)
            if has_more_spans(store, stored_id, than=_SPANS_OF_A_SHORT_TRACE):
                mark_outdated(store, stored_id)
            else:
                _make_anew(store, stored_id, settings, redactor)


@contextmanager
def open_traces(project: Project) -> Iterator[Store]:
    """The store, in which every trace has all the spans that were received."""
    with open_store(project.home) as store:
        _complete_traces(store, project.config.traces)
        try:
            yield store
        except MissingTraceError as error:
            error.hint = missing_sample_hint(project, trace_ids(store)) or error.hint
            raise


def _complete_traces(store: Store, settings: Traces) -> None:
    """Make anew each stored trace that has received spans since it was last made."""
    for trace_id in outdated_traces(store):
        with store.transaction():
            redactor = redactor_for(store, trace_id, Redactor(settings.redact))
            try:
                _make_anew(store, trace_id, settings, redactor)
            except InputError as error:  # it must not keep the others from being read
                notify(f"{error}; its later spans are left out")
            mark_current(store, trace_id)


def _make_anew(store: Store, trace_id: str, settings: Traces, redactor: Redactor) -> None:
    if (spans := read_spans(store, trace_id)) and (trace := make_trace(spans, settings, redactor)):
        put_trace(store, trace)


def make_trace(spans: list[TraceSpan], settings: Traces, redactor: Redactor) -> Trace | None:
    """Put one trace together from its spans. None where they hold no content."""
    trace_id = spans[0].trace
    try:
        found = assemble_trace({span.id: span for span in spans}.values())  # a span may come twice
        if not found.has_content:
            return None
        data = {"id": trace_id, **_collect_fields(found)}
        for field, path in settings.fields.items():
            # The mapping may be meant for other files, so a path need not name anything.
            if field not in _NOT_MAPPED and (value := lookup(data, path)) is not None:
                assign(data, field, as_text(value) if field in ("draft", "sent") else value)
        return as_trace(data, data.get("created"), redactor)
    except (UndecidedError, RecursionError) as error:
        raise InputError(f"the trace {trace_id}: {error}") from None


def _collect_fields(found: AssembledTrace) -> dict[str, Any]:
    retrievals = [step for step in found.steps if isinstance(step, Retrieval)]
    passages = dict.fromkeys(passage for step in retrievals for passage in step.passages)
    created = datetime.fromtimestamp(found.start // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    usage = without_unknown(
        tokens_in=found.tokens_in, tokens_out=found.tokens_out, seconds=found.seconds
    )
    return {
        **plain_json(found.fields),
        **without_unknown(
            created=created if found.start else None,
            input=found.input,
            model=next((call.model for call in reversed(found.calls) if call.model), None),
            error=found.error,
            unread=found.unread,
        ),
        "draft": found.answer or "",
        "steps": msgspec.to_builtins(found.steps),
        "usage": {"model_calls": len(found.calls), **usage},
        **({"retrieved": msgspec.to_builtins(list(passages))} if retrievals else {}),
    }


def _redacted(span: TraceSpan, redactor: Redactor) -> TraceSpan:
    said = {name: getattr(span, name) for name in ("name", "input", "output", "error", "fields")}
    return replace(span, trace=redactor.redact_id(span.trace), **redactor.redact(said))


class RecentTraces:
    """The stored traces of the last days, chosen once, so that each pass gives the same."""

    def __init__(self, store: Store, days: int, settings: Traces) -> None:
        self.path, self._store, self.redactor = store.path, store, Redactor(settings.redact)
        period = f"the last {plural(days, 'day')}"
        first, last = _ago(timedelta(days=days)), _ago(timedelta(minutes=_SETTLING_MINUTES))
        _complete_traces(store, settings)
        times = trace_times(store)
        self._ids = [one for one, time in times.items() if time and first <= time <= last]
        left_out = {
            "they have no time": sum(time is None for time in times.values()),
            f"they are under {_SETTLING_MINUTES} minutes old, and may not be whole": sum(
                time is not None and time > last for time in times.values()
            ),
        }
        self.warnings = [
            f"Left out, as {why}: {plural(count, 'trace')}."
            for why, count in left_out.items()
            if count
        ]
        if not self._ids:
            raise InputError(
                f"no stored trace is from {period}",
                details=self.warnings,
                hint="`evalconf traces list` shows the latest ones",
            )
        self.warnings.insert(0, f"These are the stored traces of {period}.")

    def __iter__(self) -> Iterator[Trace]:
        stored = (read_trace(self._store, one) for one in self._ids)
        return (redacted(trace, self.redactor) for trace in stored if trace)


def _ago(span: timedelta) -> str:
    return (datetime.now(UTC) - span).strftime("%Y-%m-%dT%H:%M:%SZ")


FileSource = TraceFile | SpanFiles
TraceSource = FileSource | RecentTraces


def find_trace_sources(
    paths: Sequence[Path],
    settings: Traces,
    format_name: str | None = None,
    mapped: Collection[str] = (),
) -> list[FileSource]:
    """Open each file with the reader for its format.

    `mapped` names those of the settings' fields that were asked for with these files.
    """
    draft = settings.fields.get("draft", "draft")

    def is_plain(row: dict[str, Any]) -> bool:
        return lookup(row, draft) is not None

    formats = {path: format_name or format_of(path, is_plain) or "plain" for path in paths}
    spanned = {path: name for path, name in formats.items() if name != "plain"}
    plain: list[FileSource] = [TraceFile(path, settings) for path in paths if path not in spanned]
    return [*plain, SpanFiles(spanned, settings, () if plain else mapped)] if spanned else plain


class ImportedTraces(NamedTuple):
    """What an import stored, and what it has to warn of."""

    counts: TraceCounts
    without_content: int
    warnings: list[str]


def open_trace_files(
    project: Project,
    paths: Sequence[Path],
    asked: FileMapping,
    *,
    redact: bool | None,
) -> list[FileSource]:
    """Open files of traces. What is asked adds to the saved sample's mapping, and to evals.yaml."""
    settings, sample = project.config.traces, read_sample(project)
    groups: dict[bytes, tuple[FileMapping, list[Path]]] = {}
    for path in paths:
        saved = saved_mapping(sample, path)
        mapping = FileMapping(
            format=asked.format or saved.format,
            fields=saved.fields | asked.fields,
            dates=asked.dates or saved.dates,
        )
        groups.setdefault(canonical_json(to_builtins(mapping)), (mapping, []))[1].append(path)
    sources = []
    for mapping, own in groups.values():
        chosen = {
            "fields": settings.fields | mapping.fields,
            "redact": {True: list(PERSONAL), False: [], None: settings.redact}[redact],
            "dates": mapping.dates or settings.dates,
        }
        for source in find_trace_sources(
            own, settings.model_copy(update=chosen), mapping.format, mapping.fields
        ):
            source.mapping = mapping
            sources.append(source)
    return sources


def import_traces(project: Project, sources: Sequence[FileSource]) -> ImportedTraces:
    """Store the traces of these files: all of them or, on an error, none."""
    spread = [source for source in sources if isinstance(source, SpanFiles)]
    taken: dict[FileSource, list[str]] = {source: [] for source in sources}
    with open_store(project.home) as store:
        traces = (_to_store(store, source, own_ids) for source, own_ids in taken.items())
        counts = add_traces(store, chain.from_iterable(traces))
        with store.transaction():
            for files in spread:
                files.keep_spans(store)
            # A trace that was stored as it came gives way to its copy under a redacted id.
            ids, redactor = set(trace_ids(store)), Redactor()
            delete_traces(
                store, [i for i in ids if i != (new := redactor.redact_id(i)) and new in ids]
            )
    for source, own_ids in taken.items():
        note_import(project, source.paths, source.mapping, own_ids)
    warnings = [warning for source in sources for warning in source.warnings]
    return ImportedTraces(counts, sum(files.without_content for files in spread), warnings)


def _to_store(store: Store, source: FileSource, ids: list[str]) -> Iterator[Trace]:
    """A source's traces as they are to be stored. Their ids are added to `ids`."""
    asked = source.redactor
    for trace in source.traces(store) if isinstance(source, SpanFiles) else source:
        redactor = redactor_for(store, trace.id, asked)
        stored = trace if redactor.kinds == asked.kinds else redacted(trace, redactor)
        ids.append(stored.id)
        yield stored


def receive_export(project: Project, export: bytes, *, is_json: bool) -> None:
    """Take what an OpenTelemetry exporter sent."""
    spans = read_export(export, is_json=is_json)
    with open_store(project.home) as store:
        receive_spans(store, spans, project.config.traces)


class AmbiguousDateError(Exception):
    """Neither the settings nor the file say whether the day or the month comes first."""


class Dates:
    """Reads the dates of one file, whose other dates may tell if the day comes first."""

    def __init__(self, order: str | None, all_in_file: Callable[[], Iterable[str]]) -> None:
        self._given_order = order
        self._all_in_file = all_in_file

    def read(self, text: str) -> str | None:
        """Read a date as ISO 8601 in UTC. None for what is no date."""
        with suppress(ValueError, OverflowError):
            when = self._parse(text.strip())
            return (when.astimezone(UTC) if when.tzinfo else when).isoformat()[:19] + "Z"
        return None

    def _parse(self, text: str) -> datetime:
        if epoch := _EPOCH.fullmatch(text):
            return datetime.fromtimestamp(int(epoch[1]), UTC)
        if _SPREADSHEET_DAYS.fullmatch(text):
            # The fraction of a day is rounded, and often falls just short of the second.
            seconds = round(float(text.replace(",", ".")) * 86_400)
            return datetime(1899, 12, 30) + timedelta(seconds=seconds)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        from dateutil.parser import parse

        day_first = not _YEAR_FIRST.match(text)
        if (parts := _DAY_AND_MONTH.match(text)) and int(parts[1]) != int(parts[2]):
            if self._order is None:
                raise AmbiguousDateError
            day_first = self._order == "dmy"
        with warnings.catch_warnings(action="ignore"):  # of zone names that it does not know
            # Two defaults show up a text such as "10:30", whose date would be made up.
            found = {parse(text, dayfirst=day_first, default=datetime(y, y, y)) for y in (1, 2)}
        if len(found) > 1:
            raise ValueError
        return found.pop()

    @cached_property
    def _order(self) -> str | None:
        if self._given_order:
            return self._given_order
        pairs = filter(None, map(_DAY_AND_MONTH.match, self._all_in_file()))
        orders = {
            order for pair in pairs for at, order in ((1, "dmy"), (2, "mdy")) if int(pair[at]) > 12
        }
        return orders.pop() if len(orders) == 1 else None
