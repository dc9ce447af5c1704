"""promptfoo's assertions as checks and judges, which take their values from each case."""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evalconf.checks import RULES
from evalconf.checks.schemas import constrains
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.judges import usual_prompt
from evalconf.project.settings import CheckSettings

from .cases import Test, messages_of
from .source import (
    PromptfooFiles,
    Remainder,
    UnconvertibleError,
    as_mapping,
    convert_pattern,
    convert_transforms,
    is_reference,
    print_as_javascript,
    render_nunjucks,
    validate_section,
)
from .targets import (
    Models,
    Module,
    Outputs,
    build_call_schema,
    check_code,
    read_providers,
    write_assertion_code,
)

_USUAL_SIMILARITY = 0.75
_USUAL_EDITS = 5
_WITH_CALLS = "tool_calls && [text, tool_calls] || text"  # promptfoo's output holds them too

_AMONG_OTHERS = {"type": "tool_calls", "match": "includes"}

ASKED, CONTEXT, VALUE = "expect.asked", "context", "VALUE"
_REPLY = """
In "quote", copy the few words that decide it, exactly as they stand, or give null. \
In "reason", write one short sentence.
"""
_OWN = {
    "rubric": """\
You grade an output against a rubric. The first section is the rubric, and the last the output.
Answer PASS only if the output meets all of the rubric, and FAIL otherwise.
""",
    "instructions": """\
You grade an output. The first section says how to grade it, and the last is the output.
Answer PASS where that way of grading passes the output, and FAIL otherwise. Leave aside what the \
first section says of the form of your reply.
""",
    "criteria": """\
You grade a reply against criteria. The first section is what was asked, the second holds the \
criteria, and the last is the reply.
Answer PASS only if the reply meets all of the criteria, and FAIL otherwise.
""",
    "factuality": """\
You compare the facts of a reply with a reference. The first section is what was asked, the second \
is the reference, which you take as true, and the last is the reply.
Answer FAIL if the two disagree on a fact. Answer PASS if they do not: the reply may say less or \
more than the reference, and in any words.
""",
    "context-recall": """\
You check a search. The first section is the context that it found, and the second a reference \
answer. The last section, the output, does not matter here.
Answer PASS if the context supports every statement of the reference, and FAIL otherwise.
""",
    "context-relevance": """\
You check a search. The first section is what was asked, and the second the context that it found. \
The last section, the output, does not matter here.
Answer PASS if most of the context helps to answer what was asked, and FAIL otherwise.
""",
    "goal": """\
You check the work of an agent. The first section is its goal, the second holds its steps, and the \
last is its final reply.
Answer PASS only if the steps and the reply show that it reached the goal, and FAIL otherwise.
""",
}
# The prompt, and what the judge is shown before the output.
JUDGES = {
    "llm-rubric": ("rubric", [VALUE]),
    "g-eval": ("criteria", [ASKED, VALUE]),
    "model-graded-closedqa": ("criteria", [ASKED, VALUE]),
    "factuality": ("factuality", [ASKED, VALUE]),
    "model-graded-factuality": ("factuality", [ASKED, VALUE]),
    "answer-relevance": ("answers", [ASKED]),
    "context-faithfulness": ("grounded", [CONTEXT]),
    "context-recall": ("context-recall", [CONTEXT, VALUE]),
    "context-relevance": ("context-relevance", [ASKED, CONTEXT]),
    "trajectory:goal-success": ("goal", [VALUE, "steps"]),
}

_USUAL_GRADER = {"id": "openai:gpt-5.4-mini-2026-03-17"}
_USUAL_EMBEDDER = {"id": "openai:embedding:text-embedding-3-large"}  # promptfoo's
_TAKEN = ("type", "value", "transform", "provider", "metric", "config", "rubricPrompt")
_WITH_THRESHOLD = ("latency", "cost", "similar", "similar:cosine", "levenshtein", "python")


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


class JudgeDraft(NamedTuple):
    """The judge that a model-graded assertion becomes, before it has a name."""

    prompt: str  # its name
    text: str
    sees: list[str]
    value: str | None


def _make_judge(one: Assertion, fields: dict[str, Any], instructed: str | None) -> JudgeDraft:
    name, sees = ("instructions", [VALUE]) if instructed else JUDGES[one.kind]
    if one.part.of not in (None, "json", "text"):
        raise one.refused("would see the whole output, and not what its `transform` leaves")
    if one.negate and name != "rubric":
        raise one.refused("has no counterpart")
    if CONTEXT in sees and not fields.get(CONTEXT):
        raise one.refused("needs a variable `context`")
    text = _OWN[name] + _REPLY if name in _OWN else usual_prompt(name, sees)
    if any(one.outputs.tools) and "steps" not in sees:
        sees = [*sees, "steps"]  # promptfoo's output would be the calls
    return JudgeDraft(name, text, sees, instructed or (_value(one) if VALUE in sees else None))


def _fill_rubric_prompt(one: Assertion, rubric_prompt: Any, variables: dict[str, Any]) -> str:
    """A `rubricPrompt`, filled in for one case."""
    if one.kind != "llm-rubric":
        raise one.refused("with a `rubricPrompt` has no counterpart")
    texts = [message["content"] for message in messages_of(rubric_prompt)]
    if not all(isinstance(text, str) for text in texts):
        raise one.refused("has a `rubricPrompt` that is more than text")
    own = {"output": "(see the last section)", "rubric": print_as_javascript(one.value)}
    return "\n\n".join(render_nunjucks(texts, variables | own))


def _value(one: Assertion) -> str:
    given = one.given
    if one.kind == "trajectory:goal-success" and isinstance(given, dict):
        given = given.get("goal", given)
    text = "\n".join(map(as_text, as_list(given)))
    return f"This must NOT hold: {text}" if one.negate else text


class _Grader(NamedTuple):
    name: str
    made: Check | JudgeDraft
    model: str | None = None


class Graders:
    """Converts assertions, and gathers the checks, judges and files that they need."""

    def __init__(
        self, source: PromptfooFiles, models: Models, outputs: Outputs, config: Any
    ) -> None:
        """`config` is the whole of promptfoo's, in which a `$ref` starts."""
        self.checks: dict[str, dict[str, Any]] = {}
        self.judges: dict[str, dict[str, Any]] = {}
        self.kept = self.lost = 0  # assertions, counted for each case
        self._source, self._models, self._outputs, self._config = source, models, outputs, config
        self._first_model = next(iter(models.settings), None)
        self._module, self._prompts = Module(source, "checks"), dict[str, str]()
        self._defined: dict[str, object] = {}

    @property
    def files(self) -> dict[str, str]:
        return self._prompts | self._module.files

    def convert_test(self, test: Test) -> dict[str, Any]:
        """A case's `checks`, `judge` and `expect`."""
        found: dict[str, Any] = {"checks": [], "judge": [], "expect": {}}
        for place, assertion in self._flatten(test.assertions):
            try:
                graders = self._convert_assertion(place, assertion, test)
            except UnconvertibleError as cause:
                self._source.leave(place, cause)
                self.lost += 1
                continue
            self.kept += 1
            for grader in graders:
                name, made = self._define(grader, found["checks"] + found["judge"]), grader.made
                found["judge" if isinstance(made, JudgeDraft) else "checks"].append(name)
                if made.value is not None:
                    found["expect"][name] = made.value
                if isinstance(made, JudgeDraft) and ASKED in made.sees:
                    found["expect"]["asked"] = test.asked
        return {field: value for field, value in found.items() if value}

    def _flatten(self, assertions: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        for place, given in assertions:
            one = as_mapping(given)
            if str(reference := one.get("$ref", "")).startswith("#/"):
                one = as_mapping(lookup(self._config, reference[2:].replace("/", "."))) or one
            if (
                one.get("type") == "assert-set"
                and not one.get("threshold")
                and one.get("weight") != 0
            ):
                self._source.leave_unknown(place, one, ("type", "assert"))
                parts = enumerate(as_list(one.get("assert")))
                yield from self._flatten([(f"{place}.assert[{at}]", p) for at, p in parts])
            else:
                yield place, one

    def _convert_assertion(self, place: str, given: dict[str, Any], test: Test) -> list[_Grader]:
        if not isinstance(written := given.get("type"), str):
            raise UnconvertibleError("an assertion needs a `type`")
        kind = written.removeprefix("not-")
        if kind not in {*CHECKS, *JUDGES, *TRAJECTORIES} and written != "python":
            raise UnconvertibleError(f"the assertion `{written}` has no counterpart")
        # A judge only advises, so it may stay where a check would fail a test that passes there.
        if obstacle := test.obstacle or (kind not in JUDGES and test.scored_by):
            raise UnconvertibleError(f"left out, because {obstacle}")
        if test.scored_by:
            self._source.leave(place, f"it now stands alone, though {test.scored_by}")
        if given.get("weight") == 0:
            raise UnconvertibleError("with `weight: 0` it never fails, where a check would")
        one = self._read_assertion(kind, written != kind, given, test)
        name = re.sub(r"\W+", "_", str(given.get("metric") or written), flags=re.ASCII).strip("_")
        name = name or "metric"
        if kind in JUDGES:
            graders = [self._convert_judge(name, one, place, given, test)]
        elif kind in TRAJECTORIES:
            graders = [_Grader(name, check) for check in TRAJECTORIES[kind](one)]
            if not self._outputs.report_calls:
                self._source.leave(place, "it fails until each target reports its `tool_calls`")
        else:
            check = self._convert_python(one, given) if kind == "python" else CHECKS[kind](one)
            if check.settings.get("type") == "similarity":
                check.settings["model"] = self._choose_model(place, given, test, "embedding")
            graders = [_Grader(name, check)]
        for grader in graders:
            _try_out(one, grader.made)
        taken = [*_TAKEN, "threshold"] if kind in _WITH_THRESHOLD or kind in JUDGES else _TAKEN
        self._source.leave_unknown(place, given, taken)
        return graders

    def _read_assertion(
        self, kind: str, negate: bool, given: dict[str, Any], test: Test
    ) -> Assertion:
        own = [
            test.options.get("transform") or test.options.get("postprocess"),
            given.get("transform"),
        ]
        transforms = [one for one in (self._outputs.transform, *own) if one]
        part = convert_transforms(transforms, calls_tools=self._outputs.calls_tools)
        value, threshold = given.get("value"), given.get("threshold")
        if isinstance(threshold, bool) or not isinstance(threshold, int | float | None):
            raise UnconvertibleError("`threshold` must be a number")

        def filled(part: Any) -> Any:
            is_file = is_reference(part) and kind != "python"
            return (
                self._source.resolve_reference(part)
                if is_file
                else render_nunjucks(part, test.variables)
            )

        value = list(map(filled, value)) if isinstance(value, list) else filled(value)
        return Assertion(
            kind=kind,
            negate=negate,
            value=value,
            threshold=threshold,
            part=part,
            outputs=self._outputs,
        )

    def _convert_python(self, one: Assertion, given: dict[str, Any]) -> Check:
        parsed = set(self._outputs.are_parsed)
        if one.part.is_trimmed or (len(parsed) > 1 and one.part == Remainder()):
            raise one.refused("would be given another output than in promptfoo")
        path = one.part.of or ("json" if True in parsed else None)
        settings = given.get("config"), one.threshold, self._outputs.prompt
        code = write_assertion_code(self._source, str(one.given), *settings)
        return Check({"of": path} if path else {}, None, code)

    def _convert_judge(
        self, name: str, one: Assertion, place: str, given: dict[str, Any], test: Test
    ) -> _Grader:
        own = self._source.resolve_reference(
            given.get("rubricPrompt") or test.options.get("rubricPrompt")
        )
        if given.get("contextTransform") or (
            "factuality" in one.kind and test.options.get("factuality")
        ):
            raise one.refused("has settings by which it would be graded in another way")
        judge = _make_judge(one, test.fields, own and _fill_rubric_prompt(one, own, test.variables))
        if one.threshold or one.kind == "g-eval":
            self._source.leave(place, "a judge says yes or no, so no `threshold` applies")
        return _Grader(name, judge, self._choose_model(place, given, test, "text"))

    def _choose_model(self, place: str, given: dict[str, Any], test: Test, use: str) -> str:
        """`use` is text or embedding."""
        embeds = use == "embedding"
        for named in (given.get("provider"), test.options.get("provider")):
            if as_mapping(named).keys() & {"text", "embedding", "classification", "moderation"}:
                named = as_mapping(named).get(use)
            for entry in read_providers(self._source, named)[:1]:
                is_embedder = bool(re.search(r"embed|similarity|extraction|voyage", str(entry)))
                if named is given.get("provider") or is_embedder == embeds:
                    return self._models.add(entry, place, embeds=embeds)
        usual = _USUAL_EMBEDDER if embeds else _USUAL_GRADER
        if self._first_model and not embeds:
            name = self._models.for_judging(self._first_model)
        else:
            name = self._models.add(usual, place, embeds=embeds)
        job = "embeds" if embeds else "grades"
        self._source.leave(given["type"], f"no provider was named, so the model '{name}' {job}")
        return name

    def _define(self, grader: _Grader, in_use: list[str]) -> str:
        """Cases share a name where it would mean the same. A case can name each only once."""
        made = grader.made
        meaning = (made._replace(value=None), made.value is None, grader.model)
        names = (grader.name + (f"_{n}" if n > 1 else "") for n in count(1))
        name = next(
            one
            for one in names
            if one not in (*in_use, "asked") and self._defined.get(one, meaning) == meaning
        )
        if name in self._defined:
            return name
        self._defined[name] = meaning
        if isinstance(made, JudgeDraft):
            self._prompts[prompt := f"judges/{made.prompt}/prompt.txt"] = made.text
            sees = [f"expect.{name}" if path == VALUE else path for path in made.sees]
            self.judges[name] = {"model": grader.model, "prompt": prompt, "sees": sees}
        elif made.code:
            own = f'case["expect"][{name!r}]'
            code = made.code if made.value is None else made.code.replace(VALUE, own)
            self.checks[name] = {"python": self._module.add(name, code)} | made.settings
        else:
            source = {} if made.value is None else {"from": f"expect.{name}"}
            self.checks[name] = made.settings | source
        return name


def _try_out(one: Assertion, made: Check | JudgeDraft) -> None:
    """So that a wrong value is told now, and not by a run."""
    if isinstance(made, JudgeDraft) or made.code:
        return
    try:
        validate_section(
            CheckSettings, made.settings | ({} if made.value is None else {"from": "expect"})
        )
        if made.value is not None and (parse := RULES[made.settings["type"]].parse):
            parse(made.value)
    except (UnconvertibleError, TypeError, ValueError) as error:
        raise one.refused(f"is not valid: {error}") from None
