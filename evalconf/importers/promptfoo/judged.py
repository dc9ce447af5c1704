"""promptfoo's model-graded assertions, as judges that answer yes or no."""

from typing import Any, NamedTuple

from evalconf.core.fields import as_list, as_text
from evalconf.importers.promptfoo.assertions import Assertion
from evalconf.importers.promptfoo.nunjucks import printed, rendered
from evalconf.importers.promptfoo.prompts import messages_of
from evalconf.judges.starting import usual_prompt

ASKED, CONTEXT, VALUE = "expect.asked", "context", "VALUE"
_REPLY = """
In "quote", copy the few words that decide it, exactly as they stand, or give null. \
In "reason", write one short sentence.
"""
_OWN = {
    "rubric": """\
You grade an output against a rubric. The first section is the rubric, and the last the output.
Answer PASS only if the output meets all of the rubric, and FAIL otherwise.
""",
    "instructions": """\
You grade an output. The first section says how to grade it, and the last is the output.
Answer PASS where that way of grading passes the output, and FAIL otherwise. Leave aside what the \
first section says of the form of your reply.
""",
    "criteria": """\
You grade a reply against criteria. The first section is what was asked, the second holds the \
criteria, and the last is the reply.
Answer PASS only if the reply meets all of the criteria, and FAIL otherwise.
""",
    "factuality": """\
You compare the facts of a reply with a reference. The first section is what was asked, the second \
is the reference, which you take as true, and the last is the reply.
Answer FAIL if the two disagree on a fact. Answer PASS if they do not: the reply may say less or \
more than the reference, and in any words.
""",
    "context-recall": """\
You check a search. The first section is the context that it found, and the second a reference \
answer. The last section, the output, does not matter here.
Answer PASS if the context supports every statement of the reference, and FAIL otherwise.
""",
    "context-relevance": """\
You check a search. The first section is what was asked, and the second the context that it found. \
The last section, the output, does not matter here.
Answer PASS if most of the context helps to answer what was asked, and FAIL otherwise.
""",
    "goal": """\
You check the work of an agent. The first section is its goal, the second holds its steps, and the \
last is its final reply.
Answer PASS only if the steps and the reply show that it reached the goal, and FAIL otherwise.
""",
}
# The prompt, and what the judge is shown before the output.
JUDGES = {
    "llm-rubric": ("rubric", [VALUE]),
    "g-eval": ("criteria", [ASKED, VALUE]),
    "model-graded-closedqa": ("criteria", [ASKED, VALUE]),
    "factuality": ("factuality", [ASKED, VALUE]),
    "model-graded-factuality": ("factuality", [ASKED, VALUE]),
    "answer-relevance": ("answers", [ASKED]),
    "context-faithfulness": ("grounded", [CONTEXT]),
    "context-recall": ("context-recall", [CONTEXT, VALUE]),
    "context-relevance": ("context-relevance", [ASKED, CONTEXT]),
    "trajectory:goal-success": ("goal", [VALUE, "steps"]),
}


class JudgeDraft(NamedTuple):
    prompt: str  # its name
    text: str
    sees: list[str]
    value: str | None


def judge_of(one: Assertion, fields: dict[str, Any], instructed: str | None) -> JudgeDraft:
    name, sees = ("instructions", [VALUE]) if instructed else JUDGES[one.kind]
    if one.part.of not in (None, "json", "text"):
        raise one.refused("would see the whole output, and not what its `transform` leaves")
    if one.negate and name != "rubric":
        raise one.refused("has no counterpart")
    if CONTEXT in sees and not fields.get(CONTEXT):
        raise one.refused("needs a variable `context`")
    text = _OWN[name] + _REPLY if name in _OWN else usual_prompt(name, sees)
    if any(one.outputs.tools) and "steps" not in sees:
        sees = [*sees, "steps"]  # promptfoo's output would be the calls
    return JudgeDraft(name, text, sees, instructed or (_value(one) if VALUE in sees else None))


def instructions(one: Assertion, rubric_prompt: Any, variables: dict[str, Any]) -> str:
    """A `rubricPrompt`, filled in for one case."""
    if one.kind != "llm-rubric":
        raise one.refused("with a `rubricPrompt` has no counterpart")
    texts = [message["content"] for message in messages_of(rubric_prompt)]
    if not all(isinstance(text, str) for text in texts):
        raise one.refused("has a `rubricPrompt` that is more than text")
    own = {"output": "(see the last section)", "rubric": printed(one.value)}
    return "\n\n".join(rendered(texts, variables | own))


def _value(one: Assertion) -> str:
    given = one.given
    if one.kind == "trajectory:goal-success" and isinstance(given, dict):
        given = given.get("goal", given)
    text = "\n".join(map(as_text, as_list(given)))
    return f"This must NOT hold: {text}" if one.negate else text
