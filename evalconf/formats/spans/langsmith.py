"""LangSmith's runs."""

from collections.abc import Iterator
from typing import Any

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, lookup
from evalconf.formats.messages.values import first_of, parsed
from evalconf.formats.spans.span import (
    TraceSpan,
    kind_named,
    known,
    nanoseconds,
    text_or_none,
    tokens,
)

_SDK_METADATA = ("ls_", "lc_", "LANGSMITH_", "LANGCHAIN_", "langgraph_", "usage_metadata")
_USAGES = (
    "usage_metadata", "generations.0.0.message.kwargs.usage_metadata", "llm_output.token_usage",
    "usage",
)  # fmt: skip


def recognises(row: dict[str, Any]) -> bool:
    return "run_type" in row and ("inputs" in row or "trace_id" in row)


def read(run: dict[str, Any], trace: str = "", parent: str = "") -> Iterator[TraceSpan]:
    if not (own_id := text_or_none(run.get("id"))):
        raise UndecidedError("a run needs an id")
    parent = str(run.get("parent_run_id") or parent)
    trace = str(run.get("trace_id") or trace or parent or own_id)
    metadata = lookup(parsed(run.get("extra")), "metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    taken, given = parsed(run.get("inputs")) or None, parsed(run.get("outputs")) or None
    if run.get("run_type") == "embedding":
        taken = given = None
    yield TraceSpan(
        trace,
        own_id,
        parent,
        kind_named(run.get("run_type")),
        str(run.get("name") or ""),
        nanoseconds(run.get("start_time")),
        nanoseconds(run.get("end_time")),
        taken,
        given,
        text_or_none(run.get("error")),
        text_or_none(lookup(given, "output.tool_call_id")),
        text_or_none(metadata.get("ls_model_name")),
        **tokens(metadata.get("usage_metadata"), *(lookup(given, path) for path in _USAGES), run),
        fields={} if parent else _trace_fields(run, metadata),
    )
    for child in as_list(run.get("child_runs")):
        if isinstance(child, dict):
            yield from read(child, trace, own_id)


def _trace_fields(run: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    return known(
        session_id=first_of(metadata, ("session_id", "thread_id", "conversation_id")),
        tags=parsed(run.get("tags")),
        metadata={key: metadata[key] for key in metadata if not key.startswith(_SDK_METADATA)},
    )
