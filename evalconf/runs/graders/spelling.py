"""Misspelt expectations, which would leave a check with nothing to check, and its case passing."""

import re
from functools import lru_cache

from evalconf.core.case import Case
from evalconf.project.settings import Config

_EXPECTED = re.compile(r"\bexpect\b(?:\.(\w+))?")  # with no name, it is all of `expect`
_ALIKE = 0.8  # as `say` is to `says`, and `min_price` is not to `max_price`
_MOST_EXTRA_LETTERS = 2


class Spelling:
    """Knows which keys of `expect` the project's checks and judges read."""

    def __init__(self, config: Config) -> None:
        paths = {name: [check.from_ or ""] for name, check in config.checks.items()}
        paths |= {name: list(judge.sees) for name, judge in config.judges.items()}
        self._keys = {name: _EXPECTED.findall(" ".join(own)) for name, own in paths.items()}
        others = [path for suite in config.suites.values() for path in suite.fields.values()]
        self._read = {key for keys in self._keys.values() for key in keys}
        self._read.update(_EXPECTED.findall(" ".join(others)))
        graders = config.checks | config.judges
        self._read_any = {n for n in graders if graders[n].python or "" in self._keys[n]}

    def find_typo(self, case: Case, grader: str) -> str | None:
        """Say so if a case lacks what a grader reads, and has nearly that name for nobody."""
        if not self._read_any.isdisjoint(case.graders):
            return None
        expect = case.expect if isinstance(case.expect, dict) else {}
        for key in (key for key in self._keys[grader] if key not in expect):
            near = [f"expect.{o}" for o in expect if o not in self._read and _is_typo(o, key)]
            near += [
                f"{name}.{key}"
                for name, value in case.inputs.items()
                if isinstance(value, dict) and key in value and _is_typo(name, "expect")
            ]
            if near:
                return f"the case has {near[0]}, which nothing reads; did you mean expect.{key}?"
        return None


@lru_cache(maxsize=1024)
def _is_typo(written: str, meant: str) -> bool:
    from difflib import SequenceMatcher

    is_numbered = re.sub(r"\d", "", written) == re.sub(r"\d", "", meant)
    if is_numbered or abs(len(written) - len(meant)) > _MOST_EXTRA_LETTERS:
        return False
    written, meant = written.casefold(), meant.casefold()
    is_shuffled = written[:1] == meant[:1] and sorted(written) == sorted(meant)
    return is_shuffled or SequenceMatcher(None, written, meant).ratio() >= _ALIKE
