"""Jupyter notebooks: their text, their code, and what the code printed."""

import json
import re
from html import escape
from typing import Any

import nbformat

from evalconf.documents import markdown
from evalconf.documents.html import read_converted
from evalconf.documents.outline import Outline, UnreadableError

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def parse(text: str, outline: Outline) -> None:
    try:
        json.loads(text)  # nbformat would not say where
    except json.JSONDecodeError as error:
        raise UnreadableError(
            f"line {error.lineno}: not valid JSON at column {error.colno}"
        ) from None
    notebook = nbformat.reads(text, as_version=4)  # type: ignore[no-untyped-call]
    for number, cell in enumerate(notebook.cells, start=1):
        if cell.cell_type == "markdown":
            markdown.parse(f"{cell.source}\n", outline)
        elif cell.cell_type in ("code", "raw"):
            _add_code(cell.source, outline)
        else:
            raise UnreadableError(f"cell {number} is neither markdown, code nor raw")
        for output in cell.get("outputs", ()):
            _add_output(output, outline)


def _add_output(output: Any, outline: Outline) -> None:
    """One output comes in several forms, of which a reader sees the richest."""
    forms = output.get("data", {})
    if output.output_type == "stream":
        _add_code(output.text, outline)
    elif output.output_type == "error":
        _add_code(f"{output.ename}: {output.evalue}", outline)
    elif "text/html" in forms:
        read_converted(forms["text/html"], outline)
    elif "text/markdown" in forms:
        markdown.parse(f"{forms['text/markdown']}\n", outline)
    elif any(form.startswith("image/") for form in forms):
        outline.name_unread("a picture without a description")
    else:
        _add_code(forms.get("text/plain", ""), outline)


def _add_code(text: str, outline: Outline) -> None:
    read_converted(f"<pre>{escape(_COLOURS.sub('', text))}</pre>", outline)
