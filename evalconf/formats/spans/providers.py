"""Logs of OpenAI's and Anthropic's requests and responses, which name no trace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text, lookup
from evalconf.formats.messages.conversation import Conversation
from evalconf.formats.messages.values import first_of, parsed
from evalconf.formats.spans.payloads import prompt_messages, reply_messages
from evalconf.formats.spans.span import (
    TraceSpan,
    content_id,
    known,
    nanoseconds,
    text_or_none,
    tokens,
)
from evalconf.formats.spans.threads import marks

_REQUEST_KEYS = ("request", "request_body", "requestBody", "req", "body", "params", "input")
_RESPONSE_KEYS = ("response", "response_body", "responseBody", "res", "result", "output")
_TIME_KEYS = ("timestamp", "created", "created_at", "start_time", "startTime", "time")
_SENT_KEYS = ("system", "instructions", "messages", "input")
_READ_KEYS = {*_REQUEST_KEYS, *_RESPONSE_KEYS, *_TIME_KEYS, *_SENT_KEYS, "tools", "model", "error"}


def recognises(row: dict[str, Any]) -> bool:
    request = _request(row)
    return bool(_response(row) or (request and request is not row))


def read(row: dict[str, Any]) -> Iterator[TraceSpan]:
    """The span has no trace yet, unless the row names its conversation."""
    request, response = _request(row), _response(row)
    if not (request or response):
        raise UndecidedError("this holds neither a request to a model nor its response")
    failure = row.get("error") or lookup(_part(row, _RESPONSE_KEYS), "error")
    other = {} if response is row else {k: v for k, v in row.items() if k not in _READ_KEYS}
    noted = request.get("metadata")
    yield TraceSpan(
        str(first_of(row, ("trace_id", "conversation_id")) or ""),
        content_id(row),
        kind="model",
        start=nanoseconds(first_of(row, _TIME_KEYS) or first_of(response, _TIME_KEYS)),
        end=nanoseconds(first_of(row, ("end_time", "endTime"))),
        input={key: request[key] for key in _SENT_KEYS if key in request} or None,
        output={key: value for key, value in response.items() if key != "tools"} or None,
        error=as_text(lookup(failure, "message") or failure) if failure else None,
        call_id=text_or_none(_earlier_id(request) or _earlier_id(response)),
        model=text_or_none(response.get("model") or request.get("model")),
        continues=bool(_earlier_id(request) or request.get("conversation")),
        fields=known(metadata=other | (noted if isinstance(noted, dict) else {})),
        **tokens(response.get("usage")),
    )


def _earlier_id(fields: dict[str, Any]) -> Any:
    return fields.get("previous_response_id")


def _part(row: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    found = next((v for key in keys if isinstance(v := parsed(row.get(key)), dict)), {})
    # A log of HTTP, and the results of a batch, wrap it once more.
    inner = parsed(first_of(found, ("body", "message")))
    return inner if isinstance(inner, dict) else found


def _request(row: dict[str, Any]) -> dict[str, Any]:
    for found in (_part(row, _REQUEST_KEYS), row):
        if "messages" in found or ("input" in found and "model" in found):
            return found
    return {}


def _response(row: dict[str, Any]) -> dict[str, Any]:
    for found in (_part(row, _RESPONSE_KEYS), row):
        is_message = found.get("role") == "assistant" and isinstance(found.get("content"), list)
        is_response = found.get("object") == "response" or (
            isinstance(found.get("output"), list) and "usage" in found
        )
        if is_message or is_response or lookup(found, "choices.0.message"):
            return found
    return {}


class Link(NamedTuple):
    """How a call is found by the next one of its conversation, and how it finds the last one."""

    span: str
    known_as: tuple[str, ...]
    follows: tuple[str, ...]  # the likeliest first


def link_of(span: TraceSpan) -> Link:
    own_id = text_or_none(lookup(span.output, "id"))
    known_as, follows = [own_id] if own_id else [], [span.call_id] if span.call_id else []
    with suppress(UndecidedError):  # the trace will say that it could not be read
        conversation = Conversation(prompt_messages(span.input))
        asked, ids = marks(conversation.steps), list(conversation.call_ids.values())
        conversation.add(reply_messages(span.output))
        whole = marks(conversation.steps), list(conversation.call_ids.values())
        if asked and not span.continues:
            known_as.append(content_id(whole))
            # The request repeats the call before it, and adds results or what the user said next.
            end = max((at for at, mark in enumerate(asked, 1) if mark[0] != "user"), default=0)
            follows += [content_id((asked[:size], ids)) for size in (len(asked), end)]
    return Link(span.id, tuple(known_as), tuple(follows))


def conversations(links: Sequence[Link]) -> Iterator[list[str]]:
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
