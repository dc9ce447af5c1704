"""Word documents, converted by mammoth once all that it would miss is put into plain runs."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import mammoth
from docx import Document
from docx.opc.oxml import serialize_part_xml
from docx.opc.part import Part
from docx.oxml.ns import nsmap, qn
from docx.oxml.parser import OxmlElement, parse_xml
from lxml import etree

from evalconf.documents.html import read_converted
from evalconf.documents.office import open_package, read_drawing_text, read_formula
from evalconf.documents.outline import Anchors, Outline, format_numeral

_IGNORED = re.compile(r"unrecognised element was ignored: (.*)|(w:sym) element")
_NO_TEXT = re.compile(r"w:(perm|tblPrEx|sdtEndPr|customXml|smartTagPr|.*[sS]eparator|comment)")

Element = Any  # lxml has no types

_NAMESPACES = nsmap | {
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "v": "urn:schemas-microsoft-com:vml",
}
_QUERIES: dict[str, Any] = {}

_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}

_PAGE_FIELD = re.compile(r"\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b")
_PAGE_WORDS = len("Seite  von ")

_UNSHOWN = (
    ".//w:del[not(parent::w:rPr or parent::w:trPr)] | .//w:tr[w:trPr/w:del] | .//w:bookmarkStart"
    " | .//w:moveFrom[not(parent::w:rPr)] | .//w:sdt[w:sdtPr/w:showingPlcHdr]//w:r"
    " | .//w:commentReference"
)
_WRAPPERS = ".//w:fldSimple | .//w:hyperlink | .//w:dir | .//w:bdo"
_BREAKS = ".//w:cr | .//w:ptab | .//w:br[@w:type]"

_LEVELS = range(1, 7)
STYLE_MAP = "\n".join(
    [
        "p.Title => h1.document-title:fresh",
        "p.Item => ul.unmarked > li:fresh",
        "p.Margin => p.page-notes:fresh",
        *(f"p.Heading{level} => h{level}:fresh" for level in _LEVELS),
        "p => p:fresh",
    ]
)
_HEADING = re.compile(r"heading ([1-9])")
_CONTENTS = re.compile(r"toc (\d|heading)")


def parse(data: bytes, outline: Outline) -> None:
    document = Document(open_package(data))
    styles, body = _Styles(document.part), document.element.body
    _simplify(body, document.part, styles, outline)
    _mark_structure(body, styles)
    _add_headers_and_footers(body, document.part, styles, outline)
    for part in _related_parts(document.part, "footnotes", "endnotes"):
        notes = parse_xml(part.blob)
        _simplify(notes, part, styles, outline)
        part._blob = serialize_part_xml(notes)
    prepared = io.BytesIO()
    document.save(prepared)
    result = mammoth.convert_to_html(
        prepared, style_map=STYLE_MAP, include_embedded_style_map=False
    )
    for message in result.messages:
        if (ignored := _IGNORED.search(message.message)) and not _NO_TEXT.match(ignored[1] or ""):
            outline.name_unread(f"Word's element {ignored[1] or ignored[2]}")
    read_converted(_with_notes_apart(result.value), outline)


def _with_notes_apart(html: str) -> str:
    """Notes belong to no one section. mammoth lists them last, each with a link back."""
    html = re.sub(r'<a href="#(?:foot|end)note-ref-\d+">↑</a>', "", html)
    html = re.sub(r'<li id="(?:foot|end)note-\d+">', '<li class="apart">', html)
    return html.replace('<ol><li class="apart">', '<ol class="page-notes"><li class="apart">')


def _find_elements(element: Element, path: str) -> list[Any]:
    if path not in _QUERIES:
        _QUERIES[path] = etree.XPath(path, namespaces=_NAMESPACES)
    return list(_QUERIES[path](element))


def _word_value(element: Element, path: str) -> str | None:
    """The `w:val` of the first element at a path. One without it is a switch that is on."""
    found = _find_elements(element, path)
    return str(found[0].get(qn("w:val"), "true")) if found else None


def _is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


def _text_of(element: Element) -> str:
    return "".join(_find_elements(element, ".//w:t/text()"))


def _new_element(tag: str, *children: Element, **attributes: str) -> Element:
    element = OxmlElement(tag, {qn(f"w:{name}"): text for name, text in attributes.items()})
    element.extend(children)
    return element


def _new_text(text: str) -> Element:
    element = _new_element("w:t")
    element.text = text
    return element


def _new_paragraph(text: str) -> Element:
    return _new_element("w:p", _new_element("w:r", _new_text(text)))


def _replace_element(element: Element, *others: Element) -> None:
    parent = element.getparent()
    for other in others:
        element.addprevious(other)
    parent.remove(element)


def _related_parts(part: Part, *kinds: str) -> Iterator[Part]:
    for relation in part.rels.values():
        if not relation.is_external and relation.reltype.rpartition("/")[2] in kinds:
            yield relation.target_part


class _Styles:
    """A document's styles and numbering, which say what a paragraph is and how it counts."""

    def __init__(self, document: Part) -> None:
        roots = [parse_xml(part.blob) for part in _related_parts(document, "styles", "numbering")]

        def by(tag: str, key: str) -> dict[str | None, Element]:
            return {one.get(qn(key)): one for root in roots for one in _find_elements(root, tag)}

        self._styles = by("w:style", "w:styleId")
        self._lists = by("w:num", "w:numId")
        self._definitions = by("w:abstractNum", "w:abstractNumId")
        self._counts: defaultdict[Element, dict[int, int]] = defaultdict(dict)
        self._restarted: set[tuple[str | None, int]] = set()

    def names(self, paragraph: Element) -> list[str]:
        """The names of its style, and of those that it is based on."""
        chain = self._chain(_word_value(paragraph, "w:pPr/w:pStyle"))
        return [(_word_value(style, "w:name") or "").lower() for style in chain]

    def of_paragraph(self, paragraph: Element, path: str) -> str | None:
        holders = paragraph, *self._chain(_word_value(paragraph, "w:pPr/w:pStyle"))
        return next(
            filter(None, (_word_value(holder, f"w:pPr/{path}") for holder in holders)), None
        )

    def of_run(self, run: Element) -> dict[str, str]:
        """Its formatting, by the names of Word's settings."""
        paragraph_style = _word_value(run, "ancestor::w:p[1]/w:pPr/w:pStyle")
        holders = (
            run,
            *self._chain(_word_value(run, "w:rPr/w:rStyle")),
            *self._chain(paragraph_style),
        )
        return {
            str(setting.tag).rpartition("}")[2]: setting.get(qn("w:val"), "true")
            for holder in reversed(holders)
            for setting in _find_elements(holder, "w:rPr/*")
        }

    def next_marker(self, paragraph: Element) -> tuple[int, str] | None:
        """A list item's depth, and its bullet or number. Ask once for each paragraph, in order."""
        list_id = self.of_paragraph(paragraph, "w:numPr/w:numId")
        depth = int(self.of_paragraph(paragraph, "w:numPr/w:ilvl") or 0)
        if (level := self._level(list_id, depth)) is None:
            return None
        if _word_value(level, "w:numFmt") == "bullet":
            return depth, "-"
        # Lists that share a definition count on from each other, unless one says to restart.
        counts = self._counts[self._definition(list_id)]
        restart = _word_value(
            self._lists[list_id], f"w:lvlOverride[@w:ilvl={depth}]/w:startOverride"
        )
        if restart and (list_id, depth) not in self._restarted:
            self._restarted.add((list_id, depth))
            counts[depth] = int(restart)
        else:
            counts[depth] = counts.get(depth, _start(level) - 1) + 1
        for deeper in [other for other in counts if other > depth]:
            del counts[deeper]

        def number(placeholder: re.Match[str]) -> str:
            at = int(placeholder[1]) - 1
            if (other := self._level(list_id, at)) is None:
                return ""
            kind = (
                ""
                if _is_on(_word_value(level, "w:isLgl"))
                else _word_value(other, "w:numFmt") or ""
            )
            text = format_numeral(counts.setdefault(at, _start(other)), _NUMERALS.get(kind, ""))
            return "" if kind == "none" else text.zfill(2 if kind == "decimalZero" else 1)

        return depth, re.sub(r"%(\d)", number, _word_value(level, "w:lvlText") or "")

    def _definition(self, list_id: str | None) -> Element:
        if list_id not in self._lists:
            return None
        definition = self._definitions.get(_word_value(self._lists[list_id], "w:abstractNumId"))
        if definition is not None and (link := _word_value(definition, "w:numStyleLink")):
            linked = (
                d for d in self._definitions.values() if _word_value(d, "w:styleLink") == link
            )
            return next(linked, None)
        return definition

    def _level(self, list_id: str | None, depth: int) -> Element:
        if (definition := self._definition(list_id)) is None:
            return None
        path = f"w:lvl[@w:ilvl={depth}]"
        found = _find_elements(self._lists[list_id], f"w:lvlOverride/{path}") or _find_elements(
            definition, path
        )
        return found[0] if found else None

    def _chain(self, style_id: str | None) -> Iterator[Element]:
        seen = set()
        while style_id in self._styles and style_id not in seen:
            seen.add(style_id)
            yield self._styles[style_id]
            style_id = _word_value(self._styles[style_id], "w:basedOn")


def _start(level: Element) -> int:
    return int(_word_value(level, "w:start") or 0)


def _add_headers_and_footers(
    body: Element, document: Part, styles: _Styles, outline: Outline
) -> None:
    """Put the text of headers and footers into the body, without their page numbers."""
    has_even_pages = any(
        _find_elements(
            parse_xml(part.blob), "w:evenAndOddHeaders[not(@w:val = '0' or @w:val = 'false')]"
        )
        for part in _related_parts(document, "settings")
    )
    seen = {""}
    for reference in _find_elements(body, ".//w:headerReference | .//w:footerReference"):
        kind = reference.get(qn("w:type"))
        has_first_page = _find_elements(
            reference, "../w:titlePg[not(@w:val = '0' or @w:val = 'false')]"
        )
        if (kind == "first" and not has_first_page) or (kind == "even" and not has_even_pages):
            continue
        part = document.related_parts[reference.get(qn("r:id"))]
        margin = parse_xml(part.blob)
        for paragraph in _find_elements(margin, ".//w:p"):
            _drop_page_numbers(paragraph)
        _simplify(margin, part, styles, outline)
        for block in list(margin):
            if (text := _text_of(block).strip()) not in seen:
                seen.add(text)
                for paragraph in _find_elements(block, "descendant-or-self::w:p"):
                    _set_style(paragraph, "Margin")
                body.append(block)


def _drop_page_numbers(paragraph: Element) -> None:
    simple = _find_elements(paragraph, "w:fldSimple")
    numbers = [field for field in simple if _PAGE_FIELD.match(field.get(qn("w:instr"), ""))]
    is_in_number = False
    for run in _find_elements(paragraph, "w:r"):
        is_in_number |= any(map(_PAGE_FIELD.match, _find_elements(run, "w:instrText/text()")))
        if is_in_number:
            numbers += _find_elements(run, "w:t | w:instrText")
        is_in_number &= not _find_elements(run, "w:fldChar[@w:fldCharType = 'end']")
    for number in numbers:
        _replace_element(number)
    rest = _text_of(paragraph)
    if numbers and len(rest) <= _PAGE_WORDS and not any(map(str.isdigit, rest)):
        _replace_element(paragraph, _new_element("w:p"))


def _simplify(root: Element, part: Part, styles: _Styles, outline: Outline) -> None:
    """Turn into plain runs what mammoth would miss, such as formulas and drawings."""
    for choices in _find_elements(root, ".//mc:AlternateContent"):
        # Both branches show the same, so one is enough.
        branch = (
            _find_elements(choices, "mc:Choice[.//w:drawing or .//m:oMath] | mc:Fallback")
            or choices
        )
        _replace_element(choices, *(branch[0] if len(branch) else ()))
    for element in _find_elements(root, _UNSHOWN):
        _replace_element(element)
    for wrapper in _find_elements(root, _WRAPPERS):
        _replace_element(wrapper, *wrapper)
    for control in _find_elements(root, ".//w:sdt[not(w:sdtPr/*[local-name() = 'checkbox'])]"):
        _replace_element(control, *_find_elements(control, "w:sdtContent/*"))
    for element in _find_elements(root, _BREAKS):
        _replace_element(element, _new_element("w:br"))
    for ruby in _find_elements(root, ".//w:ruby"):
        _replace_element(ruby, *_find_elements(ruby, "w:rubyBase//w:t"))
    for run in _find_elements(root, ".//w:r"):
        _settle_formatting(run, styles)
    for formula in _find_elements(root, ".//m:oMathPara | .//m:oMath[not(ancestor::m:oMathPara)]"):
        _replace_element(formula, _new_element("w:r", _new_text(read_formula(formula))))
    for drawing in reversed(_find_elements(root, ".//w:drawing | .//w:pict | .//w:object")):
        _unpack(drawing, part, outline)
    for row in _find_elements(root, ".//w:tr[w:trPr/w:gridBefore]"):
        for _ in range(min(int(_word_value(row, "w:trPr/w:gridBefore") or 0), 63)):
            _find_elements(row, "w:trPr")[0].addnext(_new_element("w:tc", _new_element("w:p")))
    for element in _find_elements(root, ".//w:tblHeader"):
        _replace_element(
            element
        )  # a cell that is merged downwards could not leave the header's rows
    for inserted in _find_elements(root, ".//w:altChunk"):
        outline.name_unread("an inserted file")
        _replace_element(inserted)


def _settle_formatting(run: Element, styles: _Styles) -> None:
    """Keep only the formatting that changes the meaning, from wherever it is inherited."""
    settings = styles.of_run(run)
    if _is_on(settings.get("vanish")):
        _replace_element(run)
        return
    kept = _new_element("w:rPr")
    if _is_on(settings.get("strike")) or _is_on(settings.get("dstrike")):
        kept.append(_new_element("w:strike"))
    is_raised = settings.get("position", "0").isdecimal() and int(settings.get("position", 0)) > 3
    alignment = "superscript" if is_raised else settings.get("vertAlign")
    if alignment and not _find_elements(run, "w:footnoteReference | w:endnoteReference"):
        kept.append(_new_element("w:vertAlign", val=alignment))
    for old in _find_elements(run, "w:rPr"):
        _replace_element(old)
    run.insert(0, kept)


def _unpack(drawing: Element, part: Part, outline: Outline) -> None:
    """The text of boxes, charts and diagrams follows the paragraph that they are anchored in."""
    blocks = _find_elements(drawing, ".//w:txbxContent/*")
    blocks += map(_new_paragraph, _find_elements(drawing, ".//v:textpath/@string"))
    for relation in _find_elements(drawing, ".//c:chart/@r:id | .//dgm:relIds/@r:dm"):
        blocks.append(_new_paragraph(read_drawing_text(part.related_parts[relation].blob)))
    described = _find_elements(drawing, ".//wp:docPr/@descr[. != ''] | .//v:shape/@alt[. != '']")
    if drawing.tag == qn("w:object"):
        outline.name_unread("an embedded object")
    elif not (blocks or described) and _find_elements(drawing, ".//a:blip | .//v:imagedata"):
        outline.name_unread("a picture without a description")
    for paragraph in _find_elements(drawing, "ancestor::w:p[1]"):
        for block in reversed(blocks):
            paragraph.addnext(block)
    _replace_element(
        drawing, *([_new_text(f" {described[0]} ")] if described and not blocks else [])
    )


def _mark_structure(body: Element, styles: _Styles) -> None:
    """Give headings and list items the styles by which the converter knows them."""
    anchors = Anchors()
    for paragraph in _find_elements(body, ".//w:p"):
        names, text = styles.names(paragraph), " ".join(_text_of(paragraph).split())
        is_removed = not text and _find_elements(
            paragraph, "w:pPr/w:rPr/*[self::w:del or self::w:vanish]"
        )
        if is_removed or any(map(_CONTENTS.fullmatch, names)):
            _replace_element(paragraph, _new_element("w:p"))
            continue
        marker, level = styles.next_marker(paragraph), _level(paragraph, names, styles)
        if marker and marker[1] and text:
            paragraph.insert(0, _new_element("w:r", _new_text(f"{marker[1]} ")))
        if "title" in names:
            style = "Title"
        elif level and text:
            style = f"Heading{min(level, _LEVELS[-1])}"
            # The number stays out of the anchor, since it moves when a section is put in.
            paragraph.insert(0, _new_element("w:bookmarkStart", name=anchors.new(text)))
        else:
            style = "Item" if marker or any(name.startswith("list") for name in names) else ""
        _set_style(paragraph, style)


def _set_style(paragraph: Element, style: str) -> None:
    joins_the_next = _find_elements(paragraph, "w:pPr/w:rPr[w:del]")
    for old in _find_elements(paragraph, "w:pPr"):
        _replace_element(old)
    paragraph.insert(0, _new_element("w:pPr", _new_element("w:pStyle", val=style), *joins_the_next))


def _level(paragraph: Element, names: list[str], styles: _Styles) -> int | None:
    if heading := next(filter(None, map(_HEADING.fullmatch, names)), None):
        return int(heading[1])
    level = int(styles.of_paragraph(paragraph, "w:outlineLvl") or 9)
    return level + 1 if level < 9 else None
