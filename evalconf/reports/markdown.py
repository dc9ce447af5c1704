"""Blocks as Markdown, for a pull request or the summary of a CI job."""

import re
from collections.abc import Iterable, Sequence

from evalconf.core.blocks import (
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
    Words,
    split_phrases,
)
from evalconf.core.text import excerpt, printable

_SIGNS = {"pass": "✅", "fail": "❌", "error": "⚠️", "better": "▲", "worse": "▼"}
COMMENT_BYTES = 60_000  # GitHub takes 65,536 characters; the rest is for what a workflow adds
_ERROR_WIDTH = 1000  # an error is kept whole: in CI, the report may be all that there is to read
_UNSAFE_IN_BACKTICKS = re.compile(r"[`|<>\\]|(?<!\w)@")
_ACTIVE = re.compile(r"[&<>|`*\[\]\\~@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub finds mentions and references in the rendered page, where no escape is left.
_REFERENCE = re.compile(r"(&#64;|#(?<!&#))(?=\w)")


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
