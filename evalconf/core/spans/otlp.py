"""OpenTelemetry's protocol, OTLP, as JSON and as protobuf.

A protobuf export is one message of any size, so its spans are taken one by one.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

from evalconf.core.errors import UndecidedError, missing_extra
from evalconf.core.fields import as_list, lookup
from evalconf.core.message_parts import first_of
from evalconf.core.spans.conventions import OtelSpan, read_log, read_span
from evalconf.core.spans.span import TraceSpan, as_nanoseconds

# From an export down to its spans or log records, in each spelling.
PATHS = (
    ("resourceSpans", "scopeSpans", "spans"),
    ("resourceLogs", "scopeLogs", "logRecords"),
    ("resource_spans", "scope_spans", "spans"),
    ("resource_logs", "scope_logs", "log_records"),
    ("batches", "scopeSpans", "spans"),
)
OLD_SCOPES = "instrumentationLibrarySpans"  # which Tempo still writes
WRAPPERS = ("trace", "result")  # around an export, in the APIs of Tempo and Jaeger
_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})")
_FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")
_DROPPED_KEYS = ("droppedAttributesCount", "dropped_attributes_count")
_LOG_KEYS = {"body", "timeUnixNano", "observedTimeUnixNano", "time_unix_nano", "eventName"}

# An export has resources in field 1, which have scopes in 2, which have their records in 2.
_PATH = (1, 2, 2)
_FIRST_FIELD = b"\x0a"  # begins an export, and a span with its trace's id, but no log record
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_PROTO_FAILED = 2


def is_otlp_json(row: dict[str, Any]) -> bool:
    is_span = first_of(row, ("spanId", "span_id")) and "attributes" in row
    is_export = any(path[0] in _unwrapped(row) for path in PATHS)
    return bool(is_export or is_span or lookup(row, "context.span_id"))


def read_otlp_json(row: dict[str, Any]) -> Iterator[TraceSpan]:
    """Read the spans of an export, or one of its spans or log records."""
    try:
        for record in _records(_unwrapped(row)):
            if span := _read_span(record) if record.keys().isdisjoint(_LOG_KEYS) else _log(record):
                yield span
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise UndecidedError(f"this is not OTLP: {type(error).__name__}: {error}") from None


def _unwrapped(row: dict[str, Any]) -> dict[str, Any]:
    return next((row[key] for key in WRAPPERS if lookup(row.get(key), "resourceSpans")), row)


def _records(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    paths = [path for path in PATHS if path[0] in row]
    for resources, scopes, records in paths:
        for resource in row[resources] or ():
            for scope in resource.get(scopes) or resource.get(OLD_SCOPES) or ():
                yield from scope.get(records) or ()
    if row and not paths:
        yield row


def _read_span(record: dict[str, Any]) -> TraceSpan:
    trace, own_id = _ids(record)
    if not (trace and own_id):
        raise UndecidedError("a span needs a traceId and a spanId")
    status, events = record.get("status") or {}, record.get("events") or ()
    failed = first_of(status, ("code", "status_code")) in _FAILED
    return read_span(
        OtelSpan(
            trace=trace,
            id=own_id,
            parent=_id(first_of(record, ("parentSpanId", "parent_span_id", "parent_id"))),
            name=str(record.get("name") or ""),
            start=_time(record, "startTimeUnixNano", "start_time_unix_nano", "start_time"),
            end=_time(record, "endTimeUnixNano", "end_time_unix_nano", "end_time"),
            attributes=_attributes(record.get("attributes")),
            events=[
                (str(event.get("name")), _attributes(event.get("attributes"))) for event in events
            ],
            error=str(first_of(status, ("message", "description")) or "") if failed else None,
            lacks_attributes=first_of(record, _DROPPED_KEYS) not in (None, 0, "0"),
        )
    )


def _log(record: dict[str, Any]) -> TraceSpan | None:
    time = _time(record, "timeUnixNano", "time_unix_nano", "observedTimeUnixNano")
    name = str(first_of(record, ("eventName", "event_name")) or "")
    attributes, body = _attributes(record.get("attributes")), _read_value(record.get("body"))
    return read_log(*_ids(record), time, name, attributes, body)


def _time(record: dict[str, Any], *keys: str) -> int:
    return next(filter(None, (as_nanoseconds(record[key]) for key in keys if key in record)), 0)


def _ids(record: dict[str, Any]) -> tuple[str, str]:
    ids = record.get("context") or record
    return _id(first_of(ids, ("traceId", "trace_id"))), _id(first_of(ids, ("spanId", "span_id")))


def _id(value: Any) -> str:
    """OTLP spells ids in hex, and protobuf's own JSON in base64."""
    text = str(value or "")
    if found := _HEX.fullmatch(text):
        return found[1].lower() if found[1].strip("0") else ""
    if text.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text).hex()
    return text


def _attributes(pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):  # as the SDKs print a span
        return pairs
    return {str(pair["key"]): _read_value(pair.get("value")) for pair in pairs or ()}


def _read_value(typed: Any) -> Any:
    if not isinstance(typed, dict) or len(typed) != 1:
        return typed or None
    ((kind, value),) = typed.items()
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(value.get("values"))
    if kind in ("arrayValue", "array_value"):
        return [_read_value(item) for item in as_list(value.get("values"))]
    if kind in ("intValue", "int_value"):
        return int(value) if abs(int(value)) < 2**63 else str(value)
    return value


def read_otlp_protobuf(file: IO[bytes], size: int) -> Iterator[TraceSpan]:
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
        from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
    except ModuleNotFoundError:
        raise missing_extra("OTLP as protobuf", "otel") from None
    for record in _proto_records(file, size):
        try:
            if record.startswith(_FIRST_FIELD):
                yield _read_proto_span(SpanMessage.FromString(record))
            elif span := _proto_log(LogRecord.FromString(record)):
                yield span
        except DecodeError:
            raise _damaged(file) from None


def _proto_records(file: IO[bytes], size: int) -> Iterator[bytes]:
    is_framed = file.read(1) != _FIRST_FIELD  # the collector writes each export after its length
    file.seek(0)
    while file.tell() < size:
        end = int.from_bytes(file.read(4), "big") + file.tell() if is_framed else size
        if end > size:
            raise _damaged(file)
        yield from _read_proto_fields(file, end, _PATH)


def _read_proto_fields(file: IO[bytes], end: int, path: tuple[int, ...]) -> Iterator[bytes]:
    while file.tell() < end:
        number, wire_type = divmod(_read_varint(file), 8)
        if wire_type == 0:
            _read_varint(file)
            continue
        length = (
            _read_varint(file) if wire_type == _LENGTH_DELIMITED else _FIXED_BYTES.get(wire_type)
        )
        if length is None or (own_end := file.tell() + length) > end:
            raise _damaged(file)
        if (number, wire_type) == (path[0], _LENGTH_DELIMITED):
            yield from (
                _read_proto_fields(file, own_end, path[1:]) if path[1:] else [file.read(length)]
            )
        file.seek(own_end)


def _read_varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise _damaged(file)


def _damaged(file: IO[bytes]) -> UndecidedError:
    return UndecidedError(f"this is not OTLP's protobuf, or is cut off (at byte {file.tell():,})")


def _read_proto_span(span: Any) -> TraceSpan:
    if not (span.trace_id and span.span_id):
        raise UndecidedError("a span needs a trace_id and a span_id")
    return read_span(
        OtelSpan(
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            name=span.name,
            start=as_nanoseconds(span.start_time_unix_nano),
            end=as_nanoseconds(span.end_time_unix_nano),
            attributes=_proto_attributes(span.attributes),
            events=[(event.name, _proto_attributes(event.attributes)) for event in span.events],
            error=span.status.message if span.status.code == _PROTO_FAILED else None,
            lacks_attributes=bool(span.dropped_attributes_count),
        )
    )


def _proto_log(log: Any) -> TraceSpan | None:
    ids = log.trace_id.hex(), log.span_id.hex()
    time = as_nanoseconds(log.time_unix_nano or log.observed_time_unix_nano)
    return read_log(
        *ids, time, log.event_name, _proto_attributes(log.attributes), _read_proto_value(log.body)
    )


def _proto_attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: _read_proto_value(pair.value) for pair in pairs}


def _read_proto_value(typed: Any) -> Any:
    match kind := typed.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return _proto_attributes(typed.kvlist_value.values)
        case "array_value":
            return [_read_proto_value(item) for item in typed.array_value.values]
        case "bytes_value":
            return typed.bytes_value.decode(errors="replace")
    return getattr(typed, kind)
