"""Writing a judge into the project, for a usual question or for one's own."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from msgspec import Struct

from evalconf.core.errors import InputError
from evalconf.core.fields import lookup
from evalconf.core.files import read_text, shown_path, write_atomically
from evalconf.project.cases import has_cases
from evalconf.project.editing import add_entry
from evalconf.project.labels import judge_folder
from evalconf.project.loading import Project, find_name_mistakes
from evalconf.project.overlap import (
    EVIDENCE_FIELDS,
    REFERENCE_FIELDS,
    REQUEST_FIELDS,
    find_request_field,
    first_cases,
)
from evalconf.project.pins import default_target


class NewJudge(Struct, frozen=True):
    """What `judge new` has written into the project."""

    name: str
    question: str
    sees: list[str]
    model: str
    prompt: Path


def create_judge(
    project: Project,
    name: str,
    *,
    like: str | None,
    question: str | None,
    model: str | None,
    suite: str | None,
    sees: Sequence[str],
) -> NewJudge:
    """Add a judge that asks `question`, or else the usual question that `like` names.

    Without `sees`, the fields are those that the suite's cases seem to have for the purpose.
    """
    if name in project.config.judges or name in project.config.checks:
        raise InputError(f"'{name}' already names a judge or a check", hint="choose another name")
    for mistake in find_name_mistakes({"judges": {name: {}}}):
        raise InputError(mistake.cause)
    if model is None and len(project.config.models) != 1:
        raise InputError(
            "the judge needs a model",
            hint=f"pass --model {' or '.join(project.config.models) or 'openai/gpt-5.4-mini'}",
        )
    model = model or project.pick("models", None)
    known = {one.name: key for key, one in project.config.models.items()}
    is_new_model = "/" in model and model not in known
    model_key = f"{name}-model" if is_new_model else project.pick("models", known.get(model, model))
    fields = list(sees) or _choose_fields(like, suite, project)
    text = usual_prompt(like, fields) if like else _own_prompt(question or "", fields)
    prompt = judge_folder(project, name) / "prompt.txt"
    if prompt.exists() and read_text(prompt) != text:
        raise InputError(
            f"{shown_path(prompt)} exists already", hint="move it, or choose another name"
        )
    write_atomically(prompt, text)
    if is_new_model and model_key not in project.config.models:
        project = add_entry(project, "models", model_key, {"name": model})
    question = text.split("\n\n")[1]
    settings = {"question": question, "model": model_key, "prompt": project.relative(prompt)}
    add_entry(project, "judges", name, settings | {"sees": fields})
    return NewJudge(name=name, question=question, sees=fields, model=model_key, prompt=prompt)


def usual_prompt(like: str, fields: Sequence[str]) -> str:
    """The prompt for one of the usual questions, for a judge that is shown these fields."""
    return _template(like).substitute(material=_tags(fields))


def _own_prompt(question: str, fields: Sequence[str]) -> str:
    given = f", and what the assistant was given is in {_tags(fields)}" if fields else ""
    material = f"The reply is in <output>{given}."
    return _template("own").substitute(question=" ".join(question.split()), material=material)


def _template(name: str) -> Template:
    return Template(files(__package__).joinpath("usual", f"{name}.txt").read_text("utf-8"))


def _tags(fields: Sequence[str]) -> str:
    return " and ".join(f"<{path}>" for path in fields)


def _suite_with_cases(project: Project, suite: str | None) -> str | None:
    suites = [project.pick("suites", suite)] if suite else project.config.suites
    return next((one for one in suites if has_cases(project, one)), None)


def _choose_fields(like: str | None, suite: str | None, project: Project) -> list[str]:
    suite = _suite_with_cases(project, suite)
    cases = first_cases(project, suite) if suite else []

    def first_in_use(paths: Sequence[str]) -> str | None:
        return next((p for p in paths if any(lookup(c.fields, p) for c in cases)), None)

    if like == "grounded":
        return [first_in_use(EVIDENCE_FIELDS) or "retrieved"]
    request = find_request_field(project, cases)
    if like is None:
        target = project.config.targets.get(default_target(project, suite) or "") if suite else None
        evidence = "retrieved" if target and target.retrieve else first_in_use(EVIDENCE_FIELDS)
        return [field for field in (request, evidence) if field]
    if like == "correct":
        return [*filter(None, [request]), first_in_use(REFERENCE_FIELDS) or REFERENCE_FIELDS[0]]
    return [request or REQUEST_FIELDS[0]]
