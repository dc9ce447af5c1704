"""Collecting the OpenTelemetry spans that one call of a user's function starts.

Frameworks trace through the global provider, through one of their own, or with none set. So the
tracers' classes are wrapped, and the user's own setup stays as it is. OpenTelemetry is never
imported for a function that does not import it.
"""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

from evalconf.calls.python.loading import when_imported
from evalconf.calls.python.threads import TracedError, pass_to_pools

Traced = tuple[Any, list[dict[str, Any]]]  # what the function returned, and its spans

_setting_up = threading.Lock()


class _Spans(list[Any]):
    """Of one call. Unlike a plain list, it can be referred to weakly."""


_collecting: ContextVar[_Spans | None] = ContextVar("spans", default=None)
# For a child that starts in a thread which has only OpenTelemetry's context.
_by_span: WeakValueDictionary[int, _Spans] = WeakValueDictionary()


def trace_function(function: Callable[..., Any]) -> Callable[..., Traced | Awaitable[Traced]]:
    """Wrap a function so that it gives its value and the spans that it started."""
    with _setting_up:
        _watch()

    async def wait(begin: Callable[[], Awaitable[Any]], spans: _Spans) -> Traced:
        with _collect_into(spans):
            return await begin(), [_as_json(span) for span in list(spans)]

    async def call_async(*arguments: Any, **keywords: Any) -> Traced:
        return await wait(lambda: function(*arguments, **keywords), _Spans())

    def call(*arguments: Any, **keywords: Any) -> Traced | Awaitable[Traced]:
        with _collect_into(spans := _Spans()):
            value = function(*arguments, **keywords)
        if inspect.isawaitable(value):
            return wait(lambda: value, spans)
        return value, [_as_json(span) for span in list(spans)]

    return call_async if inspect.iscoroutinefunction(function) else call


@contextmanager
def _collect_into(spans: _Spans) -> Iterator[None]:
    token = _collecting.set(spans)
    try:
        yield
    except Exception as error:
        raise TracedError(error, [_as_json(span) for span in list(spans)]) from None
    finally:
        _collecting.reset(token)


def _as_json(span: Any) -> dict[str, Any]:
    """As the SDK prints it."""
    return {
        "context": {"trace_id": "case", "span_id": f"{span.context.span_id:016x}"},
        "parent_id": span.parent and f"{span.parent.span_id:016x}",
        "name": span.name,
        "start_time": span.start_time,
        "end_time": span.end_time,
        "status": {"code": span.status.status_code.name, "message": span.status.description},
        "attributes": dict(span.attributes),
        "events": [{"name": e.name, "attributes": dict(e.attributes or {})} for e in span.events],
    }


def _wrap_recording(sdk: ModuleType) -> None:
    start_span = sdk.Tracer.start_span

    @wraps(start_span)
    def collected(*arguments: Any, **keywords: Any) -> Any:
        span = start_span(*arguments, **keywords)
        is_dropped = _collecting.get() is not None and not isinstance(span, sdk.ReadableSpan)
        if is_dropped and isinstance(own := _make_own_tracer(), sdk.Tracer):
            span = start_span(own, *arguments[1:], **keywords)
        if isinstance(span, sdk.ReadableSpan):
            spans = _by_span.get(span.parent.span_id) if span.parent else None
            if (spans := _collecting.get() if spans is None else spans) is not None:
                spans.append(span)
                _by_span[span.context.span_id] = spans
        return span

    sdk.Tracer.start_span = collected


def _wrap_idle(api: ModuleType) -> None:
    """Where no provider is set, a call's spans are recorded all the same."""

    def wrap(name: str) -> None:
        idle = getattr(api.ProxyTracer, name)

        @wraps(idle)
        def recorded(tracer: Any, *arguments: Any, **keywords: Any) -> Any:
            parent = api.get_current_span(keywords.get("context")).get_span_context()
            in_call = _collecting.get() is not None or parent.span_id in _by_span
            is_idle = in_call and isinstance(api.get_tracer_provider(), api.ProxyTracerProvider)
            if is_idle and (own := _make_own_tracer()):
                return getattr(own, name)(*arguments, **keywords)
            return idle(tracer, *arguments, **keywords)

        setattr(api.ProxyTracer, name, recorded)

    wrap("start_span")
    wrap("start_as_current_span")
    pass_to_pools(_collecting)


@cache
def _make_own_tracer() -> Any:
    if not (find_spec("opentelemetry.sdk") and find_spec("opentelemetry.sdk.trace")):
        return None
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.sampling import Decision, StaticSampler

    # Not marked as sampled, or the user's provider would export the spans' children.
    sampler = StaticSampler(Decision.RECORD_ONLY)
    return TracerProvider(sampler, shutdown_on_exit=False).get_tracer("evalconf")


@cache
def _watch() -> None:
    when_imported("opentelemetry.sdk.trace", _wrap_recording)
    when_imported("opentelemetry.trace", _wrap_idle)
