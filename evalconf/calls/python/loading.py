"""Loading the Python that evals.yaml names as `path/to/file.py:function`.

Users' imported modules are kept as their files are today, since outputs are cached under a hash of
those files. Code from before an edit, whether it lingers in `sys.modules` or in a .pyc, would put
the old output under the new hash.
"""

import datetime
import dis
import importlib
import inspect
import os
import re
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import pairwise
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from evalconf.calls.python.threads import describe_exception
from evalconf.core.environment import is_users
from evalconf.core.errors import InputError, suggest
from evalconf.core.values import split_reference

AS_TOOLBOX = "()"  # after a reference to a class, loads the Toolbox of its instances

_loading = threading.RLock()

_FIRST_USED = time.time()

_checksums: dict[str, int | None] = {}  # of each file, as its module was made from it
_libraries: dict[str, ModuleType] = {}  # known not to be the user's, of which there are thousands

_CONSTANTS = (
    str,
    bytes,
    Number,
    type(None),
    type(...),
    datetime.date,
    datetime.time,
    datetime.timedelta,
    PurePath,
    range,
)
_VARIABLES = {"LOAD_GLOBAL", "LOAD_DEREF", "STORE_GLOBAL", "STORE_DEREF"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"}
_FILLING = {"append", "appendleft", "add", "extend", "insert", "update", "setdefault"}
_DEEPEST = 60

_wrappers: dict[str, Callable[[ModuleType], None]] = {}


class Code(NamedTuple):
    """A function, and the text of its file."""

    root: Path
    reference: str
    source: str
    shown: str  # the file, as messages name it
    version: str | None = None  # a hash of all else that it depends on


def read_code(
    root: Path, reference: str, source: str | None = None, version: str | None = None
) -> Code:
    """Read a function's file. `source` stands in for its text, on a machine that may lack it."""
    from evalconf.core.files import read_text, shown_path

    path = root / split_reference(reference)[0]
    return Code(
        root=root,
        reference=reference,
        source=read_text(path) if source is None else source,
        shown=shown_path(path),
        version=version,
    )


def load_function(root: Path, reference: str) -> Callable[..., Any]:
    """Import the function that `file.py:name` stands for, into this process."""
    return load_code(read_code(root, reference))


def load_code(code: Code) -> Callable[..., Any]:
    """Run the code's file as a module, unless that is done, and give its function."""
    with _loading:
        module = _project.module(code)
    name = split_reference(code.reference)[1].removesuffix(AS_TOOLBOX)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if code.reference.endswith(AS_TOOLBOX):
        return _load_toolbox(code, module, name)
    if not callable(function):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{code.shown} has no function '{name}'{suggest(name, defined)}")
    return function


def _load_toolbox(code: Code, module: ModuleType, name: str) -> Callable[..., Any]:
    from evalconf.calls.python.toolbox import Toolbox

    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        raise InputError(f"{code.shown} has no class '{name}'{suggest(name, classes)}")
    try:
        return Toolbox(classes[name]).act
    except TypeError as error:
        raise InputError(f"{code.shown}: {name} cannot be an environment: {error}") from None


class _LoadedProject:
    """Modules stay loaded from one run to the next, until something that they came from changes."""

    def __init__(self) -> None:
        self._folders: list[Path] = []  # the root comes first
        self._added: list[str] = []  # to sys.path
        self._modules: dict[Path, tuple[str, ModuleType]] = {}
        self._versions: dict[str, str] = {}

    def module(self, code: Code) -> ModuleType:
        path = code.root / split_reference(code.reference)[0]
        top = path.parent
        while (top / "__init__.py").exists() and top != top.parent:
            top = top.parent
        if self._folders[:1] != [code.root]:
            self._move_to(code.root)
        for folder in (path.parent, code.root / "src", code.root, top):
            if folder not in self._folders:
                self._folders.append(folder)
            if folder.is_dir() and str(folder) not in sys.path:
                sys.path.append(str(folder))
                self._added.append(str(folder))
        watch_imports()
        moved = code.version and self._versions.get(code.reference, code.version) != code.version
        if (edited := edited_modules()) or moved:
            self._forget(edited)
        if code.version:
            self._versions[code.reference] = code.version
        if path not in self._modules or self._modules[path][0] != code.source:
            self._modules[path] = (code.source, _execute(code, path, top))
        return self._modules[path][1]

    def _move_to(self, root: Path) -> None:
        """Two projects may each have a module of one name."""
        self._forget([])
        sys.path[:] = [folder for folder in sys.path if folder not in self._added]
        self._folders, self._added = [root], []

    def _forget(self, edited: list[str]) -> None:
        forget_modules(self._folders, edited)
        self._modules.clear()
        self._versions.clear()


def _execute(code: Code, path: Path, top: Path) -> ModuleType:
    # Compiled from the text that was hashed: a stale .pyc or module would make a pin untrue.
    module = ModuleType(f"_evalconf_user_{zlib.crc32(bytes(path)):08x}")
    module.__file__ = str(path)
    package_root = code.root if top == path.parent and top.is_relative_to(code.root) else top
    module.__package__ = ".".join(path.parent.relative_to(package_root).parts)
    sys.modules[module.__name__] = module
    try:
        exec(compile(code.source, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        cause = f"{code.shown} cannot be loaded: {describe_exception(error)}"
        if isinstance(error, ModuleNotFoundError):
            cause += "; if that is a package, install it and evalconf in the same environment"
        raise InputError(cause) from error
    return module


_project = _LoadedProject()


def _checksum(file: str) -> int | None:
    try:
        return zlib.crc32(Path(file).read_bytes())
    except OSError:
        return None


class _Loader(SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, float]:
        """A .pyc is matched by size and time to the second, which a quick edit leaves alike."""
        checksum = _checksums[path] = _checksum(path)
        return {**super().path_stats(path), "mtime": checksum or 0}


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_users(spec.origin):
            spec.loader = _Loader(name, spec.origin)
        return spec


def watch_imports() -> None:
    """Note the text that each of the user's modules is made from, from here on."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    importlib.invalidate_caches()


def edited_modules() -> list[str]:
    """The user's imported modules whose files have changed since."""
    return [name for name, file in _users_modules() if _was_edited(file)]


def forget_modules(folders: Sequence[Path], edited: Sequence[str]) -> None:
    """Forget all of the project's modules, since any may hold something of an edited one."""
    inside = tuple(f"{folder}{os.sep}" for folder in folders)
    gone = {name for name, file in _users_modules() if name in edited or file.startswith(inside)}
    for name in gone:
        _checksums.pop(getattr(sys.modules.pop(name), "__file__", ""), None)
    for name in gone:
        # `from package import module` looks at the package's attributes first.
        package, _, attribute = name.rpartition(".")
        if package in sys.modules:
            vars(sys.modules[package]).pop(attribute, None)


def _users_modules() -> Iterator[tuple[str, str]]:
    for name, module in sys.modules.copy().items():
        if _libraries.get(name) is module:
            continue
        # Not by getattr, which would set off a module that loads lazily.
        loader = vars(module).get("__loader__") if type(module) is ModuleType else None
        if isinstance(loader, SourceFileLoader) and name != "__main__" and is_users(loader.path):
            yield name, loader.path
        elif loader:
            _libraries[name] = module


def _was_edited(file: str) -> bool:
    now = _checksum(file)
    if file not in _checksums and now is not None:
        # The program imported it itself, at some time since it started.
        if Path(file).stat().st_mtime > _process_start():
            return True
        _checksums[file] = now
    return now != _checksums.get(file)


def _process_start() -> float:
    try:
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19]) + 1
    except OSError:
        return _FIRST_USED
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def fingerprint(function: Callable[..., Any]) -> str:
    """Hash a function's code, and the values and functions that it reads, but not its layout."""
    from evalconf.core.hashing import digest  # a worker process does not need it

    walk = _Walk(getattr(function, "__module__", None))
    while True:
        known = len(walk.names), len(walk.state)
        walk.seen.clear()
        described = walk.describe(function)
        if known == (len(walk.names), len(walk.state)):  # each walk may learn of more
            return digest(described)


class _Walk:
    def __init__(self, module: str | None) -> None:
        self._module = module
        self.seen: dict[int, Any] = {}  # holding each keeps its id from being used again
        self.names = {"__call__"}  # that the code which was reached mentions
        # What that code writes to, as a log or a memo: it changes by running, not by an edit.
        self.state: set[str] = set()

    def describe(self, value: Any, depth: int = 0) -> Any:
        def each(*values: Any) -> list[Any]:
            return [self.describe(one, depth + 1) for one in values]

        if isinstance(value, Enum):
            return each(value.name, value.value)
        if isinstance(value, _CONSTANTS):
            return ascii(value)
        if depth > _DEEPEST:
            return None
        if isinstance(value, re.Pattern):
            return each(value.pattern, value.flags)
        if isinstance(value, tuple):
            return each(*value)
        if isinstance(value, set | frozenset):
            return sorted(each(*value), key=str)
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, each(*value.co_consts)]
        if id(value) in self.seen:
            return None
        self.seen[id(value)] = value
        parts = self._parts(value)
        return None if parts is None else each(*parts)

    def _parts(self, value: Any) -> list[Any] | None:
        """None for a library's object, such as a client, whose insides are its own state."""
        if isinstance(value, list | deque):
            return list(value)
        if isinstance(value, dict | MappingProxyType):
            return list(value.items())
        if isinstance(value, partial):
            return [value.func, value.args, tuple(value.keywords.items())]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if isinstance(value, FunctionType) and self._is_users(value.__module__):
            return self._of_function(value)
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, ModuleType):
            return self._list_mentioned(vars(value)) if self._is_users(value.__name__) else None
        if isinstance(value, type):
            own = [one for one in value.__mro__ if self._is_users(one.__module__)]
            return [part for one in own for part in self._list_mentioned(vars(one))] or None
        if isinstance(value, SimpleNamespace) or self._is_users(type(value).__module__):
            return [type(value), *self._fields(value)]
        # As `lru_cache` and `staticmethod` hold a function.
        is_wrapper = inspect.getattr_static(value, "__wrapped__", None) is not None
        return [getattr(value, "__wrapped__", None)] if is_wrapper else None

    def _of_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        names = [name for one in _with_inner(code) for name in one.co_names]
        self.names.update(names)
        self.state.update(_find_assigned(code))
        used = [None if name in self.state else function.__globals__.get(name) for name in names]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is not yet assigned
                used.append(None if name in self.state else cell.cell_contents)
        used += filter(None, map(self._find_imported, _imports(code)))
        defaults = tuple((function.__kwdefaults__ or {}).items())
        return [code, function.__defaults__, defaults, *used]

    def _find_imported(self, name: str) -> ModuleType | None:
        """A module that is imported inside the function is in none of its variables."""
        return sys.modules.get(name) if self._is_users(name) else None

    def _list_mentioned(self, members: Mapping[str, Any]) -> list[Any]:
        wanted = (name for name in members if name in self.names and f".{name}" not in self.state)
        return [(name, members[name]) for name in sorted(wanted) if name not in self.state]

    def _fields(self, value: Any) -> list[Any]:
        members = inspect.getmembers_static(type(value))
        slots = (name for name, one in members if inspect.ismemberdescriptor(one))
        fields = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
        fields |= getattr(value, "__dict__", {})
        return [(name, fields[name]) for name in sorted(fields) if f".{name}" not in self.state]

    def _is_users(self, module: str | None) -> bool:
        if module in (self._module, "__main__"):
            return True
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        return isinstance(file, str) and is_users(file)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for one in code.co_consts:
        if isinstance(one, CodeType):
            yield from _with_inner(one)


def _imports(code: CodeType) -> list[str]:
    steps = (step for one in _with_inner(code) for step in dis.get_instructions(one))
    return [step.argval for step in steps if step.opname == "IMPORT_NAME"]


def _find_assigned(code: CodeType) -> Iterator[str]:
    """The variables, and with a dot the attributes, that the code assigns to or fills."""
    for one in _with_inner(code):
        steps = [step for step in dis.get_instructions(one) if step.opname != "EXTENDED_ARG"]
        items_set = {_start(step) for step in steps if step.opname == "STORE_SUBSCR"}
        for step, following in pairwise(steps):
            if step.opname not in _VARIABLES | _ATTRIBUTES:
                continue
            if "DEREF" in step.opname and step.argval not in code.co_freevars:
                continue  # the function's own
            if following.opname in _ATTRIBUTES and step.opname.startswith("LOAD"):
                is_written = following.argval in _FILLING
            else:
                is_written = step.opname.startswith("STORE") or _start(step) in items_set
            if is_written:
                yield f".{step.argval}" if step.opname in _ATTRIBUTES else step.argval


def _start(step: dis.Instruction) -> tuple[int | None, int | None] | None:
    """Where it begins in the source, as `seen` and `seen[key] = 1` do at one place."""
    return (step.positions.lineno, step.positions.col_offset) if step.positions else None


def when_imported(name: str, wrap: Callable[[ModuleType], None]) -> None:
    """Call `wrap` with a module, now or once it is imported. It is never imported for this."""
    if not _wrappers:
        sys.meta_path.insert(0, _WrappingFinder)
    _wrappers[name] = wrap
    if name in sys.modules:
        wrap(sys.modules[name])


class _WrappingFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _wrappers else None
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = _WrappingLoader(name, spec.origin)
        return spec


class _WrappingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _wrappers[self.name](module)
