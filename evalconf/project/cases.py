"""A suite's cases, read and hashed once, then streamed as often as needed."""

import copy
import glob
import re
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from hashlib import sha256
from itertools import islice, takewhile
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import orjson

from evalconf.core import limits
from evalconf.core.case import PICTURE_SUFFIXES, RESERVED, Case, Place, read_picture
from evalconf.core.errors import InputError, notify, suggest
from evalconf.core.fields import as_list, as_text, assign, first_field, lookup
from evalconf.core.files import is_inside, read_text, shown_path
from evalconf.core.hashing import canonical_json, name_digest
from evalconf.core.json_files import read_json
from evalconf.core.records import (
    SUFFIXES,
    TABLE_SUFFIXES,
    Record,
    column_name,
    looks_like_a_literal,
    read_records,
)
from evalconf.core.text import excerpt, plural
from evalconf.core.values import plain_value
from evalconf.core.yaml_files import read_yaml
from evalconf.project.loading import Project
from evalconf.project.prompts import read_prompt, read_user_prompt

_NAME_LISTS = ("checks", "judge", "unmeasured", "tags")
_STRUCTURED = (*_NAME_LISTS, "retrieved", "tool_calls")
_TAKE_A_NUMBER = {
    "max_length",
    "min_length",
    "word_count",
    "max_latency",
    "max_cost",
    "max_tool_calls",
}
_TAKE_ONE_VALUE = {"equals", "label", "number"}
_TAKE_NO_TEXTS = {"json_schema", "json_fields", *_TAKE_A_NUMBER}
_MATCH_WHOLE_ITEMS = {"contains", "contains_any", "starts_with", "retrieval"}
_DEEPEVAL_COLUMNS = {"input", "actual_output", "expected_output"}
_DEEPEVAL_LISTS = ("context", "retrieval_context")
_SEVERAL = re.compile(r"\S ?[;|\n] ?\S")
_CHARACTER_CLASS = re.compile(r"\[\d+\]")

_USUAL_INPUTS = ("question", "input", "prompt", "query", "messages")
_NAMES_CASES = (
    r"(?i).*(cases|examples|tests|samples|questions|goldens)"
    r"|rows|records|data(set)?|evals|instances"
)
_DESCRIBES_A_FILE = (
    r"(?i).*(version|count|total)|name|title|description|meta(data)?|info|licen[sc]e|\$schema"
)

_LISTS = ("checks", "unmeasured", "tags")
_SEPARATOR = re.compile(r"[,;|\n]")

_MISTAKES_SHOWN = 20
_READ_AHEAD = 64
HASH_DIGITS = 16
_WHOLE_EXPECT = re.compile(r"\bexpect\b(?!\.)")

_WILDCARD = re.compile(r"[*?\[]")
_TEMPLATE_CODE = re.compile(r"\{[{%](.*?)[%}]\}", re.DOTALL)
_TOP_NAME = re.compile(r"(?<![\w.'\"])[^\W\d]\w*")

_MISSING = ("NaTType", "NAType")  # of pandas


class CaseReader:
    """Reads a suite's case files, and turns into lists the cells that its checks want as lists."""

    def __init__(self, project: Project, suite: str) -> None:
        self._project, self._suite = project, suite
        self._settings = project.config.suites[suite]
        self._known = list_expected_fields(project, suite)
        targets = project.config.targets.values()
        self._of_targets = [path for target in targets for path in target.structured_fields]
        self._of_suite = self._find_wanted(self._settings.checks)
        self._of_any_check = self._find_wanted(project.config.checks)

    def records(self, path: Path) -> Iterator[Record]:
        is_table = path.suffix.lower() in TABLE_SUFFIXES
        numbers = [path for path, kind in self._of_any_check.items() if kind in _TAKE_A_NUMBER]
        records = read_records(
            path,
            known=self._known,
            structured=["expect", *_STRUCTURED, *self._of_targets],
            unformatted=numbers,
            rows_field=partial(self.list_of_cases, path),
        )
        if not (is_table or self._settings.separator):
            return records
        return (self._with_lists(record, is_table) for record in records)

    def list_of_cases(self, path: Path, whole: dict[str, Any]) -> str | None:
        """The field that holds the cases, where a file's one object wraps them and is no case."""
        of_a_case = {*self._known, *_USUAL_INPUTS} - {*RESERVED} | {"expect", "checks", "judge"}
        lists = {
            field: value
            for field, value in whole.items()
            if isinstance(value, list) and all(isinstance(row, dict) for row in value)
        }
        if not of_a_case.isdisjoint(whole):
            return None
        fields = [
            field
            for field, rows in lists.items()
            if re.fullmatch(_NAMES_CASES, field)
            or any(not of_a_case.isdisjoint(row) for row in rows)
        ]
        if not fields and all(f in lists or re.fullmatch(_DESCRIBES_A_FILE, f) for f in whole):
            fields = [f for f, rows in lists.items() if rows and "role" not in rows[0]]
        if len(fields) > 1:
            raise InputError(
                f"{shown_path(path)}: the cases may be in any of the lists {', '.join(fields)}",
                hint="keep one list in each file; if the whole is one case, put it in [ ]",
            )
        return next(iter(fields), None)

    def _find_wanted(self, checks: Iterable[str]) -> dict[str, str]:
        """The paths that want more than a text, each with the type of check that reads it."""
        config, settings = self._project.config, self._settings
        wanted = dict.fromkeys([*_STRUCTURED, *self._of_targets, *settings.files], "")
        paths = [*settings.fields.values(), *(one.field for one in config.targets.values())]
        for check in (config.checks[name] for name in checks):
            paths.append(check.from_)
            if check.from_ and check.type and check.type not in _TAKE_ONE_VALUE:
                wanted[check.from_] = check.type
            elif check.from_ and check.type == "equals" and check.of not in (None, "text"):
                wanted.setdefault(check.from_, "")  # a part of the output may be a list itself
        for alias, source in settings.fields.items():
            if alias in wanted:
                wanted[source] = wanted[alias]
        # A path into a cell, such as `answers.text` or `messages[-1].content`, wants it opened.
        for path in filter(None, [*paths, *wanted]):
            parts = path.split(".")
            for end in range(1, len(parts) + 1):
                if (parent := ".".join([*parts[: end - 1], first_field(parts[end - 1])])) != path:
                    wanted.setdefault(parent, "")
        if isinstance(settings.separator, dict):
            wanted = dict.fromkeys(map(self._column, settings.separator), "") | wanted
        return dict(sorted(wanted.items(), key=lambda item: item[0].count(".")))

    def _column(self, name: str) -> str:
        return name if name in self._known else column_name(name, self._known)

    def _with_lists(self, record: Record, is_table: bool) -> Record:
        data = record.data
        for path, kind in (self._of_any_check if data.get("checks") else self._of_suite).items():
            cell = _own_text(data, path) if "." in path or path in data else None
            if not cell or (kind == "regex" and _CHARACTER_CLASS.fullmatch(cell)):
                continue
            value = record.structure(path, cell) if is_table else cell
            if isinstance(value, str):
                value = self._split(record, path, kind, cell, is_table)
            assign(data, path, value)
        return record

    def _split(self, record: Record, path: str, kind: str, cell: str, is_table: bool) -> Any:
        given = self._settings.separator
        if isinstance(given, dict):
            separator = given.get(path) or next(
                (one for name, one in given.items() if self._column(name) == path), None
            )
        else:
            separator = given if given and kind and kind not in _TAKE_NO_TEXTS else None
        if is_table and path in _DEEPEVAL_LISTS and record.data.keys() >= _DEEPEVAL_COLUMNS:
            separator = separator or "|"
        if separator:
            return [item.strip() for item in cell.split(separator) if item.strip()]
        if is_table and kind != "regex" and given is not False:
            self._refuse_list(record, path, kind, cell)
        return cell

    def _refuse_list(self, record: Record, path: str, kind: str, cell: str) -> None:
        if looks_like_a_literal(cell):
            advice = 'it is no whole list; write one as ["a", "b"]'
        elif kind in _MATCH_WHOLE_ITEMS and (found := _SEVERAL.search(cell)):
            mark = found[0][1:-1].strip(" ").replace("\n", "\\n")
            advice = f'if it is a list, set `separator: "{mark}"` in the suite {self._suite}'
        else:
            return
        raise record.error(
            f"'{path}' looks like a list, which would match nothing if it were read as one text",
            f'{advice}; if it is one text, write it as ["a; b"], or set `separator: false`',
        )


def _own_text(data: dict[str, Any], path: str) -> str | None:
    """The text in a column of exactly this name, as opposed to one that a query finds."""
    value: Any = data
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def apply_aliases(data: dict[str, Any], aliases: dict[str, str]) -> dict[str, Any]:
    """Add to a case the fields that the suite's `fields` copies from other paths."""
    for alias, path in aliases.items():
        if (value := lookup(data, path)) is not None:
            assign(data, alias, value)
    return data


class _CaseBuilder:
    """Checks a suite's records, and gives them one shape whatever format they came in."""

    def __init__(self, project: Project, suite: str, roots: list[Path]) -> None:
        self.config = project.config
        self.suite = project.config.suites[suite]
        self.roots = roots
        # evals.yaml may keep a suite outside the project, but a case may not lead out of it.
        outside = [root for root in roots[:1] if not is_inside(project.root, root)]
        self.allowed = [project.root, *outside]

    def build(self, record: Record) -> dict[str, Any]:
        data = record.data
        for field in data.keys() & RESERVED:
            if data[field] in (None, ""):
                del data[field]
        if "id" in data:
            data["id"] = record.name("id")
        if "fixture" in data:
            data["fixture"] = fixture = record.name("fixture")
            if "@" not in fixture and fixture not in (collections := self.config.collections):
                raise record.error(
                    f"the fixture '{fixture}' must look like docs@a91f4c7, "
                    f"or name a collection{suggest(fixture, collections)}"
                )
        for field in _LISTS:
            if field in data:
                data[field] = _names(data[field])
        if "judge" in data:
            judges = _names(data["judge"])
            data["judge"] = judges[0] if len(judges) == 1 else judges
            self._check_names(record, judges, "judge")
        self._check_names(record, data.get("checks", ()), "check")
        if isinstance(expect := data.get("expect"), dict) and "" in expect.values():
            data["expect"] = {key: value for key, value in expect.items() if value != ""}
        if data.get("expect") == {}:
            del data["expect"]
        for field in self.suite.files:
            if paths := lookup(data, field):
                contents = [self._read(record, field, path) for path in as_list(paths)]
                assign(data, field, contents if isinstance(paths, list) else contents[0])
        return apply_aliases(data, self.suite.fields)

    def _check_names(self, record: Record, names: list[str], kind: str) -> None:
        defined = self.config.checks if kind == "check" else self.config.judges
        for name in names:
            if name not in defined:
                raise record.error(f"unknown {kind} '{name}'{suggest(name, defined)}")

    def _read(self, record: Record, field: str, name: Any) -> Any:
        if not isinstance(name, str) or "\0" in name or len(name) > 1000:
            raise record.error(f"'{field}' must hold a path, as the suite lists it under `files`")
        candidates = [root / name.replace("\\", "/") for root in self.roots]
        path = next((path for path in candidates if path.exists()), candidates[0]).resolve()
        folder = next((f.resolve() for f in self.allowed if is_inside(path, f)), None)
        if folder is None:
            raise record.error(f"'{field}' names '{name}', which leads outside the project")
        if any(part.startswith(".") for part in path.relative_to(folder).parts):
            raise record.error(f"'{field}' names '{name}', a hidden file, which may hold keys")
        try:
            if path.suffix.lower() in PICTURE_SUFFIXES:
                return read_picture(path)
            if path.suffix.lower() == ".json":
                return read_json(path)
            is_yaml = path.suffix.lower() in (".yaml", ".yml")
            return read_yaml(path).value if is_yaml else read_text(path)
        except InputError as error:
            raise record.error(f"'{field}': {error}", error.hint) from None


def _names(value: Any) -> list[str]:
    names = _SEPARATOR.split(value) if isinstance(value, str) else map(as_text, as_list(value))
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


class Dataset:
    """One version of a suite's cases.

    They are spooled, so a run uses exactly what was hashed, and memory stays flat.
    """

    def __init__(self, project: Project, suite: str) -> None:
        self.suite = suite
        self.settings = project.config.suites[suite]
        self.name = f"{suite}@{self.settings.tag}"
        self.unnamed: set[str] = set()  # ids that come from the content, and change with it
        self.fixtures: set[str] = set()
        self.pictures: set[str] = set()  # the fields in which some case has one
        self.frozen: dict[str, str] = {}  # the fixture that each bare name has been replaced with
        self._original: Dataset | None = None
        self.sources: Counter[str] = Counter()  # how many cases name each `source`
        self.checks: set[str] = set()
        self.judges: set[str] = set(self.settings.judges)
        self._entries: dict[str, tuple[str, str, int, int]] = {}  # hash, file, line, size
        self._blanks: dict[str, Any] = {}  # what building a case took out of `expect`, by id
        checks = project.config.checks.values()
        self._reads_whole_expect = any(_WHOLE_EXPECT.search(one.from_ or "") for one in checks)
        self._spool = SpooledTemporaryFile(32 * limits.MIB)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        if project.supplied:
            self._take(project, project.supplied.cases)
        else:
            self._load(project, CaseReader(project, suite))
        # Sorted, so that moving cases between files changes nothing.
        hashes = sorted(entry[0] for entry in self._entries.values())
        self.hash = name_digest(sha256("".join(hashes).encode()).hexdigest())

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def ids(self) -> list[str]:
        return list(self._entries)

    @property
    def collections(self) -> set[str]:
        """The fixtures that have no hash, and so follow a collection's docs."""
        return {name for name in self.fixtures if "@" not in name}

    def with_fixtures(self, frozen: Mapping[str, str]) -> "Dataset":
        """The same cases, with these full names in place of the bare ones."""
        other = copy.copy(self)
        other._original = self  # the spool is closed when that one goes
        other.frozen = {name: frozen[name] for name in self.collections & frozen.keys()}
        other.fixtures = {frozen.get(name, name) for name in self.fixtures}
        return other

    def __iter__(self) -> Iterator[Case]:
        # In handfuls: taking turns with the rest of a run for each case is measurably slower.
        cases = self._read_spool()
        while handful := list(islice(cases, _READ_AHEAD)):
            yield from handful

    def _read_spool(self) -> Iterator[Case]:
        offset = 0
        for position, (case_id, (hashed, file, line, size)) in enumerate(self._entries.items()):
            self._spool.seek(offset)
            json = self._spool.read(size)
            offset += size
            fields, origin = orjson.loads(json), Place(file or None, line, position)
            if case_id in self._blanks:
                json = canonical_json(
                    fields | {"expect": _merge_blanks(self._blanks[case_id], fields)}
                )
            judges = tuple(as_list(fields.get("judge")))
            graders = (*fields.get("checks", self.settings.checks), *self.settings.judges)
            graders += tuple([name for name in judges if name not in graders]) if judges else ()
            fixture = fields.get("fixture", self.settings.fixture)
            fixture = self.frozen.get(fixture, fixture)
            yield Case.of(
                case_id,
                fields,
                graders=graders,
                always=judges,
                fixture=fixture,
                origin=origin,
                hash=hashed[:HASH_DIGITS],
                json=json,
            )

    def _take(self, project: Project, cases: Iterable[dict[str, Any]]) -> None:
        builder, place = _CaseBuilder(project, self.suite, []), Path("<cases>")
        for number, data in enumerate(cases, 1):
            record = Record(data, place, number)
            self._add(builder, record, "", place)
        if not self._entries:
            raise InputError(
                "there is no case",
                hint="pass the cases as a list, since an iterator can be used only once",
            )

    def _load(self, project: Project, reader: CaseReader) -> None:
        builder = _CaseBuilder(project, self.suite, find_case_roots(project, self.suite))
        root, mistakes = project.root, list[InputError]()
        for path in find_case_files(project, self.suite):
            file = project.relative(path)
            try:
                for record in reader.records(path):
                    try:
                        self._add(builder, record, file, root)
                    except InputError as mistake:
                        mistakes.append(mistake)
            except InputError as mistake:
                mistakes.append(mistake)
        if mistakes:
            raise InputError(
                f"the cases of '{self.suite}' have {plural(len(mistakes), 'mistake')}",
                details=[str(mistake) for mistake in mistakes[:_MISTAKES_SHOWN]],
                hint=mistakes[0].hint,
            )
        if not self._entries:
            place = project.place("suites", self.suite, "cases")
            raise InputError(f"{place}: there is no case in {', '.join(self.settings.cases)}")

    def _add(self, builder: _CaseBuilder, record: Record, file: str, root: Path) -> None:
        written = _blank_expectations(record.data)
        data = builder.build(record)
        if "id" not in data:
            data["id"] = self._invented_id(data, record)
        if first := self._entries.get(data["id"]):
            other = f"{shown_path(root / first[1])}:{first[2]}"
            raise record.error(f"the id '{data['id']}' is already taken, at {other}")
        json = pinned = canonical_json(data)
        self._spool.write(json)
        if written and not file.lower().endswith(TABLE_SUFFIXES):
            self._blanks[data["id"]] = blank = written["expect"]
            if blank not in (None, {}) or self._reads_whole_expect:
                pinned = canonical_json(data | {"expect": _merge_blanks(blank, data)})
        self._entries[data["id"]] = (sha256(pinned).hexdigest(), file, record.line, len(json))
        if fixture := data.get("fixture", self.settings.fixture):
            self.fixtures.add(fixture)
        if b'"data:image/' in json:
            texts = ((name, value) for name, value in data.items() if isinstance(value, str))
            self.pictures.update(name for name, text in texts if text.startswith("data:image/"))
        if source := data.get("source"):
            self.sources[as_text(source).strip()] += 1
        self.checks.update(data.get("checks", self.settings.checks))
        self.judges.update(as_list(data.get("judge")))

    def _invented_id(self, data: dict[str, Any], record: Record) -> str:
        """From the file's name or the content, since a row number shifts with each insertion."""
        if record.alone and record.path.stem not in self._entries:
            return record.path.stem
        invented = base = f"case-{sha256(canonical_json(data)).hexdigest()[:10]}"
        copies = 1
        while invented in self._entries:
            copies += 1
            invented = f"{base}-{copies}"
        self.unnamed.add(invented)
        return invented


def _blank_expectations(data: dict[str, Any]) -> dict[str, Any]:
    """Those that building a case leaves out, but that a check may take to be meant."""
    if (expect := data.get("expect", False)) in (None, "", {}):
        return {"expect": expect}
    if isinstance(expect, dict) and "" in expect.values():
        return {"expect": {key: "" for key in expect if expect[key] == ""}}
    return {}


def _merge_blanks(blank: Any, fields: dict[str, Any]) -> Any:
    kept = fields.get("expect", blank)
    return blank | kept if isinstance(blank, dict) and isinstance(kept, dict) else kept


def fixed_part(project: Project, pattern: str) -> Path:
    """The path that a glob starts with, up to its first wildcard."""
    if (project.root / pattern).exists():
        return project.root / pattern
    parts = takewhile(lambda part: not _WILDCARD.search(part), Path(pattern).parts)
    return project.root.joinpath(*parts)


def find_case_files(project: Project, suite: str) -> list[Path]:
    """List the files that a suite's `cases` names."""
    files: list[Path] = []
    for pattern in project.config.suites[suite].cases:
        base = fixed_part(project, pattern)
        if base.is_file():
            files.append(base)
            continue
        search = (
            str(Path(glob.escape(pattern), "**")) if base == project.root / pattern else pattern
        )
        # Unlike pathlib's, this glob passes over hidden files and folders.
        names = glob.glob(search, root_dir=project.root, recursive=True)  # noqa: PTH207
        paths = (project.root / name for name in sorted(names, key=lambda n: Path(n).parts))
        found = [p for p in paths if p.suffix.lower() in SUFFIXES and not p.name.startswith("~$")]
        if others := [path for path in found if path.suffix.lower() != ".parquet"]:
            # Beside other files, it is most likely the download that they were made from.
            for path in sorted({*found} - {*others}):
                notify(
                    f"{shown_path(path)} is not read beside other formats, unless `cases` names it"
                )
            found = others
        found = [path for path in found if path.exists() or path.is_symlink()]
        if not found:
            raise InputError(
                f"{project.place('suites', suite, 'cases')}: '{pattern}' holds no case files",
                hint=f"cases are files that end in {', '.join(SUFFIXES)}",
            )
        for path in found:
            if not is_inside(path, base) and not is_inside(path, project.root):
                raise InputError(
                    f"{shown_path(path)} is a link that leads outside the project",
                    hint="copy the file into the project",
                )
        files += found
    return list(dict.fromkeys(files))


def has_cases(project: Project, suite: str) -> bool:
    """Whether a suite has any case yet."""
    try:
        return any(path.stat().st_size for path in find_case_files(project, suite))
    except InputError:
        return False


def find_case_roots(project: Project, suite: str) -> list[Path]:
    """The folders that a path in a case is tried against."""
    settings = project.config.suites[suite]
    if settings.root is not None:
        return [project.root / settings.root]
    base = fixed_part(project, settings.cases[0])
    # `x/*.json` and `x/cases/*.json` can both mean x.
    return [base.parent] if base == project.root / settings.cases[0] else [base, base.parent]


def list_expected_fields(project: Project, suite: str) -> list[str]:
    """The field names that evals.yaml and the prompts use, which a table may spell otherwise."""
    config, settings = project.config, project.config.suites[suite]
    paths = [*settings.files, *settings.fields.values(), "retrieved"]
    paths += [check.from_ for check in config.checks.values() if check.from_]
    paths += [path for judge in config.judges.values() for path in judge.sees]
    for name, target in config.targets.items():
        paths += [*target.structured_fields, *filter(None, [target.field])]
        templates = [message.source for message in read_prompt(project, name)]
        templates += [message.source for message in read_user_prompt(project, name)]
        templates += [target.retrieve.query] if target.retrieve else []
        for code in _TEMPLATE_CODE.findall("\n".join(templates)):
            paths += _TOP_NAME.findall(code)
    return [*RESERVED, *paths, *map(first_field, paths)]


def read_supplied_cases(cases: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Turn the cases that were handed to the Python API into JSON data."""
    if isinstance(cases, str | Mapping) or not isinstance(cases, Iterable):
        raise InputError(f"cases must be an iterable of dicts, not {excerpt(ascii(cases))}")
    for number, case in enumerate(cases, 1):
        if not isinstance(case, Mapping):
            raise InputError(
                f"case {number} must be a dict, but is {excerpt(ascii(case))}",
                hint='for a data frame, pass `frame.to_dict("records")`',
            )
        try:
            text = orjson.dumps(dict(case), _as_json, orjson.OPT_NON_STR_KEYS)
        except TypeError as error:
            raise InputError(f"case {number} is not JSON data: {error}") from None
        yield orjson.loads(text)


def _as_json(value: Any) -> Any:
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, date):
        return value.isoformat()
    simple = plain_value(value)
    if isinstance(simple, dict | list | tuple | str | int | float):
        return simple
    raise TypeError
