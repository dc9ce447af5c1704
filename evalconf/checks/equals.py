"""The check that an output is one value."""

from typing import Any

from evalconf.checks.json_values import contrasted, differences, named, same_scalar
from evalconf.checks.parts import MissingPartError, parsed_json
from evalconf.checks.rule import Finding, TextRule
from evalconf.core.fields import as_text
from evalconf.core.output import Output
from evalconf.core.text import quoted


class Equals(TextRule, frozen=True):
    parse = staticmethod(lambda value: value)
    empty_values = (None, "", [], {})

    def find(self, output: Output, value: Any) -> Finding:
        if self.comparable(as_text(value)) in self.readings(output.text):
            return Finding(True, f"is {quoted(output.text)}")
        if not isinstance(value, str):
            try:
                return self._compare(parsed_json(output.text), value)
            except MissingPartError:
                pass
        got, wanted = contrasted(self.trimmed(output.text), self.trimmed(as_text(value)))
        return Finding(False, f"is '{got}', not '{wanted}'")

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        if self.verbatim or (isinstance(part, str) and isinstance(value, str)):
            return self.find(Output(as_text(part)), value)
        return self._compare(part, value)

    def _compare(self, got: Any, value: Any) -> Finding:
        if words := named(differences(got, value, same=self._same)):
            is_nested = type(got) is type(value) and isinstance(got, dict | list)
            return Finding(False, f"differs: {words}" if is_nested else words)
        return Finding(True, f"is {quoted(as_text(got))}")

    def _same(self, got: Any, wanted: Any) -> bool:
        return same_scalar(got, wanted, ignore_case=self.ignore_case, verbatim=self.verbatim)
