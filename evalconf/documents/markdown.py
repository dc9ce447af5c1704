"""Markdown and MDX, with what MkDocs, Docusaurus, Hugo, Jekyll and their kin add to them.

No code is run: of an expression in a tag, only literals are understood.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from html import escape, unescape

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from evalconf.documents.html import pick_shown_attributes, read_converted
from evalconf.documents.outline import Outline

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

INTERRUPTS = ["paragraph", "reference", "blockquote", "list"]

_INDENTED = re.compile(r'(?:(?:!!!|\?\?\?\+?) *(?=[\w"])|===[!+]* +(?="))([^"]*)(?:"(.*)")?\s*$')
_FENCE = re.compile(r"(:{3,}+|/{3,}+) *(?:\{([\w:-]+)\}|([\w.-]+))?(.*)")
_OPTION = re.compile(r":[\w-]+:(?: |$)|(?:type|open|attrs|select|new): ")
_BRACED = re.compile(r"\{[^{}]*\}\s*$")
_BOX_TITLE = re.compile(r"""\btitle=(["'])(.*?)\1""")
_SNIPPET = re.compile(r"-+8<-+ +[\"'](.*)[\"']\s*$")
_UNSHOWN = re.compile(r"(?:\[TOC\]|\[\[_?toc_?\]\]|\([\w:.-]+\)=|\*\[[^\]]+\]:.*)\s*$", re.I)
_UNTITLED = re.compile(r"details|tabs?|tab-set|tab-item|code-group|admonition|html|div|grid.*")
_ENDLESS = re.compile(r"\s*(?:<!--(?!.*-->)|<(script|style)\b(?!.*</\1))", re.DOTALL)
_HEADING_ID = re.compile(
    r"\\?\{(?:/\* *#(\S+) *\*/|:? *(?=[#.][^\s{}]|[\w-]+=|data-)([^{}]*))\}$"
    r"|\[#([\w-]+)\]$|<!-- *#(\S+) *-->$"
)
_ID = re.compile(r"""(?:^|\s)(?:#([^\s\\]+)|id=(?:"([^"]*)"|'([^']*)'|(\S+)))""")

SHORTCODE = re.compile(
    r"\{(?:\{[<%]|%-?)\s*(?P<closes>/|end)?(?P<name>[\w/.-]+)(?P<attributes>[^{}]*?)"
    r"(?P<empty>/)?(?:[>%]\}\}|-?%\})"
)
_IMPORT = re.compile(
    r"import\s+(?:[{*'\"]|\w+(?:,|\s+from\b))|export\s+(?:const|default|function|let|\{)"
)
_VERBATIM = re.compile(r"<!--|<(pre|script|style)\b")
_CODE_SHORTCODES = ("highlight", "codeblock", "comment")

_PAIR = r"""(?:[.#][^\s{}]+|[\w:-]+=(?:"[^"]*"|'[^']*'|[^\s{}]+))"""
_ATTRIBUTES = re.compile(rf"\{{(?::[^{{}}\n]*|\s*{_PAIR}(?:\s+(?:{_PAIR}|\w+))*\s*)\}}")
_ROLE = re.compile(r"\{[a-z][\w:-]*\}`~?([^`]*?)(?:\s*<[^<>`]+>)?`")
_ICON = re.compile(r":((?:material|fontawesome|octicons|simple|lucide)-[a-z0-9-]+):")
_KEYS = re.compile(r"\+\+([a-z][\w-]*(?:\+[\w-]+)*)\+\+")
_EMPHASIS = re.compile(r"(==|\^\^)(?=\w)([^\n=^]*?\S)\1(?!\w)")

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
_BRACES = rf"""(?P<braces>\{{(?:[^{{}}"'`/]++|/\*.*?\*/|{_STRING}|(?&braces)|["'`/])*+\}})"""
_VALUE = rf""""[^"]*+"|'[^']*+'|{_BRACES}|[^\s"'<>{{}}]+?(?=\s|/?>|$)"""

EXPRESSION = regex.compile(_BRACES, regex.DOTALL)
TAG = regex.compile(
    rf"<(?P<closes>/)?(?P<name>[A-Za-z][\w.-]*+)"
    rf"(?P<attributes>(?:\s++(?:[\w:@.#-]++(?:\s*+=\s*+(?:{_VALUE}))?|(?&braces)))*+)"
    rf"\s*+(?P<empty>/)?>",
    regex.DOTALL,
)
_ATTRIBUTE = regex.compile(rf"(?P<name>[\w:@.#-]++)(?:\s*=\s*(?P<value>{_VALUE}))?", regex.DOTALL)
_LITERAL = regex.compile(
    rf"""(?:["']?(?P<key>\w+)["']?\s*:\s*)?(?P<value>{_STRING}|(?<![\w.])-?\d[\d.]*+(?!\w)|true|false)"""
    r"|(?<=>)(?P<text>[^<>{}]++)(?=<)",
    regex.DOTALL,
)
_WHOLE_LITERAL = regex.compile(rf"\{{\s*(?:({_STRING}|-?[\d.]+)|/\*.*\*/)?\s*\}}", regex.DOTALL)

BOX, END_OF_BOX = '<div class="box">', "</div>\n"

_VOID = ("br", "hr", "img", "input", "wbr", "col", "source", "track", "embed", "meta", "link")
_CLOSED_BY_THEMSELVES = ("p", "li", "tr", "td", "th", "dt", "dd")
_FENCE_TITLE = re.compile(r"""\b(?:title|filename)=(["'])(.*?)\1|^\w+ +\[([^\]]+)\]""")
_TAB = re.compile(r"tab(?:item|panel|pane)?$", re.IGNORECASE)
_DIRECTIVE = re.compile(r"\{([a-z][\w:-]*)\}(.*)")
_OPTIONS = re.compile(r"\A(?:---\n(?:.*\n)*?---\n|(?::[\w-]+:.*\n)*)")
_CODE_DIRECTIVES = (
    "code",
    "code-block",
    "code-cell",
    "sourcecode",
    "math",
    "mermaid",
    "r",
    "python",
)
_TEMPLATE_LOGIC = ("if", "else", "elif", "elsif", "unless", "for", "raw", "assign", "set")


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
    html = make_parser(is_mdx=is_mdx).render(short, {"page": _MarkdownPage(short, outline, is_mdx)})
    read_converted(_SET_ASIDE.sub(lambda m: prose[int(m[1])], html) if prose else html, outline)


@cache
def make_parser(*, is_mdx: bool) -> MarkdownIt:
    options = {"alerts": True, "maxNesting": 100}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=False)
    parser.use(deflist_plugin).use(_add_block_rules).use(_add_inline_rules)
    parser.use(_add_component_rules).use(_add_renderers)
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


def parse_mdx(text: str, outline: Outline) -> None:
    parse(text, outline, is_mdx=True)


def _add_block_rules(parser: MarkdownIt) -> None:
    for rule in (_parse_indented_box, _parse_fenced_box, _skip_directive_line):
        parser.block.ruler.before("table", rule.__name__, rule, {"alt": INTERRUPTS})
    parser.core.ruler.after("block", "structure", _mark_structure)


def _parse_indented_box(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs: `!!! note "Title"`, `??? faq "Question"` and `=== "Tab"`, with an indented body."""
    if not (opening := _INDENTED.match(_line_at(state, start))):
        return False
    if silent:
        return True
    stop, own = state.skipEmptyLines(start + 1), state.sCount[start]
    indent = max(own + 2, min(own + 4, state.sCount[stop]))
    while stop < end and (state.isEmpty(stop) or state.sCount[stop] >= indent):
        stop += 1
    kind = re.sub(r" inline( end)?", "", opening[1].strip())
    _open_box(state, kind[:1].upper() + kind[1:] if opening[2] is None else opening[2])
    stop = min(stop, end)
    outer = state.blkIndent, state.lineMax
    state.blkIndent, state.lineMax = indent, stop
    state.md.block.tokenize(state, start + 1, stop)
    state.blkIndent, state.lineMax = outer
    _add_html(state, END_OF_BOX)
    state.line = stop
    return True


def _parse_fenced_box(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`:::tip[Title]`, `::: tip Title`, `:::{tip}` or `/// tip | Title`, and the closing line."""
    line = _line_at(state, start)
    if not (fence := _FENCE.match(line)):
        return False
    page = _page_of(state.env)
    is_closed = line[:3] in page.closed_fences
    if line[0] == "/" and not is_closed:
        return False
    if silent:
        return True
    kind, rest = fence[2] or fence[3] or "", fence[4].strip()
    state.line = start + 1
    if not kind and not rest:
        _add_html(state, END_OF_BOX)
        return True
    if re.fullmatch(r"::: [\w.]+\s*", line) and ("." in kind or not is_closed):
        page.outline.name_unread(line)  # mkdocstrings, with its options below
        while state.line < end and state.sCount[state.line] > state.sCount[start]:
            state.line += 1
        return True
    titled = _BOX_TITLE.search(rest)
    title = titled[2] if titled else _BRACED.sub("", rest).removeprefix("|").strip()
    if title.startswith("[") and title.endswith("]"):
        title = title[1:-1]
    _open_box(state, title or ("" if _UNTITLED.fullmatch(kind) else kind.capitalize()))
    while state.line < end and _OPTION.match(state.getLines(state.line, state.line + 1, 99, False)):
        state.line += 1
    return True


def _skip_directive_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line that is an order to the generator: an include, a table of contents, a link target."""
    line = _line_at(state, start)
    if not ((snippet := _SNIPPET.match(line)) or _UNSHOWN.match(line)):
        return False
    if snippet and not silent:
        _page_of(state.env).outline.name_unread(f"include {snippet[1]}")
    state.line = state.line if silent else start + 1
    return True


def _mark_structure(state: StateCore) -> None:
    """Give the HTML what only the source knows: headings' ids, and how lists were spaced."""
    lines: list[str] = []
    for at, token in enumerate(state.tokens):
        if token.type == "heading_open":
            title = state.tokens[at + 1]
            if explicit := _HEADING_ID.search(title.content):
                title.content = title.content[: explicit.start()].rstrip()
                named = _ID.search(explicit[2] or "")
                ids = (explicit[1], explicit[3], explicit[4], *(named.groups() if named else ()))
                token.attrSet("id", next(filter(None, ids), ""))
            if macro := re.fullmatch(r"<!--(.*)-->", title.content):
                _page_of(state.env).outline.name_unread(f"the heading <!--{macro[1]}-->")
        elif token.type == "html_block" and (endless := _ENDLESS.match(token.content)):
            _page_of(state.env).outline.name_unread(f"all after an unclosed {endless[0].strip()}")
        elif token.type == "table_open":
            token.attrSet("class", "pipes")
        elif token.type == "list_item_open" and token.map and token.map[0]:
            lines = lines or state.src.split("\n")
            if not lines[token.map[0] - 1].strip():
                token.attrSet("class", "apart")


def _add_component_rules(parser: MarkdownIt) -> None:
    parser.block.ruler.before("table", "tags", _parse_tag_lines, {"alt": INTERRUPTS})
    parser.block.ruler.before("table", "shortcode", _parse_shortcode_line, {"alt": INTERRUPTS})
    parser.block.ruler.before("table", "script", _skip_script)
    parser.block.ruler.at("html_block", _parse_html_before_fence, {"alt": INTERRUPTS[:3]})
    parser.inline.ruler.before("html_inline", "tag", _parse_inline_tag)
    parser.inline.ruler.before("html_inline", "braces", _parse_inline_braces)


def _parse_html_before_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark reads on to a blank line, so that a fence's end would open code without end."""
    line = _line_at(state, start)
    if not line.startswith("<"):
        return False
    lone = re.fullmatch(r"<([\w-]+)>\s*", line)
    if lone and lone[1].lower() not in {*_page_of(state.env).closed_tags, "br", "hr", "p"}:
        return False  # a placeholder
    if not (silent or _VERBATIM.match(line)):
        stop = start + 1
        while stop < end and not state.isEmpty(stop):
            if state.getLines(stop, stop + 1, 99, False).startswith(("```", "~~~")):
                break
            stop += 1
        end = stop
    return html_block(state, start, end, silent)


def _parse_tag_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Tags alone on their lines, whose content is Markdown."""
    line = _line_at(state, start)
    if not line.startswith("<") or not (_page_of(state.env).is_mdx or " markdown" in line):
        return False
    at, tags = state.eMarks[start] - len(line), []
    while tag := TAG.match(state.src, at, state.eMarks[end - 1]):
        tags.append(tag[0])
        at = tag.end()
        while state.src[at : at + 1] in (" ", "\t"):
            at += 1
    if not tags or state.src[at : at + 1] not in ("\n", ""):
        return False
    if not silent:
        for source in tags:
            token = state.push("tag", "", 0)
            token.content, token.meta = source, {"stands_alone": True}
        state.line = _line_after(state, start, at)
    return True


def _parse_shortcode_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Hugo's `{{< note >}}`, or the `{% note %}` of Jekyll, GitBook and Markdoc."""
    line = _line_at(state, start)
    if not line.startswith("{"):
        return False
    found = SHORTCODE.match(state.src, state.eMarks[start] - len(line), state.eMarks[end - 1])
    if not found or state.src[found.end() : state.src.find("\n", found.end())].strip():
        return False
    if silent:
        return True
    first = state.line = _line_after(state, start, found.end())
    if found["name"] in _CODE_SHORTCODES and not found["closes"]:
        for last in range(first, end):
            closing = SHORTCODE.match(state.getLines(last, last + 1, 99, False))
            if closing and closing["closes"] and closing["name"] == found["name"]:
                code = state.getLines(first, last, state.blkIndent, False)
                _add_html(state, "" if found["name"] == "comment" else f"<pre>{escape(code)}</pre>")
                state.line = last + 1
                return True
    token = state.push("shortcode", "", 0)
    token.content, token.meta = found[0], {"stands_alone": True}
    return True


def _skip_script(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """In MDX: imports, exports, comments, and elements whose content is no Markdown."""
    if not _page_of(state.env).is_mdx:
        return False
    line = _line_at(state, start)
    at = state.eMarks[start] - len(line)
    if state.level == 0 and _IMPORT.match(line):
        stop, depth = start, 0
        while stop < end and (depth > 0 or not state.isEmpty(stop)):
            code = _line_at(state, stop)
            depth += sum(map(code.count, "{([")) - sum(map(code.count, "})]"))
            stop += 1
        if depth > 0:  # a bracket in a string misled the count, and must not cost the page
            stop = next((n for n in range(start, end) if state.isEmpty(n)), end)
        state.line = stop
        return True
    if line.startswith("{") and not line.startswith(("{/*", "{{", "{%")):
        return _skip_expression_lines(state, start, at)
    if line.startswith("{/*"):
        closing = "*/}"
    elif verbatim := _VERBATIM.match(line):
        closing = f"</{verbatim[1]}>" if verbatim[1] else "-->"
    else:
        return False
    found = state.src.find(closing, at)
    after = _line_after(state, start, found)
    if found < 0 or state.src[found + len(closing) : state.eMarks[after - 1]].strip():
        return False
    if closing == "</pre>":
        _add_html(state, re.sub(r"\{`|`\}", "", state.src[at : found + len(closing)]))
    state.line = after
    return True


def _skip_expression_lines(state: StateBlock, start: int, at: int) -> bool:
    """Code of several lines, such as a loop that makes a list."""
    found = EXPRESSION.match(state.src, at)
    if not found or "\n" not in found[0] or _jsx_literal(found[0]) is not None:
        return False
    after = _line_after(state, start, found.end())
    if state.src[found.end() : state.eMarks[after - 1]].strip():
        return False
    _page_of(state.env).outline.name_unread(found[0][:40])
    state.line = after
    return True


def _parse_inline_tag(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] != "<":
        return False
    if _page_of(state.env).is_mdx and state.src.startswith(("<>", "</>"), state.pos):
        state.pos = state.src.index(">", state.pos) + 1
        return True
    if not (tag := TAG.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        # One that opens a line and is closed at the end of a line is a block.
        closing = tag.end() if tag["empty"] else state.src.find(f"</{tag['name']}>", tag.end())
        rest = state.src[closing:].partition("\n")[0] if closing >= 0 else ""
        opens_line = not state.src[: state.pos].rpartition("\n")[2].strip()
        token = state.push("tag", "", 0)
        token.content = tag[0]
        token.meta = {"stands_alone": opens_line and rest.strip() in ("", f"</{tag['name']}>")}
    state.pos = tag.end()
    return True


def _parse_inline_braces(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] != "{":
        return False
    if shortcode := SHORTCODE.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("shortcode", "", 0).content = shortcode[0]
        state.pos = shortcode.end()
        return True
    page = _page_of(state.env)
    if not page.is_mdx:
        return False
    if not (expression := EXPRESSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        if (text := _jsx_literal(expression[0])) is None:
            # It stays as written, for a sentence with a gap would say something else.
            page.outline.name_unread(expression[0][:40])
        state.pending += expression[0] if text is None else text
    state.pos = expression.end()
    return True


def _line_after(state: StateBlock, start: int, position: int) -> int:
    while state.eMarks[start] < position:
        start += 1
    return start + 1


def _add_inline_rules(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("strikethrough", "extensions", _parse_extension)


def _parse_extension(state: StateInline, silent: bool) -> bool:
    source, at = state.src, state.pos
    before, text, html = source[at - 1 : at], "", ""
    if source[at] == "*" and before.isdigit() and source[at + 1 : at + 2].isdigit():
        text, end = "*", at + 1  # as emphasis, 2*3*4 would read 234
    elif source[at] not in "{:+=^":
        return False
    elif found := _ROLE.match(source, at, state.posMax):
        text, end = found[1], found.end()
    elif found := _ICON.match(source, at, state.posMax):
        html, end = f'<i class="{found[1]}"></i>', found.end()
    elif (found := _ATTRIBUTES.match(source, at, state.posMax)) and _has_owner(before, found[0]):
        end = found.end()
    elif not before.isalnum() and (
        found := _KEYS.match(source, at, state.posMax) or _EMPHASIS.match(source, at, state.posMax)
    ):
        text, end = found[found.lastindex or 0], found.end()
    else:
        return False
    if not silent:
        state.pending += text
        if html:
            state.push("html_inline", "", 0).content = html
    state.pos = end
    return True


def _has_owner(before: str, attributes: str) -> bool:
    """Attributes follow a link, a picture or a line. Braces amid a sentence, as {n=3}, are text."""
    return before in ")]`*_:\n" or attributes.startswith(("{:", "{ .", "{ #"))


def _read_jsx_attributes(source: str) -> Iterator[tuple[str, str]]:
    """Names and values. An expression gives each literal in it, under its own key if it has one."""
    for found in _ATTRIBUTE.finditer(source):
        name, value = found["name"], found["value"]
        if value is None:
            yield name, "yes" if name in ("required", "deprecated") else ""
        elif not value.startswith("{"):
            yield name, unescape(value[1:-1] if value[0] in "\"'" else value)
        elif name not in ("style", "sx", "className") and not regex.match(r"on[A-Z]", name):
            for part in _LITERAL.finditer(value):
                yield part["key"] or name, part["text"] or _unquoted(part["value"])


def _jsx_literal(expression: str) -> str | None:
    """What `{"text"}` or `{/* a comment */}` shows. None for one that needs code to run."""
    found = _WHOLE_LITERAL.fullmatch(expression)
    return _unquoted(found[1] or "") if found else None


def _unquoted(value: str) -> str:
    if value[:1] not in ('"', "'", "`"):
        return value
    return regex.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], value[1:-1])


@dataclass
class _MarkdownPage:
    """What the rules and renderers need to know of the page that is being parsed."""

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


def _page_of(env: EnvType) -> _MarkdownPage:
    page: _MarkdownPage = env["page"]
    return page


def _line_at(state: StateBlock, number: int) -> str:
    """A line without its indentation. One that is indented as code is empty."""
    if state.is_code_block(number):
        return ""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _add_html(state: StateBlock, html: str) -> None:
    state.push("html_block", "", 0).content = html


def _open_box(state: StateBlock, title: str) -> None:
    """`title` is Markdown."""
    _add_html(state, f'{BOX}<p class="box-title">')
    token = state.push("inline", "", 0)
    token.content, token.children = title, []
    _add_html(state, "</p>")


def _label(lines: Iterable[str]) -> str:
    return f'<p class="box-title">{escape(" – ".join(lines))}</p>'


def _add_renderers(parser: MarkdownIt) -> None:
    def add(kind: str, render: Callable[[Token, EnvType], str]) -> None:
        def rule(_: object, tokens: Sequence[Token], at: int, __: object, env: EnvType) -> str:
            return render(tokens[at], env)

        parser.add_render_rule(kind, rule)

    add("tag", _render_tag)
    add("shortcode", _render_shortcode)
    add("fence", lambda token, env: _render_fence(parser, token, env))
    add("footnote_ref", lambda token, _: f"[{escape(token.meta['label'])}]")
    add("footnote_reference_open", lambda token, _: BOX + _label([f"[{token.meta['label']}]"]))
    add("footnote_reference_close", lambda *_: END_OF_BOX)


def _render_tag(token: Token, env: EnvType) -> str:
    page, tag = _page_of(env), TAG.match(token.content)
    assert tag
    name, folded = tag["name"], tag["name"].lower()
    is_lone = not (tag["closes"] or tag["empty"] or folded in page.closed_tags)
    if is_lone and "=" not in tag[0] and folded not in (*_VOID, *_CLOSED_BY_THEMSELVES):
        return escape(tag[0])  # a placeholder, such as <your-token>
    is_shouted_html = name.isupper() and (not page.is_mdx or len(name) == 1)
    if name[0].isupper() and not is_shouted_html and folded != "br":
        if tag["closes"]:
            return _close(page, name)
        pairs = list(_read_jsx_attributes(tag["attributes"]))
        return _open(page, name, pairs, token, is_empty=is_lone or bool(tag["empty"]))
    if tag["closes"]:
        return tag[0]
    source = tag["attributes"]
    if page.is_mdx:
        source = "".join(f' {k}="{escape(v)}"' for k, v in _read_jsx_attributes(source))
        source = source.replace(" className=", " class=")
        if re.search(r"""\bdisplay: *["']none""", tag[0]):
            source += " hidden"
    is_empty = (tag["empty"] or is_lone) and folded not in (*_VOID, *_CLOSED_BY_THEMSELVES)
    return f"<{name}{source}>" + (f"</{name}>" if is_empty else "")


def _render_shortcode(token: Token, env: EnvType) -> str:
    page, found = _page_of(env), SHORTCODE.match(token.content)
    assert found
    name, source = found["name"], found["attributes"]
    if name in _TEMPLATE_LOGIC:
        if name in ("if", "unless", "for") and not found["closes"]:
            page.outline.name_unread(f"the condition of {token.content}")
        return " "
    if found["closes"]:
        return _close(page, name)
    is_empty = bool(found["empty"]) or name not in page.closed_shortcodes
    pairs = list(_read_jsx_attributes(source))
    if first := re.match(r'\s*"([^"]*)"', source):
        pairs = [("" if is_empty else "title", first[1])]
    return _open(page, name, pairs, token, is_empty=is_empty)


def _open(
    page: _MarkdownPage, name: str, pairs: list[tuple[str, str]], token: Token, *, is_empty: bool
) -> str:
    shown = pick_shown_attributes(pairs)
    if name.lower() == "tabs":
        page.tab_names, shown = [value for key, value in pairs if key in ("items", "label")], []
    elif _TAB.search(name):
        listed = [page.tab_names.pop(0)] if page.tab_names else []
        shown = shown or listed or [value for key, value in pairs if key == "value"]
    if name.lower() in ("steps", "stepper"):
        page.steps = 0
    elif name.lower() == "step":
        page.steps += 1
        shown[:1] = [" ".join([f"{page.steps}.", *shown[:1]])]
    if is_empty and not shown:
        if "icon" in name.lower() or "check" in name.lower():
            icon = re.sub(r"(?=[A-Z])", "-", name) + " " + " ".join(value for _, value in pairs)
            return f'<i class="{escape(icon)}"></i>'
        page.outline.name_unread(f"<{name}>" if token.type == "tag" else token.content[:60])
        return " "
    text = escape(" – ".join(shown))
    if token.meta.get("stands_alone"):
        start, end = BOX + _label(shown), END_OF_BOX
    else:
        start, end = (f" {text} ", "") if is_empty else ("", text and f" ({text})")
    if is_empty:
        return start + end
    page.open_components.append((name, end))
    return start


def _close(page: _MarkdownPage, name: str) -> str:
    for at in reversed(range(len(page.open_components))):
        if page.open_components[at][0] == name:
            return page.open_components.pop(at)[1]
    return ""


def _render_fence(parser: MarkdownIt, token: Token, env: EnvType) -> str:
    info, outline = token.info.strip(), _page_of(env).outline
    if info == "mdx-code-block":
        page = _page_of(env)
        was_mdx, page.is_mdx = page.is_mdx, True
        html = str(make_parser(is_mdx=True).render(token.content, env))
        page.is_mdx = was_mdx
        return html
    code = token.content
    if directive := _DIRECTIVE.match(info):  # MyST
        name, title, code = directive[1], directive[2].strip(), _OPTIONS.sub("", code)
        if name in ("include", "literalinclude", "eval-rst") or name.startswith("auto"):
            outline.name_unread(f"{name} {title}")
            return ""
        if name in ("toctree", "contents", "index"):
            return ""
        if name not in _CODE_DIRECTIVES:
            title = "" if name in ("image", "figure") else title or name.capitalize()
            return f"{BOX}{_label([title])}{parser.render(code, env)}{END_OF_BOX}"
    for snippet in re.findall(r"^\s*-+8<-+ +[\"'](.*)[\"']", code, re.MULTILINE):
        outline.name_unread(f"include {snippet}")
    titled = _FENCE_TITLE.search(info)
    return (
        _label([titled[2] or titled[3] or ""]) if titled else ""
    ) + f"<pre>\n{escape(code)}</pre>"
