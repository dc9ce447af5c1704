"""Word documents. Heading styles give the headings; a table or a list is one paragraph."""

import io
import re
from itertools import groupby

from docx import Document
from docx.table import Table
from docx.text.paragraph import Paragraph

from evalconf.ingest.outline import Outline

_HEADING_STYLE = re.compile(r"heading ([1-9])", re.IGNORECASE)
# Read from the XML, because python-docx leaves out tracked insertions and content controls.
_BLOCKS = "./w:p | ./w:tbl | ./w:sdt/w:sdtContent/w:p | ./w:sdt/w:sdtContent/w:tbl"
_RUNS = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent)]"


def parse(data: bytes) -> Outline:
    document = Document(io.BytesIO(data))
    blocks = (
        Table(element, document) if element.tag.endswith("}tbl") else Paragraph(element, document)
        for element in document.element.body.xpath(_BLOCKS)
    )
    outline = Outline()
    styles: dict[str | None, str] = {}
    for kind, group in groupby(blocks, lambda block: _kind(block, styles)):
        texts = [_text(block) for block in group]
        for text in filter(str.strip, ["\n".join(texts)] if kind == "list" else texts):
            if kind == "title":
                outline.set_title(text)
            elif kind.isdecimal():
                outline.add_heading(int(kind), text)
            else:
                outline.add_paragraph(text)
    return outline


def _kind(block: Paragraph | Table, styles: dict[str | None, str]) -> str:
    """`title`, a heading's level, `list` or `text`."""
    if isinstance(block, Table):
        return "text"
    # Looking a style up walks all of the document's styles.
    if (style_id := block._p.style) not in styles:
        styles[style_id] = _style_kind(block)
    is_numbered = bool(block._p.xpath("./w:pPr/w:numPr"))
    return "list" if is_numbered and styles[style_id] == "text" else styles[style_id]


def _style_kind(paragraph: Paragraph) -> str:
    for style in (paragraph.style, paragraph.style and paragraph.style.base_style):
        name = (style and style.name) or ""
        if heading := _HEADING_STYLE.fullmatch(name):
            return heading[1]
        if name == "Title":
            return "title"
        if name.startswith("List"):
            return "list"
    return "text"


def _text(block: Paragraph | Table) -> str:
    if isinstance(block, Paragraph):
        return "".join(run.text for run in block._p.xpath(_RUNS))
    # A merged cell comes once for each column that it spans.
    rows = (dict.fromkeys(row.cells) for row in block.rows)
    return "\n".join(
        " | ".join(" ".join(map(_text, cell.iter_inner_content())) for cell in row) for row in rows
    )
