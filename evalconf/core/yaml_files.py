"""YAML as plain JSON values, with the line of each.

Values are built from the parser's nodes, because YAML's own rules turn the ids `0123456` and
`1234e56` into numbers, and let aliases expand without limit.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evalconf.core import limits
from evalconf.core.errors import InputError
from evalconf.core.files import read_text, refuse_conflicts, shown_path
from evalconf.core.json_files import storable_integer
from evalconf.core.text import excerpt, join_surrogates

Keys = tuple[str | int, ...]
# Whether the value at these keys is a name, which stays as it is written: `id: 1.10`.
IsName = Callable[[Keys], bool]

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_DECIMAL = re.compile(
    r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]{1,3})?|[1-9][eE][-+]?[0-9]{1,2})"
)
# Text that was copied from a web page has these for spaces, and YAML takes them for letters.
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w.-]+:)?\xa0", re.MULTILINE)
_NO_BREAK_CAUSE = "a no-break space stands where YAML needs a plain one; type it again"
_COLON = re.compile(r"\s*:")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SHORT_CHARACTERS = 50_000


class YamlFile(Struct):
    """A YAML file's value, with the line and place of each part of it."""

    path: Path
    text: str
    value: Any = None
    lines: dict[Keys, int] = {}
    spans: dict[Keys, tuple[int, int]] = {}  # of scalars, in `text`
    starts: dict[Keys, int] = {}  # of mappings

    def line(self, keys: Keys) -> int:
        """The line of a value, or of its nearest parent that is in the file."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return self.lines.get(keys, 1)


def read_yaml(path: Path, is_name: IsName | None = None) -> YamlFile:
    return parse_yaml(read_text(path, limits.YAML_BYTES), path, is_name)


def parse_yaml(text: str, path: Path, is_name: IsName | None = None) -> YamlFile:
    """Parse YAML into plain JSON values. `path` names the text in errors."""
    file = YamlFile(path, text)
    refuse_conflicts(file.text, path)
    try:
        root = _compose_short(text) if len(text) < _SHORT_CHARACTERS else _compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = error.problem
        if "depth" in str(cause):
            cause = f"nested deeper than the limit of {limits.NESTING}"
        elif space := _NO_BREAK_SPACE.search(text, 0, mark.index):
            cause = f"{cause}; on line {text.count(chr(10), 0, space.end()) + 1}, {_NO_BREAK_CAUSE}"
        elif text.startswith("\t", mark.index):
            cause = "a tab stands where YAML needs spaces"
        elif error.context and error.context_mark:
            cause = f"{cause}, {error.context} from line {error.context_mark.line + 1}"
        raise InputError(f"{shown_path(path)}:{mark.line + 1}: not valid YAML: {cause}") from None
    except YAMLError as error:
        line = file.text.count("\n", 0, getattr(error, "position", 0)) + 1
        cause = str(error).splitlines()[0]
        raise InputError(f"{shown_path(path)}:{line}: not valid YAML: {cause}") from None
    if root is not None:
        file.value = _Builder(file, is_name).build_checked(root)
    return file


def _compose(text: str) -> Node | None:
    parser = YAML(typ="safe", pure=True)
    parser.max_depth = limits.NESTING
    root: Node | None = parser.compose(text)
    return root


# Parsing is most of loading a project, which the API does for each call. Nodes are only read,
# and only in this module: each caller gets values of its own.
_compose_short = lru_cache(maxsize=64)(_compose)


def dump_yaml(value: Any) -> str:
    """Block-style YAML, with keys in the order given."""
    writer = YAML(typ="rt")
    writer.width = 4096
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.representer.ignore_aliases = lambda _: True
    text = StringIO()
    writer.dump(value, text)
    return text.getvalue()


class _Builder:
    def __init__(self, file: YamlFile, is_name: IsName | None) -> None:
        self.file, self.is_name = file, is_name
        self.sizes: dict[int, tuple[int, int]] = {}

    def build_checked(self, root: Node) -> Any:
        values, characters = self._measure_expanded(root, 0)
        if values - len(self.sizes) > limits.YAML_ALIAS_VALUES:
            limit = f"{limits.YAML_ALIAS_VALUES:,} values"
        elif characters > limits.YAML_ALIAS_CHARACTERS:
            limit = f"{limits.YAML_ALIAS_CHARACTERS // limits.MIB} MiB of text"
        else:
            return self._build(root, ())
        raise self._error(root, f"aliases expand to over the limit of {limit}")

    def _error(self, node: Node, cause: str) -> InputError:
        return InputError(f"{shown_path(self.file.path)}:{node.start_mark.line + 1}: {cause}")

    def _measure_expanded(self, node: Node, depth: int) -> tuple[int, int]:
        """How many values and characters a node has, once its aliases are written out."""
        if depth > limits.NESTING:
            raise self._error(node, "an alias refers to itself, or is nested too deeply")
        if isinstance(node, ScalarNode):
            self.sizes[id(node)] = 1, len(node.value)
        elif id(node) not in self.sizes:
            children = node.value if isinstance(node, SequenceNode) else chain(*node.value)
            sizes = [self._measure_expanded(child, depth + 1) for child in children]
            self.sizes[id(node)] = 1 + sum(n for n, _ in sizes), sum(n for _, n in sizes)
        return self.sizes[id(node)]

    def _build(self, node: Node, keys: Keys) -> Any:
        if len(keys) > limits.NESTING:
            raise self._error(node, f"nested deeper than the limit of {limits.NESTING}")
        self.file.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self._build(item, (*keys, at)) for at, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            self.file.starts[keys] = node.start_mark.index
            return self._build_mapping(node, keys)
        assert isinstance(node, ScalarNode)
        self._refuse_no_break_space(node)
        self.file.spans[keys] = (node.start_mark.index, node.end_mark.index)
        value = _read_scalar(node)
        if self.is_name and keys and node.value and not isinstance(value, str):
            return node.value if self.is_name(tuple(k for k in keys if k != "<<")) else value
        return value

    def _refuse_no_break_space(self, node: ScalarNode) -> None:
        """One that indents a key, or follows its colon, would silently give another structure."""
        if "\xa0" in node.value and not node.style:
            line_start = node.start_mark.index - node.start_mark.column
            if _NO_BREAK_SPACE.match(self.file.text, line_start):
                raise self._error(node, _NO_BREAK_CAUSE)

    def _lacks_colon(self, key: Node, value: Node) -> bool:
        """In `{says: 45,90 euros}`, YAML takes `90 euros` for a key."""
        is_empty = isinstance(value, ScalarNode) and not (value.value or value.style)
        return is_empty and not _COLON.match(self.file.text, key.end_mark.index)

    def _build_mapping(self, node: MappingNode, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[Node] = []
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be text; quote a value that starts with '{{'")
            self._refuse_no_break_space(key)
            name = join_surrogates(key.value)
            if node.flow_style and self._lacks_colon(key, value):
                advice = "put a space after a key's colon, and quote a text that has a comma"
                raise self._error(key, f"'{excerpt(name)}' is a key with no value; {advice}")
            if name == "<<" and not key.style:
                merged += value.value if isinstance(value, SequenceNode) else [value]
            elif name in own:
                raise self._error(key, f"the key '{name}' is given twice")
            else:
                self.file.lines.setdefault((*keys, name), key.start_mark.line + 1)
                own[name] = self._build(value, (*keys, name))
        for parent in merged:
            if not isinstance(parent, MappingNode):
                raise self._error(parent, "'<<' can only merge a mapping")
            own = {**self._build_mapping(parent, (*keys, "<<")), **own}
        return own


def _read_scalar(node: ScalarNode) -> Any:
    text: str = node.value
    if node.style or str(node.tag).endswith(":str"):
        # Escapes such as "\ud83d\ude00" arrive as two halves of one character.
        return join_surrogates(text)
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return storable_integer(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
