"""Markdown, with what MkDocs, Docusaurus, Hugo, Jekyll and their kin add to it."""

import re
import tomllib
from contextlib import suppress
from functools import cache

from markdown_it import MarkdownIt
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from evalconf.ingest.formats.html import read_converted
from evalconf.ingest.formats.markdown import blocks, components, inline, rendering
from evalconf.ingest.formats.markdown.page import MarkdownPage
from evalconf.ingest.outline import Outline

_YAML = re.compile(
    r"\s*---[ \t]*\n((?:[ \t]*(?:#.*)?\n)*+(?:[\"']?[\w$.-]+[\"']? *:.*\n"
    r"(?:(?>[ \t#\]}-].*|[^\s:][^:\n]*:.*)?\n)*?)??)"
    r"(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_TOML = re.compile(r"\s*\+\+\+[ \t]*\n((?:.*\n)*?)\+\+\+[ \t]*(?:\n|\Z)")
_TITLE = re.compile(r"^title *:.*\n(?:[ \t]+.*\n)*", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*(`{3,}+|~{3,}+).*\n(?:.*\n)*?(?:[ \t]*\1|.*\Z)", re.MULTILINE)
# Docusaurus reads .md files as MDX, too.
_SIGNS_OF_MDX = re.compile(
    r"^(?:import .*['\"];?$| {0,3}</[A-Z]\w*[a-z]\w*>| {0,3}<[A-Z]\w*[a-z]\w*(?: +\w+=|$)|\{/\*)",
    re.MULTILINE,
)
_PROSE = re.compile(
    r"^((?:- )?(?!import|export)[^\W\d_][^\n]{30})(?<![\\`*_~\[\]<>&{}|\"])"
    r"([^\n\\`*_~\[\]<>&{}|\"\ue000]{60,}+)(?<! )$",
    re.MULTILINE,
)
_MARKUP = re.compile(r"[\\`*_~\[\]<>&{}|\":]")
_SET_ASIDE = re.compile("\ue000(\\d+)\ue000")


def parse(text: str, outline: Outline, *, is_mdx: bool = False) -> None:
    text = _without_front_matter(text, outline)
    if not is_mdx and ("<" in text or "import " in text or "{/*" in text):
        is_mdx = bool(_SIGNS_OF_MDX.search(_FENCED.sub("", text)))
    prose: list[str] = []

    def set_aside(line: re.Match[str]) -> str:
        if _MARKUP.search(line[1]):
            return line[0]
        prose.append(line[2])
        return f"{line[1]}\ue000{len(prose) - 1}\ue000"

    # The parser spends most of its time on plain prose, which it would hand back unchanged.
    short = text if "\ue000" in text else _PROSE.sub(set_aside, text)
    html = parser_for(is_mdx=is_mdx).render(short, {"page": MarkdownPage(short, outline, is_mdx)})
    read_converted(_SET_ASIDE.sub(lambda m: prose[int(m[1])], html) if prose else html, outline)


@cache
def parser_for(*, is_mdx: bool) -> MarkdownIt:
    options = {"alerts": True, "maxNesting": 100}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=False)
    parser.use(deflist_plugin).use(blocks.plugin).use(inline.plugin)
    parser.use(components.plugin).use(rendering.plugin)
    # In MDX, indentation means nothing, and what lies between tags is Markdown.
    return parser.disable(["code", "html_block"]) if is_mdx else parser


def _without_front_matter(text: str, outline: Outline) -> str:
    title: object = None
    if matter := _TOML.match(text):
        with suppress(tomllib.TOMLDecodeError):
            title = tomllib.loads(matter[1]).get("title")
    elif (matter := _YAML.match(text)) and (line := _TITLE.search(matter[1])):
        title = _yaml_title(line[0])
    if title:
        outline.set_title(str(title))
    return text[matter.end() :] if matter else text


def _yaml_title(entry: str) -> object:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="base").load(entry)["title"]
    except (YAMLError, KeyError, TypeError):
        return entry.partition(":")[2].strip()
