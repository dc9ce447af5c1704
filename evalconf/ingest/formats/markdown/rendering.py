"""HTML for the tokens that CommonMark does not know."""

import re
from collections.abc import Callable, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.utils import EnvType

from evalconf.ingest.formats.html.attributes import shown_attributes
from evalconf.ingest.formats.markdown.components import SHORTCODE
from evalconf.ingest.formats.markdown.page import BOX, END_OF_BOX, MarkdownPage, label, page_of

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


def plugin(parser: MarkdownIt) -> None:
    def add(kind: str, render: Callable[[Token, EnvType], str]) -> None:
        def rule(_: object, tokens: Sequence[Token], at: int, __: object, env: EnvType) -> str:
            return render(tokens[at], env)

        parser.add_render_rule(kind, rule)

    add("tag", _tag)
    add("shortcode", _shortcode)
    add("fence", lambda token, env: _fence(parser, token, env))
    add("footnote_ref", lambda token, _: f"[{escape(token.meta['label'])}]")
    add("footnote_reference_open", lambda token, _: BOX + label([f"[{token.meta['label']}]"]))
    add("footnote_reference_close", lambda *_: END_OF_BOX)


def _tag(token: Token, env: EnvType) -> str:
    from evalconf.ingest.formats.markdown import jsx

    page, tag = page_of(env), jsx.TAG.match(token.content)
    assert tag
    name, folded = tag["name"], tag["name"].lower()
    is_lone = not (tag["closes"] or tag["empty"] or folded in page.closed_tags)
    if is_lone and "=" not in tag[0] and folded not in (*_VOID, *_CLOSED_BY_THEMSELVES):
        return escape(tag[0])  # a placeholder, such as <your-token>
    is_shouted_html = name.isupper() and (not page.is_mdx or len(name) == 1)
    if name[0].isupper() and not is_shouted_html and folded != "br":
        if tag["closes"]:
            return _close(page, name)
        pairs = list(jsx.attributes(tag["attributes"]))
        return _open(page, name, pairs, token, is_empty=is_lone or bool(tag["empty"]))
    if tag["closes"]:
        return tag[0]
    source = tag["attributes"]
    if page.is_mdx:
        source = "".join(f' {k}="{escape(v)}"' for k, v in jsx.attributes(source))
        source = source.replace(" className=", " class=")
        if re.search(r"""\bdisplay: *["']none""", tag[0]):
            source += " hidden"
    is_empty = (tag["empty"] or is_lone) and folded not in (*_VOID, *_CLOSED_BY_THEMSELVES)
    return f"<{name}{source}>" + (f"</{name}>" if is_empty else "")


def _shortcode(token: Token, env: EnvType) -> str:
    from evalconf.ingest.formats.markdown import jsx

    page, found = page_of(env), SHORTCODE.match(token.content)
    assert found
    name, source = found["name"], found["attributes"]
    if name in _TEMPLATE_LOGIC:
        if name in ("if", "unless", "for") and not found["closes"]:
            page.outline.name_unread(f"the condition of {token.content}")
        return " "
    if found["closes"]:
        return _close(page, name)
    is_empty = bool(found["empty"]) or name not in page.closed_shortcodes
    pairs = list(jsx.attributes(source))
    if first := re.match(r'\s*"([^"]*)"', source):
        pairs = [("" if is_empty else "title", first[1])]
    return _open(page, name, pairs, token, is_empty=is_empty)


def _open(
    page: MarkdownPage, name: str, pairs: list[tuple[str, str]], token: Token, *, is_empty: bool
) -> str:
    shown = shown_attributes(pairs)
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
        start, end = BOX + label(shown), END_OF_BOX
    else:
        start, end = (f" {text} ", "") if is_empty else ("", text and f" ({text})")
    if is_empty:
        return start + end
    page.open_components.append((name, end))
    return start


def _close(page: MarkdownPage, name: str) -> str:
    for at in reversed(range(len(page.open_components))):
        if page.open_components[at][0] == name:
            return page.open_components.pop(at)[1]
    return ""


def _fence(parser: MarkdownIt, token: Token, env: EnvType) -> str:
    info, outline = token.info.strip(), page_of(env).outline
    if info == "mdx-code-block":
        from evalconf.ingest.formats.markdown import parser_for

        page = page_of(env)
        was_mdx, page.is_mdx = page.is_mdx, True
        html = str(parser_for(is_mdx=True).render(token.content, env))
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
            return f"{BOX}{label([title])}{parser.render(code, env)}{END_OF_BOX}"
    for snippet in re.findall(r"^\s*-+8<-+ +[\"'](.*)[\"']", code, re.MULTILINE):
        outline.name_unread(f"include {snippet}")
    titled = _FENCE_TITLE.search(info)
    return (
        label([titled[2] or titled[3] or ""]) if titled else ""
    ) + f"<pre>\n{escape(code)}</pre>"
