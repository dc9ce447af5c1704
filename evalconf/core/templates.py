"""Sandboxed, strict Jinja. A case's text is only ever a value here, never a template.

Jinja is imported with the first template, as a project that tests its own application has none.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from evalconf.core.case import ANSWERS, OTHER_BYTES, Fields
from evalconf.core.errors import InputError, UndecidedError

if TYPE_CHECKING:
    from jinja2 import Environment, Undefined

Fill = Callable[[Fields], Any]


class RenderError(UndecidedError):
    """A template could not be filled in for one case."""


# Also where a filter or `~` makes a text of one, it is JSON and not what Python would print.
class _List(list[Any]):
    def __str__(self) -> str:
        return _print_value(self)  # type: ignore[no-any-return]


class _Dict(dict[str, Any]):
    def __str__(self) -> str:
        return _print_value(self)  # type: ignore[no-any-return]


class _Null:
    """A null, which is written as nothing, like an empty cell."""

    def __str__(self) -> str:
        return ""

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is None or other is self

    def __hash__(self) -> int:
        return hash(None)


_NULL = _Null()


def _printable(value: Any) -> Any:
    if value is None:
        return _NULL
    if isinstance(value, dict):
        return _Dict({key: _printable(inner) for key, inner in value.items()})
    return _List(map(_printable, value)) if isinstance(value, list) else value


def _print_value(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_as_json)
    return "" if value is None else value


def _as_json(value: Any) -> str | None:
    return None if value is _NULL else str(value)


def _null_as_json(value: Any) -> None:
    if value is not _NULL:
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


@cache
def _make_environment() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class FieldsFirst(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            # `order.items` should be the case's field, not the dict's method.
            if isinstance(obj, dict) and attribute in obj:
                return obj[attribute]
            return super().getattr(None if obj is _NULL else obj, attribute)

    made = FieldsFirst(undefined=StrictUndefined, autoescape=False, finalize=_print_value)
    made.policies["json.dumps_kwargs"] = {
        "sort_keys": True,
        "ensure_ascii": False,
        "default": _null_as_json,
    }
    made.tests["none"] = lambda value: value is None or value is _NULL
    return made


@cache
def no_file(name: str) -> "Undefined":
    """A case's file that is null. A template may ask whether it is there, but not print it."""
    from jinja2 import Undefined

    class NoFile(Undefined):
        __str__ = Undefined._fail_with_undefined_error

    return NoFile(name=name)


class Template:
    """A user's Jinja template. `place` names it in errors."""

    def __init__(self, source: str, place: str, *, is_file: bool = False) -> None:
        from jinja2 import TemplateSyntaxError, nodes

        self.place = place
        loads_a_file = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
        try:
            tree = _make_environment().parse(source)
            if other := next(filter(None, map(tree.find, loads_a_file)), None):
                cause = "a template cannot load another file, which the lock would not pin"
                raise TemplateSyntaxError(cause, other.lineno)
            self._tree = tree
            self._compiled = _make_environment().from_string(tree)
        except TemplateSyntaxError as error:
            line = f":{error.lineno}" if is_file else ""
            raise InputError(f"{place}{line}: not a valid template: {error.message}") from None
        except (RecursionError, SyntaxError, ValueError):  # Python's own limits
            cause = "it is nested too deeply, or holds too long a number"
            raise InputError(f"{place}: not a valid template: {cause}") from None
        self._compiled.name = place
        self._used = {one.name for one in tree.find_all(nodes.Name)}
        # As a ChainMap, which Jinja makes it, this is slow to copy for each case.
        self._compiled.globals = dict(self._compiled.globals)

    @property
    def names(self) -> set[str]:
        """The variables that it needs to be given."""
        from jinja2.meta import find_undeclared_variables

        return find_undeclared_variables(self._tree)

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            own = {name: _printable(values[name]) for name in self._used if name in values}
            text = self._compiled.render(own)
        except Exception as error:
            fields = ", ".join(values)
            raise RenderError(f"{self.place}: {error} (the case has: {fields})") from None
        if OTHER_BYTES in text:
            cause = "it writes out binary data that is no PNG, JPEG, GIF or WebP picture"
            raise RenderError(f"{self.place}: {cause}")
        return text


def compile_case_template(source: str, place: str, *, is_file: bool = False) -> Template:
    """A template whose text the thing under test is sent. It may not use the answer."""
    template = Template(source, place, is_file=is_file)
    for name in ANSWERS:
        if name in source and name in template.names:
            raise InputError(
                f"{place}: uses `{name}`, which may hold the answer, so no target is given it",
                hint="move what the target should see to another field of the case",
            )
    return template


def make_filler(value: Any, of_text: Callable[[str], Fill]) -> Fill:
    """A function that fills in a structure whose texts are templates.

    Each is filled in alone, so that none can break the structure.
    """
    if isinstance(value, dict):
        by_key = {key: make_filler(one, of_text) for key, one in value.items()}
        return lambda case: {key: fill(case) for key, fill in by_key.items()}
    if isinstance(value, list):
        items = [make_filler(one, of_text) for one in value]
        return lambda case: [fill(case) for fill in items]
    return of_text(value) if isinstance(value, str) else lambda _: value
