"""Spans from the exports of Langfuse, LangSmith and Jaeger, and from logs of providers' calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import orjson

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.messages import Conversation, first_of, parse_if_json
from evalconf.core.spans.assembly import list_repeated_parts
from evalconf.core.spans.otlp import OtelSpan, read_span
from evalconf.core.spans.span import (
    SECOND,
    TraceSpan,
    as_nanoseconds,
    content_id,
    keep_own_metadata,
    kind_named,
    read_prompt_messages,
    read_reply_messages,
    read_token_counts,
    score,
    text_or_none,
    without_unknown,
)

_TRACE_KEYS = {"projectId", "project_id", "htmlPath", "bookmarked", "sessionId"}
_LIST_COLUMNS = (
    "input", "output", "metadata", "tags", "observations", "scores", "comments", "corrections",
)  # fmt: skip
_ENCODINGS = 2  # by the SDK, and by the server
_NAMED_SCORES = ("CATEGORICAL", "TEXT", "CORRECTION")

_USAGES = (
    "usage_metadata", "generations.0.0.message.kwargs.usage_metadata", "llm_output.token_usage",
    "usage",
)  # fmt: skip

_MICROSECOND = 1000
_STATUS_TAGS = ("error", "otel.status_code", "otel.status_description")
_JAEGERS_OWN = ("otel.", "internal.", "sampler.", "span.kind")

_REQUEST_KEYS = ("request", "request_body", "requestBody", "req", "body", "params", "input")
_RESPONSE_KEYS = ("response", "response_body", "responseBody", "res", "result", "output")
_TIME_KEYS = ("timestamp", "created", "created_at", "start_time", "startTime", "time")
_SENT_KEYS = ("system", "instructions", "messages", "input")
_READ_KEYS = {*_REQUEST_KEYS, *_RESPONSE_KEYS, *_TIME_KEYS, *_SENT_KEYS, "tools", "model", "error"}


def is_langfuse(row: dict[str, Any]) -> bool:
    is_trace = {"id", "input", "output"} <= row.keys() and row.keys() & _TRACE_KEYS
    is_part = _is_observation(row) or _is_score(row)
    return bool(is_trace or is_part or isinstance(row.get("observations"), list))


def read_langfuse(row: dict[str, Any]) -> Iterator[TraceSpan]:
    if _is_observation(row):
        yield _read_observation(row, "")
        return
    if _is_score(row):
        # One that is on a session or an experiment belongs to no trace, and is reported by name.
        trace_id = text_or_none(first_of(row, ("traceId", "trace_id")))
        own_id = f"score {row.get('id') or content_id(row)}"
        name, fields = "" if trace_id else str(row["name"]), {"scores": [_score(row)]}
        yield TraceSpan(trace_id or "", own_id, kind="score", name=name, fields=fields)
        return
    trace = row["trace"] if isinstance(row.get("trace"), dict) else row
    if trace_id := text_or_none(trace.get("id")):
        yield _read_trace({"scores": row.get("scores")} | trace, trace_id)
    elif not row.get("observations"):
        raise UndecidedError("this is neither a trace nor an observation of Langfuse")
    listed = parse_if_json(row.get("observations") or trace.get("observations"))
    for one in listed if isinstance(listed, list) else ():
        if isinstance(one, dict):  # a list of traces has only their ids
            yield _read_observation(one, trace_id or "")


def _is_observation(row: dict[str, Any]) -> bool:
    has_start = "startTime" in row or "start_time" in row
    return has_start and "type" in row and ("traceId" in row or "trace_id" in row)


def _is_score(row: dict[str, Any]) -> bool:
    return "name" in row and ("dataType" in row or "data_type" in row)


def _score(row: dict[str, Any]) -> dict[str, Any]:
    value = row.get("value")
    if first_of(row, ("dataType", "data_type")) in _NAMED_SCORES:
        value = first_of(row, ("stringValue", "string_value")) or value
    elif isinstance(value, str):  # a table's cell
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    return score(row.get("name"), value, row.get("comment"))


def _read_langfuse_fields(row: dict[str, Any], *, is_outermost: bool) -> dict[str, Any]:
    """Both a trace and each of its observations may have them."""
    # A list of traces has only the ids of their scores.
    scores = [
        _score(one) for one in as_list(parse_if_json(row.get("scores"))) if isinstance(one, dict)
    ]
    environment = row.get("environment")
    return without_unknown(
        session_id=first_of(row, ("sessionId", "session_id")),
        user_id=first_of(row, ("userId", "user_id")),
        tags=parse_if_json(first_of(row, ("tags", "traceTags", "trace_tags"))),
        metadata=keep_own_metadata(row.get("metadata"), is_outermost=is_outermost),
        scores=scores,
        environment=None if environment == "default" else environment,
        release=row.get("release"),
    )


def _score_columns(trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The export of the table of traces gives each score a column, with a list of its values."""
    for name, cell in trace.items():
        if name not in _LIST_COLUMNS and isinstance(values := parse_if_json(cell), list):
            yield from (score(name, one) for one in values if isinstance(one, str | int | float))


def _read_trace(trace: dict[str, Any], trace_id: str) -> TraceSpan:
    start, fields = (
        as_nanoseconds(trace.get("timestamp")),
        _read_langfuse_fields(trace, is_outermost=True),
    )
    latency = trace.get("latency")
    is_timed = start and isinstance(latency, int | float) and 0 < latency < 86_400
    return TraceSpan(
        trace_id,
        "trace",
        name=str(trace.get("name") or ""),
        start=start,
        end=start + int(trace["latency"] * SECOND) if is_timed else 0,
        input=_content(trace.get("input")),
        output=_content(trace.get("output")),
        fields=without_unknown(scores=list(_score_columns(trace))) | fields,
        **read_token_counts(trace.get("usage"), trace),
    )


def _read_observation(row: dict[str, Any], trace_id: str) -> TraceSpan:
    trace_id = text_or_none(first_of(row, ("traceId", "trace_id"))) or trace_id
    if not (trace_id and row.get("id")):
        raise UndecidedError("an observation needs an id and a traceId")
    failure = first_of(row, ("statusMessage", "status_message")) or ""
    usages = (row.get(key) for key in ("usageDetails", "usage_details", "usage"))
    parent = first_of(row, ("parentObservationId", "parent_observation_id"))
    span = TraceSpan(
        trace=trace_id,
        id=str(row["id"]),
        parent=str(parent or "trace"),
        kind=kind_named(row.get("type")),
        name=str(row.get("name") or "")
        .removeprefix("execute_tool ")
        .removeprefix("running tool: "),
        start=as_nanoseconds(first_of(row, ("startTime", "start_time"))),
        end=as_nanoseconds(first_of(row, ("endTime", "end_time"))),
        error=str(failure) if row.get("level") == "ERROR" else None,
        model=text_or_none(first_of(row, ("model", "providedModelName", "provided_model_name"))),
        fields=_read_langfuse_fields(row, is_outermost=not parent),
        **read_token_counts(*usages, row),
    )
    if row.get("type") == "EMBEDDING":
        return span
    taken, given = _content(row.get("input")), _content(row.get("output"))
    span = msgspec.structs.replace(span, input=taken, output=given)
    attributes = parse_if_json(lookup(parse_if_json(row.get("metadata")), "attributes"))
    return _as_recorded(span, attributes) if isinstance(attributes, dict) else span


def _as_recorded(span: TraceSpan, attributes: dict[str, Any]) -> TraceSpan:
    """Langfuse may take a tool or a search for a plain span, but keeps the attributes it had."""
    own = read_span(
        OtelSpan(
            trace=span.trace,
            id=span.id,
            parent=span.parent,
            name=span.name,
            start=0,
            end=0,
            attributes=attributes,
            events=(),
            error=None,
        )
    )
    if own.kind not in ("tool", "retrieval") or span.kind not in ("other", own.kind):
        return span
    return msgspec.structs.replace(
        span,
        kind=own.kind,
        name=own.name,
        call_id=own.call_id,
        input=own.input if span.input is None else span.input,
        output=own.output if span.output is None else span.output,
    )


def _content(value: Any) -> Any:
    """The server keeps each value as JSON, so a text may come in quotes."""
    with suppress(orjson.JSONDecodeError):
        for _ in range(_ENCODINGS):
            if isinstance(value, str) and value.startswith('"'):
                value = orjson.loads(value)
    return None if value in ("", "null") else value


def is_langsmith(row: dict[str, Any]) -> bool:
    return "run_type" in row and ("inputs" in row or "trace_id" in row)


def read_langsmith(run: dict[str, Any], trace: str = "", parent: str = "") -> Iterator[TraceSpan]:
    if not (own_id := text_or_none(run.get("id"))):
        raise UndecidedError("a run needs an id")
    parent = str(run.get("parent_run_id") or parent)
    trace = str(run.get("trace_id") or trace or parent or own_id)
    metadata = lookup(parse_if_json(run.get("extra")), "metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    taken, given = (
        parse_if_json(run.get("inputs")) or None,
        parse_if_json(run.get("outputs")) or None,
    )
    if run.get("run_type") == "embedding":
        taken = given = None
    yield TraceSpan(
        trace=trace,
        id=own_id,
        parent=parent,
        kind=kind_named(run.get("run_type")),
        name=str(run.get("name") or ""),
        start=as_nanoseconds(run.get("start_time")),
        end=as_nanoseconds(run.get("end_time")),
        input=taken,
        output=given,
        error=text_or_none(run.get("error")),
        call_id=text_or_none(lookup(given, "output.tool_call_id")),
        model=text_or_none(metadata.get("ls_model_name")),
        **read_token_counts(
            metadata.get("usage_metadata"), *(lookup(given, path) for path in _USAGES), run
        ),
        fields=_langsmith_fields(run, metadata, is_outermost=not parent),
    )
    for child in as_list(run.get("child_runs")):
        if isinstance(child, dict):
            yield from read_langsmith(child, trace, own_id)


def _langsmith_fields(
    run: dict[str, Any], metadata: dict[str, Any], *, is_outermost: bool
) -> dict[str, Any]:
    # A run's own `session_id` is its project, and an inner run's tags are LangChain's.
    return without_unknown(
        session_id=first_of(metadata, ("session_id", "thread_id", "conversation_id")),
        user_id=metadata.get("user_id"),
        tags=parse_if_json(run.get("tags")) if is_outermost else None,
        metadata=keep_own_metadata(metadata, is_outermost=is_outermost),
        scores=list(_scores(parse_if_json(run.get("feedback_stats")))),
    )


def _scores(stats: Any) -> Iterator[dict[str, Any]]:
    """Under each key, a run has the mean of its feedback, or a count of each category."""
    for name, own in stats.items() if isinstance(stats, dict) else ():
        if not isinstance(own, dict):
            continue
        comment = "\n".join(str(one) for one in as_list(own.get("comments")) if one)
        categories = own["values"] if isinstance(own.get("values"), dict) else {}
        for value in categories or [own.get("avg")]:
            yield score(name, value, comment)


def is_jaeger(row: dict[str, Any]) -> bool:
    return "traceID" in row and ("spans" in row or "spanID" in row)


def read_jaeger(row: dict[str, Any]) -> Iterator[TraceSpan]:
    """Read the spans of one of Jaeger's traces, or one such span."""
    try:
        yield from map(_read_span, row.get("spans", [row]))
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise UndecidedError(
            f"this is no trace of Jaeger: {type(error).__name__}: {error}"
        ) from None


def _read_span(span: dict[str, Any]) -> TraceSpan:
    tags = _pairs(span.get("tags"))
    is_error, code, description = (tags.pop(name, None) for name in _STATUS_TAGS)
    events = [_pairs(log.get("fields")) for log in span.get("logs") or ()]
    start = int(span.get("startTime") or 0) * _MICROSECOND
    end = start + int(span.get("duration") or 0) * _MICROSECOND
    if not 0 <= start <= end < 2**63:
        raise ValueError("a span's time is not in microseconds")
    parent = span.get("parentSpanID") or lookup(span, "references.0.spanID")
    return read_span(
        OtelSpan(
            trace=span["traceID"].zfill(32),
            id=span["spanID"].zfill(16),
            parent=parent.zfill(16) if parent else "",
            name=str(span.get("operationName") or ""),
            start=start,
            end=end,
            attributes={key: tags[key] for key in tags if not key.startswith(_JAEGERS_OWN)},
            events=[(str(event.get("event")), event) for event in events],
            error=str(description or "") if is_error in (True, "true") or code == "ERROR" else None,
        )
    )


def _pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): pair.get("value") for pair in pairs or ()}


def is_provider_log(row: dict[str, Any]) -> bool:
    request = _request(row)
    return bool(_read_response(row) or (request and request is not row))


def read_provider_log(row: dict[str, Any]) -> Iterator[TraceSpan]:
    """Read a logged call as a span. It has no trace yet, unless the row names its conversation."""
    request, response = _request(row), _read_response(row)
    if not (request or response):
        raise UndecidedError("this holds neither a request to a model nor its response")
    failure = row.get("error") or lookup(_part(row, _RESPONSE_KEYS), "error")
    other = {} if response is row else {k: v for k, v in row.items() if k not in _READ_KEYS}
    noted = request.get("metadata")
    yield TraceSpan(
        str(first_of(row, ("trace_id", "conversation_id")) or ""),
        content_id(row),
        kind="model",
        start=as_nanoseconds(first_of(row, _TIME_KEYS) or first_of(response, _TIME_KEYS)),
        end=as_nanoseconds(first_of(row, ("end_time", "endTime"))),
        input={key: request[key] for key in _SENT_KEYS if key in request} or None,
        output={key: value for key, value in response.items() if key != "tools"} or None,
        error=as_text(lookup(failure, "message") or failure) if failure else None,
        call_id=text_or_none(_earlier_id(request) or _earlier_id(response)),
        model=text_or_none(response.get("model") or request.get("model")),
        continues=bool(_earlier_id(request) or request.get("conversation")),
        fields=without_unknown(metadata=other | (noted if isinstance(noted, dict) else {})),
        **read_token_counts(response.get("usage")),
    )


def _earlier_id(fields: dict[str, Any]) -> Any:
    return fields.get("previous_response_id")


def _part(row: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    found = next((v for key in keys if isinstance(v := parse_if_json(row.get(key)), dict)), {})
    # A log of HTTP, and the results of a batch, wrap it once more.
    inner = parse_if_json(first_of(found, ("body", "message")))
    return inner if isinstance(inner, dict) else found


def _request(row: dict[str, Any]) -> dict[str, Any]:
    for found in (_part(row, _REQUEST_KEYS), row):
        if "messages" in found or ("input" in found and "model" in found):
            return found
    return {}


def _read_response(row: dict[str, Any]) -> dict[str, Any]:
    for found in (_part(row, _RESPONSE_KEYS), row):
        is_message = found.get("role") == "assistant" and isinstance(found.get("content"), list)
        is_response = found.get("object") == "response" or (
            isinstance(found.get("output"), list) and "usage" in found
        )
        if is_message or is_response or lookup(found, "choices.0.message"):
            return found
    return {}


class CallLink(NamedTuple):
    """How a call is found by the next one of its conversation, and how it finds the last one."""

    span: str
    known_as: tuple[str, ...]
    follows: tuple[str, ...]  # the likeliest first


def read_link(span: TraceSpan) -> CallLink:
    own_id = text_or_none(lookup(span.output, "id"))
    known_as, follows = [own_id] if own_id else [], [span.call_id] if span.call_id else []
    with suppress(UndecidedError):  # the trace will say that it could not be read
        conversation = Conversation(read_prompt_messages(span.input))
        asked, ids = list_repeated_parts(conversation.steps), list(conversation.call_ids.values())
        conversation.add(read_reply_messages(span.output))
        whole = list_repeated_parts(conversation.steps), list(conversation.call_ids.values())
        if asked and not span.continues:
            known_as.append(content_id(whole))
            # The request repeats the call before it, and adds results or what the user said next.
            end = max((at for at, mark in enumerate(asked, 1) if mark[0] != "user"), default=0)
            follows += [content_id((asked[:size], ids)) for size in (len(asked), end)]
    return CallLink(span.id, tuple(known_as), tuple(follows))


def link_conversations(links: Sequence[CallLink]) -> Iterator[list[str]]:
    """The spans of each conversation, in order. A call is continued once, by the nearest line."""
    waiting: dict[str, list[int]] = defaultdict(list)
    following: dict[int, int] = {}
    first: dict[int, int] = {}  # of a conversation so far, by its last call, and the reverse

    def attach(at: int) -> bool:
        for name in links[at].follows:
            candidates, last = waiting.get(name, []), first.get(at, at)
            while candidates and candidates[-1] in following:
                candidates.pop()
            free = (c for c in reversed(candidates) if c != last and c not in following)
            if (earlier := next(free, None)) is not None:
                following[earlier], start = at, first.get(earlier, earlier)
                first[start], first[last] = last, start
                return True
        return False

    unattached = []
    for at, link in enumerate(links):
        if not attach(at):
            unattached.append(at)
        for name in link.known_as:
            waiting[name].append(at)
    for start in [at for at in unattached if not attach(at)]:  # a log may have the newest first
        chain = [start]
        while chain[-1] in following:
            chain.append(following[chain[-1]])
        yield [links[at].span for at in chain]
