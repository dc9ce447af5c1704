"""Python and `exec` providers and Python assertions, as functions that call them where they are."""

import builtins
import keyword
import re
import shlex
from importlib.resources import files
from pprint import pformat
from textwrap import dedent, indent
from typing import Any

from evalconf.formats.files import read_text
from evalconf.importers.promptfoo.prompts import PromptDraft
from evalconf.importers.promptfoo.providers import ProviderEntry
from evalconf.importers.promptfoo.source import (
    FOLDER,
    PromptfooFiles,
    UnconvertibleError,
    is_reference,
    mapping,
)

_PYTHON_FILE = re.compile(r"(?:file://|python:)?(.+\.py)(?::([\w.]+))?")
_ONLY_IN_PROMPTFOO = re.compile(
    r"""context(?:\[|\.get\()\s*['"](prompt|provider|providerResponse|logProbs|trace)['"]"""
)
_TAKEN_NAMES = {"json", "math", "adapters", "Path", "PROMPTFOO", *dir(builtins)}
_HEAD = '''\
"""The {name} that came from promptfoo. They are yours to change."""

import json
import math
from pathlib import Path

import promptfoo_adapters as adapters

PROMPTFOO = (Path(__file__).resolve().parent / {way_back!r}).resolve()  # its project's folder
'''


class Module:
    """A Python file of the new project."""

    def __init__(self, source: PromptfooFiles, name: str) -> None:
        self._path = f"{FOLDER}/{name}.py"
        self._head = _HEAD.format(name=name, way_back=source.way_back.as_posix())
        self._functions: dict[str, str] = {}

    def add(self, name: str, code: str) -> str:
        """`code` defines a function called NAME. Gives the reference to it."""
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        word = word if word.isidentifier() else f"_{word}"
        while word in self._functions or word in _TAKEN_NAMES or keyword.iskeyword(word):
            word += "_"
        self._functions[word] = code.replace("NAME", word, 1)
        return f"{self._path}:{word}"

    @property
    def files(self) -> dict[str, str]:
        if not self._functions:
            return {}
        return {
            self._path: "\n\n".join([self._head, *self._functions.values()]),
            f"{FOLDER}/promptfoo_adapters.py": files(__package__)
            .joinpath("adapters.py")
            .read_text("utf-8"),
        }


def is_program(entry: ProviderEntry) -> bool:
    name = str(entry.get("id"))
    return name == "echo" or name.startswith("exec:") or bool(_PYTHON_FILE.fullmatch(name))


def provider_code(
    source: PromptfooFiles, entry: ProviderEntry, place: str, prompt: PromptDraft
) -> tuple[str, bool]:
    """A target's function, and whether it seems to report its tool calls."""
    name, config = str(entry["id"]), mapping(entry.get("config"))
    lines = [f"prompt = {prompt_code(prompt)}"]
    if name == "echo":
        return function_code("def NAME(case)", *lines, "return prompt"), False
    if "pythonExecutable" in config:
        source.leave(place, "`pythonExecutable` has no counterpart: evalconf's Python runs it")
    config = source.without_keys(place, source.resolved_within(config))
    if "{{" in str(config):
        source.leave(place, "templates in a program's `config` are passed on as they are written")
    lines.append(f"options = {literal({'id': name, 'config': config})}")
    given = "prompt, options, adapters.context(case)"
    if name.startswith("exec:"):
        try:
            command = shlex.split(name.removeprefix("exec:").replace("\\", "\\\\"))
        except ValueError as error:
            raise UnconvertibleError(f"the command cannot be read: {error}") from None
        run = f"return adapters.execute({command!r}, PROMPTFOO, {given})"
        return function_code("def NAME(case)", *lines, run), False
    loaded, function, text = _loaded(source, name, "call_api")
    is_async = bool(re.search(rf"\basync\s+def\s+{function.rpartition('.')[2]}\b", text))
    lines += [f"call = {loaded}", f"return adapters.reply({'await ' * is_async}call({given}))"]
    code = function_code(f"{'async ' * is_async}def NAME(case)", *lines)
    return code, bool(re.search(r"""['"](tool_calls|toolCalls)['"]\s*[:\]]""", text))


def assertion_code(
    source: PromptfooFiles,
    value: str,
    config: Any,
    threshold: float | None,
    prompt: PromptDraft | None,
) -> str:
    if is_reference(value) or re.fullmatch(r"\S+\.py(:[\w.]+)?", value):
        loaded, _, text = _loaded(source, value, "get_assert")
        first = f"assertion = {loaded}"
    else:
        text = dedent(value) if "\n" in value else f"return {value}"
        first = function_code("def assertion(output, context)", text.rstrip())
    own = f", config={literal(config)}" if config else ""
    for used in set(_ONLY_IN_PROMPTFOO.findall(text)):
        if used != "prompt" or prompt is None:
            raise UnconvertibleError(
                f"it reads `{used}` of its context, which a check is not given"
            )
        own += f", prompt={prompt_code(prompt)}"
    called = f"returned = assertion(adapters.seen(output, case), adapters.context(case{own}))"
    decided = f"return adapters.verdict(returned{f', {threshold!r}' * bool(threshold)})"
    code = check_code(first, called, decided)
    try:
        compile(code, "the assertion", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UnconvertibleError(f"it is not valid Python: {error.args[0]}") from None
    return code


def check_code(*lines: str) -> str:
    return function_code("def NAME(output, case)", *lines)


def _loaded(source: PromptfooFiles, reference: str, usual: str) -> tuple[str, str, str]:
    """The code that loads a function, its name, and the text of its file."""
    if not (named := _PYTHON_FILE.fullmatch(reference)):
        raise UnconvertibleError(f"{reference} is no Python file")
    file, function = named[1], named[2] or usual
    if not (source.folder / file).is_file():
        raise UnconvertibleError(f"there is no file {file}")
    loaded = f"adapters.load(PROMPTFOO / {file!r}, {function!r})"
    return loaded, function, read_text(source.folder / file)


def prompt_code(prompt: PromptDraft) -> str:
    template = prompt.messages if prompt.text is None else prompt.text
    return f"adapters.prompt({literal(template)}, case)"


def function_code(signature: str, *lines: str) -> str:
    return f"{signature}:\n" + indent("\n".join(lines), "    ") + "\n"


def literal(value: Any) -> str:
    return repr(value) if isinstance(value, str) else pformat(value, width=88, sort_dicts=False)
