"""What a target is, and what it is made from: its settings, prompt, services and passages."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.util import find_spec
from itertools import chain, zip_longest
from typing import Protocol

from msgspec import Struct

from evalconf.calls.caller import Caller, Services
from evalconf.calls.request import Request, Service
from evalconf.core.case import Case, Fields, with_pictures
from evalconf.core.chunk import Chunk
from evalconf.core.errors import UndecidedError, missing_extra
from evalconf.core.fields import as_text, lookup
from evalconf.core.hashing import canonical_json, digest
from evalconf.core.output import Output
from evalconf.core.run import Pins
from evalconf.core.templates import (
    Fill,
    RenderError,
    Template,
    compile_case_template,
    make_filler,
    no_file,
)
from evalconf.core.text import excerpt
from evalconf.core.values import DottedDict
from evalconf.project.fixtures import ChunkFinder, Fixture, expected_passages
from evalconf.project.loading import Project
from evalconf.project.prompts import PromptMessage, read_prompt
from evalconf.project.settings import CheckSettings
from evalconf.project.targets import FieldKind, MessagesKind, TargetSettings


class Oracle:
    """Finds the passages that a case expects, which --oracle hands over in place of a search."""

    def __init__(self, checks: dict[str, CheckSettings], fixtures: Mapping[str, Fixture]) -> None:
        self._checks, self._fixtures = checks, fixtures
        self._shelves = {name: ChunkFinder(fixture) for name, fixture in fixtures.items()}

    def chunks(self, case: Case, query: str | None = None) -> list[Chunk]:
        """Each expected ref in turn, the highest grade first. None if the fixture has none.

        A ref may stand for several chunks. Those that fit the query best come first, or a target
        that reads only the first passage would do worse than with its own search.
        """
        if case.fixture is None:
            return []
        grades: dict[str, float] = {}
        for name in case.graders:
            if name in self._checks:
                grades = expected_passages(self._checks[name], case) | grades
        refs = sorted(grades, key=lambda ref: -grades[ref])
        groups = list(map(self._shelves[case.fixture].chunks, refs))
        if query and any(len(group) > 1 for group in groups):
            fixture = self._fixtures[case.fixture]
            hits = fixture.search(query, len(fixture.chunks))
            ranks = {(hit.source, hit.ordinal): rank for rank, hit in enumerate(hits)}
            for group in groups:
                group.sort(key=lambda chunk: ranks.get((chunk.source, chunk.ordinal), len(hits)))
        return list(dict.fromkeys(filter(None, chain(*zip_longest(*groups)))))


class Target(Protocol):
    """Turns a case into an output."""

    async def run(self, case: Case, caller: Caller) -> Output:
        """Make a case's output, or raise UndecidedError where there is none."""


class TargetSetup(Struct, frozen=True):
    """What a target is made from."""

    project: Project
    name: str
    services: Services
    fixtures: Mapping[str, Fixture]
    pins: Pins
    oracle: Oracle | None = None  # under --oracle
    snapshot: str | None = None  # the one that the gate is testing
    pictures: Collection[str] = ()  # the fields in which some case of the suite has one

    @property
    def settings(self) -> TargetSettings:
        return self.project.config.targets[self.name]

    @property
    def takes_chunks(self) -> bool:
        """Whether it is a Python function that names `chunks`. Known once the target is made.

        Where there is no fixture to give, a default stands in.
        """
        reference, functions = self.settings.python, self.services.functions
        if reference is None or not functions.takes(reference, "chunks"):
            return False
        return bool(self.fixtures) or not functions.has_default(reference, "chunks")

    @property
    def gets_fixture(self) -> bool:
        return bool(self.settings.retrieve) or self.takes_chunks

    @property
    def answers_from_passages(self) -> bool:
        """False where passages that it is handed cannot reach what writes its output."""
        settings = self.settings
        if settings.model and not settings.environment:
            sent = " ".join(one.source for one in read_prompt(self.project, self.name))
        elif settings.http and settings.http.body is not None:
            sent = as_text(settings.http.body)
        else:
            return not isinstance(settings.kind, FieldKind | MessagesKind)
        return bool(re.search(r"\bretrieved\b", sent))

    @property
    def is_cached(self) -> bool:
        """Whether its whole answer may serve again. One that acts on an environment never may."""
        return self.settings.depends_on is not None and not self.settings.environment

    def require_mcp(self) -> None:
        if find_spec("mcp") is None:
            raise missing_extra(f"{self.place('environment')}: an environment over MCP", "mcp")

    def place(self, *keys: str) -> str:
        return self.project.place("targets", self.name, *keys)

    def request(self, service: Service, json: bytes, repeat: int, *given: str) -> Request:
        """The target's request. `given` are hashes of whatever else the service is handed."""
        identity = canonical_json([self.pins.target, self.pins.code, *given])
        key = sha256(b"%b%b%d" % (identity, json, repeat)).digest()[:16]
        return Request(service, None, json, key, must_run=bool(self.settings.environment))


class Chunks:
    """The fixtures' chunks, as users' functions are given them."""

    def __init__(self, setup: TargetSetup) -> None:
        self._setup = setup
        self._records = {name: _records(one.chunks) for name, one in setup.fixtures.items()}

    def of(self, fixture: str) -> list[DottedDict]:
        return list(self._records[fixture])  # the function may sort it in place

    def for_target(self, case: Case) -> tuple[list[DottedDict], str]:
        """The chunks that a target gets for a case, with a hash of them for the cache."""
        if case.fixture is None:
            cause = "the target takes chunks, but neither case nor suite names a fixture"
            raise UndecidedError(cause)
        if self._setup.oracle and (expected := self._setup.oracle.chunks(case)):
            return _records(expected), digest(list(map(tuple, expected)))
        return self.of(case.fixture), self._setup.fixtures[case.fixture].digest


def _records(chunks: Iterable[Chunk]) -> list[DottedDict]:
    return [DottedDict(chunk._asdict()) for chunk in chunks]


class Prompt:
    """A prompt's templates, which a case fills in to give chat messages."""

    def __init__(
        self,
        messages: Sequence[PromptMessage],
        history: str | None = None,
        files: Collection[str] = (),
    ) -> None:
        """`files` are the fields that hold a file's content, such as a picture."""
        self._files = files
        self._templates: list[Template] = []
        self._messages = [(one.role, self._content(one)) for one in messages]
        # A prompt that writes the earlier turns out itself should not get them twice.
        written_out = any(history in template.names for template in self._templates)
        self._history = None if written_out else history

    @classmethod
    def of_target(cls, setup: TargetSetup) -> "Prompt":
        messages = read_prompt(setup.project, setup.name)
        if setup.settings.user:
            # The user does the talking, so a plain file holds the assistant's instructions.
            messages = [one._replace(role="system") if one.is_file else one for one in messages]
        files = {name for suite in setup.project.config.suites.values() for name in suite.files}
        return cls(messages, setup.settings.history, {*files, *setup.pictures})

    def render(self, case: Fields) -> list[Fields]:
        if lacking := [name for name in self._files if case.get(name, "") is None]:
            case = case | {name: no_file(name) for name in lacking}
        messages = [{"role": role, "content": fill(case)} for role, fill in self._messages]
        if self._history and (turns := lookup(case, self._history)):
            if not isinstance(turns, list) or not all(lookup(turn, "role") for turn in turns):
                raise RenderError(f"'{self._history}' must be a list of {{role, content}}")
            at = len(messages) - (messages[-1]["role"] == "user")
            messages[at:at] = turns
        return messages

    def _content(self, message: PromptMessage) -> Fill:
        if message.parts is None:
            template = self._template(message.source, message.place, is_file=message.is_file)
            return lambda case: with_pictures(template.render(case), case)
        fill = make_filler(message.parts, lambda text: self._template(text, message.place).render)
        return lambda case: [_check_picture(part, message.place) for part in fill(case)]

    def _template(self, source: str, place: str, *, is_file: bool = False) -> Template:
        self._templates.append(template := compile_case_template(source, place, is_file=is_file))
        return template


def _check_picture(part: Fields, place: str) -> Fields:
    if part["type"] != "image_url":
        return part
    image = part.get("image_url")
    image = image if isinstance(image, dict) else {"url": image}
    if not str(image.get("url")).startswith(("data:", "https://", "http://")):
        raise RenderError(
            f"{place}: '{excerpt(str(image.get('url')))}' is no picture; list the field that "
            "holds its path under the suite's `files`"
        )
    return {**part, "image_url": image}
