"""Readers called directly, which tries many more inputs a second than whole commands can."""

import datetime
import json
import random
import time

import pytest

from evalconf.core.cell_formats import shown_text, stored_text
from evalconf.core.errors import EvalconfError, UndecidedError
from evalconf.core.messages import read_steps
from evalconf.core.records import TooDeepError, from_literal, read_records
from evalconf.core.settings import Chunking
from evalconf.core.text import json_safe
from evalconf.core.transcript import transcript
from evalconf.documents import worker
from evalconf.documents.outline import UnreadableError
from evalconf.documents.reader import cut_into_chunks
from evalconf.project.loading import load_project
from evalconf.project.targets import Http
from evalconf.runs.targets.http import Habits, StreamReader
from evalconf.traces.importing import import_traces, trace_sources
from support import samples
from support.mutations import (
    NUMBERS,
    mutated_bytes,
    mutated_file,
    mutated_text,
    mutated_value,
    seeds,
)
from support.workspace import REPOSITORY, shared_data, unpack_release

pytestmark = pytest.mark.filterwarnings("ignore")


def survives(read, count, *refusals):
    """`read(chance)` may refuse its input, but not all of them, and may raise nothing else."""
    started, tried, refused, bugs = time.process_time(), 0, 0, {}
    for seed in seeds(count):
        tried += 1
        try:
            read(random.Random(seed))
        except refusals:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            bugs.setdefault((type(error), str(error)[:25]), error)
    print(f"{tried} inputs in {time.process_time() - started:.0f} s of CPU: {refused} refused")
    if bugs:
        raise ExceptionGroup("bugs", list(bugs.values()))
    assert refused < tried


def test_config(workspace):
    text = (REPOSITORY / "tests/released/0.1.0/evals.yaml").read_bytes()

    def read(chance):
        workspace.write("evals.yaml", mutated_bytes(chance, text))
        load_project(workspace.root)

    unpack_release(workspace, "0.1.0")
    survives(read, 20, EvalconfError)


@pytest.mark.parametrize("kind", ["tables", "workbooks"])
def test_records(kind, workspace):
    rows = [samples.HEADER, *samples.ROWS]
    tables = [
        ("t.csv", samples.table(rows)),
        ("t.tsv", samples.table(rows, "\t")),
        ("t.csv", b"sep=;\nid;text\na;1,5\n\nTotal;1,5"),
    ]
    files = tables if kind == "tables" else [("t.xlsx", samples.workbook())]

    def read(chance):
        name, content = chance.choice(files)
        path = workspace.write(name, mutated_file(chance, name, content))
        list(
            read_records(path, known=["id", "text"], literals=["expect"], structured=["retrieved"])
        )

    survives(read, 40, EvalconfError)


def test_cells():
    literals = ["['a' 'b']", "{'a': (1, None), 2: [True]}", "array(['a'], dtype=object)", "[-1e3]"]
    formats = ['#,##0.00 "€";[Red]-#,##0.00', "0.0%", "00000", "[h]:mm:ss", "0.00E+00", "# ?/?"]
    values = [*NUMBERS[:-1], 1234.5, "a", True, samples.ROWS[0][-1], datetime.timedelta(days=-1.5)]

    def read(chance):
        cell = mutated_bytes(chance, chance.choice(literals).encode()).decode(errors="replace")
        json.dumps(from_literal(cell))
        for text_of in (shown_text, stored_text):
            text_of(chance.choice(values), mutated_text(chance, chance.choice(formats)))

    survives(read, 500, TooDeepError)


def test_messages():
    def read(chance):
        messages = json_safe(mutated_value(chance, chance.choice(samples.CONVERSATIONS)))
        transcript(read_steps(messages))

    survives(read, 300, UndecidedError)


@pytest.mark.parametrize("kind", ["ours", "of real SDKs"])
def test_spans(kind, workspace):
    project = load_project(workspace.write("evals.yaml", "version: 1"))
    files = {n: workspace.write(n, v).read_bytes() for n, v in samples.span_files().items()}
    if kind != "ours":
        paths = sorted(shared_data("traces").rglob("*.*"))
        files = {path.name: path.read_bytes() for path in paths if path.suffix != ".md"}

    def read(chance):
        name = chance.choice(list(files))
        path = workspace.write(name, mutated_file(chance, name, files[name]))
        import_traces(project, trace_sources([path], project.config.traces))

    survives(read, 20, EvalconfError)


def test_streams():
    call = {"index": 0, "id": "c", "function": {"name": "find", "arguments": "{}"}}
    delta = {"content": "Grüße", "tool_calls": [call]}
    events = [{"choices": [{"delta": delta}], "sources": [{"ref": "a", "text": "t"}]}] * 2
    events += [{"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1}}]
    paths = {
        "output": "choices[0].delta.content",
        "tool_calls": "choices[0].delta.tool_calls",
        "retrieved": "sources",
    }

    def read(chance):
        framing, frame = chance.choice([("sse", "event: a\r\ndata: %s\n\n"), ("ndjson", "%s\n")])
        changed = [mutated_value(chance, one) if chance.randrange(2) else one for one in events]
        body = "".join(frame % json.dumps(one) for one in changed).encode()
        body = body if chance.randrange(3) else mutated_bytes(chance, body)
        http = Http(url="http://127.0.0.1", stream=framing, **paths)
        reader = StreamReader(http, Habits(http))
        cut = chance.randint(0, len(body))
        if not reader.feed(body[:cut]):
            reader.feed(body[cut:])
        reader.finish()

    survives(read, 200, UndecidedError)


def test_documents():
    kinds = {
        "md": "markdown",
        "mdx": "mdx",
        "rst": "rst",
        "html": "html",
        "docx": "docx",
        "pdf": "pdf",
    }
    files = {n: data for n, data in samples.documents().items() if n.partition(".")[2] in kinds}

    def read(chance):
        name = chance.choice(list(files))
        kind, content = kinds[name.partition(".")[2]], mutated_file(chance, name, files[name])
        is_text = kind in ("markdown", "mdx", "rst")
        try:
            outline = worker.parse(
                kind, content.decode(errors="replace") if is_text else content, "github"
            )
        except UnreadableError as error:
            # No text is too damaged to be a page, so there the cause is a bug of ours.
            if error.__cause__ and kind not in ("docx", "pdf"):
                raise error.__cause__ from None
            raise
        cut_into_chunks(name, outline.paragraphs, Chunking())

    survives(read, 30, UnreadableError)
