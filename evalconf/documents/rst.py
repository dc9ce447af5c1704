"""reStructuredText, with Sphinx's directives and roles. No other file is read, and no code run."""

import re
from dataclasses import dataclass, field
from html import escape
from typing import Any

from docutils import nodes
from docutils.core import publish_doctree, publish_from_doctree
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.languages import en
from docutils.statemachine import StringList
from docutils.writers import html5_polyglot

from evalconf.documents.html import read_converted
from evalconf.documents.outline import Outline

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

_DIRECTIVE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?([\w.:+-]+?) ?::")
_ROLE = re.compile(r":([A-Za-z][\w.:+-]{0,60}):`")
_OPTION = re.compile(r":([\w -]+):(?: +(.*))?$")
_TITLED_LINK = re.compile(r"(.+?)\s*<[^<>]+>$", re.DOTALL)

# These need another file, the network or the clock, or take options that only Sphinx knows.
_REPLACED = (
    "include",
    "code",
    "code-block",
    "sourcecode",
    "class",
    "contents",
    "date",
    "math",
    "default-role",
)
_CODE = re.compile(
    r"code(-block|-tab)?|sourcecode|doctest|test(code|output)|ipython|math|prompt|mermaid|graphviz|productionlist"
)
_ELSEWHERE = re.compile(r"auto\w+|(literal|md)?include|doxygen\w+|argparse|click|openapi")
_UNSHOWN = re.compile(
    r"toctree|contents|index|highlight|tabularcolumns|default-(domain|role)|test(setup|cleanup)|todo"
    r"|rst-class|cssclass|program|(section|module|code)author|spelling.*|redirect-from"
)
_OBJECTS = re.compile(
    r"function|class|exception|(class|static)?method|attribute|property|data|decorator|type"
    r"|envvar|option|cmdoption|confval|describe|object|setting|macro|member|get|post|put|delete"
)
_UNTITLED = re.compile(r"tabs|tab-set|only|ifconfig|glossary|hlist|grid")
_TITLES = {
    "versionadded": "Added in version {}",
    "versionchanged": "Changed in version {}",
    "versionremoved": "Removed in version {}",
    "deprecated": "Deprecated since version {}",
    "seealso": "See also {}",
}
_NOT_THE_SITE = ("latex", "man", "texinfo", "text", "not html")
_SHOWN_OPTIONS = ("type", "default", "value", "caption", "synopsis")


def parse(text: str, outline: Outline) -> None:
    _register_names_in(text)
    document = publish_doctree(text, settings_overrides=_SETTINGS | {"page": _SphinxPage(outline)})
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


@dataclass
class _SphinxPage:
    """The state of the page being read. `classes` are the Python classes now being described."""

    outline: Outline
    module: str = ""
    classes: list[str] = field(default_factory=list)


def _register_names_in(text: str) -> None:
    for name in set(_DIRECTIVE.findall(text.lower())):
        if name not in en.directives or name in _REPLACED:
            directives.register_directive(name, _StandIn)
    for name in set(_ROLE.findall(text.lower())) - en.roles.keys():
        roles.register_local_role(name, _read_role)


def _read_role(name: str, raw: str, text: str, *_: Any, **__: Any) -> tuple[list[Any], list[Any]]:
    """A cross-reference shows its title, or else its target."""
    text, kind = nodes.unescape(text), name.rpartition(":")[2]
    if kind not in ("file", "samp", "command", "kbd") and (link := _TITLED_LINK.match(text)):
        return [nodes.Text(link[1])], []
    if kind in ("ref", "doc"):
        return [
            nodes.inline(raw, text.lstrip("/"), label=text.lower() if kind == "ref" else "")
        ], []
    if kind in ("guilabel", "menuselection"):
        text = re.sub(r"&(?=\w)", "", text).replace("-->", "‣")
    text = text.rpartition(".")[2].lstrip("~") if re.match(r"~[\w.]+", text) else text
    if kind in ("func", "meth", "class", "attr", "data", "exc", "mod", "obj"):
        text = text.lstrip("!.")
    if kind in ("func", "meth") and not text.endswith(")"):
        text += "()"
    return [nodes.Text(text)], []


class _StandIn(Directive):
    """Any directive of Sphinx. It declares no options, so docutils hands over every line."""

    has_content = True

    def run(self) -> list[nodes.Node]:
        page: _SphinxPage = self.state.document.settings.page
        domain, _, name = self.name.lower().rpartition(":")
        arguments, options, body = self._split_parts(is_object=bool(_OBJECTS.fullmatch(name)))
        argument = " ".join(arguments)
        if name in ("module", "currentmodule", "automodule"):
            page.module = "" if argument == "None" else argument
        if name == "date":
            page.outline.name_unread("the date of the build")
            return [nodes.Text("")]
        if _ELSEWHERE.fullmatch(name):
            page.outline.name_unread(f"{name} {argument}")
            return self._parse_body(body) if name != "autosummary" else []
        if _UNSHOWN.fullmatch(name) or (name == "only" and argument in _NOT_THE_SITE):
            return []
        if name in ("module", "currentmodule"):
            return self._parse_body(body)
        if _CODE.fullmatch(name):
            code = "\n".join([*arguments, *body] if name == "math" else body)
            title = options.get("caption", argument if name == "code-tab" else "")
            return self._box(title, [nodes.literal_block(code, code)])
        shown = [f"{key}: {options[key]}" for key in _SHOWN_OPTIONS if key in options]
        content = [
            *(nodes.paragraph(line, line) for line in shown),
            *self._body(page, name, argument, body),
        ]
        if _OBJECTS.fullmatch(name):
            is_unlisted = "noindex" in options or "no-index" in options
            anchor = (
                ""
                if is_unlisted
                else _make_anchor(page, options.get("module", page.module), domain, name, argument)
            )
            term = "<br>".join(map(escape, arguments))
            start = f'<dl><dt class="sig" id="{escape(anchor)}">{term}</dt><dd>'
            return [_html(start), *content, _html("</dd></dl>")]
        title = "" if _UNTITLED.fullmatch(name) else _TITLES.get(name, "{}").format(argument)
        return self._box(title, content)

    def _split_parts(self, *, is_object: bool) -> tuple[list[str], dict[str, str], StringList]:
        """The arguments, the options and the body."""
        lines = self.block_text.split("\n")
        first, content = lines[0].partition("::")[2].strip(), self.content
        is_headed = bool(first) or (len(lines) > 1 and bool(lines[1].strip()))
        arguments, options, at = [], {}, 0
        while is_headed and at < len(content) and (line := content[at].strip()):
            if option := _OPTION.match(line):
                options[option[1]] = option[2] or ""
            elif options and content[at].startswith(" "):
                options[next(reversed(options))] += f" {line}"
            elif (at == 0 and first) or is_object:
                arguments.append(line)
            else:
                break
            at += 1
        return arguments, options, content[at:]

    def _body(
        self, page: _SphinxPage, name: str, argument: str, body: StringList
    ) -> list[nodes.Node]:
        outer = page.classes
        if name in ("class", "exception"):
            page.classes = [*outer, argument.partition("(")[0].strip()]
        content = self._parse_body(body)
        page.classes = outer
        return content

    def _parse_body(self, body: StringList) -> list[nodes.Node]:
        holder = nodes.container()
        self.state.nested_parse(body, self.content_offset, holder, match_titles=self.name == "only")
        return list(holder.children)

    def _box(self, title: str, content: list[nodes.Node]) -> list[nodes.Node]:
        text, _ = self.state.inline_text(title, self.lineno)
        label = nodes.paragraph(title, "", *text, classes=["box-title"])
        return [nodes.container("", label, *content, classes=["box"])]


def _make_anchor(page: _SphinxPage, module: str, domain: str, kind: str, signature: str) -> str:
    name = signature.partition("(")[0].strip()
    if kind in ("envvar", "confval"):
        return f"{kind}-{name}"
    is_python = domain in ("", "py") and kind not in ("option", "cmdoption", "describe", "setting")
    if not is_python or not re.fullmatch(r"[\w.]+", name):
        return ""
    owners = [owner for owner in page.classes if not name.startswith(f"{owner}.")]
    return ".".join(filter(None, (module, *owners, name)))


def _html(source: str) -> nodes.raw:
    return nodes.raw("", source, format="html")
