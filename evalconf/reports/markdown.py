"""Blocks as Markdown, for a pull request or the summary of a CI job.

A job's report, which is also its comment, gives every verdict first and then the evidence.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from evalconf.core.blocks import (
    SIGNS,
    Block,
    Cases,
    Chart,
    Facts,
    Fold,
    Heading,
    Headline,
    Listing,
    NextStep,
    Paragraph,
    Phrase,
    Table,
    Tone,
    Words,
    split_phrases,
)
from evalconf.core.errors import EvalconfError, InputError, StateError
from evalconf.core.run import Run
from evalconf.core.text import excerpt, printable
from evalconf.reports.comparison import describe_review
from evalconf.reports.summary import describe_report
from evalconf.runs.archive import Archive
from evalconf.runs.baseline import load_baseline_run
from evalconf.runs.compare.comparison import compare_runs
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.history import SuiteHistory
from evalconf.runs.review import review_branch
from evalconf.store.results import SharedResults

_SIGNS = {"pass": "✅", "fail": "❌", "error": "⚠️", "better": "▲", "worse": "▼"}
COMMENT_BYTES = 60_000  # GitHub takes 65,536 characters; the rest is for what a workflow adds
_ERROR_WIDTH = 1000  # an error is kept whole: in CI, the report may be all that there is to read
_UNSAFE_IN_BACKTICKS = re.compile(r"[`|<>\\]|(?<!\w)@")
_ACTIVE = re.compile(r"[&<>|`*\[\]\\~@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub finds mentions and references in the rendered page, where no escape is left.
_REFERENCE = re.compile(r"(&#64;|#(?<!&#))(?=\w)")

_WORST_FIRST: tuple[Tone, ...] = ("fail", "error", "worse", "plain", "better", "pass")
_LEFT_OUT = "The other reports do not fit here. The job's summary or log has them."


def render_markdown(blocks: Iterable[Block]) -> str:
    """The blocks as Markdown that fits a comment on GitHub. Long lists are cut if need be."""
    listed = list(blocks)
    for most in (None, 50, 20, 5):
        text = _render_blocks(listed, most) + "\n"
        if len(text.encode()) <= COMMENT_BYTES:
            return text
    whole_lines = text.encode()[: COMMENT_BYTES - 100].rpartition(b"\n")[0].decode()
    return f"{whole_lines}\n\nThe rest is left out, to fit a comment.\n"


def _render_blocks(blocks: Iterable[Block], most: int | None) -> str:
    return _join(*(_render_block(block, most) for block in blocks))


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _render_block(block: Block, most: int | None) -> str:
    match block:
        case Headline():
            sign = f"{_SIGNS[block.tone]} " if block.tone in _SIGNS else ""
            return f"### {sign}{_render_words(block.text)}"
        case Heading():
            return f"#### {_render_words(block.text)}"
        case Paragraph() | NextStep():
            return _render_words(block.text)
        case Table():
            return _render_table(block.without_empty_columns(), most)
        case Facts():
            return "\n".join(_render_fact(label, text) for label, text in block.lines)
        case Cases():
            return _render_cases(block, most)
        case Chart():
            return ""
        case Listing():
            return _render_listing(block, most)
        case Fold():
            body = _render_blocks(block.blocks, most)
            summary = f"<summary>{_as_prose(block.title)}</summary>"
            return f"<details>{summary}\n\n{body}\n\n</details>" if body else ""


def _render_words(words: Words) -> str:
    return "".join(map(_render_phrase, split_phrases(words))).strip()


def _render_phrase(phrase: Phrase) -> str:
    text = _as_code(phrase.text) if phrase.verbatim else _as_prose(phrase.text)
    if text and phrase.tone in ("strong", "better", "worse"):
        text = f"**{text}**"
    before = " " if phrase.text[:1].isspace() else ""
    after = " " if text and phrase.text[-1:].isspace() else ""
    return before + text + after


def _render_fact(label: str, text: Words) -> str:
    if label:
        return f"- **{_as_prose(label)}** {_render_words(text)}"
    return f"  - {_render_words(text)}"


def _render_table(block: Table, most: int | None) -> str:
    headers = [
        f">{_as_prose(title[1:])}" if title.startswith(">") else _as_prose(title)
        for title in block.headers
    ]
    rows = []
    for row in block.rows[:most]:
        first, *others = map(_render_words, row.cells)
        rows.append([f"**{first}**" if row.strong and first else first, *others])
    grid = _format_grid(headers, rows) if rows else ""
    return _join(grid, _rest(len(block.rows) - len(rows)), _as_prose(block.remark))


def _render_cases(block: Cases, most: int | None) -> str:
    """A table with a column for each label that a case has a line for."""
    entries = block.entries[:most]
    columns: dict[str, list[list[str]]] = {}
    for at, entry in enumerate(entries):
        label = ""
        for own_label, text in [("question", entry.question), *entry.lines]:
            label = own_label or label
            if text:
                code = _as_code(text, _ERROR_WIDTH) if label == "error" else _as_code(text)
                columns.setdefault(label, [[] for _ in entries])[at].append(code)
    rows = []
    for at, entry in enumerate(entries):
        remark = f" ({_as_prose(entry.remark)})" if entry.remark else ""
        rows.append(
            [_as_code(entry.name) + remark, *("<br>".join(c[at]) for c in columns.values())]
        )
    grid = _format_grid(["case", *map(_as_prose, columns)], rows) if rows else ""
    return _join(grid, _rest(block.left_out + len(block.entries) - len(entries)))


def _render_listing(block: Listing, most: int | None) -> str:
    if not (lines := block.lines[:most]):
        return ""
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    language = "diff" if block.is_diff else ""
    return _join(f"{fence}{language}\n{text}\n{fence}", _rest(len(block.lines) - len(lines)))


def _rest(count: int) -> str:
    return f"… and {count:,} more." if count > 0 else ""


def _as_code(text: str, width: int = 200) -> str:
    """A user's text as code on one line. GitHub links nothing inside code."""
    text = printable(excerpt(text, width))
    if not _UNSAFE_IN_BACKTICKS.search(text):
        return f"`{text}`" if text else ""
    return f"<code>{_escaped(text)}</code>"


def _as_prose(text: str) -> str:
    """A sentence of ours that has users' words in it."""
    text = printable(excerpt(text, 1000))
    harmless = re.split(r"(\[[-−+\d., %]+\](?![(:])|(?<=p )<|^<(?=0)|`evalconf [\w .-]+`)", text)
    parts = (part if at % 2 else _escaped(part) for at, part in enumerate(harmless))
    return _REFERENCE.sub(r"\1&#8203;", "".join(parts))


def _escaped(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", text)


def _format_grid(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are Markdown already. A header that starts with `>` is aligned to the right."""
    rule = ["--:" if header.startswith(">") else "---" for header in headers]
    lines = [[header.removeprefix(">") for header in headers], rule, *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


class JobReport:
    """What one job found, in parts that each start with a headline."""

    def __init__(self, archive: Archive, base_name: str = "", base_commit: str = "") -> None:
        """Without a base, as at night, runs are compared with the baselines as they are here."""
        self._archive, self._name, self._commit = archive, base_name, base_commit
        self.review = (
            review_branch(archive.project, archive.store, base_commit) if base_commit else []
        )
        self.comparisons: list[Comparison] = []
        self._parts: list[tuple[str, list[Block]]] = []

    def add(self, subject: str, blocks: list[Block]) -> None:
        self._parts.append((subject, blocks))

    def add_run(self, run: Run) -> None:
        comparison = self._compare(run)
        results = SharedResults(self._archive.store, run)
        blocks = describe_report(results, comparison)
        if comparison:
            self.comparisons.append(comparison)
        elif self._commit:
            lack = (
                f"{self._name} has no baseline of these cases, so there is no comparison with it."
            )
            blocks.insert(2, Paragraph(lack))
        self.add(f"{run.suite} on {run.target}", blocks)

    def _compare(self, run: Run) -> Comparison | None:
        project, store = self._archive.project, self._archive.store
        # The review tells of a baseline that cannot be read, and of cases that were all replaced.
        with suppress(InputError, StateError):
            if self._commit:
                history = SuiteHistory(project, store, run.suite, run.target)
                baseline = history.read_baseline(self._commit)
                before = load_baseline_run(store, baseline) if baseline else None
            else:
                before = self._archive.baseline_of(run)
            if before:
                comparison = compare_runs(store, before, run, common=True, project=project)
                comparison.against = self._name
                return comparison
        return None

    def render(self, *, whole: bool = False) -> str:
        """Markdown that fits a comment, or with `whole`, all of its parts."""
        if not self._parts:
            same = Headline(f"The docs are those of {self._name}, and there is no suite to run.")
            return render_markdown(self._open(same))
        if len(self._parts) == 1:
            [(_, [headline, *rest])] = self._parts
            return render_markdown([*self._open(headline), *rest])
        verdicts = [(subject, _headline_of(blocks)) for subject, blocks in self._parts]
        worst = min((one for _, one in verdicts), key=lambda one: _WORST_FIRST.index(one.tone))
        lines = (
            Paragraph([f"{SIGNS.get(one.tone, '·')} {subject}: ", *split_phrases(one.text)])
            for subject, one in verdicts
        )
        text = render_markdown([*self._open(worst), *lines])
        ranked = sorted(
            self._parts, key=lambda part: _WORST_FIRST.index(_headline_of(part[1]).tone)
        )
        left_out = ""
        for _, blocks in ranked:
            longer = f"{text}\n---\n\n{render_markdown(blocks)}"
            if whole or len(longer.encode()) <= COMMENT_BYTES:
                text = longer
            else:
                left_out = f"\n{_LEFT_OUT}\n"
        return text + left_out

    def _open(self, first: Block) -> list[Block]:
        """A branch that asks less than its base is never green."""
        headline = _headline_of([first])
        if self.review and headline.tone in ("pass", "plain", "better"):
            lead = f"This branch changes what is asked, compared with {self._name}. "
            headline = replace(headline, text=[lead, *split_phrases(headline.text)], tone="error")
        return [headline, *describe_review(self.review)]


def _headline_of(blocks: list[Block]) -> Headline:
    return next(block for block in blocks if isinstance(block, Headline))


def describe_error(what: str, error: EvalconfError) -> list[Block]:
    """A part of the job that could not be done."""
    headline = Headline(f"{what} could not be completed.", "error")
    hint = [f"hint: {error.hint}"] if error.hint else []
    return [headline, Listing([*str(error).splitlines(), *hint])]
