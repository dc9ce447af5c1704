"""A target that is an HTTP endpoint."""

import json
import re
import time
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.errors import (
    CallError,
    DeniedError,
    TransientError,
    endings_in,
    error_in,
    raise_unless_answer,
    with_ending,
)
from evalconf.calls.protocols.base import Completion, Json, Protocol
from evalconf.calls.protocols.openai import StreamedCalls
from evalconf.calls.providers import TOOL_ENDINGS, endpoint_hashes, identifying_headers
from evalconf.calls.replies import (
    DONE,
    NO_ENDING,
    PROTOCOLS,
    Splitter,
    StreamEvent,
    detect_framing,
    extract_completion,
    protocol_of,
)
from evalconf.calls.request import Endpoint, Request
from evalconf.calls.retry import Retrier, Throttle
from evalconf.core.case import Case, Fields
from evalconf.core.environment import expand_variables
from evalconf.core.fields import as_list, as_text, has_null, lookup
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Output, Response, data_of, response_of
from evalconf.core.secrets import safe_message
from evalconf.core.templates import Fill, compile_case_template, make_filler
from evalconf.core.text import join_surrogates, make_json_safe
from evalconf.project.targets import SNAPSHOT, Http
from evalconf.runs.targets.base import TargetSetup

if TYPE_CHECKING:
    from aiohttp import CookieJar

    from evalconf.calls.http import HttpClient

_ONE_FIELD = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")

_END_NAMES = {
    *("done", "end", "finish", "message_stop", "message_end", "run_finished"),
    *("response.completed", "response.incomplete"),
}
_SIGNS_OF_LIFE = ("", "ping", "keep-alive", "keepalive")
_OPENING_NAMES = ("message_start", "response.created", "run_started")
_FAILURE_NAME = re.compile(r"(error|exception|failed|failure|abort(ed)?|cancell?ed)$")
_TOOL_NAME = re.compile(r"tool|_call")
_REASONING_NAME = re.compile(r"reasoning|thinking|thought")
_LONGER_THAN_A_TOKEN = re.compile(r"\w\W*\s\w|\w{16}")
_TEXT_PATHS = ("choices.0.delta.content", "delta.text", "candidates.0.content.parts")
_DEEPEST_PART = 6
OWN_ENDING_HINT = "; if it is one, list it in the target's http.whole_endings"


class _Session:
    """What an endpoint's cookies make of one conversation."""

    def __init__(self) -> None:
        self.cookies: CookieJar | None = None
        self.is_kept = False  # whether the server has set one
        self.last_key = ""
        self.unsent: list[bytes] = []  # its turns that the cache has answered


class HttpTarget:
    """Sends the case to an endpoint. It is also the service that answers its own requests."""

    remote = True

    def __init__(self, setup: TargetSetup) -> None:
        assert setup.settings.http is not None
        self.reusable = setup.is_cached
        self._setup = setup
        http = setup.settings.http
        snapshot = setup.snapshot or "active"
        self._snapshot = {"snapshot": snapshot} if http.takes_snapshot else {}
        url = SNAPSHOT.sub(snapshot, http.url)
        headers = {name: SNAPSHOT.sub(snapshot, value) for name, value in http.headers.items()}
        # A recording goes by the body alone, and would answer for both snapshots alike.
        self._beside_body = [snapshot] if (url, headers) != (http.url, http.headers) else []
        self._http = http.model_copy(update={"url": url, "headers": headers})
        self._place = setup.place("http")
        self._habits = Habits(http)
        self._sessions: WeakKeyDictionary[Caller, _Session] = WeakKeyDictionary()
        of_text = partial(_make_text_filler, setup.place("http", "body"))
        self._fill = None if http.body is None else make_filler(http.body, of_text)

    async def run(self, case: Case, caller: Caller) -> Output:
        own = {"params": params} if (params := self._setup.settings.params) else {}
        # Outside the gate, a case's own field of that name comes first.
        given = case.given | self._snapshot if self._setup.snapshot else self._snapshot | case.given
        body = self._fill(given | own) if self._fill else {"id": case.id, **case.inputs, **own}
        session = self._sessions.setdefault(caller, _Session())
        earlier = [session.last_key] if session.is_kept else []
        request = self._setup.request(
            self, canonical_json(body), caller.repeat, *earlier, *self._beside_body
        )
        caller.prompt = request.json
        response = await caller.respond(replace(request, payload=session), self._setup.name)
        session.is_kept |= response.sets_cookie
        session.last_key = request.key.hex()
        if response.origin != "live" and session.is_kept:
            session.unsent.append(request.json)
        return replace(response.as_output(), unreported=self._unreported(response))

    def _unreported(self, response: Response) -> str | None:
        http = self._http
        if not (http.tool_calls or http.messages):
            return (
                "set the target's `http.tool_calls` or `http.messages` to their path in the reply"
            )
        # A stream has events only for the calls that were made.
        if response.reported is not False or http.stream:
            return None
        if http.tool_calls:
            return f"the reply has nothing at '{http.tool_calls}'; send [] for none"
        return f"the messages at '{http.messages}' must go on to the answer"

    @cached_property
    def _url(self) -> str:
        return expand_variables(self._http.url, f"{self._place}.url")

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {
            k: expand_variables(v, f"{self._place}.headers") for k, v in self._http.headers.items()
        }

    @cached_property
    def address(self) -> bytes:
        return canonical_json([self._url, identifying_headers(self._headers)])

    @cached_property
    def endpoint(self) -> Endpoint:
        return endpoint_hashes(self._http.url, self._http.headers)

    @cached_property
    def _retrier(self) -> Retrier:
        return Retrier(
            f"the target '{self._setup.name}' ({safe_message(self._url)})",
            f"check {self._place}, and that its server is running",
            Throttle(self._setup.services.options.concurrency),
            retries=self._http.retries,
            timeout=self._http.timeout,
        )

    @cached_property
    def _client(self) -> "HttpClient":
        from evalconf.calls.http import HttpClient

        try:
            client = HttpClient(self._url, self._headers, self._http.method)
        except DeniedError as error:
            raise self._retrier.stop(error) from None
        self._setup.services.closers.append(client.close)
        return client

    def reprice(self, response: Response) -> Response:
        return response

    async def call(self, request: Request) -> Response:
        from evalconf.calls.http import cookie_jar

        session: _Session = request.payload
        if session.cookies is None and self._setup.settings.user:
            session.cookies = cookie_jar()
        # Without them, the server would answer this turn as if it were the first.
        while session.unsent:
            await self._ask(session.unsent.pop(0), session)
        return await self._ask(request.json, session)

    async def _ask(self, body: bytes, session: _Session) -> Response:
        client, http = self._client, self._http

        async def send() -> Response:
            reader = StreamReader(http, self._habits) if http.stream else None
            on_part = reader.feed if reader else None
            reply = await client.exchange(body, on_part=on_part, cookies=session.cookies)
            response = reader.finish() if reader else self._read(reply.text, reply.content_type)
            cost = lookup(response.data, http.cost) if isinstance(http.cost, str) else http.cost
            is_cost = isinstance(cost, int | float) and not isinstance(cost, bool) and cost >= 0
            return replace(response, sets_cookie=reply.sets_cookie, cost=cost if is_cost else None)

        return await self._retrier.call(send)

    def _read(self, text: str, content_type: str) -> Response:
        http = self._http
        if framing := detect_framing(text, content_type):
            raise CallError(
                f"the reply is a stream; set `stream: {framing}` at {self._place}, "
                "and `output` to the path of the text in each event"
            )
        return read_reply(text, http)


def read_reply(text: str, http: Http) -> Response:
    """A whole reply of an endpoint or a command, read at the paths that `http` names."""
    read = http.paths
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError):
        if read:
            raise CallError(f"the reply is not JSON: {text}") from None
        return response_of(text)
    if error_in(reply) and "error" not in http.whole_endings:
        raise CallError(f"the reply reports an error: {text}")
    endings = [one for one in endings_in(reply) if one not in http.whole_endings]
    raise_unless_answer(endings, Response(""), OWN_ENDING_HINT)
    if protocol := protocol_of(reply):
        extract_completion(protocol, reply)  # a path would pass over a part that is not known
        if not endings_in(reply):
            raise CallError(NO_ENDING)
    if read:
        return with_ending(_read_at_paths(make_json_safe(reply), text, http), endings)
    # The output is the whole reply, and so holds any calls.
    return with_ending(response_of(text), [one for one in endings if one not in TOOL_ENDINGS])


def _read_at_paths(reply: Any, text: str, http: Http) -> Response:
    messages = lookup(reply, http.messages) if http.messages else None
    if http.messages and messages is None:
        raise CallError(f"the reply has nothing at '{http.messages}': {text}")
    output = lookup(reply, http.output) if http.output else None if http.messages else text
    tool_calls = _calls_at(reply, http.tool_calls) if http.tool_calls else None
    if http.output and output is None and not tool_calls:
        raise CallError(f"the reply has nothing at '{http.output}': {text}")
    retrieved = http.retrieved and lookup(reply, http.retrieved)
    response = response_of(output, retrieved, tool_calls, messages)
    return replace(response, data=data_of(reply, http.paths))


def _calls_at(reply: Any, path: str) -> Any:
    """None where the reply says nothing of them. A chat message without calls lacks the key."""
    if (calls := lookup(reply, path)) is not None:
        return calls
    parent, _, key = path.rpartition(".")
    message = lookup(reply, parent) if parent else reply
    is_chat = key == "tool_calls" and lookup(message, "role") == "assistant"
    return [] if is_chat or has_null(reply, path) else None


def _make_text_filler(place: str, text: str) -> Fill:
    template, field = compile_case_template(text, place), _ONE_FIELD.fullmatch(text)

    def fill(case: Fields) -> Any:
        # A string that is only `{{ field }}` keeps the field's type: a list stays a list.
        if field and ((value := lookup(case, field[1])) is not None or has_null(case, field[1])):
            return value
        return template.render(case)

    return fill


class Habits:
    """How one endpoint streams, from its settings and from its replies in this run."""

    def __init__(self, http: Http) -> None:
        self.marks_its_end = http.done is not None
        self._sends = http.sends
        self._sends_deltas = "delta" in (http.output or "")
        self._ways = {"pieces", "cumulative", "pieces_then_all"}  # that fit its replies so far

    def text_of(self, pieces: list[str]) -> str:
        pieces = list(filter(None, pieces))
        if len(pieces) < 2:
            return "".join(pieces)
        last = pieces[-1]
        readings = {"pieces": "".join(pieces)}
        if last.strip() == "".join(pieces[:-1]).strip():
            readings["pieces_then_all"] = last
        if self._sends:
            return (readings | {"cumulative": last}).get(self._sends, readings["pieces"])
        repeats_words = "pieces_then_all" in readings and _LONGER_THAN_A_TOKEN.search(last)
        if self._sends_deltas:
            return last if repeats_words and len(pieces) > 2 else readings["pieces"]
        grows = all(after.startswith(before) for before, after in pairwise(pieces))
        if grows:
            readings["cumulative"] = last
        if repeats_words or (grows and len(set(pieces)) > 2 and not last.isdecimal()):
            del readings["pieces"]  # no model's tokens run like this
        return self._choose_reading(readings)

    def _choose_reading(self, readings: dict[str, str]) -> str:
        ways = self._ways & readings.keys()
        if not ways and {"cumulative"} in (self._ways, set(readings)):
            raise CallError("the endpoint streams its text in two ways; set `sends` to one of them")
        # An endpoint may close only some of its replies with their whole text.
        self._ways = ways or {"pieces", "pieces_then_all"}
        if len(texts := {readings[way] for way in ways or readings}) > 1:
            # By the next try, a longer reply may have shown it.
            raise TransientError(
                "the reply is too short to show whether each event holds a piece, or all the text "
                "so far; set `sends` to pieces, cumulative or pieces_then_all"
            )
        return texts.pop()


class StreamReader:
    """Reads one streamed reply. `feed` it the bytes, then `finish`."""

    def __init__(self, http: Http, habits: Habits) -> None:
        assert http.stream is not None
        self._http, self._habits = http, habits
        self._splitter = Splitter(http.stream)
        self._started = time.monotonic()
        self._events: list[StreamEvent] = []
        self._protocol: Protocol | None = None
        self._pieces: list[StreamEvent] = []
        self._run_start = 0  # of the pieces that no event has repeated yet
        self._thoughts: list[str] = []
        self._calls = StreamedCalls()
        self._endings: list[str] = []
        self._promises_an_end = False
        self._is_closed = False  # by a mark of the end, with no text after it
        self._has_ending = False  # likewise
        self._first_token: float | None = None  # seconds
        self._retrieved: list[Any] | None = None

    def feed(self, part: bytes) -> bool:
        """Whether the stream has said that nothing follows. Its server may never hang up."""
        for event in self._splitter.feed(part):
            self._take(event)
            if event.text.strip() == DONE or (self._is_closed and self._http.done):
                return True
        return False

    def finish(self) -> Response:
        self._require_its_end()
        completion = self._completion()
        text, thoughts = self._text(completion)
        calls = self._all_calls(completion)
        if text is None and not calls:
            missing = f"anything at '{self._http.output}'" if self._http.output else "any text"
            first = self._events[0].text
            raise CallError(f"no event of the stream has {missing}; the first is {first}")
        # A server that counts in UTF-16 may cut an emoji in two.
        response = response_of(
            join_surrogates(text or ""), make_json_safe(self._retrieved), make_json_safe(calls)
        )
        reasoning = "\n\n".join(
            filter(None, (make_json_safe(thoughts).strip(), response.reasoning))
        )
        response = replace(
            response,
            reasoning=reasoning,
            exposed=(response.exposed or "") if reasoning else response.exposed,
            data={"first_token": self._first_token},
        )
        return with_ending(response, self._endings)

    def _require_its_end(self) -> None:
        http = self._http
        if not self._is_closed and (rest := self._splitter.rest()):
            if not rest.is_json and not self._is_end(rest):
                raise self._broke_off("in the middle of an event")
            self._take(rest)
        if not self._events:
            raise CallError(f"the reply holds no event, though `stream` is {http.stream}")
        raise_unless_answer(self._endings, Response(""), OWN_ENDING_HINT)
        ended = self._is_closed or (self._has_ending and not http.done)
        if not ended and (self._promises_an_end or self._habits.marks_its_end):
            raise self._broke_off("with no mark of its end")
        self._habits.marks_its_end |= ended
        # Calls may be all that is asked of an endpoint, but it must then say that it is done.
        may_end_in_calls = self._is_closed and http.tool_calls
        if self._has_ending and self._endings[-1] in TOOL_ENDINGS and not may_end_in_calls:
            raise self._broke_off("after a round of tool calls, and before the answer")
        if not self._has_ending:
            self._endings.append("stop")  # of the text that followed the last round

    def _broke_off(self, how: str) -> TransientError:
        return TransientError(f"the stream broke off at event {len(self._events) + 1:,}, {how}")

    def _take(self, event: StreamEvent) -> None:
        http, fields = self._http, event.value if isinstance(event.value, dict) else {}
        self._events.append(event)
        name, is_end = _name_of(event).lower(), self._is_end(event)
        # A tool that fails is the application's to cope with.
        has_failed = (error_in(fields) or _FAILURE_NAME.search(name)) and not _TOOL_NAME.search(
            name
        )
        if has_failed and "error" not in http.whole_endings:
            raise TransientError(f"the stream reported an error: {event.text}")
        spoken = next((one for one in PROTOCOLS.values() if one.streams(fields)), None)
        self._protocol = self._protocol or spoken
        is_of_objects = self._protocol or (http.output and event.text.startswith("{"))
        is_aside = (event.name and not event.text.startswith("{")) or event.text in _SIGNS_OF_LIFE
        must_be_json = http.stream == "ndjson" or (is_of_objects and not is_aside)
        if must_be_json and not event.is_json and not is_end:
            raise CallError(f"event {len(self._events):,} of the stream is not JSON: {event.text}")
        self._promises_an_end |= bool(spoken) or name in _OPENING_NAMES
        self._promises_an_end |= "choices" in fields or "candidates" in fields
        self._promises_an_end |= fields.get("done") is False
        if (found := _at(event, http.retrieved)) is not None:
            self._retrieved = self._retrieved or []
            self._retrieved += [one for one in as_list(found) if one not in self._retrieved]
        if spoken in (None, PROTOCOLS["openai"]):  # no path can join the others' calls
            for call in as_list(_at(event, http.tool_calls)):
                self._calls.add(call)
        said = self._take_text(event, name, is_end)
        if (said and spoken) or name in _OPENING_NAMES:  # another round has begun
            self._is_closed = self._has_ending = False
        if (said or self._calls.whole) and self._first_token is None:
            self._first_token = round(time.monotonic() - self._started, 4)
        endings = ["stop" if one in http.whole_endings else one for one in endings_in(fields)]
        self._endings += endings
        self._has_ending |= bool(endings)
        self._is_closed |= is_end

    def _take_text(self, event: StreamEvent, name: str, is_end: bool) -> bool:
        """Whether the event adds to the answer."""
        path, thoughts = self._http.output, self._thoughts
        if _REASONING_NAME.search(name):
            thought = _at(event, path) if path else event.value
            thoughts += [thought] if isinstance(thought, str) else []
            return False
        event = event._replace(value=_without_thoughts(event.value, thoughts))
        if not path and self._protocol:
            is_text = name == "response.output_text.delta"
            return is_text or any(lookup(event.value, one) for one in _TEXT_PATHS)
        if not path:
            self._pieces += [] if is_end or name == "ping" else [event]
            return bool(event.text) and not is_end and name != "ping"
        piece = _at(event, path)
        if piece is None or (self._protocol and _TOOL_NAME.search(name)):
            return False
        text = _text_of(piece)
        is_final = is_end or lookup(event.value, "partial") is False
        is_other_kind = bool(self._pieces) and self._pieces[-1].name != name
        run = self._pieces[self._run_start :] if is_final or is_other_kind else []
        if run and text.strip() and text.strip() == "".join(one.text for one in run).strip():
            self._run_start = len(self._pieces)
            return False
        self._pieces.append(StreamEvent(name, text, None, False))
        self._run_start = len(self._pieces) if is_final else self._run_start
        return bool(text)

    def _is_end(self, event: StreamEvent) -> bool:
        if done := self._http.done:
            return done in (event.text.strip(), _name_of(event)) or bool(_at(event, done))
        is_done = isinstance(event.value, dict) and event.value.get("done") is True
        return is_done or event.text.strip() == DONE or _name_of(event).lower() in _END_NAMES

    def _completion(self) -> Completion | None:
        """What the stream stands for, where it is in a provider's protocol."""
        events: list[Json] = [one.value for one in self._events if isinstance(one.value, dict)]
        return extract_completion(self._protocol, events)[1] if self._protocol else None

    def _all_calls(self, completion: Completion | None) -> list[Any] | None:
        calls = self._calls.whole
        if completion and not (calls and self._protocol is PROTOCOLS["openai"]):
            calls = [*calls, *(completion.hosted_calls or ()), *completion.calls]
        return calls if calls or self._http.tool_calls else None

    def _text(self, completion: Completion | None) -> tuple[str | None, str]:
        """The answer, if any event held one, and the reasoning."""
        thoughts = (completion and completion.reasoning) or "".join(self._thoughts)
        if completion and not self._http.output:
            return completion.text, thoughts
        if not self._pieces:
            return None, thoughts
        texts = [piece.text for piece in self._pieces] if self._http.output else self._tokens()
        return self._habits.text_of(texts), thoughts

    def _tokens(self) -> list[str]:
        # Beside plain tokens, a named event holds something else, such as sources.
        pieces = [piece for piece in self._pieces if not piece.name] or self._pieces
        if whole := next((piece for piece in pieces if isinstance(piece.value, dict)), None):
            raise CallError(f"set `output` to the path of the text in events such as {whole.text}")
        if all(piece.is_json and isinstance(piece.value, str) for piece in pieces):
            return [piece.value for piece in pieces]
        return [piece.text for piece in pieces]


def _text_of(piece: Any) -> str:
    """A piece is a text, or a list of parts that each hold one."""
    parts = [one.get("text", one) if isinstance(one, dict) else one for one in as_list(piece)]
    return (
        "".join(parts)
        if all(isinstance(one, str) for one in parts)
        else as_text(make_json_safe(piece))
    )


def _without_thoughts(value: Any, thoughts: list[str], depth: int = 0) -> Any:
    """An event less the parts that are marked as reasoning, whose texts go to `thoughts`."""
    if depth > _DEEPEST_PART or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _without_thoughts(one, thoughts, depth + 1) for key, one in value.items()}
    kept = []
    for part in value:
        if lookup(part, "thought") is True or lookup(part, "type") in ("thinking", "reasoning"):
            said = (part.get(key) for key in ("text", "thinking", "reasoning"))
            thoughts += [_text_of(one) for one in said if one]
        else:
            kept.append(_without_thoughts(part, thoughts, depth + 1))
    return kept


def _name_of(event: StreamEvent) -> str:
    kind = lookup(event.value, "type") or lookup(event.value, "event")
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
