"""What a judge is shown, and what is taken for its verdict."""

import pytest

from evalconf.calls.errors import UnusableReplyError
from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.output import Output, Response, Usage
from evalconf.core.steps import Message, Passage, Retrieval
from evalconf.core.transcript import transcript
from evalconf.project.settings import JudgeSettings
from evalconf.runs.graders.judge import (
    SCHEMA,
    is_quoted_from,
    judge_applies,
    pick_shown_fields,
    read_judge_reply,
)

TALK = (Message("user", "Hello"),)
FOUND = (Retrieval(None, (Passage("a", "Seats"),)),)
NOT_RUN_YET = Usage("estimated")
PASS = '{"verdict": "PASS"}'


def judge(**settings):
    return JudgeSettings(python="j.py:judge", **settings)


@pytest.mark.parametrize(
    ("sees", "fields", "output", "wanted"),
    [
        ("retrieved", {}, Output("", FOUND), "[a] Seats"),
        ("plan", {"plan": "Pro"}, Output("", TALK, unread="x"), "Pro"),
        ("plan", {}, Output("", TALK), "which this case lacks"),
        ("steps", {}, Output(""), "(none)"),
        ("steps", {"steps": "its own"}, Output("", TALK), transcript(TALK)),
        ("steps", {"steps": "its own"}, Output("", unreported="x"), "its own"),
        ("steps", {"steps": "its own"}, Output("", unread="x"), "not all known: x"),
        ("steps", {"steps": "its own"}, Output("", TALK, unreported="x"), "were reported: x"),
        ("steps", {}, Output("", unreported="x"), "were reported: x"),
        ("steps", {}, Output("", unreported="x", usage=NOT_RUN_YET), "(none)"),
        ("tool_calls", {}, Output("", unreported="x"), "were reported: x"),
    ],
)
def test_a_judge_sees_a_field_or_is_not_asked(sees, fields, output, wanted):
    try:
        assert pick_shown_fields(judge(sees=sees), Case.of("c", fields), output) == {sees: wanted}
    except UndecidedError as error:
        assert str(error).endswith(wanted)


@pytest.mark.parametrize(
    ("when", "output", "applies"),
    [
        ({"where": {"plan": "Pro"}}, Output("a"), True),
        ({"where": {"plan": "Team"}}, Output("a"), False),
        ({"where": {"plan": "Team"}, "output_matches": "a"}, Output("a"), False),
        ({"output_matches": "A"}, Output("a"), False),
        ({"output_matches": "b"}, Output("", usage=NOT_RUN_YET), True),
    ],
)
def test_all_of_when_must_hold(when, output, applies):
    assert judge_applies(judge(when=when), Case.of("c", {"plan": "Pro"}), output) == applies


@pytest.mark.parametrize(
    ("reply", "judged", "wanted"),
    [
        (PASS, "", (True, "", None)),
        (PASS, f"It says {PASS}", (True, "", None)),
        (f"So: {PASS}", "", (True, "", None)),
        ('{"a": 1}{"verdict": "FAIL", "reason": "a\nb", "quote": "c"}', "", (False, "a\nb", "c")),
        ('{"verdict": "FAIL", "example": {"verdict": "PASS"}}', "", (False, "", None)),
    ],
)
def test_a_reply_that_can_be_read(reply, judged, wanted):
    assert read_judge_reply(Response(reply), judged) == wanted


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('{"verdict": "PASS", "reason": 1}', "is not text"),
        ('{"verdict": "PASS", "quote": ["a"]}', "is not text"),
        (PASS + '{"verdict": "FAIL"}', "disagree"),
        ('{"verdict": "FAIL"}' + PASS, "disagree"),
        ('{"verdict": "PASS", "Verdict": "FAIL"}', "holds no JSON object"),
    ],
)
def test_a_reply_that_cannot(reply, cause):
    with pytest.raises(UnusableReplyError, match=cause):
        read_judge_reply(Response(reply))


@pytest.mark.parametrize(
    ("quote", "texts", "is_there"),
    [("5 €", ["45 €", "5 €"], True), ("450", ["1 450"], True), ("-", ["a - b"], False)],
)
def test_a_quote_needs_one_place_and_a_word(quote, texts, is_there):
    assert is_quoted_from(quote, texts) == is_there


def test_the_replys_schema_is_one_that_strict_providers_take():
    assert SCHEMA["additionalProperties"] is False
    assert SCHEMA["required"] == list(SCHEMA["properties"])
