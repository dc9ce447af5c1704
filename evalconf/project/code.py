"""The identity of a piece of users' code: its own file, and the project's modules that it imports.

The lock, the cache, baselines, calibrations and approvals all take their hashes from here.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from os.path import isdir, isfile, normpath
from pathlib import Path
from typing import Any, NamedTuple

from evalconf.core.environment import is_users
from evalconf.core.files import guard_read, read_text
from evalconf.core.hashing import digest
from evalconf.core.values import split_reference

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError)  # loading it will say what is wrong

# Patterns, since parsing is slow, and fails on a file that is in the middle of an edit.
_COMMENT_OR_STRING = (
    r"#.*"
    r"|'''(?s:\\.|[^\\])*?'''|'(?:\\.|[^'\\\n])*'"
    r'|"""(?s:\\.|[^\\])*?"""|"(?:\\.|[^"\\\n])*"'
)
_IMPORT = r"(?m)(?:^|[;:])[ \t]*(?:from\b[ \t]*(\.*)([\w.]*)[ \t]+)?import\b[ \t]*(\([^)]*|[^;\n]*)"
_IMPORTS_BY_NAME = r"\b(import_module|__import__|run_module)\b"
_LOADS_BY_PATH = r"\b(__file__|sys\.path|spec_from_file_location|run_path|exec)\b"
_MODULE_NAME = re.compile(r"(\.*)(\w+(?:\.\w+)*)(\.(?:\{.*|%s)?)?")
_PATH = re.compile(r"[\w .@+/-]{1,200}")
_PARENTS_ON_PATH = 3
_SCRIPT_ENDINGS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SCRIPT_IMPORT = r"""\b(?:from|import|require)[\s(]*["'](\.\.?/[^"'\n]+)["']"""


class Identity:
    """The hashes of the function or class that `file.py:name` names."""

    def __init__(self, root: Path, reference: str) -> None:
        file, self._name = split_reference(reference)
        self._root, self._path = root, root / file
        self._source = read_text(self._path)

    @property
    def file_hash(self) -> str:
        return digest(self._source)

    @cached_property
    def imports(self) -> list[Path]:
        """The project's modules that its file imports, directly or not."""
        return sorted(with_imports(self._root, [self._path])[1:])

    @property
    def import_hashes(self) -> dict[Path, str]:
        """A hash for each imported module, which comments and layout do not move."""
        return {path: _syntax_hash(_module_text(path)) for path in self.imports}

    @property
    def meaning(self) -> str:
        """All its code, less comments, docstrings, layout and definitions that it cannot reach."""
        return _hash_meaning((self._source, *map(_module_text, self.imports)), self._name)


def _module_text(path: Path) -> str:
    """A module may declare any encoding, and only a change in it matters here."""
    with guard_read(path):
        return path.read_text(encoding="utf-8-sig", errors="backslashreplace")


@lru_cache(maxsize=2048)
def _syntax_hash(source: str) -> str:
    try:
        return digest(_dump_node(ast.parse(source)))
    except _UNPARSABLE:
        return digest(source)


def _dump_node(node: Any) -> str:
    """Unlike `ast.dump`, it leaves out the empty fields that each new Python adds."""
    if isinstance(node, list):
        return f"[{','.join(map(_dump_node, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={_dump_node(value)}"
        for name, value in ast.iter_fields(node)
        if value is not None and value != []
    )
    return f"{type(node).__name__}({','.join(fields)})"


@lru_cache(maxsize=64)
def _hash_meaning(sources: tuple[str, ...], name: str) -> str:
    try:
        body = [node for source in sources for node in _without_docstrings(source).body]
    except _UNPARSABLE:
        return "\n".join(sources)
    # A decorator may register its function somewhere, so such a definition always counts.
    unreached = {n for n in body if isinstance(n, _DEFINITIONS) and not n.decorator_list}
    reached: set[ast.AST] = {node for node in body if node not in unreached}
    named, words = {name}, _variables
    if len(sources) > 1:
        named, words = {name, "__getattr__"}, _all_words
    while True:
        named |= {word for node in reached for word in words(node)}
        if not (reached := {node for node in unreached if node.name in named}):
            break
        unreached -= reached
    if named & {"globals", "getattr", "eval", "vars"}:  # these can reach anything
        unreached = set()
    return "\n".join(ast.unparse(node) for node in body if node not in unreached)


def _without_docstrings(source: str) -> ast.Module:
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return module


def _variables(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def _all_words(node: ast.AST) -> set[str]:
    """One file also reaches into another by an attribute, an import or a name in a string."""
    return set(re.findall(r"\w+", ast.unparse(node)))


class _Mentions(NamedTuple):
    """What a file's text says that it loads."""

    modules: list[tuple[int, list[str]]]  # for each name, its leading dots and its parts
    paths: list[str]  # texts that may name a Python file, or a folder to find one in
    extends_path: bool


def with_imports(root: Path, files: Iterable[Path]) -> list[Path]:
    """The files, then all that they import from the project, directly or not."""
    found = list(dict.fromkeys(Path(normpath(file)) for file in files))
    folders = dict.fromkeys(_list_usual_folders(root, found))
    known, tried = set(found), set[tuple[str, ...]]()
    searched = 0
    while searched < len(folders):  # a file may add a folder in which an earlier one finds more
        searched = len(folders)
        for file in found:  # it grows as it is walked
            mentions = _find_mentions(_text(file))
            folders |= dict.fromkeys(_find_added_folders(root, file, mentions))
            by_path = [path for text in mentions.paths for path in _files_named(text, folders)]
            folders |= dict.fromkeys(path.parent for path in by_path)  # for their neighbours
            for path in (*_find_imported(file, mentions, list(folders), tried), *by_path):
                if path not in known and is_users(str(path)):
                    found.append(path)
                    known.add(path)
    return found


def find_program_files(root: Path, command: Iterable[str]) -> list[Path]:
    """The project's files that a command names, and what those in Python or JavaScript import."""
    words = [word for word in command if not Path(word).is_absolute()]
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m"]
    words += [f"{module}{end}" for module in modules for end in (".py", "/__main__.py")]
    named = (normpath(root / word) for word in words)
    found = list(dict.fromkeys(map(Path, filter(is_users, filter(isfile, named)))))
    for file in found:  # it grows as it is walked
        script = _text(file) if file.suffix in _SCRIPT_ENDINGS else ""
        for name in re.findall(_SCRIPT_IMPORT, script):
            stem = normpath(file.parent / name).removesuffix(".js")  # TypeScript's name for .ts
            ends = ("", *_SCRIPT_ENDINGS, "/index.js", "/index.ts")
            paths = map(Path, filter(isfile, (stem + end for end in ends)))
            found += [path for path in paths if path not in found]
    imported = with_imports(root, [file for file in found if file.suffix == ".py"])
    return list(dict.fromkeys([*found, *imported]))


def _list_usual_folders(root: Path, files: list[Path]) -> Iterator[Path]:
    """Where the loader looks, and the package around the project, which may be installed."""
    for file in files:
        yield (top := file.parent)
        while (top / "__init__.py").exists() and top != top.parent:
            top = top.parent
        yield top
    package = next(
        (one for one in (root, *root.parents) if (one / "pyproject.toml").exists()), root
    )
    yield from (root / "src", root, package / "src", package)
    for folder in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        yield Path(normpath(Path(folder).absolute()))


def _find_added_folders(root: Path, file: Path, mentions: _Mentions) -> Iterator[Path]:
    """Those that it may put on `sys.path`, or join to the name of a file."""
    if not (mentions.extends_path or any(text.endswith(".py") for text in mentions.paths)):
        return
    bases = file.parents[: _PARENTS_ON_PATH if mentions.extends_path else 1]
    yield from bases
    for base in (*bases, root):
        named = (normpath(base / text) for text in mentions.paths if text.strip("/"))
        yield from map(Path, filter(isdir, named))


def _find_imported(
    file: Path, mentions: _Mentions, folders: list[Path], tried: set[tuple[str, ...]]
) -> Iterator[Path]:
    for dots, parts in mentions.modules:
        for folder in file.parents[dots - 1 : dots] if dots else folders:
            yield from _find_modules(str(folder), parts, tried)


def _files_named(text: str, folders: Iterable[Path]) -> Iterator[Path]:
    if text.endswith(".py"):
        yield from map(Path, filter(isfile, (normpath(folder / text) for folder in folders)))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


@lru_cache(maxsize=2048)
def _find_mentions(text: str) -> _Mentions:
    code = re.sub(_COMMENT_OR_STRING, " ", text).replace("\\\n", " ")
    modules = [
        (len(dots), [part for part in f"{package}.{name}".split(".") if part])
        for dots, package, listed in re.findall(_IMPORT, code)
        for name in re.findall(r"(?:^\(?|,)\s*(\w[\w.]*|\*)", listed)
    ]
    by_name, by_path = re.search(_IMPORTS_BY_NAME, code), re.search(_LOADS_BY_PATH, code)
    quoted = re.findall(_COMMENT_OR_STRING, text) if by_name or by_path else []
    strings = [one[1:-1] for one in quoted if not one.startswith("#")]
    for named in filter(None, map(_MODULE_NAME.fullmatch, strings if by_name else ())):
        # A name that is finished when it runs, as f"rules.{language}", may be any of its package.
        modules.append((len(named[1]), [*named[2].split("."), *(["?"] if named[3] else [])]))
    paths = [one for one in strings if by_path and _PATH.fullmatch(one)]
    return _Mentions(modules, paths, extends_path="sys.path" in code)


def _find_modules(folder: str, parts: list[str], tried: set[tuple[str, ...]]) -> Iterator[Path]:
    """The module, and the packages on the way to it."""
    for count in range(1, len(parts) + 1):
        if (key := (folder, *parts[:count])) not in tried:
            tried.add(key)
            stem = "/".join(key)
            if key[-1] == "?":
                yield from sorted(Path(stem).parent.glob("*.py"))
            else:
                yield from map(Path, filter(isfile, (f"{stem}.py", f"{stem}/__init__.py")))
