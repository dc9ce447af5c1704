"""Readers called directly, which tries many more inputs a second than whole commands can."""

import datetime
import json
import random
from pathlib import Path

import msgspec
import pytest

from evalconf.calls.conversation import CapturedConversation, describe_difference, split_request
from evalconf.calls.replies import read_reply
from evalconf.checks.numerals import amounts_in, cuts_a_number, doubt_about, find_last_number
from evalconf.core.errors import EvalconfError, UndecidedError
from evalconf.core.matching import plain_form
from evalconf.core.messages import read_steps
from evalconf.core.records import TooDeepError, from_literal, read_records
from evalconf.core.redaction import Redactor
from evalconf.core.result import combine_outcomes
from evalconf.core.settings import Chunking
from evalconf.core.steps import ModelCall
from evalconf.core.tables import format_as_shown, format_as_stored
from evalconf.core.text import make_json_safe
from evalconf.core.transcript import transcript
from evalconf.documents import worker
from evalconf.documents.outline import UnreadableError
from evalconf.documents.reader import FORMATS, cut_into_chunks
from evalconf.project.baseline import merge_baseline, write_baseline
from evalconf.project.loading import load_project
from evalconf.project.targets import Http
from evalconf.runs.targets.http import Habits, StreamReader
from evalconf.traces.importing import find_trace_sources, import_traces
from support import replies, samples
from support.mutations import (
    NUMBERS,
    cpu_seconds,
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
    started, tried, refused, bugs = cpu_seconds(), 0, 0, {}
    for seed in seeds(count):
        tried += 1
        try:
            read(random.Random(seed))
        except refusals:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            bugs.setdefault((type(error), str(error)[:25]), error)
    print(f"{tried} inputs in {cpu_seconds() - started:.0f} s of CPU: {refused} refused")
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
        for text_of in (format_as_shown, format_as_stored):
            text_of(chance.choice(values), mutated_text(chance, chance.choice(formats)))

    survives(read, 500, TooDeepError)


def test_messages():
    def read(chance):
        messages = make_json_safe(mutated_value(chance, chance.choice(samples.CONVERSATIONS)))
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
        import_traces(project, find_trace_sources([path], project.config.traces))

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


def test_streamed_arguments_that_are_no_text_are_made_storable():
    def read(arguments):
        http = Http(url="http://127.0.0.1", stream="ndjson", tool_calls="calls", output="text")
        reader = StreamReader(http, Habits(http))
        event = {"calls": [{"function": {"name": "find", "arguments": arguments}}], "text": "a"}
        reader.feed(f"{json.dumps(event)}\n".encode())
        return reader.finish().tool_calls[0].arguments

    assert read({"q": "a\ud83d"}) == {"q": "a?"}
    with pytest.raises(UndecidedError, match="nested"):
        read(json.loads("[" * 300 + "]" * 300))


def test_providers_streams():
    def read(chance):
        protocol = chance.choice(list(replies.ANSWER))
        parts = [replies.text_part(protocol, "Grüße"), replies.call_part(protocol, "f", {"a": 1})]
        events = replies.events(protocol, parts, replies.ANSWER[protocol])
        at = chance.randrange(len(events))
        events[at] = json.dumps(mutated_value(chance, events[at]))
        body = replies.as_sse(events)
        body = body if chance.randrange(3) else mutated_bytes(chance, body)
        msgspec.json.encode(read_reply(protocol, body))  # as the store will

    survives(read, 300, UndecidedError)


def test_captured_requests():
    parts = [replies.call_part("openai", "find", {"q": "a"}, "c1")]
    reply = read_reply("openai", replies.whole("openai", parts, "tool_calls"))

    def read(chance):
        field = chance.choice(["messages", "input", "contents"])
        messages = chance.choice(samples.CONVERSATIONS)
        body = {"system": "Be brief", "tools": [{"name": "find"}], field: messages}
        first, second = (
            split_request(make_json_safe({"a": 1} | changed(chance, body))) for _ in "ab"
        )
        conversation = CapturedConversation()
        for request in (first, second):
            conversation.add_request(request)
            conversation.add_reply(reply, ModelCall("m"))
        conversation.prompt()
        describe_difference(first, [second])

    def changed(chance, body):
        return other if isinstance(other := mutated_value(chance, body), dict) else body

    survives(read, 200, UndecidedError)


def test_numbers_markup_and_personal_data_in_a_text():
    texts = [
        r"It is **-$1,234.50**, or $\frac{3}{4} \times 10^{3}$ &amp; 1 1/2 [a](b)",
        "Das macht 1.234,5 Mio. € (12,- CHF) am 01.06.2026, 2^10 oder 1e3",
        "ada@example.org, +49 30 1234567, 4111 1111 1111 1111, DE89 3704 0044 0532 0130 00",
    ]

    def read(chance):
        text = mutated_bytes(chance, chance.choice(texts).encode()).decode(errors="replace")
        plain = (form := plain_form(text)).text
        numeral = find_last_number(plain)
        for span in [*amounts_in(plain), *([numeral.span] if numeral else [])]:
            start, end = form.written(span)
            assert 0 <= start < end <= len(text)
        cuts_a_number(plain, sorted(chance.choices(range(len(plain) + 1), k=2)))
        doubt_about(plain)
        Redactor().redact(text)

    survives(read, 300)


def test_merged_baselines_can_be_read_and_make_up_no_known_failure(tmp_path):
    path = REPOSITORY / "tests/released/0.3.0/suites/support-drafts/baseline.assistant.json"

    def branch(chance):
        side = json.loads(path.read_bytes())
        side["repeat"] = chance.choice([1, 1, 2, 3])
        for case_id in chance.sample(sorted(side["cases"]), 3):
            case = side["cases"].pop(case_id)
            name = chance.choice(sorted(case["results"]))
            draws = chance.choices(["pass", "fail", "na"], k=side["repeat"])
            case["results"][name] = combine_outcomes(draws)
            case |= {"draws": {name: draws}, "flaky": True} if len(set(draws)) > 1 else {}
            case["hash"] = chance.choice([case["hash"]] * 3 + ["edited"])
            side["cases"] |= {chance.choice([case_id] * 3 + ["new"]): case}
        return side

    def failures(file):
        cases = file["cases"].items()
        return {(i, c["hash"], n) for i, c in cases for n, o in c["results"].items() if o == "fail"}

    def read(chance):
        base = chance.choice([None, json.loads(path.read_bytes()), branch(chance)])
        ours, theirs = branch(chance), branch(chance)
        known = failures(ours) | failures(theirs)
        merged = merge_baseline(base, ours, theirs, None)
        write_baseline(tmp_path / "baseline.json", merged)
        assert failures(merged) <= known

    survives(read, 20)


@pytest.fixture(scope="module")
def documents():
    return {FORMATS[Path(name).suffix]: (name, data) for name, data in samples.documents().items()}


@pytest.mark.parametrize("kind", sorted(set(FORMATS.values()) - {"text", "chunks"}))
def test_documents(kind, documents):
    name, data = documents[kind]

    def read(chance):
        content = mutated_file(chance, name, data)
        is_text = kind in ("markdown", "mdx", "rst", "ipynb")
        try:
            outline = worker.parse(
                kind, content.decode(errors="replace") if is_text else content, "github"
            )
        except UnreadableError as error:
            # No text is too damaged to be a page, so there the cause is a bug of ours.
            if error.__cause__ and kind in ("markdown", "mdx", "rst", "html", "csv"):
                raise error.__cause__ from None
            raise
        cut_into_chunks(name, outline.paragraphs, Chunking())

    survives(read, 4, UnreadableError)
