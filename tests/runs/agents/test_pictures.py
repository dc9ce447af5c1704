"""A prompt carries a case's picture."""

from base64 import b64encode

import pytest

from support.model_server import Reply, verdict

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
BASE64 = b64encode(PNG).decode()
PARTS = [
    {"type": "text", "text": "Read this: "},
    {"type": "image_url", "image_url": {"url": "{{ scan }}"}},
]


@pytest.fixture
def scans(evals, server):
    def setup(content="Read this: {{ scan }}", files=("scan",)):
        server.script("ok")
        evals.workspace.write("scan.png", PNG)
        target = {"prompt": [{"role": "user", "content": content}]}
        return evals.with_model([{"scan": "scan.png"}], None, target, suite={"files": files})

    return setup


@pytest.mark.parametrize("content", ["Read this: {{ scan }}", PARTS])
def test_a_picture_is_sent_as_one_and_shown_in_a_few_words(scans, server, content):
    evals = scans(content)
    evals.run()
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}}
    assert server.calls[0].body["messages"][0]["content"] == [PARTS[0], picture]
    shown = evals.cli("show", "--case", "c0", "--full").text
    assert "[image/png, 1 KiB," in shown
    assert BASE64[:30] not in shown


def test_a_picture_is_pinned(scans):
    evals = scans()
    evals.workspace.write("scan.png", PNG + b"more")
    evals.cli("run", code=3)
    evals.workspace.write("scan.png", b"<html>")
    assert "scan.png is not a PNG, JPEG, GIF or WebP picture" in evals.cli("run", code=2).text


def test_a_path_is_not_sent_in_place_of_its_picture(scans, server):
    assert "under the suite's `files`" in scans(PARTS, files=()).cli("run", code=None).text
    assert not server.calls


def test_a_judge_that_sees_a_picture_is_sent_it(scans, server):
    evals = scans()
    evals.workspace.write("j.txt", "Is it read right?")
    evals.setup(judges={"j": {"model": "m", "prompt": "j.txt", "sees": ["scan"]}})
    server.script("ok", verdict("PASS"))
    evals.run("--tier", "regression")
    parts = server.calls[1].body["messages"][1]["content"]
    assert [part["type"] for part in parts] == ["text", "image_url", "text"]


def test_no_instruction_is_planted_in_a_picture(scans):
    refusal = scans().cli("inject", "s", "--into", "scan", "--name", "twin", code=2).text
    assert "'scan' of c0 is a picture" in refusal


def test_a_null_is_written_as_nothing_and_stays_null_in_json(evals, server):
    content = (
        "[{{ a }}|{{ a ~ '' }}|{{ a | upper }}|{{ b | join('+') }}|{{ c.d }}|{{ c.get('e') }}] "
        "{{ b }} {{ c | tojson }} {{ a is none }} {{ a == none }} {{ a or 'n/a' }}"
    )
    server.script("ok")
    case = {"a": None, "b": [1, None], "c": {"d": None}}
    evals.with_model([case], target={"prompt": [{"role": "user", "content": content}]}).run()
    assert server.calls[0].prompt == '[|||1+||] [1, null] {"d": null} True True n/a'
    server.answer = lambda _: Reply(raw={"text": "ok"})
    body = {"whole": "{{ a }}", "part": "is {{ a }}"}
    evals.setup(targets={"t": {"http": {"url": "${MODEL_URL}", "body": body}}}).run()
    assert server.calls[-1].body == {"whole": None, "part": "is "}


def test_a_case_without_the_picture_that_others_have_is_not_asked(evals, server):
    server.script("ok")
    cases = [{"text": f"data:image/png;base64,{BASE64}"}, {"text": None}]
    assert evals.with_model(cases).run(code=4)["counts"]["error"] == len(server.calls) == 1
