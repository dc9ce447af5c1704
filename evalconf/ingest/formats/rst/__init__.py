"""reStructuredText, with Sphinx's directives and roles. No other file is read, and no code run."""

import re

from docutils import nodes
from docutils.core import publish_doctree, publish_from_doctree
from docutils.writers import html5_polyglot

from evalconf.ingest.formats.html import read_converted
from evalconf.ingest.formats.rst import sphinx
from evalconf.ingest.outline import Outline

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "report_level": 5,
    "halt_level": 5,
    "traceback": True,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "syntax_highlight": "none",
    "auto_id_prefix": "id",
    "line_length_limit": 10**7,
    "embed_stylesheet": False,
    "stylesheet_path": [],
    "initial_header_level": 1,
    "math_output": "LaTeX",
    "footnote_backlinks": False,
    "toc_backlinks": False,
    "output_encoding": "unicode",
}
_ORDERS = ("orphan", "tocdepth", "nocomments", "nosearch", "no-search")
_ERROR = 3
_FROM_ELSEWHERE = re.compile(r"\.\. +([\w-]+)::.*\n\s+:(?:file|url):", re.DOTALL)
_SUBSTITUTION = re.compile(r"\|[^|]+\|_*")


def parse(text: str, outline: Outline) -> None:
    sphinx.register_names_in(text)
    document = publish_doctree(
        text, settings_overrides=_SETTINGS | {"page": sphinx.SphinxPage(outline)}
    )
    _drop_metadata(document)
    _rescue_faulty_blocks(document, outline)
    _title_references(document)
    for image in document.findall(nodes.image):
        # Without these the writer would show the address, or open the file.
        image.attributes |= {"alt": image.get("alt", ""), "loading": "link"}
        image.attributes.pop("scale", None)
    writer = html5_polyglot.Writer()
    publish_from_doctree(document, writer=writer, settings_overrides=_SETTINGS)
    read_converted(writer.parts["body"], outline)


def _drop_metadata(document: nodes.document) -> None:
    """Fields at the very top, such as `:orphan:`, are orders to Sphinx."""
    first = next((n for n in document.children if not isinstance(n, nodes.PreBibliographic)), None)
    if isinstance(first, nodes.field_list):
        first[:] = [field for field in first if field.children[0].astext() not in _ORDERS]


def _title_references(document: nodes.document) -> None:
    """A `:ref:` to a section of this page shows its title. Other pages' titles are not known."""
    sections = document.findall(nodes.section)
    titles = {name: section[0].astext() for section in sections for name in section["names"]}
    for reference in list(document.findall(nodes.inline)):
        if title := titles.get(reference.get("label")):
            reference.replace_self(nodes.Text(title))


def _rescue_faulty_blocks(document: nodes.document, outline: Outline) -> None:
    """docutils moves a block that it cannot parse, such as a crooked table, into a message."""
    for problem in list(document.findall(nodes.problematic)):
        if _SUBSTITUTION.fullmatch(problem.astext()):
            outline.name_unread(problem.astext())
        elif problem.astext().endswith("_"):  # a link whose address is in Sphinx's settings
            problem[:] = [nodes.Text(problem.astext().strip("`_"))]
    for message in list(document.findall(nodes.system_message)):
        sources = list(message.findall(nodes.literal_block))
        if sources and (directive := _FROM_ELSEWHERE.match(sources[0].astext())):
            outline.name_unread(f"{directive[1]} from another file")
            sources = []
        elif not sources or (
            message["level"] < _ERROR and not sources[0].astext().startswith("..")
        ):
            # After a mere warning, as about a short underline, the text is in the page as well.
            sources = []
        else:
            outline.warnings.append(f"line {message.get('line')} is faulty, and kept as written")
        message.parent.replace(message, sources)
