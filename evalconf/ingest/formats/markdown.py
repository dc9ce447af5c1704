"""Markdown. A top-level block is a paragraph, kept as its author wrote it."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from evalconf.ingest.outline import Outline

_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
_INLINE = MarkdownIt("commonmark").enable("strikethrough")

_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:#.*\n)*[\w-]+:(?:.*\n)+?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_TITLE = re.compile(r"^title:(.*)$", re.MULTILINE)
_EXPLICIT_ANCHOR = re.compile(r"\{:? *#([^\s{}]+)[^{}]*\}$")
_INLINE_MARKUP = re.compile(r"[\\`*_~\[<&]")
# Without these, a line that starts with a letter means the same to the block parser however long.
_STRUCTURAL = ("|", ">", '"', "'", ")")
_SHORT_LINE = 16


def parse(text: str) -> Outline:
    outline = Outline()
    if front_matter := _FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
        if title := _TITLE.search(front_matter[1]):
            outline.set_title(title[1].strip().strip("\"'"))
    lines = text.split("\n")
    tokens = _BLOCKS.parse(_skeleton(lines, has_link_definitions="]:" in text))
    for index, token in enumerate(tokens):
        if token.level or token.map is None or token.type == "hr":
            continue
        start, end = token.map
        if token.type == "heading_open":
            is_underlined = not token.markup.startswith("#")
            title_text = " ".join(lines[start : end - 1]) if is_underlined else None
            _add_heading(outline, int(token.tag[1]), title_text or tokens[index + 1].content)
        elif token.type == "html_block":
            from evalconf.ingest.formats import html

            html.add_fragment(outline, "\n".join(lines[start:end]))
        elif token.type.endswith("list_open"):
            _add_list(outline, lines, _item_starts(tokens, index), end)
        else:
            outline.add_paragraph("\n".join(lines[start:end]))
    return outline


def _skeleton(lines: Sequence[str], *, has_link_definitions: bool) -> str:
    """The document with its prose cut short: the parser spends most of its time reading prose."""
    structural = _STRUCTURAL if has_link_definitions else _STRUCTURAL[:2]
    return "\n".join(
        line[:_SHORT_LINE]
        if len(line) > _SHORT_LINE and line[0].isalpha() and not any(c in line for c in structural)
        else line
        for line in lines
    )


def _add_heading(outline: Outline, level: int, title: str) -> None:
    title = title.strip()
    explicit = _EXPLICIT_ANCHOR.search(title)
    if explicit:
        title = title[: explicit.start()]
    if _INLINE_MARKUP.search(title):
        parts = _INLINE.parseInline(title)[0].children or []
        title = "".join(part.content for part in parts if part.type in ("text", "code_inline"))
    outline.add_heading(level, title, explicit[1] if explicit else None)


def _item_starts(tokens: Sequence[Token], list_index: int) -> list[int]:
    starts = []
    for index in range(list_index + 1, len(tokens)):
        token = tokens[index]
        if token.level == 0:
            break
        if token.level == 1 and token.map:
            starts.append(token.map[0])
    return starts


def _add_list(outline: Outline, lines: Sequence[str], item_starts: Sequence[int], end: int) -> None:
    """Items stay together, unless a blank line sets them apart like paragraphs."""
    first, *rest = item_starts
    cuts = [first, *(start for start in rest if not lines[start - 1].strip())]
    for start, stop in zip(cuts, [*cuts[1:], end], strict=True):
        outline.add_paragraph("\n".join(lines[start:stop]))
