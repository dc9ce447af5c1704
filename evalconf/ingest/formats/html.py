"""HTML, as a reader sees it: no scripts, navigation or hidden parts."""

from selectolax.lexbor import LexborHTMLParser, LexborNode

from evalconf.ingest.outline import Outline

_UNSEEN = frozenset(
    {"script", "style", "template", "noscript", "nav", "svg", "iframe", "select", "button"}
)
_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_PARAGRAPHS = frozenset(
    {"address", "article", "aside", "blockquote", "body", "details", "div", "fieldset", "figure"}
    | {"figcaption", "footer", "form", "header", "hr", "main", "p", "section"}
)
# A list or a table is one paragraph, with a line for each item or row.
_GROUPS = frozenset({"ul", "ol", "dl", "table", "pre"})
_LINES = frozenset({"li", "dt", "dd", "tr", "br", "caption", "summary"})
_PERMALINK_SIGNS = "¶🔗\u200b "


def parse(data: bytes) -> Outline:
    outline = Outline()
    document = LexborHTMLParser(data, encoding=True)
    if title := document.css_first("head > title"):
        outline.set_title(title.text())
    # Where a page marks its main content, the rest is the site's frame and the same on every page.
    _Reader(outline).read(document.css_first("main, [role=main]") or document.body)
    return outline


def add_fragment(outline: Outline, html: str) -> None:
    _Reader(outline).read(LexborHTMLParser(html).body)


class _Reader:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._lines: list[list[str]] = [[]]
        self._open_groups: list[str] = []

    def read(self, root: LexborNode | None) -> None:
        # A stack, because pages nest deeper than Python recurses. A string stands for an end tag.
        pending: list[LexborNode | str] = [root] if root else []
        while pending:
            node = pending.pop()
            if isinstance(node, str):
                self._leave(node)
            elif node.is_text_node:
                self._lines[-1].append(node.text_content or "")
            elif node.is_element_node and self._enter(node):
                pending.append(node.tag or "")
                pending.extend(reversed(list(node.iter(include_text=True))))
        self._end_paragraph()

    def _enter(self, node: LexborNode) -> bool:
        """Handle a start tag, and say whether the element's children are still to be read."""
        tag = node.tag or ""
        if tag in _UNSEEN or "hidden" in node.attributes:
            return False
        if tag in _HEADINGS:
            self._end_paragraph()
            title = node.text().strip().rstrip(_PERMALINK_SIGNS)
            self._outline.add_heading(int(tag[1]), title, _anchor(node))
            return False
        self._break_at(tag)
        if tag in _GROUPS:
            self._open_groups.append(tag)
        elif tag in ("td", "th") and "".join(self._lines[-1]).strip():
            self._lines[-1].append(" | ")
        return True

    def _leave(self, tag: str) -> None:
        if tag in _GROUPS:
            if len(self._open_groups) == 1:
                self._end_paragraph()
            self._open_groups.pop()
        if tag != "br":
            self._break_at(tag)

    def _break_at(self, tag: str) -> None:
        if tag in _LINES or (tag in _GROUPS and self._open_groups):
            self._lines.append([])
        elif tag in _PARAGRAPHS and self._open_groups:
            self._lines[-1].append(" ")
        elif tag in _PARAGRAPHS or tag in _GROUPS:
            self._end_paragraph()

    def _end_paragraph(self) -> None:
        lines = ["".join(pieces) for pieces in self._lines]
        if self._open_groups[:1] != ["pre"]:
            lines = [" ".join(line.split()) for line in lines]
        self._outline.add_paragraph("\n".join(filter(None, lines)))
        self._lines = [[]]


def _anchor(heading: LexborNode) -> str | None:
    """The id that links to this heading use: its own, a mark's inside it, or its section's."""
    if heading.id:
        return heading.id
    if mark := heading.css_first("a[id], a[name]"):
        return mark.id or mark.attributes.get("name")
    section = heading.parent
    if section and section.tag == "section" and section.css_first(", ".join(_HEADINGS)) == heading:
        return section.id
    return None
