"""Putting an HTTP target's answer together from its stream."""

import time
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from evalconf.calls.response import CallError, TransientError
from evalconf.config.targets import Http
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.odd import tamed
from evalconf.core.response import Response
from evalconf.core.text import halves_joined
from evalconf.formats.outputs import response_of
from evalconf.formats.streams import Splitter, StreamEvent

_DONE = "[DONE]"
_END_NAMES = {"done", "end", "finish", "message_stop", "response.completed", "response.incomplete"}
_CUT_SHORT = ("length", "max_tokens", "MAX_TOKENS")


class StreamReader:
    """For one reply. `feed` it the bytes, then `finish`."""

    def __init__(self, http: Http) -> None:
        assert http.stream is not None
        self._http = http
        self._splitter = Splitter(http.stream)
        self._started = time.monotonic()
        self._first: StreamEvent | None = None
        self._count = 0
        self._pieces: list[StreamEvent] = []
        self._calls: dict[object, Any] = {}
        self._marks_its_end = http.done is not None
        self._sends_pieces = "delta" in (http.output or "")
        self.ended = False
        self._truncated = False
        self._first_token: float | None = None  # seconds
        self._retrieved: list[Any] | None = None

    def feed(self, part: bytes) -> bool:
        """Whether the stream has said that nothing follows. Its server may never hang up."""
        for event in self._splitter.feed(part):
            self._take(event)
            if event.text.strip() == _DONE or (self.ended and self._http.done):
                return True
        return False

    def finish(self, *, must_be_marked: bool) -> Response:
        """`must_be_marked` is for an endpoint that has marked an end before."""
        if not self.ended and (rest := self._splitter.rest()):
            if not rest.is_json and not self._is_end(rest):
                raise self._broke_off("in the middle of an event")
            self._take(rest)
        if self._first is None:
            raise CallError(f"the reply holds no event, though `stream` is {self._http.stream}")
        if not self.ended and (must_be_marked or self._marks_its_end):
            raise self._broke_off("with no mark of its end")
        if not self._pieces and not self._calls:
            missing = f"anything at '{self._http.output}'" if self._http.output else "any text"
            raise CallError(
                f"no event of the stream has {missing}; the first is {self._first.text}"
            )
        texts = self._texts()
        # Some endpoints send all the text so far in each event.
        may_grow = not self._sends_pieces and len(set(filter(None, texts))) > 2
        grows = may_grow and all(b.startswith(a) for a, b in pairwise(texts))
        text = texts[-1] if grows else "".join(texts)
        # A server that counts in UTF-16 may cut an emoji in two.
        text = halves_joined(text)
        response = response_of(text, tamed(self._retrieved), tamed(list(self._calls.values())))
        return replace(response, truncated=self._truncated, data={"first_token": self._first_token})

    def _broke_off(self, how: str) -> TransientError:
        return TransientError(f"the stream broke off at event {self._count + 1:,}, {how}")

    def _take(self, event: StreamEvent) -> None:
        http, fields = self._http, event.value if isinstance(event.value, dict) else {}
        self._first = self._first or event
        self._count += 1
        name, reason, is_end = _name_of(event), _reason_for_end(fields), self._is_end(event)
        if name in ("error", "response.failed") or fields.get("error") or reason == "error":
            raise TransientError(f"the stream reported an error: {event.text}")
        must_be_json = http.stream == "ndjson" or (http.output and event.text.startswith('{"'))
        if must_be_json and not event.is_json and not is_end:
            raise CallError(f"event {self._count:,} of the stream is not JSON: {event.text}")
        self.ended |= is_end or (http.done is None and bool(reason))
        self._truncated |= reason in _CUT_SHORT or name == "response.incomplete"
        self._marks_its_end |= _promises_an_end(name, fields)
        if (found := _at(event, http.retrieved)) is not None:
            self._retrieved = self._retrieved or []
            self._retrieved += [one for one in as_list(found) if one not in self._retrieved]
        for call in as_list(_at(event, http.tool_calls)):
            self._add_call(call)
        if not http.output:
            self._pieces += [] if is_end or name == "ping" else [event]
        elif (piece := _at(event, http.output)) is not None:
            repeats_all = is_end and self._pieces and piece == "".join(self._texts())
            self._pieces += [] if repeats_all else [StreamEvent("", _text_of(piece), None, False)]
        if self._first_token is None and (self._calls or (self._pieces and self._pieces[-1].text)):
            self._first_token = round(time.monotonic() - self._started, 4)

    def _is_end(self, event: StreamEvent) -> bool:
        if done := self._http.done:
            return done in (event.text.strip(), _name_of(event)) or bool(_at(event, done))
        is_done = isinstance(event.value, dict) and event.value.get("done") is True
        return is_done or event.text.strip() == _DONE or _name_of(event) in _END_NAMES

    def _add_call(self, call: Any) -> None:
        """In OpenAI's protocol a call comes in parts, which share an index."""
        match call:
            case {"index": int(index), "function": dict(part)}:
                whole = self._calls.setdefault(index, {"name": "", "arguments": ""})
                whole["name"] = part.get("name") or whole["name"]
                whole["arguments"] += _text_of(part.get("arguments") or "")
            case _:
                self._calls[object()] = call

    def _texts(self) -> list[str]:
        # Beside plain tokens, a named event holds something else, such as sources.
        pieces = [piece for piece in self._pieces if not piece.name] or self._pieces
        if whole := next((piece for piece in pieces if isinstance(piece.value, dict)), None):
            raise CallError(f"set `output` to the path of the text in events such as {whole.text}")
        if all(piece.is_json and isinstance(piece.value, str) for piece in pieces):
            return [piece.value for piece in pieces]
        return [piece.text for piece in pieces]


def _text_of(piece: Any) -> str:
    return piece if isinstance(piece, str) else as_text(tamed(piece))


def _reason_for_end(fields: dict[str, Any]) -> Any:
    """In the protocols of OpenAI, Gemini, Anthropic and Ollama."""
    match fields:
        case (
            {"choices": [{"finish_reason": reason}, *_]}
            | {"candidates": [{"finishReason": reason}, *_]}
            | {"delta": {"stop_reason": reason}}
            | {"done_reason": reason}
        ):
            return reason
    return None


def _promises_an_end(name: str, fields: dict[str, Any]) -> bool:
    """Whether the event is of a protocol that always marks its end."""
    is_opening = name in ("message_start", "response.created")
    return (
        is_opening or "choices" in fields or "candidates" in fields or fields.get("done") is False
    )


def _name_of(event: StreamEvent) -> str:
    kind = event.value.get("type") if isinstance(event.value, dict) else None
    return event.name or (kind if isinstance(kind, str) else "")


def _at(event: StreamEvent, path: str | None) -> Any:
    """A path starts in the event's data, or at its name."""
    if path is None:
        return None
    is_token = not isinstance(event.value, dict | list | str)  # `data: 4.50` is text, as it stands
    found = None if is_token else lookup(event.value, path)
    if found is None and event.name:
        return lookup({event.name: event.text if is_token else event.value}, path)
    return found
