import json
import re

import pytest

PAGES = {
    "docs/plans.md": "# Plans\n\n## Seats\n\nA seat costs 45 euros on the Pro plan.\n\n"
    "## Trial\n\nThe trial of every plan ends after 14 days.\n",
    "docs/support.md": "# Support\n\n## Phone\n\nThe hotline answers within 3 minutes.\n\n"
    "## Mood\n\nWe are always happy to hear from you.\n",
}
QUESTIONS = {
    "45 euros": "What does a seat cost on Pro?",
    "54 euros": "What is the new price of a seat?",
    "14 days": "When does the trial end?",
    "3 minutes": "How fast does the hotline answer?",
}


def write_case(call):
    """A model that asks for the passage's figure, and has nothing to ask without one."""
    passage = call.prompt.partition("Passage:\n")[2].rpartition("\n\n")[0]
    answers = re.findall(r"\d+ \w+", passage)
    cases = [{"question": QUESTIONS[one], "answer": one, "quote": passage} for one in answers]
    return json.dumps({"cases": cases})


@pytest.fixture
def folder(workspace, server):
    """A folder of docs, and a model that drafts from them."""
    for name, text in PAGES.items():
        workspace.write(name, text)
    server.answer = write_case
    return workspace


@pytest.fixture
def started(folder):
    """A project made from those docs, whose model is on loopback."""
    workspace = folder
    workspace.run("init", "--docs", "docs")
    settings = re.search(r"    name: openai/.*\n.*\n", workspace.read("evals.yaml"))[0]
    own = '    name: openai/m\n    api_base: "${MODEL_URL}"\n    price: {input: 1000}\n'
    workspace.edit("evals.yaml", settings, own)
    return workspace


@pytest.fixture
def drafted(started):
    started.run("cases", "draft", "faq", "--from", "docs", "--model", "drafter")
    started.run("lock")
    return started
