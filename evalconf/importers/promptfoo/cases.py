"""promptfoo's tests as the inputs of cases, and the prompts fitted to those."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from msgspec import Struct

from evalconf.core.fields import as_list, as_text
from evalconf.importers.promptfoo.javascript import added_variables
from evalconf.importers.promptfoo.nunjucks import LOADED, RENAMED, printed, printing_alike, rendered
from evalconf.importers.promptfoo.prompts import PromptDraft, messages_of
from evalconf.importers.promptfoo.source import PromptfooFiles, UnconvertibleError, mapping
from evalconf.importers.promptfoo.tests import READ_FROM
from evalconf.importers.promptfoo.variables import VariableReader, Variables

_TEST_KEYS = (
    "vars",
    "assert",
    "description",
    "metadata",
    "options",
    "threshold",
    "assertScoringFunction",
)
_OPTIONS = (
    *("disableVarExpansion", "disableDefaultAsserts", "provider", "prefix", "suffix"),
    *("transform", "postprocess", "transformVars", "rubricPrompt"),
)
_OBSTACLES = {
    "provider": "the test has a `provider` of its own",
    "providerOutput": "the test brings its own `providerOutput`",
}


class Test(Struct):
    """One test with one choice of its variables."""

    place: str
    variables: Variables  # under promptfoo's names
    fields: dict[str, Any]
    options: dict[str, Any]
    assertions: list[tuple[str, Any]]
    obstacle: str | None = None  # why none of its assertions would mean the same
    scored_by: str | None = None  # why it could pass though an assertion failed
    asked: str = ""  # what a judge is told of the request


def tests_of(
    source: PromptfooFiles, default: dict[str, Any], place: str, given: dict[str, Any]
) -> Iterator[Test]:
    for at, one in (("defaultTest", default), (place, given)):
        source.leave_unknown(at, one, (*_TEST_KEYS, READ_FROM))
        source.leave_unknown(f"{at}.options", mapping(one.get("options")), _OPTIONS)
    options = mapping(default.get("options")) | mapping(given.get("options"))
    levels = [("defaultTest", default)] * (not options.get("disableDefaultAsserts"))
    assertions = [
        (f"{at}.assert[{number}]", one)
        for at, test in [*levels, (place, given)]
        for number, one in enumerate(as_list(source.resolved(test.get("assert"))))
    ]
    if not assertions:
        source.leave(place, "has no assertion, so its case will be `na`")
    merged = default | given
    obstacle = next((why for key, why in _OBSTACLES.items() if merged.get(key)), None)
    scored_by = _scored_by(merged, [one for _, one in assertions])
    own = [default.get("vars"), given.get("vars")]
    try:
        own += [added_variables(options["transformVars"])] if options.get("transformVars") else []
    except UnconvertibleError as cause:
        source.leave(place, cause)
        obstacle = "the test has a `transformVars`"
    reader = VariableReader(source, place, given.get(READ_FROM) or source.folder)
    choices = reader.combinations(own, expand=not options.get("disableVarExpansion"))
    obstacle = obstacle or ("a variable could not be read" if reader.lacks_some else None)
    metadata = mapping(default.get("metadata")) | mapping(given.get("metadata"))
    for variables in choices:
        for name in variables.keys() & RENAMED:
            source.leave("vars", f"`{name}` is reserved, so it is now {RENAMED[name]}")
        about = {"note": given.get("description"), "metadata": metadata}
        fields = {key: value for key, value in about.items() if value}
        fields |= {RENAMED.get(name, name): value for name, value in variables.items()}
        yield Test(place, variables, fields, options, assertions, obstacle, scored_by)


def _scored_by(test: dict[str, Any], assertions: list[Any]) -> str | None:
    if test.get("assertScoringFunction"):
        return "an `assertScoringFunction` decides whether the test passes"
    if not (threshold := test.get("threshold")):
        return None
    kinds = [str(mapping(one).get("type")).removeprefix("not-") for one in assertions]
    is_yes_or_no = all(
        k.startswith(("equals", "contains", "icontains", "regex", "is-")) for k in kinds
    )
    with suppress(TypeError, ValueError):
        if is_yes_or_no and (float(threshold) == 1 or (len(kinds) == 1 and float(threshold) < 1)):
            return None
    return "the test passes by a `threshold` on the mean score, and not by each assertion"


def fitted(
    source: PromptfooFiles, prompts: list[PromptDraft], tests: list[Test]
) -> list[PromptDraft]:
    """The prompts that these tests can fill in. The tests get the fields that those need."""
    done = []
    for number, prompt in enumerate(prompts, 1):
        try:
            done.append(_scripted(prompt, f"turns_{number}", tests) if prompt.script else prompt)
        except UnconvertibleError as cause:
            source.leave(f"the prompt {prompt.label}", cause)
    done = _with_affixes(source, done, tests)
    for test in tests:
        test.asked = _asked(done, test)
    fill_in(source, {name for prompt in done for name in prompt.variables}, tests)
    alike = partial(printing_alike, cases=[test.fields for test in tests])
    return [prompt.rewritten(alike) for prompt in done]


def fill_in(source: PromptfooFiles, names: Iterable[str], tests: list[Test]) -> None:
    """promptfoo leaves a missing variable blank, where a template here would fail."""
    stored = {str(test.options.get("storeOutputAs")) for test in tests}
    for name in sorted(names):
        for test in tests:
            if name in test.fields:
                continue
            if name in stored and test.options.get("storeOutputAs") != name:
                test.obstacle = f"`{name}` is the output of another test"
            test.fields[name] = ""
            try:
                test.fields[name] = orjson.loads(test.fields[name.removesuffix(LOADED)])
            except (KeyError, orjson.JSONDecodeError):
                source.leave(test.place, f"has no value for `{name}`, which stays blank")


def _scripted(prompt: PromptDraft, field: str, tests: list[Test]) -> PromptDraft:
    built = [messages_of(rendered(prompt.script, test.variables)) for test in tests]
    for *before, last in built:
        if last["role"] != "user" or not isinstance(last["content"], str) or not before:
            raise UnconvertibleError("it must give messages as JSON, and end with a user's text")
    for test, (*before, last) in zip(tests, built, strict=True):
        test.fields[field] = {"before": before, "last": last["content"]}
    asks = [{"role": "user", "content": f"{{{{ {field}.last }}}}"}]
    return PromptDraft(prompt.label, asks, {field}, history=f"{field}.before")


def _with_affixes(
    source: PromptfooFiles, prompts: list[PromptDraft], tests: list[Test]
) -> list[PromptDraft]:
    affixed = [test for test in tests if test.options.get("prefix") or test.options.get("suffix")]
    if not affixed:
        return prompts
    for test in tests:
        for side in ("prefix", "suffix"):
            test.fields[f"prompt_{side}"] = ""
            try:
                text = printed(test.options.get(side))
                test.fields[f"prompt_{side}"] = rendered(text, test.variables)
            except UnconvertibleError as cause:
                test.obstacle = str(cause)
    if any(prompt.text is None or prompt.history for prompt in prompts):
        for test in affixed:
            test.obstacle = "a `prefix` or `suffix` cannot be put around messages"
        return prompts
    around = "{{ prompt_prefix }}", "{{ prompt_suffix }}"
    return [one._replace(messages=messages_of(str(one.text).join(around))) for one in prompts]


def _asked(prompts: list[PromptDraft], test: Test) -> str:
    """The request where all targets get the same, and else the variables that they are given."""
    if isinstance(query := test.variables.get("query"), str) and "context" in test.variables:
        return query
    with suppress(UnconvertibleError):
        if len(prompts) == 1 and prompts[0].text:
            return str(rendered(prompts[0].text, test.fields))
    used = {name for prompt in prompts for name in prompt.variables}
    return "\n".join(f"{k}: {as_text(v)}" for k, v in test.fields.items() if k in used)
