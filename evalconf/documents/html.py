"""HTML, as a reader sees it. Markdown, reStructuredText and Word are converted to it first."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count as count_from
from itertools import repeat

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from evalconf.core.files import decode_text
from evalconf.documents.outline import Outline, Table, format_numeral

_TITLES = re.compile(
    r"(?:title|label|caption|summary|header|heading|headline|question|answer|description|text"
    r"|content|message|alt|tip|quote|body)s?$|^[qa]$"
)
_FACTS = re.compile(
    r"(?:price|cost|amount|plan|period|currency|limit|version|since|date|author|features|items)$"
    r"|^(?:name|path|query|default|required|deprecated)$"
)
_TECHNICAL = re.compile(
    r"^(?:data-|aria-|on[a-z]|xmlns)|(?:class|classname|style|href|src|srcset|url|icon|color)$"
    r"|^(?:id|key|to|rel|d|sizes|allow|viewbox|points|transform|margin|padding|context|variant)$"
)
_LAYOUT = re.compile(r"(?:width|height|size|col(?:umn)?s|rows|span|gap|index|level|id|type|delay)$")
_NUMBER = re.compile(r"\d[\d.,]*(?:[A-Z]+|k)?")
_PROSE = re.compile(r"[^\W\d_]{2}[,.:]? \w|\d [^\W\d_]{2}|[$€£¥%]\s?\d|\d\s?[$€£¥]|[\u3040-\u9fff]")
_ICON = re.compile(r"\b(?:(check|tick|yes)|times|xmark|cross|close|no|x)(?:mark)?\b")

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

_UNSEEN_TAGS = frozenset(
    {"script", "style", "template", "noscript", "nav", "title", "desc", "defs", "datalist"}
    | {"annotation", "rp"}
)
_FRAME_ROLES = ("navigation", "search", "doc-backlink")
# Permalinks, line numbers, copy buttons, and the second rendering of a formula.
_FURNITURE = frozenset(
    {"headerlink", "hash-link", "anchorjs-link", "header-anchor", "mw-editsection", "viewcode-link"}
    | {"linenos", "lineno", "copybtn", "copy-button", "footnote-backref", "backrefs", "katex-html"}
)
_HIDING_CLASSES = frozenset({"hidden", "d-none", "is-hidden"})
_SPOKEN_CLASSES = frozenset({"sr-only", "visually-hidden", "screen-reader-text"})
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:d-)?(?:sm|md|lg|xl)[:-](?:block|flex|inline|grid|table)")
_HIDING = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)"
    r"|(?:opacity|font-size)\s*:\s*0(?:px|pt|r?em|%)?\s*(?:[;!]|$))",
    re.IGNORECASE,
)
_SHOWING = re.compile(r"display\s*:\s*+(?!none)|visibility\s*:\s*visible", re.IGNORECASE)
_STYLE_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_STRIKING = re.compile(r"line-through|\bstrike(?:through)?\b", re.IGNORECASE)
_RAISING = re.compile(r"vertical-align\s*:\s*super|\balign-super\b", re.IGNORECASE)
_PANEL = re.compile(r"accordion|collaps|faq|answer|tab-?(?:pane|content|item)", re.IGNORECASE)
_TOGGLES = (
    "summary, [aria-expanded], [onclick], button[class*=accordion], button[class*=toggle],"
    " button[class*=collaps], button[class*=faq]"
)
_TAB_PANELS = "[role=tabpanel], .tabbed-block"
_POINTERS = ("aria-controls", "data-target", "data-bs-target")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_CSS_PIECE = re.compile(r"([^{}]*+)([{}]|\Z)")

_BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "body", "center", "dd", "dialog", "div", "dl"}
    | {"fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "main"}
    | {"p", "section", "table", "tr", "td", "th", "caption", "details", *HEADINGS}
)
_BOXES = frozenset({"box", "admonition", "markdown-alert", "footnote"})
_LABELS = frozenset(
    {"box-title", "admonition-title", "markdown-alert-title", "topic-title", "sidebar-title"}
    | {"rubric", "code-block-caption"}
)
_SPACED = ("option", "label", "button", "text", "rt", "textarea", "mtd")
_SHORT_LEAD = 24
_LEAD = re.compile(rf".{{1,{_SHORT_LEAD}}}:|\[\w+\]")
_PERMALINK_SIGNS = "¶🔗 "

_INVISIBLE = re.compile("[\xad\u200b\ufeff]")
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th", "er", "re", "ème")
_LIST_STYLE = re.compile(r"(lower|upper)-?(alpha|latin|roman)")

_WIDEST_SPAN = 100
_GROUPS = ("thead", "tbody", "tfoot")


def parse(data: bytes, outline: Outline) -> None:
    document = LexborHTMLParser(decode_text(data))
    if title := document.css_first("head > title"):
        outline.set_title(title.text(), is_shown=False)
    visibility = _Visibility(document)
    # Where a page marks its main content, the rest is the site's frame and the same on every page.
    mains = document.css(":is(main, [role=main]):not(main *, [role=main] *)")
    shown = [main for main in mains if not visibility.hides(main)]
    for part in shown or document.css("body"):
        _Flow(outline, visibility).read(part)


def read_converted(html: str, outline: Outline) -> None:
    """Read what a converter made of another format."""
    document = LexborHTMLParser(f"<!doctype html><body>{html}")
    _Flow(outline, _Visibility(document)).read(document.body)


def pick_shown_attributes(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """What a component probably shows. Its code is elsewhere, so names and values must tell."""
    shown = []
    for name, value in pairs:
        folded = name.lower()
        if not value.strip() or _TECHNICAL.search(folded):
            continue
        if _TITLES.search(folded):
            shown.append(value)
        elif (
            _FACTS.search(folded)
            or _PROSE.search(value)
            or (_NUMBER.fullmatch(value) and not _LAYOUT.search(folded))
        ):
            shown.append(f"{name}: {value}" if name else value)
    return shown


def _picture_text(node: LexborNode, *, in_cell: bool) -> str:
    """The words that stand for a picture. In a cell, a tick or a cross is the value."""
    title = node.css_first("title") if node.tag == "svg" else None
    text = attribute(node, "alt") or attribute(node, "aria-label") or (title and title.text())
    if text or not in_cell:
        return text or ""
    name = f"{attribute(node, 'class')} {attribute(node, 'src').rpartition('/')[2]}"
    icon = _ICON.search(name.lower().replace("_", "-")) if "no-" not in name else None
    return attribute(node, "title") or ("" if not icon else "✓" if icon[1] else "✗")


def attribute(node: LexborNode, name: str) -> str:
    return node.attributes.get(name) or ""


def classes(node: LexborNode) -> list[str]:
    return attribute(node, "class").split()


def _count_attribute(node: LexborNode, name: str, default: int) -> int:
    try:
        return int(attribute(node, name))
    except ValueError:
        return default


def children(node: LexborNode, *tags: str) -> Iterator[LexborNode]:
    return (child for child in node.iter() if child.tag in tags)


def _element_before(node: LexborNode) -> LexborNode | None:
    sibling = node.prev
    while sibling and not sibling.is_element_node:
        sibling = sibling.prev
    return sibling


def _is_amid_text(node: LexborNode) -> bool:
    return any(s and s.is_text_node and s.text().strip() for s in (node.prev, node.next))


def _find_heading_anchor(heading: LexborNode) -> str | None:
    """The id that links to this heading use: its own, a mark's inside it, or its section's."""
    if heading.id:
        return heading.id
    if mark := heading.css_first("a[id], a[name], .mw-headline[id]"):
        return mark.id or mark.attributes.get("name")
    section = heading.parent
    if not section or not (section.tag == "section" or "section" in classes(section)):
        return None
    first = next(children(section, *HEADINGS))
    return section.id if first.mem_id == heading.mem_id else None


class _Visibility:
    """Tells what a page hides, by its own styles. A stylesheet in another file is not read."""

    def __init__(self, document: LexborHTMLParser) -> None:
        self._controlled: set[str] = set()
        for control in document.css(", ".join(f"[{name}]" for name in _POINTERS)):
            self._controlled.update(_targets(control))
        self._tabs = {panel.mem_id: tab for tab, panel in _pair_tabs(document)}
        self._moved = {tab.mem_id for tab in self._tabs.values()}
        self._hidden: set[int] = set()
        self._struck: set[int] = set()
        self._raised: set[int] = set()
        self._apply_styles(document)
        self.has_styles = bool(self._hidden or self._struck)

    def hides(self, node: LexborNode, *, in_cell: bool = False) -> bool:
        """In a table's cell, words meant for screen readers say what an icon shows."""
        if node.tag in _UNSEEN_TAGS or node.mem_id in self._moved:
            return True
        attributes = node.attributes
        if not attributes and not self._hidden:
            return node.tag == "dialog"
        names = classes(node)
        if attributes.get("role") in _FRAME_ROLES or not _FURNITURE.isdisjoint(names):
            return True
        if not _SPOKEN_CLASSES.isdisjoint(names):
            return not in_cell
        is_closed = (
            node.mem_id in self._hidden
            or ("hidden" in attributes and attributes["hidden"] != "until-found")
            or (node.tag == "dialog" and "open" not in attributes)
            or _HIDING.search(attribute(node, "style"))
            or not (_HIDING_CLASSES.isdisjoint(names) or _SHOWN_WHEN_WIDE.search(" ".join(names)))
        )
        return bool(is_closed) and not self._opens(node)

    def tab_of(self, panel: LexborNode) -> LexborNode | None:
        """A tab's name is read with its panel, and not in the row of tabs."""
        return self._tabs.get(panel.mem_id)

    def strikes(self, node: LexborNode) -> bool:
        if node.tag in ("td", "th") and node.parent and self.strikes(node.parent):
            return True
        return node.tag in ("del", "s", "strike") or _is_styled(node, self._struck, _STRIKING)

    def raises(self, node: LexborNode) -> bool:
        return node.tag == "sup" or _is_styled(node, self._raised, _RAISING)

    def _opens(self, node: LexborNode) -> bool:
        """Whether it is the panel of an accordion or a tab."""
        if node.id in self._controlled or _is_tab_panel(node):
            return True
        if attribute(node, "role") == "region" or _PANEL.search(attribute(node, "class")):
            return True
        before = _element_before(node)
        if not before or node.tag == "span":
            return False
        toggle = before.css_first(_TOGGLES)
        words = before.text().strip()
        is_toggle = toggle is not None and toggle.text().strip() == words
        is_asked = words.endswith(("?", "？", "؟")) and before.css_first("button, [role=button]")
        return is_toggle or bool(is_asked) or "question" in attribute(before, "class")

    def _apply_styles(self, document: LexborHTMLParser) -> None:
        sheets = (s for s in document.css("style") if attribute(s, "media") != "print")
        rules = [rule for sheet in sheets for rule in _rules(sheet.text())]
        for selector, style, is_conditional in rules:
            for found, pattern in (
                (self._hidden, _STYLE_HIDING),
                (self._struck, _STRIKING),
                (self._raised, _RAISING),
            ):
                if not is_conditional and pattern.search(style):
                    found.update(_matches(document, selector))
        # What another rule shows, on a wide screen or once a class is set, can be seen.
        for selector, style, _ in rules if self._hidden else ():
            for one in selector.split(",") if _SHOWING.search(style) else ():
                if subject := re.search(r"[.#][\w-]+", re.split(r"[\s>+~]", one.strip())[-1]):
                    self._hidden.difference_update(_matches(document, subject[0]))


def _targets(control: LexborNode) -> list[str]:
    return " ".join(attribute(control, name) for name in _POINTERS).replace("#", "").split()


def _pair_tabs(document: LexborHTMLParser) -> Iterator[tuple[LexborNode, LexborNode]]:
    """A tab names its panel, or else the panels follow the row of tabs in the same order."""
    by_id = {panel.id: panel for panel in document.css("[role=tabpanel][id]")}
    for row in document.css("[role=tablist], .tabbed-labels"):
        tabs = row.css("[role=tab], label")
        named = [(tab, by_id[to]) for tab in tabs for to in _targets(tab) if to in by_id]
        first = row.parent.css_first(_TAB_PANELS) if row.parent and not named else None
        siblings = first.parent.iter() if first and first.parent else ()
        panels = [one for one in siblings if _is_tab_panel(one)]
        yield from named or (zip(tabs, panels, strict=True) if len(tabs) == len(panels) else ())


def _is_tab_panel(node: LexborNode) -> bool:
    return attribute(node, "role") == "tabpanel" or "tabbed-block" in classes(node)


def _is_styled(node: LexborNode, by_sheet: set[int], pattern: re.Pattern[str]) -> bool:
    own = f"{attribute(node, 'style')} {attribute(node, 'class')}"
    return node.mem_id in by_sheet or bool(pattern.search(own))


def _rules(sheet: str) -> Iterator[tuple[str, str, bool]]:
    """Each rule's selector and declarations, and whether it lies in a block such as @media."""
    opened: list[str] = []
    for text, brace in _CSS_PIECE.findall(_COMMENT.sub("", sheet)):
        if brace == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif opened and not (selector := opened.pop()).startswith("@"):
            yield selector, text, bool(opened)


def _matches(document: LexborHTMLParser, selector: str) -> list[int]:
    with suppress(SelectolaxError):
        # A page that hides itself whole does so only until its script has run.
        return [node.mem_id for node in document.css(selector) if node.tag not in ("html", "body")]
    return []


class _Flow:
    """Walks a page into paragraphs. A list or a table is one, with a line for each item or row."""

    def __init__(
        self, outline: Outline, visibility: _Visibility, within: str = "", *, in_cell: bool = False
    ) -> None:
        """`within` is the tag of the element whose text alone is wanted, if any."""
        self._outline = outline
        self._visibility = visibility
        self._within = within
        self._in_cell = in_cell
        self._lines = _Lines(keeps_spaces=within == "pre")
        self._lists: list[Iterator[str]] = []
        self._terms: list[int] = []
        self._has_words = False
        # A stack, because pages nest deeper than Python recurses. A function ends an element.
        self._pending: list[LexborNode | Callable[[], None]] = []

    def read(self, root: LexborNode | None) -> None:
        if root:
            self._walk(root)
        self._end_paragraph()

    def _walk(self, root: LexborNode) -> None:
        self._descend(root)
        while self._pending:
            node = self._pending.pop()
            if not isinstance(node, LexborNode):
                node()
            elif node.is_text_node:
                text = node.text_content or ""
                self._has_words = self._has_words or not text.isspace()
                self._lines.add(text, node)
            elif node.tag == "p" and not node.attributes and not self._visibility.has_styles:
                self._read_block(node)
            elif node.is_element_node and not self._hides(node):
                self._read_element(node)

    def _descend(self, node: LexborNode, then: Callable[[], None] | None = None) -> None:
        if then:
            self._pending.append(then)
        self._pending.extend(reversed(list(node.iter(include_text=True))))

    def _hides(self, node: LexborNode) -> bool:
        return self._visibility.hides(node, in_cell=self._in_cell)

    def _text(self, node: LexborNode, *, in_cell: bool = False) -> str:
        tag, in_cell = node.tag or "", in_cell or self._in_cell
        inner = _Flow(self._outline, self._visibility, tag, in_cell=in_cell)
        inner._walk(node)
        text = ("\n" if tag == "pre" else " ").join(inner._lines.take())
        is_struck = text and self._visibility.strikes(node)
        return f"~~{text}~~" if is_struck else text

    def _read_element(self, node: LexborNode) -> None:
        tag, names = node.tag or "", classes(node)
        if "page-notes" in names and not self._within:
            self._end_paragraph()
            self._outline.leave_sections()
        if tag in HEADINGS and not self._within:
            self._read_heading(node, names)
        elif tag in ("ul", "ol", "menu"):
            self._break()
            self._lists.append(_list_markers(node))
            self._descend(node, self._leave_list)
        elif tag == "li":
            self._read_item(node, names)
        elif tag == "pre" or (tag == "table" and not _is_layout(node)):
            self._break()
            self._lines.add_verbatim(self._text(node) if tag == "pre" else self._table(node))
            self._has_words = True
            self._break()
        elif tag == "dt":
            self._read_term(node, names)
        elif tag in ("summary", "legend") or not _LABELS.isdisjoint(names) or _is_toggle(node):
            self._add_label(self._text(node))
        elif tag in ("details", "dl") or not _BOXES.isdisjoint(names) or _is_panel(node):
            self._read_box(node)
        elif tag in _BLOCKS and not self._visibility.strikes(node):
            self._read_block(node)
        elif tag in _BLOCKS:
            self._break()
            self._lines.add(self._text(node))
            self._has_words = True
            self._break()
        else:
            self._read_inline(node, tag)

    def _read_inline(self, node: LexborNode, tag: str) -> None:
        lines = self._lines
        if tag == "br":
            lines.add("\n") if self._within == "pre" else lines.end_line()
        elif tag in ("iframe", "object", "embed", "video", "audio"):
            self._outline.name_unread(f"<{tag}> {attribute(node, 'title')}")
        elif tag == "input":
            lines.add_apart(_input_text(node))
        elif self._visibility.strikes(node):
            lines.add_apart(self._text(node))
            self._has_words = True
        elif self._visibility.raises(node) or tag == "sub":
            (lines.add_lowered if tag == "sub" else lines.add_raised)(self._text(node))
        elif tag in ("msup", "mfrac", "msub"):
            sign = {"msup": "^", "mfrac": "/", "msub": "_"}[tag]
            lines.add(sign.join(map(self._text, node.iter())))
        elif tag in ("img", "svg") or (self._in_cell and not node.first_child):
            if self._within not in HEADINGS:
                lines.add_apart(_picture_text(node, in_cell=self._in_cell))
                self._descend(node)
        elif tag in _SPACED or (tag in ("b", "strong", "em", "a") and _is_caption(node)):
            text = self._text(node)
            lines.add_apart("" if tag == "button" and text.lower() == "copy" else text)
        else:
            self._descend(node)

    def _read_block(self, node: LexborNode) -> None:
        self._break()
        self._descend(node, self._break)

    def _break(self) -> None:
        self._lines.end_line() if self._lists or self._within else self._end_paragraph()

    def _end_paragraph(self) -> None:
        if lines := self._lines.take():
            text = "\n".join(lines)
            # A picture's description, a button or "Example:" is no paragraph of its own.
            is_label = not self._has_words or _LEAD.fullmatch(text)
            (self._outline.add_label if is_label else self._outline.add_paragraph)(text)
        self._has_words = False

    def _read_heading(self, node: LexborNode, names: list[str]) -> None:
        self._end_paragraph()
        title = self._text(node).strip(_PERMALINK_SIGNS)
        if "document-title" in names:
            self._outline.set_title(title)
        else:
            self._outline.add_heading(int((node.tag or "")[1]), title, _find_heading_anchor(node))

    def _read_item(self, node: LexborNode, names: list[str]) -> None:
        lines, outer = self._lines, self._lines.indent
        is_apart = "apart" in names and len(self._lists) == 1 and not self._within
        self._end_paragraph() if is_apart else lines.end_line()
        marker = next(self._lists[-1]) if self._lists else ""
        if self._within != "pre":
            lines.marker = (lines.marker or outer) + marker
            lines.indent = "" if self._within else outer + " " * len(marker)

        def leave() -> None:
            lines.end_line()
            lines.marker, lines.indent = "", outer

        if self._visibility.strikes(node):
            self._has_words = True
            lines.add(self._text(node))
            leave()
        else:
            self._descend(node, leave)

    def _leave_list(self) -> None:
        self._lists.pop()
        self._break()

    def _table(self, node: LexborNode) -> str:
        text_of = partial(self._text, in_cell=True)
        table = _read_table(node, text_of, self._hides)
        captions = list(map(text_of, children(node, "caption")))
        if self._in_cell:
            return "; ".join([*captions, *table.header, *table.rows])
        return "\n".join([*captions, self._outline.note_table(table)])

    def _add_label(self, text: str) -> None:
        self._break()
        if self._lists or self._within:
            self._lines.add_verbatim(text)
            self._has_words = True
        else:
            self._outline.add_label(text)

    def _read_box(self, node: LexborNode) -> None:
        if self._lists or self._within:
            self._read_block(node)
        else:
            self._break()
            depth = self._outline.open_box()
            self._pending.append(partial(self._outline.close_box, depth))
            if node.tag == "dl":
                self._terms.append(depth + 1)
                self._pending.append(self._leave_terms)
            self._read_block(node)
        if tab := self._visibility.tab_of(node):
            self._add_label(self._text(tab))
        if "-" in (node.tag or ""):
            pairs = ((name, value or "") for name, value in node.attributes.items())
            self._add_label("\n".join(pick_shown_attributes(pairs)))

    def _read_term(self, node: LexborNode, names: list[str]) -> None:
        """A term with its definitions is a box. Sphinx's signatures have anchors of their own."""
        before = _element_before(node)
        if self._terms and not (self._lists or self._within or (before and before.tag == "dt")):
            self._break()
            self._outline.close_box(self._terms[-1])
            self._outline.open_box(node.id or "" if "sig" in names else "")
        self._add_label(self._text(node))

    def _leave_terms(self) -> None:
        self._terms.pop()


def _is_caption(node: LexborNode) -> bool:
    """A few stressed or linked words that are a whole paragraph."""
    is_alone = not (node.prev or node.next) and node.parent and node.parent.tag == "p"
    return bool(is_alone) and len(node.text()) <= _SHORT_LEAD


def _is_toggle(node: LexborNode) -> bool:
    controls = "aria-expanded" in node.attributes or "aria-controls" in node.attributes
    return node.tag == "button" and controls and not _is_amid_text(node)


def _is_panel(node: LexborNode) -> bool:
    """A tab's panel, or a web component that stands on its own."""
    is_component = "-" in (node.tag or "") and not _is_amid_text(node)
    return is_component or _is_tab_panel(node)


def _input_text(node: LexborNode) -> str:
    kind = attribute(node, "type").lower()
    if kind == "checkbox":
        return "[x]" if "checked" in node.attributes else "[ ]"
    return "" if kind in ("hidden", "password", "radio") else attribute(node, "value")


class _Lines:
    """Collects the text of one paragraph, spaced as a browser would show it."""

    def __init__(self, *, keeps_spaces: bool = False) -> None:
        self.marker = ""
        self.indent = ""
        self._keeps_spaces = keeps_spaces
        self._done: list[str] = []
        self._pieces: list[str] = []
        self._last_node: LexborNode | None = None
        self._wants_gap = False

    def add(self, text: str, node: LexborNode | None = None) -> None:
        if not text:
            return
        if self._pieces and text[0].isalnum() and self._is_apart(text, node):
            self._pieces.append(" ")
        self._pieces.append(text)
        self._last_node, self._wants_gap = node, False

    def add_apart(self, text: str) -> None:
        if text:
            self.add(f" {text}" if self._last_character().isalnum() else text)
            self._wants_gap = True

    def add_raised(self, text: str) -> None:
        """`45^1`: a footnote's mark, an exponent or raised cents are not digits of the number."""
        is_ending = text in _ORDINAL_ENDINGS and self._last_character().isdigit()
        if text:
            self.add(
                f"^{text}" if (text[0].isalnum() or text[0] in "-−") and not is_ending else text
            )
            self._wants_gap = True

    def add_lowered(self, text: str) -> None:
        """`H2O` reads as it is written, but `101_2` must not become a number of four digits."""
        self.add(f"_{text}" if self._last_character().isdigit() else text)

    def add_verbatim(self, text: str) -> None:
        self.end_line()
        for line in text.strip("\n").split("\n") if text.strip() else ():
            self._append(line.rstrip())

    def end_line(self) -> None:
        if self._pieces:
            line, self._pieces = "".join(self._pieces), []
            line = line if line.isascii() else _INVISIBLE.sub("", line)
            if line := line.removesuffix("\n") if self._keeps_spaces else " ".join(line.split()):
                self._append(line)

    def take(self) -> list[str]:
        self.end_line()
        lines, self._done = self._done, []
        return lines

    def _append(self, line: str) -> None:
        self._done.append(line and (self.marker or self.indent) + line)
        self.marker = ""

    def _last_character(self) -> str:
        return self._pieces[-1][-1] if self._pieces else ""

    def _is_apart(self, text: str, node: LexborNode | None) -> bool:
        """Styles set `<span class=old>39</span><span class=new>49</span>` apart with no space."""
        last = self._last_character()
        if self._wants_gap:
            return not last.isspace()
        if self._keeps_spaces or not node or not last.isalnum():
            return False
        before, after = _look(self._last_node) if self._last_node else "?", _look(node)
        if last.isdigit() and text[0].isdigit():
            return before != after
        return bool(self._last_node and before and after) and before != after


def _list_markers(node: LexborNode) -> Iterator[str]:
    """The marker of each item, as a browser counts them."""
    if node.tag != "ol":
        yield from repeat("" if "unmarked" in classes(node) else "- ")
    items = list(children(node, "li"))
    step = -1 if "reversed" in node.attributes else 1
    kind = attribute(node, "type")
    if style := _LIST_STYLE.search(f"{attribute(node, 'class')} {attribute(node, 'style')}"):
        kind = "i" if style[2] == "roman" else "a"
        kind = kind.upper() if style[1] == "upper" else kind
    number = _count_attribute(node, "start", len(items) if step < 0 else 1)
    for item in items:
        number = _count_attribute(item, "value", number)
        yield f"{format_numeral(number, kind)}. "
        number += step
    yield from (f"{format_numeral(later, kind)}. " for later in count_from(number, step))


def _look(text: LexborNode) -> str:
    element = text.parent
    if not element or element.tag not in ("span", "small", "a", "font", "label", "ins"):
        return ""
    own = attribute(element, "class") + attribute(element, "style")
    return own if element.tag == "span" else f"{element.tag} {own}"


def _is_layout(table: LexborNode) -> bool:
    """Whether it only arranges the page, so that its cells are read as blocks."""
    if attribute(table, "role") in ("presentation", "none") or "highlighttable" in classes(table):
        return True
    rows = [row for group in children(table, *_GROUPS) for row in children(group, "tr")]
    cells = [cell for row in rows for cell in children(row, "td", "th")]
    if any(cell.tag == "th" for cell in cells):
        return False
    return len(cells) == 1 or bool(table.css_first(", ".join(HEADINGS[: 2 if rows[1:] else 6])))


def _read_table(
    table: LexborNode, text_of: Callable[[LexborNode], str], hides: Callable[[LexborNode], bool]
) -> Table:
    groups = sorted(children(table, *_GROUPS), key=lambda group: _GROUPS.index(group.tag or ""))
    rows: list[list[str]] = []
    header_rows = 0
    for group in groups:
        if not hides(group):
            shown = (row for row in children(group, "tr") if not hides(row))
            cells = [[c for c in children(row, "td", "th") if not hides(c)] for row in shown]
            rows += _build_grid(cells, text_of)
            if group.tag == "thead":
                header_rows = sum(map(any, rows))
    if rows and "pipes" in classes(table):
        width = max(map(len, rows), default=0)
        head, *body = (f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in rows)
        return Table([head, "|---" * width + "|"], body)
    return Table.of(rows, header_rows)


def _build_grid(
    rows: list[list[LexborNode]], text_of: Callable[[LexborNode], str]
) -> list[list[str]]:
    """A cell that spans rows or columns is repeated in each of them."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for number, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in grid[number]:
                column += 1
            text = text_of(cell).replace("|", "\\|")
            down = max(_count_attribute(cell, "rowspan", 1), 0) or len(rows)
            across = min(max(_count_attribute(cell, "colspan", 1), 1), _WIDEST_SPAN)
            for row in grid[number : number + down]:
                row.update(dict.fromkeys(range(column, column + across), text))
            column += across
    return [[row.get(at, "") for at in range(max(row, default=-1) + 1)] for row in grid]
