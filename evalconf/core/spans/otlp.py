"""OpenTelemetry's spans: what their attributes mean in each convention, and the protocol OTLP.

OTLP comes as JSON or as protobuf. A protobuf export is one message of any size, so its spans are
taken one by one.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

from evalconf.core.errors import UndecidedError, missing_extra
from evalconf.core.fields import as_list, assign, lookup
from evalconf.core.messages import call_id, first_of, parse_if_json
from evalconf.core.spans.span import (
    SpanKind,
    TraceSpan,
    as_count,
    as_nanoseconds,
    content_id,
    decode_payload,
    keep_own_metadata,
    kind_named,
    read_token_counts,
    score,
    text_or_none,
    without_unknown,
)

Attributes = Mapping[str, Any]
SpanEvent = tuple[str, Attributes]

_KIND_KEYS = (
    "openinference.span.kind", "langfuse.observation.type", "gen_ai.operation.name",
    "traceloop.span.kind", "mlflow.spanType", "llm.request.type",
)  # fmt: skip
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_CALL_ID_KEYS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_MODEL_KEYS = (
    "gen_ai.response.model", "llm.model_name", "langfuse.observation.model.name",
    "llm.response.model_name", "gen_ai.request.model", "llm.request.model_name",
)  # fmt: skip
_INPUT_KEYS = (
    "gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", "ai.toolCall.input",
    "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request",
    "gen_ai.retrieval.query.text", "ai.prompt.messages", "langfuse.observation.input",
    "input.value", "traceloop.entity.input", "mlflow.spanInputs", "gen_ai.prompt", "ai.prompt",
    "langfuse.trace.input",
)  # fmt: skip
_OUTPUT_KEYS = (
    "gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "ai.toolCall.output",
    "gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response", "gen_ai.retrieval.documents",
    "langfuse.observation.output", "output.value", "traceloop.entity.output", "mlflow.spanOutputs",
    "gen_ai.completion", "final_result", "langfuse.trace.output",
)  # fmt: skip
_TOKEN_KEYS = {
    "tokens_in": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens",
                  "llm.token_count.prompt", "ai.usage.promptTokens"),
    "tokens_out": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens",
                   "llm.token_count.completion", "ai.usage.completionTokens"),
}  # fmt: skip
_SESSION_KEYS = ("session.id", "gen_ai.conversation.id", "langfuse.session.id")
_USER_KEYS = ("user.id", "enduser.id", "langfuse.user.id", "llm.user")
_TAG_KEYS = ("langfuse.trace.tags", "langfuse.tags", "tag.tags", "langsmith.span.tags")
_METADATA = re.compile(
    r"(?:langfuse\.(?:trace|observation)\.metadata|langsmith\.metadata|ai\.telemetry\.metadata"
    r"|traceloop\.association\.properties|metadata)(?:\.(.+))?"
)
_FEEDBACK = re.compile(r"((?:trace\.|session\.)?(?:annotation|evaluation)s\.\d+\.\w+)\.name")
# The attributes that are not an application's own.
_CONVENTIONAL = re.compile(
    r"(gen_ai|llm|ai|langfuse|langsmith|openinference|traceloop|mlflow|logfire|pydantic_ai|input"
    r"|output|tool|retrieval|embedding|http|url|server|client|net|network|code|thread|user_agent"
    r"|session|user|enduser|tag|annotations|evaluations|trace|gcp\.vertex\.agent)\.|(events|all_messages_events|final_result|model_request_parameters)$"
)
_INDEXED = re.compile(
    r"(gen_ai\.prompt|gen_ai\.completion|llm\.input_messages|llm\.output_messages"
    r"|llm\.prompts|llm\.choices|retrieval\.documents)\.(\d{1,6}(?:\.\w+){1,8})"
)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NO_CALL = re.compile(
    "agent|workflow|chain|task|span|event|embed|rank|guard|eval|prompt|parser", re.IGNORECASE
)
_WRAPPERS = {"message", "message_content", "tool_call", "document", "prompt", "completion"}
_SEARCH_RESULTS = ("db.query.result", "db.search.result")
# BeeAI makes a span of each event of a call. Its outcome stands for the call.
_TOOL_EVENT = re.compile(r"tool\.(?:.+\.)?(\w+)\.(start|success|error|retry|finish)")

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


class OtelSpan(NamedTuple):
    """A span as OpenTelemetry has it, whether it came as JSON, as protobuf or from the SDK."""

    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    attributes: Attributes
    events: Sequence[SpanEvent]
    error: str | None
    lacks_attributes: bool = False  # the SDK dropped some, as there were too many


def read_span(span: OtelSpan) -> TraceSpan:
    attributes = dict(span.attributes)
    for _, own in span.events:  # the current conventions may also put content into an event
        attributes |= {key: own[key] for key in own if key.startswith(("gen_ai.", "exception."))}
    kind = _classify_span(attributes)
    if kind == "tool" and (event := _TOOL_EVENT.fullmatch(str(attributes.get("target")))):
        kind = "tool" if event[2] in ("success", "error") else "other"
        attributes = {
            "tool.name": event[1],
            "input.value": attributes.get("tool.parameters"),
        } | attributes
    if kind == "other" and (passages := _search_results(span.events)):
        kind, attributes = "retrieval", attributes | {"gen_ai.retrieval.documents": passages}
    listed = [e for e in as_list(parse_if_json(attributes.get("events"))) if isinstance(e, dict)]
    events = [*span.events, *((str(event.get("event.name")), event) for event in listed)]
    taken, given = _read_content(kind, attributes, events)
    counted: dict[str, Any] = {
        side: as_count(first_of(attributes, keys)) for side, keys in _TOKEN_KEYS.items()
    }
    named = first_of(attributes, (*_TOOL_NAME_KEYS, "traceloop.entity.name"))
    return TraceSpan(
        trace=span.trace,
        id=span.id,
        parent=span.parent,
        kind=kind,
        name=str(named or span.name.removeprefix("execute_tool ")) if kind == "tool" else span.name,
        start=span.start,
        end=span.end,
        input=taken,
        output=given,
        error=_error(span, attributes),
        is_cut=span.lacks_attributes,
        call_id=call_id({"id": decode_payload(first_of(attributes, _CALL_ID_KEYS))}),
        model=text_or_none(first_of(attributes, _MODEL_KEYS)),
        **counted | read_token_counts(attributes.get("langfuse.observation.usage_details")),
        fields=_read_trace_fields(attributes, is_outermost=not span.parent),
    )


def read_log(
    trace: str, span: str, time: int, name: str, attributes: Attributes, body: Any
) -> TraceSpan | None:
    """Read a log record as part of its span. None for one that holds no message."""
    name, body = name or str(attributes.get("event.name")), parse_if_json(body)
    own = body if isinstance(body, dict) else {"content": body}
    taken, given = _read_content("model", {**attributes, **own}, [(name, own)])
    if not (trace and span and name.startswith("gen_ai.") and (taken or given)):
        return None
    own_id = content_id([span, time, name, taken, given])
    return TraceSpan(
        trace=trace,
        id=own_id,
        parent=span,
        kind="event",
        name=name,
        start=time,
        end=time,
        input=taken,
        output=given,
    )


def _kind_names(attributes: Attributes) -> list[Any]:
    # LangSmith's operation for a search is `embeddings`, and for a template `chat`.
    keys = ["langsmith.span.kind"] if "langsmith.span.kind" in attributes else _KIND_KEYS
    return [attributes[key] for key in keys if key in attributes]


def _classify_span(attributes: Attributes) -> SpanKind:
    names = _kind_names(attributes)
    if kind := next((kind for kind in map(kind_named, names) if kind != "other"), None):
        return kind
    if any(_NO_CALL.search(str(name)) for name in names):
        return "other"
    if first_of(attributes, _TOOL_NAME_KEYS):
        return "tool"
    marks = (*_MODEL_KEYS, "gen_ai.input.messages", "gen_ai.prompt.0.content")
    return "model" if first_of(attributes, marks) else "other"


def _read_content(
    kind: SpanKind, attributes: Attributes, events: Sequence[SpanEvent]
) -> tuple[Any, Any]:
    """What the span took, and what it gave."""
    if any("embed" in str(name).lower() for name in _kind_names(attributes)):
        return None, None
    taken, given = first_of(attributes, _INPUT_KEYS), first_of(attributes, _OUTPUT_KEYS)
    if kind == "tool":
        by_name = dict(events)
        taken = taken or by_name.get("gen_ai.tool.message", {}).get("content")
        return taken, by_name.get("gen_ai.choice", {}).get("message") if given is None else given
    lists = _unflatten_lists(attributes)
    if kind == "retrieval":
        return taken, lists.get("retrieval.documents", given)
    asked, replied = _read_event_messages(events)
    asked = attributes.get("gen_ai.input.messages") or asked
    asked = asked or first_of(lists, ("gen_ai.prompt", "llm.input_messages")) or taken
    asked = asked or lookup(lists.get("llm.prompts"), "0.text") or attributes.get("llm.prompts")
    replied = attributes.get("gen_ai.output.messages") or replied[:1] or _vercel_reply(attributes)
    replied = replied or lists.get("llm.output_messages") or lists.get("gen_ai.completion")
    replied = replied or lookup(lists.get("llm.choices"), "0.text")
    if asked and (system := attributes.get("gen_ai.system_instructions")):
        asked = {"system": system, "messages": asked}
    return parse_if_json(asked), replied or given


def _vercel_reply(attributes: Attributes) -> list[Any]:
    text = attributes.get("ai.response.text") or attributes.get("ai.response.object")
    calls = attributes.get("ai.response.toolCalls")
    return [{"role": "assistant", "content": text, "tool_calls": calls}] if text or calls else []


def _search_results(events: Iterable[SpanEvent]) -> list[dict[str, Any]]:
    """OpenLLMetry gives each hit of a vector database as an event."""
    return [
        without_unknown(id=own.get(f"{name}.id"), content=own[f"{name}.document"])
        for name, own in events
        if name in _SEARCH_RESULTS and isinstance(own.get(f"{name}.document"), str)
    ]


def _read_event_messages(events: Iterable[SpanEvent]) -> tuple[Any, Any]:
    asked, replied = [], []
    for name, body in events:
        if role := _MESSAGE_EVENT.fullmatch(name):
            asked.append(_read_event_message(role[1], body))
        elif name == "gen_ai.choice":
            message = parse_if_json(body.get("message"))
            is_whole = isinstance(message, dict) and message.keys() & {"content", "tool_calls"}
            own = message if is_whole else {"content": body.get("message")}
            replied.append(_read_event_message("assistant", own))
    return [one for one in asked if one], [one for one in replied if one]


def _read_event_message(role: str, body: Attributes) -> dict[str, Any] | None:
    """None where the content was not captured."""
    own = without_unknown(**{key: body.get(key) for key in ("content", "tool_calls", "id", "name")})
    # An attribute cannot nest, so blocks of content come as JSON.
    first = lookup(blocks := parse_if_json(own.get("content")), "0")
    if isinstance(first, dict) and (
        (len(first) == 1 and role != "tool") or first.keys() <= {"text", "type", "toolResult"}
    ):
        own["content"] = blocks
    return {"role": role, **own} if own.keys() & {"content", "tool_calls"} else None


def _unflatten_lists(attributes: Attributes) -> dict[str, list[Any]]:
    """Lists that were flattened into keys such as `gen_ai.prompt.0.role`."""
    trees: dict[str, dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := _INDEXED.fullmatch(key):
            path = ".".join(part for part in found[2].split(".") if part not in _WRAPPERS)
            path = path.replace("function_call_name", "function_call.name")
            path = path.replace("function_call_arguments_json", "function_call.arguments")
            assign(trees.setdefault(found[1], {}), path, value)
    lists = {name: _restore_lists(tree) for name, tree in trees.items()}
    for name, role in (("gen_ai.prompt", "user"), ("gen_ai.completion", "assistant")):
        if name in lists:
            lists[name] = [_with_role(role, one) for one in lists[name] if isinstance(one, dict)]
    return lists


def _with_role(role: str, message: dict[str, Any]) -> dict[str, Any]:
    blocks = parse_if_json(message.get("content"))
    are_blocks = lookup(blocks, "0.type") in ("text", "tool_result", "tool_use", "image_url")
    return {"role": role, "content": None} | message | ({"content": blocks} if are_blocks else {})


def _restore_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(key.isdecimal() and len(key) < 7 for key in tree):
        return [_restore_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _restore_lists(value) for key, value in tree.items()}


def _error(span: OtelSpan, attributes: Attributes) -> str | None:
    marks = attributes.get("langfuse.observation.level"), attributes.get("gen_ai.tool.status")
    if span.error is None and "error.type" not in attributes and marks[0] != "ERROR":
        return "" if marks[1] == "error" else None
    causes = ("exception.message", "langfuse.observation.status_message", "error.type")
    return span.error or str(first_of(attributes, causes) or "")


def _read_trace_fields(attributes: Attributes, *, is_outermost: bool) -> dict[str, Any]:
    own = _read_metadata(attributes, is_outermost=is_outermost)
    tags = first_of(attributes, _TAG_KEYS)
    if not is_outermost and "langsmith.span.tags" in attributes:
        tags = None  # LangChain's own, such as `seq:step:1`
    session = first_of(attributes, _SESSION_KEYS)
    return without_unknown(
        session_id=session or first_of(own, ("session_id", "sessionId", "thread_id")),
        user_id=first_of(attributes, _USER_KEYS) or first_of(own, ("user_id", "userId")),
        tags=listed.split(", ")
        if isinstance(listed := parse_if_json(tags or None), str)
        else listed,
        metadata=own,
        scores=list(_scores(attributes)),
        environment=attributes.get("langfuse.environment"),
        release=attributes.get("langfuse.release"),
    )


def _read_metadata(attributes: Attributes, *, is_outermost: bool) -> dict[str, Any]:
    own: dict[str, Any] = {}
    for key, value in attributes.items():
        if found := _METADATA.fullmatch(key):
            is_of_trace = is_outermost or key.startswith(("langfuse.trace.", "traceloop."))
            if not found[1]:
                own |= keep_own_metadata(value, is_outermost=is_of_trace)
            elif keep_own_metadata({found[1]: value}, is_outermost=is_of_trace):
                assign(own, found[1], value)
        elif is_outermost and not _CONVENTIONAL.match(key):
            assign(own, key, value)
    return own


def _scores(attributes: Attributes) -> Iterator[dict[str, Any]]:
    """OpenInference's annotations and evaluations."""
    for key, name in attributes.items():
        if found := _FEEDBACK.fullmatch(key):
            value = first_of(attributes, (f"{found[1]}.score", f"{found[1]}.label"))
            yield score(name, value, attributes.get(f"{found[1]}.explanation"))


def is_otlp_json(row: dict[str, Any]) -> bool:
    is_span = first_of(row, ("spanId", "span_id")) and "attributes" in row
    is_export = any(path[0] in _unwrapped(row) for path in PATHS)
    return bool(is_export or is_span or lookup(row, "context.span_id"))


def read_otlp_json(row: dict[str, Any]) -> Iterator[TraceSpan]:
    """Read the spans of an export, or one of its spans or log records."""
    try:
        for record in _list_records(_unwrapped(row)):
            if span := _read_span(record) if record.keys().isdisjoint(_LOG_KEYS) else _log(record):
                yield span
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise UndecidedError(f"this is not OTLP: {type(error).__name__}: {error}") from None


def _unwrapped(row: dict[str, Any]) -> dict[str, Any]:
    return next((row[key] for key in WRAPPERS if lookup(row.get(key), "resourceSpans")), row)


def _list_records(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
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
    for record in _read_proto_records(file, size):
        try:
            if record.startswith(_FIRST_FIELD):
                yield _read_proto_span(SpanMessage.FromString(record))
            elif span := _proto_log(LogRecord.FromString(record)):
                yield span
        except DecodeError:
            raise _damaged(file) from None


def _read_proto_records(file: IO[bytes], size: int) -> Iterator[bytes]:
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
