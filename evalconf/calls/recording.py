"""Recordings: committed responses, so that a clone with no key can run."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, convert
from msgspec.json import decode, encode
from msgspec.structs import replace

from evalconf.calls.request import Endpoint, Request
from evalconf.core.errors import InputError, notify
from evalconf.core.files import check_version, read_lines, shown_path
from evalconf.core.json_files import parse_json, write_jsonl
from evalconf.core.output import Response
from evalconf.core.secrets import secret_hider, with_texts
from evalconf.core.settings import DEFAULT_HOME
from evalconf.core.steps import ToolCall
from evalconf.core.text import some_of
from evalconf.store.database import take_turn
from evalconf.store.migrations import upgrade_response

if TYPE_CHECKING:
    from evalconf.core.redaction import Redactor

DATA_PART, STEPS_PART = "data", "steps"
NO_CASE = ""  # of the calls that an application makes as it is imported

VERSION = 3

_SAID = ("text", "tool_calls", "raw")  # of a response, as opposed to how long it took


class Pruner:
    """Leaves out of a recorded response the parts that no grader reads.

    A part is `steps`, for what tools returned, or a path that starts at `data`.
    """

    def __init__(self, find_parts: Callable[[], Iterable[str]]) -> None:
        self._find_parts = find_parts

    @cached_property
    def _redactor(self) -> "Redactor":
        from evalconf.core.redaction import Redactor  # its patterns are slow to compile

        return Redactor()

    @cached_property
    def parts(self) -> list[str]:
        """The parts that a grader of the suite can read, whether or not this run asks it."""
        return sorted(set(self._find_parts()))

    def is_served_by(self, kept: Collection[str]) -> bool:
        """Whether a response of which only these parts were kept has all that is read today."""
        return all(any(f"{part}.".startswith(f"{one}.") for one in kept) for part in self.parts)

    def prune(self, response: Response) -> Response:
        tails = [part.removeprefix(DATA_PART) for part in self.parts if part != STEPS_PART]
        response = replace(response, data=_keep_paths(response.data, tails))
        if STEPS_PART in self.parts:
            return response
        return replace(
            response,
            steps=tuple(map(self._redact, response.steps)),
            tool_calls=tuple(map(self._redact, response.tool_calls)),
        )

    def _redact(self, step: Any) -> Any:
        if isinstance(step, ToolCall):
            return replace(step, result=self._redactor.redact(step.result))
        return step


def _keep_paths(value: Any, tails: list[str]) -> Any:
    """The fields on these paths, such as `.user.plan`. Where one turns into a query, all below."""
    if not isinstance(value, dict) or not all(re.match(r"\.\w", tail) for tail in tails):
        return value
    kept = {}
    for key, item in value.items():
        step = re.compile(rf"\.{re.escape(key)}(?!\w)")
        if rests := [tail[found.end() :] for tail in tails if (found := step.match(tail))]:
            kept[key] = _keep_paths(item, rests)
    return kept


class Use(Struct, frozen=True, order=True):
    """Who asked for a response.

    What a command got for a use, such as an agent's turns, replaces the older.
    """

    case: str
    by: str  # the name of a target or a judge
    repeat: int = 0


class Place(Struct, frozen=True, order=True):
    """Where a response stands. Two conversations that open alike each keep their own."""

    use: Use
    key: str
    again: int = 0  # how often this use had made the same request before


class Entry(Struct, omit_defaults=True):
    """One line of a recording: a response, and who asked for it."""

    case: str
    by: str
    repeat: int
    key: str
    response: Response
    again: int = 0
    endpoint: Endpoint = {}  # none for a function, or where an earlier release recorded it
    only: list[str] | None = None  # the parts that were kept, where others were left out
    # Of a captured call, the parts of its request that the attempt had not sent before.
    asked: dict[str, Any] = {}

    @property
    def place(self) -> Place:
        return Place(Use(self.case, self.by, self.repeat), self.key, self.again)

    @property
    def is_failure(self) -> bool:
        """Whether it is of a captured call that failed, and that its application coped with."""
        return self.response.raw is not None and self.response.raw.status != 200

    def is_from_elsewhere(self, endpoint: Endpoint) -> bool:
        """Whether a part of `endpoint` is set, and differs from what was recorded."""
        parts = self.endpoint.keys() | endpoint.keys() if self.endpoint else ()
        return any(endpoint.get(part) not in ("", self.endpoint.get(part)) for part in parts)


class Recording:
    """One suite's recorded responses on one target: it replays them, and keeps new ones."""

    def __init__(self, path: Path, command: str, pruner: Pruner | None = None) -> None:
        """`command` is the one that records it anew."""
        self.path, self._pruner, self.command = path, pruner, command
        entries = self._read_merged()
        self._failures = {(one.place.use, one.key): one for one in entries if one.is_failure}
        self._by_place = {entry.place: entry for entry in entries if self._is_answer(entry)}
        self._by_key = {entry.key: entry for entry in self._by_place.values()}
        self._unfinished: dict[tuple[str, int], list[Entry]] = {}  # by case and repeat
        self._whole: dict[Place, Entry] = {}
        self._fresh: list[Entry] = []
        self._said: set[str] = set()
        self._asked: dict[tuple[str, int], set[bytes]] = {}  # the parts kept of each attempt
        self._captured: dict[tuple[str, str], list[Entry]] = {}  # by case and target
        for entry in self._by_place.values():
            if entry.response.raw:
                self._captured.setdefault((entry.case, entry.by), []).append(entry)

    @property
    def is_empty(self) -> bool:
        return not self._by_key

    def answer_nothing(self) -> None:
        self._by_place, self._by_key, self._captured, self._failures = {}, {}, {}, {}

    def find(self, place: Place, request: Request, *, offline: bool) -> Entry | None:
        """The response to replay, unless it came from another endpoint than is set."""
        entry = self._at(place)
        if entry is None or not entry.endpoint:
            return entry
        endpoint = request.service.endpoint
        if entry.endpoint == endpoint:
            return entry
        if not entry.is_from_elsewhere(endpoint):
            if unset := [
                part for part in endpoint if entry.endpoint.get(part) and not endpoint[part]
            ]:
                self._say_replayed(entry, f"with a {' and a '.join(unset)} that is unset here")
            return entry
        if offline:
            self._say_replayed(entry, "at another address, or with other headers, than are set")
        return entry if offline else None

    def response_to(self, key: bytes) -> Response | None:
        """The response to a request that is the same whoever asks, such as a search."""
        entry = self._by_key.get(key.hex())
        return entry.response if entry else None

    def of_case(self, case: str, target: str) -> list[Entry]:
        """The model calls that an application made itself for this case."""
        return self._captured.get((case, target), [])

    def failure_at(self, place: Place) -> Response | None:
        """How a captured call failed when it was recorded."""
        entry = self._failures.get((place.use, place.key))
        return replace(entry.response, origin="recorded") if entry else None

    def _at(self, place: Place) -> Entry | None:
        """The use's own response, or else any other to the same request."""
        return self._by_place.get(place) or self._by_key.get(place.key)

    def _say_replayed(self, entry: Entry, how: str) -> None:
        if entry.by not in self._said:
            self._said.add(entry.by)
            notify(
                f"'{entry.by}' is replayed from {shown_path(self.path)}, which was recorded {how}"
            )

    def keep(
        self,
        place: Place,
        response: Response,
        endpoint: Endpoint,
        asked: dict[str, Any] | None = None,
    ) -> None:
        """Hold a response until its attempt ends. `asked` are the parts of a captured request."""
        # A replayed response still came from where it was first recorded.
        first = self._at(place) if response.origin == "recorded" else None
        # An earlier version may have cached a secret.
        whole = replace(with_texts(response, secret_hider()), origin="live")
        endpoint = first.endpoint if first else endpoint
        entry = Entry(
            case=place.use.case,
            by=place.use.by,
            repeat=place.use.repeat,
            key=place.key,
            response=whole,
            again=place.again,
            endpoint=endpoint,
        )
        if asked:
            # Each part is kept once, so that the file grows in step with a conversation.
            known = self._asked.setdefault((entry.case, entry.repeat), set())
            encoded = {name: encode([name, part]) for name, part in asked.items()}
            entry.asked = {name: asked[name] for name in asked if encoded[name] not in known}
            known.update(encoded.values())
        if self._pruner:
            entry.response = self._pruner.prune(whole)
            if entry.response != whole or (first and first.only is not None):
                entry.only = self._pruner.parts
        self._unfinished.setdefault((entry.case, entry.repeat), []).append(entry)

    def finish(self, case: str, repeat: int) -> None:
        """Mark an attempt as whole, so that its responses may replace those of an earlier one."""
        entries = self._unfinished.pop((case, repeat), [])
        self._asked.pop((case, repeat), None)
        self._whole |= {entry.place: entry for entry in entries}
        self._fresh += entries

    def share_start(self, other: "Recording", target: str) -> None:
        """Keep what an application called as it was imported, which it did for another suite."""
        started = (replace(one, by=target) for one in other._whole.values() if one.case == NO_CASE)
        self._whole |= {entry.place: entry for entry in started}

    def hand_over(self) -> list[str]:
        """What was finished since the last time, as text that `take_back` reads."""
        fresh, self._fresh = self._fresh, []
        return [encode(entry).decode() for entry in fresh]

    def take_back(self, lines: Iterable[str]) -> None:
        """Keep again what a command kept, but did not live to save."""
        entries = (decode(line, type=Entry) for line in lines)
        self._whole |= {entry.place: entry for entry in entries}

    def save(self, root: Path, is_obsolete: Callable[[Use], bool] = lambda _: False) -> int:
        """Write what was kept, beside the earlier responses that still matter. Gives its count."""
        renewed = {place.use for place in self._whole}
        # What a broken attempt got was paid for. It fills gaps, and replaces nothing.
        parts = {one.place: one for entries in self._unfinished.values() for one in entries}
        # Shards write one file at once, and each may have a store of its own.
        with take_turn(root / DEFAULT_HOME, "recordings"):
            # After a git merge a use may have two keys, of which only a run can tell the right one.
            earlier = {
                entry.place: entry
                for entry in self._read_merged()
                if entry.place.use not in renewed and not is_obsolete(entry.place.use)
            }
            entries = parts | earlier | self._whole
            if entries or self.path.exists():
                header = {"format": "evalconf-recording", "version": VERSION}
                write_jsonl(self.path, [header, *(entries[one] for one in sorted(entries))])
        return len(self._whole.keys() | (parts.keys() - earlier.keys()))

    def _read_merged(self) -> list[Entry]:
        """One entry for each place: the same one, in whichever order a merge left the lines."""
        entries: dict[Place, Entry] = {}
        disputed = set()
        for entry in self._read():
            if (other := entries.setdefault(entry.place, entry)) is not entry:
                entries[entry.place] = min(entry, other, key=self._rank_rival)
                if any(getattr(entry.response, n) != getattr(other.response, n) for n in _SAID):
                    disputed.add(entry.case)
        if disputed:
            notify(
                f"{shown_path(self.path)} has two responses to one request, as after a merge, "
                f"for {some_of(sorted(disputed))}; one is replayed, "
                f"and `{self.command}` drops the other"
            )
        return [entries[place] for place in sorted(entries)]

    def _is_answer(self, entry: Entry) -> bool:
        """One that lacks a part which a grader has come to read is no answer any more."""
        is_whole = entry.only is None or not self._pruner or self._pruner.is_served_by(entry.only)
        return is_whole and not entry.is_failure

    def _rank_rival(self, entry: Entry) -> tuple[bool, bytes]:
        """An answer comes first. Among those, what it says has no part in the choice."""
        return not self._is_answer(entry), sha256(encode(entry)).digest()

    def _read(self) -> Iterator[Entry]:
        version = None
        for number, line in enumerate(read_lines(self.path) if self.path.exists() else (), 1):
            if line.isspace():
                continue
            entry = parse_json(line, self.path, number)
            try:
                if version is None or "format" in entry:  # a merge may keep both headers
                    check_version(self.path, entry.get("version"), VERSION)
                    version = entry["version"]
                    continue
                read = convert(entry, Entry) if version == VERSION else _upgrade(entry, version)
                if read:
                    yield replace(read, key=bytes.fromhex(read.key).hex())
            except (AttributeError, KeyError, TypeError, ValueError):
                raise InputError(
                    f"{shown_path(self.path)}:{number}: this is not a recorded response",
                    hint="restore the file from git, or delete it and record again",
                ) from None


def _upgrade(entry: dict[str, Any], version: int) -> Entry | None:
    """Convert a line of an earlier format. None where what it kept is no answer."""
    old = entry["response"]
    if version == 1 and not old.get("model"):
        from evalconf.calls.replies import detect_framing  # which other replays need not load

        if detect_framing(old["text"]):
            return None  # an endpoint's events, and not the answer that they make up
    response = upgrade_response(old)
    return convert(entry | {"response": response}, Entry) if response else None
