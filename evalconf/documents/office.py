"""What Word, PowerPoint and Excel files share: their package, drawings' text and formulas."""

import io
import re
from typing import Any
from zipfile import ZipFile

from lxml import etree

from evalconf.documents.outline import UnreadableError

_STRICT = re.compile(rb"""(?<==["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_NAMESPACES = {
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "c": "http://schemas.openxmlformats.org/drawingml/2006/chart",
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "p": "http://schemas.openxmlformats.org/presentationml/2006/main",
    "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
}
_SIGNS = {"f": "/", "sSup": "^", "sSub": "_"}


def open_package(data: bytes) -> io.BytesIO:
    """Open an Office file. Strict Open XML gets the usual namespaces, which libraries know."""
    with ZipFile(io.BytesIO(data)) as archive:
        if "_rels/.rels" not in archive.namelist():
            raise UnreadableError("the file is a ZIP archive, but no Office document")
        if not _STRICT.search(archive.read("_rels/.rels")):
            return io.BytesIO(data)
        with ZipFile(usual := io.BytesIO(), "w") as copy:
            for name in archive.namelist():
                part = archive.read(name)
                if name.endswith((".xml", ".rels")):
                    part = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", part)
                copy.writestr(name, part)
    return usual


def select(element: Any, path: str) -> list[Any]:
    """Find by an XPath that uses Office's usual prefixes."""
    return list(etree.XPath(path, namespaces=_NAMESPACES)(element))


def read_drawing_text(part: bytes) -> str:
    """The words of a chart, a diagram or text boxes, and each value that a chart plots."""
    root = etree.fromstring(part, etree.XMLParser(resolve_entities=False))
    paragraphs = select(root, ".//a:p[not(ancestor::mc:Fallback)]")
    lines = ["".join(select(paragraph, ".//a:t/text()")) for paragraph in paragraphs]
    for series in select(root, ".//c:ser"):
        names: dict[str, list[str]] = {}
        for point in select(series, "(c:cat | c:xVal)//c:pt"):
            names.setdefault(point.get("idx"), []).extend(select(point, "c:v/text()"))
        points = (
            " ".join([*names.get(point.get("idx"), ()), *select(point, "c:v/text()")])
            for point in select(series, "(c:val | c:yVal)//c:pt")
        )
        lines.append(f"{' '.join(select(series, 'c:tx//c:v/text()'))}: {', '.join(points)}")
    return "; ".join(filter(None, lines))


def read_formula(element: Any) -> str:
    """An equation on one line, such as `a^2+1/2`."""
    name = element.tag.rpartition("}")[2]
    if name == "t":
        return str(element.text or "")
    parts = [read_formula(child) for child in element if not child.tag.endswith("Pr")]
    if name in _SIGNS:
        return _SIGNS[name].join(part if part.isalnum() else f"({part})" for part in parts)
    if name in ("d", "rad", "nary"):
        sign = {
            "d": "",
            "rad": "√",
            "nary": "".join(select(element, "*/m:chr/@m:val")) or "∫",
        }[name]
        return f"{sign}({', '.join(filter(None, parts))})"
    return (" " if name in ("sSubSup", "m", "mr", "eqArr") else "").join(parts)
