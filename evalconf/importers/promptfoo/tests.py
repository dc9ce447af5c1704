"""promptfoo's tests, from the config or from files, each in the shape of an inline one."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from evalconf.core.fields import as_list
from evalconf.core.text import loose
from evalconf.formats.records import TABLE_SUFFIXES, read_records
from evalconf.formats.tables import read_table
from evalconf.importers.promptfoo.source import CODE, PromptfooFiles, UnconvertibleError, mapping

Placed = tuple[str, dict[str, Any]]
READ_FROM = "<folder>"  # in a test from a file, where the paths of its files of variables start

# In a table, a cell that starts with none of these names is the expected output itself.
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains(?:-\w+)?|is-[\w-]+|equals|regex|starts-with|word-count|latency|cost"
    r"|llm-rubric|grade|similar|levenshtein|javascript|python|fn|eval|webhook|factuality|bleu|gleu"
    r"|rouge-n|meteor|perplexity[\w-]*|classifier|moderation|g-eval|answer-relevance|context-\w+"
    r"|model-graded-\w+|finish-reason|select-best))(?:\((\d*\.?\d+)\))?(?::\s*(.*))?",
    re.DOTALL,
)
_SIMILAR_IN_A_TABLE = 0.8
_JOINED = ("vars", "assert")


def read_tests(source: PromptfooFiles, given: Any, variables: Collection[str]) -> Iterator[Placed]:
    for at, entry in enumerate(as_list(given)):
        place = f"tests[{at}]"
        if isinstance(entry, dict) and "path" not in entry:
            yield place, entry
            continue
        try:
            for path in source.paths(str(entry["path"] if isinstance(entry, dict) else entry)):
                if path.suffix.lower() in TABLE_SUFFIXES:
                    yield from _rows(source, path, variables)
                else:
                    for record in read_records(path):
                        test = _wrapped(record.data) | {READ_FROM: path.parent}
                        yield f"{path.name}:{record.line}", test
        except UnconvertibleError as cause:
            source.leave(place, cause)


def scenario_tests(
    source: PromptfooFiles, given: Any, variables: Collection[str]
) -> Iterator[Placed]:
    """Each test of a scenario, once for each entry of its `config`."""
    scenarios = [one for entry in as_list(given) for one in as_list(source.resolved(entry))]
    for at, scenario in enumerate(map(mapping, scenarios)):
        for shared in map(mapping, as_list(source.resolved(scenario.get("config"))) or [{}]):
            for place, test in read_tests(source, scenario.get("tests") or [{}], variables):
                joined = {key: as_list(shared.get(key)) + as_list(test.get(key)) for key in _JOINED}
                options = mapping(shared.get("options")) | mapping(test.get("options"))
                yield f"scenarios[{at}].{place}", shared | test | joined | {"options": options}


def _wrapped(data: dict[str, Any]) -> dict[str, Any]:
    """A file may hold bare variables."""
    return data if data.keys() & {"vars", "assert"} else {"vars": data}


def _rows(source: PromptfooFiles, path: Path, variables: Collection[str]) -> Iterator[Placed]:
    spelled = {loose(name): name for name in variables}
    rows = read_table(path, lambda cell: cell.startswith("__") or loose(cell) in spelled)
    header = next(rows, None)
    columns = [spelled.get(loose(cell), cell) for cell in header.cells] if header else []
    for row in rows:
        place = f"{path.name}:{row.line}"
        test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
        for at, cell in enumerate([*row.cells, *[""] * (len(columns) - len(row.cells))]):
            column = columns[at] if at < len(columns) else ""
            special = column.lower()
            if column and not column.startswith("__"):
                test["vars"][column] = cell
            elif not cell:
                continue
            elif special.startswith("__expected"):
                test["assert"].append(_from_cell(cell))
            elif special == "__description":
                test["description"] = cell
            elif special in ("__prefix", "__suffix"):
                test.setdefault("options", {})[special[2:]] = cell
            elif special == "__threshold":
                test["threshold"] = cell
            elif special.startswith("__metadata:"):
                test["metadata"][column.partition(":")[2]] = cell
            else:
                source.leave(place, f"the column `{column or at + 1}` has no counterpart")
        yield place, test


def _from_cell(cell: str) -> dict[str, Any]:
    if cell.startswith("file://"):
        code = CODE.search(cell)
        kind = "equals" if not code else "python" if code[0].startswith(".py") else "javascript"
        return {"type": kind, "value": cell}
    typed = _TYPED_CELL.fullmatch(cell)
    is_bare = re.match(r"(not-)?(is|contains|context|answer)-", cell)
    if not typed or not (typed[2] or typed[3] or is_bare):
        return {"type": "equals", "value": cell}
    kind, value = "llm-rubric" if typed[1] == "grade" else typed[1], typed[3]
    usual = _SIMILAR_IN_A_TABLE if kind.endswith("similar") else None
    return {"type": kind, "value": value, "threshold": float(typed[2]) if typed[2] else usual}
