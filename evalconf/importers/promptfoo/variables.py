"""A test's variables, as promptfoo has them when it fills in a prompt."""

import re
from base64 import b64encode
from itertools import product
from pathlib import Path
from typing import Any

from evalconf.core.fields import as_list, as_text
from evalconf.formats.files import read_text, reading
from evalconf.importers.promptfoo.nunjucks import printed, rendered
from evalconf.importers.promptfoo.source import (
    MEDIA,
    PromptfooFiles,
    UnconvertibleError,
    is_reference,
    read_any,
)

_NESTED = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LEVELS = 5

Variables = dict[str, Any]


class VariableReader:
    """For one test. `folder` is that of the file that holds it."""

    def __init__(self, source: PromptfooFiles, place: str, folder: Path) -> None:
        self.lacks_some = False
        self._source, self._place, self._folder = source, place, folder

    def combinations(self, levels: list[Any], *, expand: bool) -> list[Variables]:
        """A list of texts, or a pattern of files, makes a test for each. Later levels win."""
        given: Variables = {}
        for part in (part for level in levels for part in as_list(level)):
            try:
                given |= self._mapping(part)
            except UnconvertibleError as cause:
                self._lack(cause)
        choices = [self._choices(value, expand=expand) for value in given.values()]
        names = list(map(str, given))
        return [self._nested(dict(zip(names, values, strict=True))) for values in product(*choices)]

    def _lack(self, cause: object) -> None:
        self.lacks_some = True
        self._source.leave(self._place, cause)

    def _mapping(self, part: Any) -> Variables:
        is_file = isinstance(part, str)
        found = map(read_any, self._source.paths(part, self._folder)) if is_file else [part]
        merged: Variables = {}
        for one in found:
            if not isinstance(one, dict):
                raise UnconvertibleError("`vars` must map names to values")
            merged |= one
        return merged

    def _choices(self, value: Any, *, expand: bool) -> list[Any]:
        if is_reference(value):
            try:
                return list(map(_content, self._source.paths(value)))
            except UnconvertibleError as cause:
                self._lack(cause)
                return [""]
        if expand and isinstance(value, list) and value and isinstance(value[0], str):
            return [one for item in value for one in self._choices(item, expand=False)]
        if isinstance(value, float) and value.is_integer():
            return [int(value)]
        return [value.removesuffix("\n") if isinstance(value, str) else value]

    def _nested(self, variables: Variables) -> Variables:
        """A variable may name others."""

        def other(match: re.Match[str]) -> str:
            return printed(variables[match[1]]) if match[1] in variables else match[0]

        for _ in range(_LEVELS):
            for name, value in variables.items():
                if isinstance(value, str) and name not in _NESTED.findall(value):
                    variables[name] = _NESTED.sub(other, value)
        filled = dict(variables)
        for name, value in variables.items():
            try:
                filled[name] = rendered(value, variables) if isinstance(value, str) else value
            except UnconvertibleError as cause:
                self._lack(f"`{name}` stays as it is written: {cause}")
        return filled


def _content(path: Path) -> str:
    if path.suffix.lower() in MEDIA:
        with reading(path):
            return b64encode(path.read_bytes()).decode()
    return read_text(path).strip() if path.suffix.lower() == ".json" else as_text(read_any(path))
