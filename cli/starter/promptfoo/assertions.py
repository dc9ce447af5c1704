"""promptfoo's assertions, as checks that take their values from each case."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evalconf.checks.schemas import constrains
from evalconf.core.fields import as_list, as_text

from .providers import build_call_schema
from .source import Remainder, UnconvertibleError, convert_pattern, print_as_javascript
from .targets import Outputs, check_code

_USUAL_SIMILARITY = 0.75
_USUAL_EDITS = 5
_WITH_CALLS = "tool_calls && [text, tool_calls] || text"  # promptfoo's output holds them too

_AMONG_OTHERS = {"type": "tool_calls", "match": "includes"}


class Assertion(NamedTuple):
    """One assertion of one test, with its templates filled in."""

    kind: str  # without `not-`
    negate: bool
    value: Any  # filled in
    threshold: float | None
    part: Remainder
    outputs: Outputs

    def refused(self, why: str) -> UnconvertibleError:
        written = f"not-{self.kind}" if self.negate else self.kind
        return UnconvertibleError(f"the assertion `{written}` {why}")

    @property
    def given(self) -> Any:
        if self.value in (None, "", []):
            raise self.refused("has no value")
        return self.value


class Check(NamedTuple):
    """The check that an assertion becomes."""

    settings: dict[str, Any]
    value: Any = None  # which goes into the case
    code: str | None = None  # of a Python check, in which VALUE stands for that value


def _on_text(one: Assertion, kind: str, value: Any, **options: bool) -> Check:
    """promptfoo forgives neither margins nor typography."""
    flags = {"negate": one.negate, "verbatim": True, **options}
    return Check(
        {"type": kind, **_part_setting(one), **{k: True for k in flags if flags[k]}}, value
    )


def _part_setting(one: Assertion) -> dict[str, str]:
    """The check's `of` setting, where the assertion sees only a part of the output."""
    path = one.part.of or (_WITH_CALLS if any(one.outputs.tools) else None)
    return {"of": path} if path else {}


def _convert_equals(one: Assertion) -> Check:
    if isinstance(one.value, dict | list):
        if one.negate and not one.part.of:  # what is no JSON fails there, negated or not
            one = one._replace(part=Remainder("json"))
        return _on_text(one, "equals", one.value)
    if one.value is None:
        raise one.refused("has no value")
    if one.part.is_trimmed:
        return _on_text(one, "regex", rf"\A\s*{_inner(one)}\s*\Z")
    return _on_text(one, "equals", print_as_javascript(one.value))


def _starts_with(one: Assertion) -> Check:
    if one.part.is_trimmed:
        return _on_text(one, "regex", rf"\A\s*{_inner(one)}")
    return _on_text(one, "starts_with", print_as_javascript(one.given))


def _inner(one: Assertion) -> str:
    if (text := print_as_javascript(one.value)) != text.strip():
        raise one.refused("has a value with margins, after `trim()`")
    return re.escape(text)


def _contains(one: Assertion) -> Check:
    ignore_case, form = one.kind.startswith("i"), one.kind.partition("-")[2]
    values = one.given
    if form and isinstance(values, str):
        values = [part.strip().strip('"') for part in re.findall(r'\s*"[^"]*"|[^,]+', values)]
    texts = (
        list(map(print_as_javascript, as_list(values))) if form else [print_as_javascript(values)]
    )
    if one.part.is_trimmed and any(text != text.strip() for text in texts):
        raise one.refused("has a value with margins, after `trim()`")
    if form == "all" and one.negate:
        # A negated `contains` bans each text, where this bans only having them all.
        pattern = "(?s)^" + "".join(f"(?=.*{re.escape(text)})" for text in texts)
        return _on_text(one, "regex", pattern, ignore_case=ignore_case)
    kind = "contains_any" if form == "any" else "contains"
    return _on_text(one, kind, texts if form else texts[0], ignore_case=ignore_case)


def _regex(one: Assertion) -> Check:
    if one.part.is_trimmed:
        raise one.refused("would see the margins that `trim()` takes off")
    return _on_text(one, "regex", convert_pattern(print_as_javascript(one.given)))


def _plain(one: Assertion, kind: str, value: Any = None) -> Check:
    return Check(
        {"type": kind, **_part_setting(one), **({"negate": True} if one.negate else {})}, value
    )


def _schema(one: Assertion) -> Any:
    try:
        return YAML(typ="safe").load(one.value) if isinstance(one.value, str) else one.value
    except YAMLError:
        raise one.refused("has a schema that cannot be read") from None


def _is_json(one: Assertion) -> Check:
    if not one.value:
        return _plain(one, "is_json")
    schema = _schema(one)
    if isinstance(schema, dict):  # promptfoo's validator takes it for this draft
        schema = {"$schema": "http://json-schema.org/draft-07/schema#"} | schema
        if not constrains(schema):
            return _plain(one, "is_json")
    # A part that is a text would be held to the schema unparsed.
    whole = one._replace(outputs=one.outputs._replace(tools=[]))
    return _plain(_never_negated(whole), "json_schema", schema)


def _never_negated(one: Assertion) -> Assertion:
    if one.negate:
        raise one.refused("has no counterpart")
    return one


def _by_adapter(one: Assertion, call: str, value: Any) -> Check:
    text = "output if isinstance(output, str) else json.dumps(output)"
    lines = [f"text = {text}"] if _part_setting(one) else ["text = output"]
    given = "text.strip()" if one.part.is_trimmed else "text"
    lines.append(f"holds, reason = adapters.{call.format(given)}")
    lines.append("return not holds, reason" if one.negate else "return holds, reason")
    return Check(_part_setting(one), value, check_code(*lines))


def _contains_json(one: Assertion) -> Check:
    if not one.value:
        return _by_adapter(one, "contains_json({})", None)
    return _by_adapter(_never_negated(one), "contains_json({}, VALUE)", _schema(one))


def _levenshtein(one: Assertion) -> Check:
    most = _USUAL_EDITS if one.threshold is None else one.threshold
    return _by_adapter(
        _never_negated(one), f"within_edits({{}}, VALUE, {most})", print_as_javascript(one.given)
    )


def _similar(one: Assertion) -> Check:
    """The caller adds the model."""
    if one.negate and isinstance(one.given, list):
        raise one.refused("with a list has no counterpart")
    check = _plain(one, "similarity", [as_text(text) for text in as_list(one.given)])
    check.settings["threshold"] = _USUAL_SIMILARITY if one.threshold is None else one.threshold
    return check


def _limit(one: Assertion) -> Check:
    try:
        limit = float(_never_negated(one).threshold or one.value)
    except (TypeError, ValueError):
        raise one.refused("needs a threshold") from None
    return Check({"type": f"max_{one.kind}"}, limit / 1000 if one.kind == "latency" else limit)


def _valid_calls(one: Assertion) -> Check:
    tools = _never_negated(one).outputs.tools
    if not tools or not tools[0] or any(other != tools[0] for other in tools) or one.part.of:
        raise one.refused("needs models that all have the same tools")
    return Check({"type": "json_schema", "of": "tool_calls", "value": build_call_schema(tools[0])})


CHECKS: dict[str, Callable[[Assertion], Check]] = {
    "equals": _convert_equals,
    "starts-with": _starts_with,
    **{f"{i}contains{form}": _contains for i in ("", "i") for form in ("", "-any", "-all")},
    "regex": _regex,
    "word-count": lambda one: _plain(one, "word_count", one.given),
    "is-json": _is_json,
    "contains-json": _contains_json,
    "levenshtein": _levenshtein,
    "similar": _similar,
    "similar:cosine": _similar,
    "latency": _limit,
    "cost": _limit,
    "is-valid-function-call": _valid_calls,
    "is-valid-openai-function-call": _valid_calls,
    "is-valid-openai-tools-call": _valid_calls,
}


def _name(one: Assertion, step: Any) -> str:
    match step:
        case str(name):
            return name
        case {"name": str(name)} if "pattern" not in step and step.get("type", "tool") == "tool":
            return name
    raise one.refused("must name each tool in full")


def _ban(one: Assertion, check: Check) -> Check:
    """It would always hold of a target that does not tell what it called."""
    if not one.outputs.report_calls:
        raise one.refused("would always pass, since a target reports no tool calls")
    return check


def _tool_used(one: Assertion) -> Iterator[Check]:
    if isinstance(one.given, dict):
        yield from _convert_count(one, _name(one, one.given), usual_least=1)
        return
    names = [_name(one, step) for step in as_list(one.given)]
    check = Check({"type": "tool_called", **({"negate": True} if one.negate else {})}, names)
    yield _ban(one, check) if one.negate else check


def _convert_count(one: Assertion, name: str | None, *, usual_least: int) -> list[Check]:
    most = one.value.get("max")
    least = one.value.get("min", usual_least if most != 0 else 0)
    if (
        one.negate
        or (least and not name)
        or not isinstance(least, int)
        or not (least or most is not None)
    ):
        raise one.refused("with these bounds has no counterpart")
    checks = [Check(dict(_AMONG_OTHERS), [name] * least)] if least else []
    if most is not None:
        limit = Check({"type": "max_tool_calls", **({"only": [name]} if name else {})}, most)
        checks.append(limit if least else _ban(one, limit))
    return checks


def _step_count(one: Assertion) -> Iterator[Check]:
    if not isinstance(one.given, dict) or as_list(one.value.get("type")) != ["tool"]:
        raise one.refused("converts only with `type: tool`")
    is_named = one.value.keys() & {"name", "pattern"}
    yield from _convert_count(one, _name(one, one.value) if is_named else None, usual_least=0)


def _sequence(one: Assertion) -> Iterator[Check]:
    value = one.given if isinstance(one.given, dict) else {"steps": one.given}
    if one.negate or not value.get("steps") or value.get("mode") not in (None, "in_order", "exact"):
        raise one.refused("in this form has no counterpart")
    match = {"match": "exact"} if value.get("mode") == "exact" else {}
    yield Check(_AMONG_OTHERS | match, [_name(one, s) for s in as_list(value["steps"])])


def _convert_arguments(one: Assertion) -> Iterator[Check]:
    name, value = _name(one, one.given), one.value
    known = isinstance(value, dict) and value.keys() <= {
        "name",
        "type",
        "args",
        "arguments",
        "mode",
    }
    if one.negate or not known or value.get("mode") not in (None, "partial", "exact"):
        raise one.refused("in this form has no counterpart")
    if not isinstance(arguments := value.get("args", value.get("arguments")), dict):
        raise one.refused("needs `args`, as a mapping")
    match = {} if value.get("mode") == "exact" else {"arguments": "subset"}
    yield Check(_AMONG_OTHERS | match, [{"name": name, "arguments": arguments}])


TRAJECTORIES: dict[str, Callable[[Assertion], Iterator[Check]]] = {
    "trajectory:tool-used": _tool_used,
    "trajectory:step-count": _step_count,
    "trajectory:tool-sequence": _sequence,
    "trajectory:tool-args-match": _convert_arguments,
}
