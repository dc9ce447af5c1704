"""OTLP as protobuf. An export is one message of any size, so its spans are taken one by one."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from evalconf.core.errors import UndecidedError, missing_extra
from evalconf.formats.spans.conventions import OtelSpan, read_log, read_span
from evalconf.formats.spans.span import TraceSpan, nanoseconds

# An export has resources in field 1, which have scopes in 2, which have their records in 2.
_PATH = (1, 2, 2)
_FIRST_FIELD = b"\x0a"  # begins an export, and a span with its trace's id, but no log record
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_FAILED = 2


def read(file: IO[bytes], size: int) -> Iterator[TraceSpan]:
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
        from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
    except ModuleNotFoundError:
        raise missing_extra("OTLP as protobuf", "otel") from None
    for record in _records(file, size):
        try:
            if record.startswith(_FIRST_FIELD):
                yield _span(SpanMessage.FromString(record))
            elif span := _log(LogRecord.FromString(record)):
                yield span
        except DecodeError:
            raise _damaged(file) from None


def _records(file: IO[bytes], size: int) -> Iterator[bytes]:
    is_framed = file.read(1) != _FIRST_FIELD  # the collector writes each export after its length
    file.seek(0)
    while file.tell() < size:
        end = int.from_bytes(file.read(4), "big") + file.tell() if is_framed else size
        if end > size:
            raise _damaged(file)
        yield from _fields(file, end, _PATH)


def _fields(file: IO[bytes], end: int, path: tuple[int, ...]) -> Iterator[bytes]:
    while file.tell() < end:
        number, wire_type = divmod(_varint(file), 8)
        if wire_type == 0:
            _varint(file)
            continue
        length = _varint(file) if wire_type == _LENGTH_DELIMITED else _FIXED_BYTES.get(wire_type)
        if length is None or (own_end := file.tell() + length) > end:
            raise _damaged(file)
        if (number, wire_type) == (path[0], _LENGTH_DELIMITED):
            yield from _fields(file, own_end, path[1:]) if path[1:] else [file.read(length)]
        file.seek(own_end)


def _varint(file: IO[bytes]) -> int:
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


def _span(span: Any) -> TraceSpan:
    if not (span.trace_id and span.span_id):
        raise UndecidedError("a span needs a trace_id and a span_id")
    return read_span(
        OtelSpan(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.name,
            nanoseconds(span.start_time_unix_nano),
            nanoseconds(span.end_time_unix_nano),
            _attributes(span.attributes),
            [(event.name, _attributes(event.attributes)) for event in span.events],
            span.status.message if span.status.code == _FAILED else None,
        )
    )


def _log(log: Any) -> TraceSpan | None:
    ids = log.trace_id.hex(), log.span_id.hex()
    time = nanoseconds(log.time_unix_nano or log.observed_time_unix_nano)
    return read_log(*ids, time, log.event_name, _attributes(log.attributes), _value(log.body))


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(typed: Any) -> Any:
    match kind := typed.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return _attributes(typed.kvlist_value.values)
        case "array_value":
            return [_value(item) for item in typed.array_value.values]
        case "bytes_value":
            return typed.bytes_value.decode(errors="replace")
    return getattr(typed, kind)
