"""A small, valid input for each reader, to be damaged."""

import datetime
import io
import json

import docx
import openpyxl
import pptx

from support.documents import pdf
from support.spans import export, refund
from support.workspace import REPOSITORY

HEADER = ["id", "text", "expect.says", "expect.total", "expect.refs", "tags", "retrieved", "day"]
ROWS = [
    [
        "a",
        'It is "5",\nor 6',
        '["5", "6"]',
        6,
        "['p#a', 'p#b']",
        "x; y",
        '[{"ref": "p#a", "text": "t"}]',
        datetime.datetime(2026, 6, 1, 9),
    ],
    [2, "ok", "ok", 0.25, "{'p#a': 2, 'b': (1,)}", None, "[]", True],
]


def table(rows, separator=","):
    cells = [[f'"{str(cell or "").replace(chr(34), chr(34) * 2)}"' for cell in row] for row in rows]
    return "\n".join(map(separator.join, cells)).encode(errors="replace")


def workbook():
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS, ["c", "=A1", "x", 1234.5]]:
        book.active.append(row)
    book.active["D3"].number_format = "0.0%"
    book.active["D4"].number_format = '#,##0.00 "€";[Red]-#,##0.00'
    book.active.merge_cells("F2:F3")
    book.active["B4"] = "ok"
    book.save(file := io.BytesIO())
    return file.getvalue()


CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": "a"}'}}
CONVERSATIONS = [
    [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "7"},
        {"role": "assistant", "content": "ok"},
    ],
    [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm"},
                {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": "a"}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "7", "is_error": True}
            ],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "ok"}]},
    ],
    [
        {"type": "human", "content": "Hi"},
        {
            "type": "ai",
            "content": "",
            "tool_calls": [{"name": "find", "args": {"q": "a"}, "id": "c1"}],
        },
        {"type": "tool", "content": "7", "tool_call_id": "c1", "status": "error"},
        {"type": "ai", "content": "ok"},
    ],
    [
        {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "7"},
        {"role": "model", "parts": [{"text": "ok"}]},
    ],
]


def word_file():
    document = docx.Document()
    document.add_heading("Prices")
    document.add_paragraph("A seat", style="List Number").add_run("2").font.superscript = True
    grid = document.add_table(2, 2)
    grid.cell(0, 0).merge(grid.cell(0, 1)).text = "Plan"
    document.sections[0].header.paragraphs[0].text = "Valid from May"
    document.save(file := io.BytesIO())
    return file.getvalue()


def slides():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Prices", "A seat"
    grid = slide.shapes.add_table(2, 2, 0, 5_000_000, 100, 100).table
    grid.cell(0, 0).merge(grid.cell(0, 1))
    grid.cell(0, 0).text = "Plan"
    deck.save(file := io.BytesIO())
    return file.getvalue()


def notebook():
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["ready\n"]},
        {"output_type": "display_data", "data": {"text/html": "<b>45</b>"}, "metadata": {}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Fees\n", "They are low."], "metadata": {}},
        {"cell_type": "code", "source": "show()", "outputs": outputs, "metadata": {}},
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


PROMPTFOO = {
    "prompts": ["Say {{text}}", {"id": "file://chat.json", "label": "chat"}],
    "providers": [
        "echo",
        {"id": "openai:chat:m", "label": "m", "config": {"temperature": 0, "apiKeyEnvar": "KEY"}},
    ],
    "defaultTest": {
        "vars": {"a": 1},
        "options": {"provider": "openai:m", "prefix": "x"},
        "assert": [{"type": "not-icontains", "value": "ai"}],
    },
    "tests": [
        "file://t.csv",
        {
            "description": "one",
            "vars": {"text": ["a", "b"]},
            "metadata": {"k": "v"},
            "assert": [
                {"type": "equals", "value": "Say {{text}}", "metric": "same"},
                {"type": "contains-all", "value": ["Say", "a"]},
                {"type": "is-json", "value": {"type": "object"}},
                {"type": "levenshtein", "value": "Say", "threshold": 2},
                {"type": "latency", "threshold": 100},
                {"type": "llm-rubric", "value": "Is polite"},
                {"type": "assert-set", "assert": [{"type": "regex", "value": "^S"}]},
            ],
        },
    ],
}


def span_files():
    asked = {"messages": CONVERSATIONS[0][:1]}
    run = {
        "id": f"{1:032x}",
        "name": "m",
        "run_type": "llm",
        "inputs": asked,
        "outputs": {"output": "ok"},
        "start_time": "2026-06-02T10:00:00",
        "prompt_tokens": 10,
    }
    seen = {
        "id": "o",
        "type": "GENERATION",
        "input": asked,
        "output": "ok",
        "startTime": "2026-06-02T10:00:00Z",
        "usage": {"input": 1},
    }
    return {
        "otlp.json": export(*refund()),
        "langsmith.jsonl": [run | {"child_runs": [run | {"id": "b", "run_type": "retriever"}]}],
        "langfuse.json": {"id": f"{1:032x}", "input": "Hi", "output": "ok", "observations": [seen]},
    }


def documents():
    pages = {
        p.name: p.read_bytes() for p in sorted((REPOSITORY / "tests/documents/pages").iterdir())
    }
    chunk = {
        "ref": "a#b",
        "text": "A seat",
        "source": "a",
        "ordinal": 0,
        "metadata": {"heading": "P"},
    }
    pages |= {
        "w.docx": word_file(),
        "p.pdf": pdf("A seat is non-", "refundable"),
        "t.txt": b"A\n\nB",
        "s.pptx": slides(),
        "n.ipynb": notebook(),
        "b.xlsx": workbook(),
        "t.csv": table([HEADER, *ROWS]),
    }
    pages["c.jsonl"] = json.dumps(chunk).encode()
    return pages
