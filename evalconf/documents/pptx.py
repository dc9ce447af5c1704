"""PowerPoint, by way of HTML. A slide is one paragraph, with an anchor such as `deck#slide-3`."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape

from evalconf.documents.html import read_converted
from evalconf.documents.office import open_package, read_drawing_text, read_formula, select
from evalconf.documents.outline import Outline, format_numeral

_ON = ("1", "true")
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_UNSHOWN = "*[1]/p:cNvPr[@hidden = '1' or @hidden = 'true'] | *[1]/p:nvPr/p:ph[@type = 'sldNum']"


def parse(data: bytes, outline: Outline) -> None:
    for number, slide in enumerate(Presentation(open_package(data)).slides, start=1):
        if slide.element.get("show") in ("0", "false"):
            outline.name_unread(f"the hidden slide {number}")
            continue
        for choices in select(slide.element, ".//mc:AlternateContent"):
            # Both branches show the same, and the first has it as text.
            for shape in select(choices, "*[1]/*"):
                choices.addprevious(shape)
            choices.getparent().remove(choices)
        title = slide.shapes.title
        if title is not None and not title.has_text_frame:
            title = None
        shapes = [shape for shape in slide.shapes if shape != title]
        parts = list(_convert_shapes(shapes, outline))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
            parts.append(_convert_text(notes.element))
        outline.leave_sections()
        outline.set_anchor(anchor := f"slide-{number}")
        heading = "" if title is None else f'<h1 id="{anchor}">{_convert_text(title.element)}</h1>'
        read_converted(f'{heading}<ul class="unmarked"><li>{"".join(parts)}</li></ul>', outline)


def _convert_shapes(shapes: list[Any], outline: Outline) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        element = shape.element
        if select(element, _UNSHOWN):
            continue
        if isinstance(shape, GroupShape):
            yield from _convert_shapes(list(shape.shapes), outline)
        elif tables := select(element, ".//a:tbl"):
            yield _convert_table(tables[0])
        elif drawn := select(element, ".//c:chart/@r:id | .//*[local-name() = 'relIds']/@r:dm"):
            yield f"<p>{escape(read_drawing_text(shape.part.related_part(drawn[0]).blob))}</p>"
        elif select(element, ".//a:t | .//m:t"):
            yield _convert_text(element)
        elif select(element, "self::p:graphicFrame"):
            outline.name_unread("an embedded object")
        elif described := select(element, "*[1]/p:cNvPr/@descr[. != '']"):
            yield f"<p>{escape(described[0])}</p>"
        elif select(element, ".//a:blip"):
            outline.name_unread("a picture without a description")


def _convert_table(table: Any) -> str:
    rows = []
    for row in select(table, "a:tr"):
        cells = (
            f'<td rowspan="{int(cell.get("rowSpan", 1))}" colspan="{int(cell.get("gridSpan", 1))}">'
            f"{_convert_text(cell)}</td>"
            for cell in select(row, "a:tc")
            if cell.get("hMerge") not in _ON and cell.get("vMerge") not in _ON
        )
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _convert_text(element: Any) -> str:
    paragraphs = []
    counts: Counter[int] = Counter()  # of the numbered items, by their level
    for paragraph in select(element, ".//a:p[.//a:t or .//m:t]"):
        level = int(next(iter(select(paragraph, "a:pPr/@lvl")), 0))
        counts = Counter({above: count for above, count in counts.items() if above <= level})
        marker = ""
        if numbering := select(paragraph, "a:pPr/a:buAutoNum"):
            number = int(numbering[0].get("startAt", 1)) + counts[level]
            marker = (
                f"{format_numeral(number, _NUMERALS.get(numbering[0].get('type', '')[:7], '1'))}. "
            )
        counts[level] = counts[level] + 1 if numbering else 0
        paragraphs.append(f"<p>{marker}{''.join(map(_run, select(paragraph, '*')))}</p>")
    return "".join(paragraphs)


def _run(run: Any) -> str:
    if select(run, "self::a:br"):
        return "<br>"
    if formulas := select(run, ".//m:oMath"):
        return "<br>".join(escape(read_formula(formula)) for formula in formulas)
    text = escape("".join(select(run, ".//a:t/text()"))).replace("\n", "<br>")
    if select(run, "a:rPr[@strike != 'noStrike']"):
        text = f"<s>{text}</s>"
    if shift := float(next(iter(select(run, "a:rPr/@baseline")), "0").rstrip("%")):
        return f"<sup>{text}</sup>" if shift > 0 else f"<sub>{text}</sub>"
    return text
