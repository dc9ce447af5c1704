"""Langfuse's exports: traces, their observations, or a trace together with its observations."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import orjson

from evalconf.core.errors import UndecidedError
from evalconf.formats.messages.values import first_of, parsed
from evalconf.formats.spans.span import (
    SECOND,
    TraceSpan,
    kind_named,
    known,
    nanoseconds,
    text_or_none,
    tokens,
)

_TRACE_KEYS = {"projectId", "project_id", "htmlPath", "bookmarked", "sessionId"}
_ENCODINGS = 2  # by the SDK, and by the server
_SDK_METADATA = ("attributes", "resourceAttributes", "scope")


def recognises(row: dict[str, Any]) -> bool:
    is_trace = {"id", "input", "output"} <= row.keys() and row.keys() & _TRACE_KEYS
    return bool(is_trace or _is_observation(row) or isinstance(row.get("observations"), list))


def read(row: dict[str, Any]) -> Iterator[TraceSpan]:
    if _is_observation(row):
        yield _observation(row, "")
        return
    trace = row["trace"] if isinstance(row.get("trace"), dict) else row
    if trace_id := text_or_none(trace.get("id")):
        yield _trace(trace, trace_id)
    elif not row.get("observations"):
        raise UndecidedError("this is neither a trace nor an observation of Langfuse")
    listed = parsed(row.get("observations") or trace.get("observations"))
    for one in listed if isinstance(listed, list) else ():
        if isinstance(one, dict):  # a list of traces has only their ids
            yield _observation(one, trace_id or "")


def _is_observation(row: dict[str, Any]) -> bool:
    has_start = "startTime" in row or "start_time" in row
    return has_start and "type" in row and ("traceId" in row or "trace_id" in row)


def _trace(trace: dict[str, Any], trace_id: str) -> TraceSpan:
    metadata, start = parsed(trace.get("metadata")), nanoseconds(trace.get("timestamp"))
    if isinstance(metadata, dict):
        metadata = {key: value for key, value in metadata.items() if key not in _SDK_METADATA}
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
        fields=known(
            session_id=first_of(trace, ("sessionId", "session_id")),
            user_id=first_of(trace, ("userId", "user_id")),
            tags=parsed(trace.get("tags")),
            metadata=metadata,
        ),
        **tokens(trace.get("usage"), trace),
    )


def _observation(row: dict[str, Any], trace_id: str) -> TraceSpan:
    trace_id = text_or_none(first_of(row, ("traceId", "trace_id"))) or trace_id
    if not (trace_id and row.get("id")):
        raise UndecidedError("an observation needs an id and a traceId")
    failure = first_of(row, ("statusMessage", "status_message")) or ""
    usages = (row.get(key) for key in ("usageDetails", "usage_details", "usage"))
    span = TraceSpan(
        trace_id,
        str(row["id"]),
        str(first_of(row, ("parentObservationId", "parent_observation_id")) or "trace"),
        kind_named(row.get("type")),
        str(row.get("name") or "").removeprefix("execute_tool ").removeprefix("running tool: "),
        nanoseconds(first_of(row, ("startTime", "start_time"))),
        nanoseconds(first_of(row, ("endTime", "end_time"))),
        error=str(failure) if row.get("level") == "ERROR" else None,
        model=text_or_none(first_of(row, ("model", "providedModelName", "provided_model_name"))),
        **tokens(*usages, row),
    )
    if row.get("type") == "EMBEDDING":
        return span
    taken, given = _content(row.get("input")), _content(row.get("output"))
    return msgspec.structs.replace(span, input=taken, output=given)


def _content(value: Any) -> Any:
    """The server keeps each value as JSON, so a text may come in quotes."""
    with suppress(orjson.JSONDecodeError):
        for _ in range(_ENCODINGS):
            if isinstance(value, str) and value.startswith('"'):
                value = orjson.loads(value)
    return None if value in ("", "null") else value
