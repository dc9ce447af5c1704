import pytest

from support.evals import MODEL, PYTHON_JUDGE, write_labelled
from support.model_server import Reply, verdict

LABELS = "judges/j/labels.jsonl"
TWO_LANGUAGES = [((21, 4, 0, 30), {"locale": "de"}), ((17, 10, 0, 30), {"locale": "en"})]


@pytest.fixture
def labelled(evals, workspace):
    workspace.write("j.py", PYTHON_JUDGE)

    def configure(groups, cases=("ok",), **judge):
        write_labelled(workspace, groups)
        judges = {"j": {"python": "j.py:judge", **judge}}
        return evals.setup(cases, judges=judges, tiers={"release": {"judges": "blocking"}})

    return configure


def measure(evals, *flags, code=0):
    return evals.cli("judge", "measure", "j", "--json", *flags, code=code).json


def status(evals):
    return evals.setup().run("--tier", "regression")["trust"]["j"]["status"]


def test_rates_come_with_counts_and_intervals(labelled):
    evals = labelled([((14, 11, 2, 53), {})])
    found = measure(evals)
    assert [found[cell] for cell in ("tp", "fn", "fp", "tn", "errors")] == [14, 11, 2, 53, 0]
    assert found["tpr"]["interval"] == pytest.approx([0.371, 0.733], abs=5e-4)
    assert found["tnr"]["interval"] == pytest.approx([0.877, 0.990], abs=5e-4)
    text = evals.cli("judge", "measure", "--check", code=1).text
    assert "failures caught 14/25 56.0% [37.1%, 73.3%]" in text
    assert "d14" not in text


def test_trust_goes_by_slice_and_a_judge_blocks_only_where_it_has_it(labelled):
    cases = [{"text": "ok BAD", "locale": locale} for locale in ("de", "en", "fr")]
    evals = labelled(TWO_LANGUAGES, cases, trust={"min_tpr": 0.6, "by": "locale"})
    assert "unmeasured" in evals.cli("run", "--tier", "release", code=3).text
    found = measure(evals, "--check", code=1)
    assert {value: part["trusted"] for value, part in found["slices"].items()} == {
        "de": True,
        "en": False,
    }
    assert "de and en are not shown to differ; about 84 more" in evals.cli("judge", "measure").text
    text = evals.cli("run", "--tier", "release", code=1).text
    assert [case["standing"] for case in evals.cases().values()] == ["new", "advisory", "advisory"]
    assert "trusted for de only" in text
    assert "corrected 100.0%" in evals.cli("show").text


def test_a_changed_judge_or_sealed_label_voids_the_measurement(labelled, workspace):
    evals = labelled([((30, 0, 0, 30), {}), ((1, 0, 0, 0), {"pile": "dev"})])
    measure(evals, "--pile", "dev")
    assert status(evals) == "unmeasured"
    measure(evals, "--check")
    workspace.edit(LABELS, '"fail", "reason": "why d60"', '"pass", "reason": "why d60"')
    assert status(evals) == "trusted"
    workspace.edit(LABELS, '"fail", "reason": "why d0"', '"pass", "reason": "why d0"')
    assert status(evals) == "unmeasured"
    assert measure(evals)["looks"] == 1
    workspace.edit("j.py", "it says", "there is")
    assert status(evals) == "unmeasured"
    assert [measure(evals)["looks"] for _ in range(2)] == [2, 2]


def test_revealing_spends_the_pile_for_later_versions(labelled, workspace):
    evals = labelled([((30, 1, 0, 30), {})])
    assert measure(evals)["disagreements"] is None
    found = measure(evals, "--reveal")
    assert (found["trusted"], found["spent"]) == (True, True)
    assert [row["label"]["reason"] for row in found["disagreements"]] == ["why d30"]
    workspace.edit("j.py", "it says", "there is")
    assert "revealed" in measure(evals, "--check", code=1)["why_untrusted"]
    assert evals.cli("judge", "split", "--retire", "--json").json["retired"] == 61


def test_two_versions_are_compared_draft_by_draft(labelled, workspace):
    evals = labelled([((10, 9, 0, 3), {"pile": "dev"})])
    assert "label fail: why d10 judge pass" in evals.cli("judge", "measure", "--pile", "dev").text
    assert "not have two measured" in evals.cli("judge", "compare", "j", code=2).text
    workspace.edit("j.py", "'BAD' not in output", "False")
    measure(evals, "--pile", "dev")
    found = evals.cli("judge", "compare", "j", "--json").json
    assert (found["tpr"]["fixed"], found["tpr"]["verdict"], found["tnr"]["broke"]) == (
        9,
        "better",
        3,
    )
    assert "is better at failures caught" in evals.cli("judge", "compare").text


def test_a_model_judge_is_asked_as_in_a_run_and_an_outage_is_no_verdict(evals, server, workspace):
    write_labelled(workspace, [((1, 0, 0, 1), {})])
    workspace.write("judge.txt", "Judge it.")
    judges = {"j": {"model": "m", "prompt": "judge.txt"}}
    evals.setup(
        [{"text": "The draft d0 is BAD.", "retrieved": []}], models={"m": MODEL}, judges=judges
    )
    server.answer = lambda call: verdict("FAIL") if "BAD" in call.prompt else Reply(status=400)
    found = measure(evals, code=4)
    assert (found["tp"], found["errors"], found["tnr"]["value"]) == (1, 1, None)
    assert evals.run("--tier", "regression", code=1)["calls"] == {
        "live": 0,
        "cached": 1,
        "recorded": 0,
    }
    workspace.write("judge.txt", "For example: the draft D0\nis BAD.")
    assert measure(evals, code=2)["code"] == "SEALED_IN_PROMPT"


@pytest.mark.parametrize(
    ("groups", "trust", "advice"),
    [
        ([((15, 10, 0, 35), {})], {}, "Improve its prompt"),  # exactly the least rate
        ([((19, 6, 0, 35), {})], {}, "It may only lack labels"),
        (
            [((25, 0, 0, 30), {"locale": "de"}), ((5, 5, 0, 30), {"locale": "en"})],
            {"by": "locale"},
            "Improve its prompt",
        ),
    ],
)
def test_more_labels_are_advised_only_where_they_can_earn_trust(labelled, groups, trust, advice):
    assert advice in labelled(groups, trust=trust).cli("judge", "measure").text
