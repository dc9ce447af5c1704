"""Misspelt expectations, which would leave a check with nothing to check, and its case passing."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

from evalconf.core.case import Case
from evalconf.core.values import split_reference
from evalconf.project.loading import Project

_EXPECTED = re.compile(r"\bexpect\b(?:\.(\w+))?")  # with no name, it is all of `expect`
_NAMED_IN_CODE = re.compile(r"[\"'.](\w+)")
_SHORTEST = 4  # letters, below which one that differs makes another word


class Spelling:
    """Knows which keys of `expect` the project's checks and judges read."""

    def __init__(self, project: Project) -> None:
        self._project, config = project, project.config
        paths = {name: [check.from_ or ""] for name, check in config.checks.items()}
        paths |= {name: list(judge.sees) for name, judge in config.judges.items()}
        self._keys = {name: _EXPECTED.findall(" ".join(own)) for name, own in paths.items()}
        self._reading_all = {name for name, keys in self._keys.items() if "" in keys}
        self._files = set()
        for name, grader in (config.checks | config.judges).items():
            if project.supplied and grader.python in project.supplied.functions:
                self._reading_all.add(name)  # it is in no file that could tell
            elif grader.python:
                self._files.add(project.root / split_reference(grader.python)[0])

    @cached_property
    def _read(self) -> set[str]:
        """Of users' functions, any name in their files may be a key."""
        config = self._project.config
        read = {key for keys in self._keys.values() for key in keys}
        for suite in config.suites.values():
            read.update(_EXPECTED.findall(" ".join(suite.fields.values())))
        for file in self._files:
            with suppress(OSError):  # a run that needs the file says what is wrong with it
                read.update(_NAMED_IN_CODE.findall(file.read_text("utf-8", "replace")))
        return read

    def find_typo(self, case: Case, grader: str) -> str | None:
        """Say so if a case lacks what a grader reads, and has nearly that for nobody."""
        if self._reading_all.isdisjoint(case.graders):
            for key in self._keys[grader]:
                for near in self._find_near(case, key):
                    return f"the case has {near}, which nothing reads; did you mean expect.{key}?"
        return None

    def _find_near(self, case: Case, key: str) -> Iterator[str]:
        if isinstance(expect := case.expect, dict):
            if key in expect:
                return
            yield from (f"expect.{o}" for o in expect if _is_typo(o, key) and o not in self._read)
        elif isinstance(expect, list) and any(isinstance(o, dict) and key in o for o in expect):
            yield f"{key} in a list under expect"
        for name, value in case.inputs.items():
            if name == f"expect.{key}":
                yield f"a field with a dot in its name, '{name}'"
            elif isinstance(value, dict) and key in value and _is_like_expect(name):
                yield f"{name}.{key}"


def _is_like_expect(name: str) -> bool:
    return name.casefold() == "expected" or _is_typo(name, "expect")


@lru_cache(maxsize=1024)
def _is_typo(written: str, meant: str) -> bool:
    """Whether they differ only in letter case, in one letter, or in the order of their letters."""
    import regex

    written, meant = written.casefold(), meant.casefold()
    if written[:1] != meant[:1] or max(len(written), len(meant)) < _SHORTEST:
        return written == meant
    if re.findall(r"\d", written) != re.findall(r"\d", meant):
        return False
    is_one_off = regex.fullmatch(f"(?:{regex.escape(meant)}){{e<=1}}", written)
    return bool(is_one_off) or sorted(written) == sorted(meant)
