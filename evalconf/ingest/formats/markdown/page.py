"""What the rules that read one page share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from html import escape

from markdown_it.rules_block import StateBlock
from markdown_it.utils import EnvType

from evalconf.ingest.outline import Outline

BOX, END_OF_BOX = '<div class="box">', "</div>\n"


@dataclass
class MarkdownPage:
    text: str
    outline: Outline
    is_mdx: bool
    open_components: list[tuple[str, str]] = field(default_factory=list)
    steps: int = 0
    tab_names: list[str] = field(default_factory=list)

    @cached_property
    def closed_fences(self) -> set[str]:
        return set(re.findall(r"^[ \t>]*(:::|///)[:/]*[ \t]*$", self.text, re.MULTILINE))

    @cached_property
    def closed_shortcodes(self) -> set[str]:
        return set(re.findall(r"[<%]-?\s*(?:/|end)([\w/.-]+)", self.text))

    @cached_property
    def closed_tags(self) -> set[str]:
        return {name.lower() for name in re.findall(r"</([\w.:-]+)", self.text)}


def page_of(env: EnvType) -> MarkdownPage:
    page: MarkdownPage = env["page"]
    return page


def line_at(state: StateBlock, number: int) -> str:
    """A line without its indentation. One that is indented as code is empty."""
    if state.is_code_block(number):
        return ""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def add_html(state: StateBlock, html: str) -> None:
    state.push("html_block", "", 0).content = html


def open_box(state: StateBlock, title: str) -> None:
    """`title` is Markdown."""
    add_html(state, f'{BOX}<p class="box-title">')
    token = state.push("inline", "", 0)
    token.content, token.children = title, []
    add_html(state, "</p>")


def label(lines: Iterable[str]) -> str:
    return f'<p class="box-title">{escape(" – ".join(lines))}</p>'
