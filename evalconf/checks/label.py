"""The check that an output names the expected class."""

from typing import Any

from evalconf.checks.rule import Finding, Rule
from evalconf.core.fields import as_text
from evalconf.core.output import Output
from evalconf.core.plain import plain_form
from evalconf.core.text import quoted

NO_LABEL = "(no label)"
_LONGEST_LABEL = 60


def _label(value: Any) -> str:
    if isinstance(value, dict | list) or not as_text(value).strip():
        raise ValueError("the value must be one label")
    return as_text(value).strip()


def _bare(text: str) -> str:
    line = " ".join(plain_form(text).text.split())
    return line.lstrip("\"' ").rstrip("\"'.! ") or line


class RightLabel(Rule, frozen=True):
    parse = _label

    def find(self, output: Output, expected: str) -> Finding:
        got = _bare(output.text)
        if got.casefold() == _bare(expected).casefold():
            return Finding(True, labels=(expected, expected))
        # Prose would give the confusion table a column for each case.
        got = got if 0 < len(got) <= _LONGEST_LABEL else NO_LABEL
        words = f"is {quoted(output.text)}, not {quoted(expected)}"
        return Finding(False, words, labels=(expected, got))

    def without_part(self, expected: str) -> Finding:
        return Finding(False, labels=(expected, NO_LABEL))
