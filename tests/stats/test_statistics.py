import json
import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalconf.stats.agreement import correct_rate
from evalconf.stats.paired import Flips, Paired, cases_needed, holm, mcnemar
from evalconf.stats.rates import Rate, difference_interval
from support.workspace import shared_data

RATES = st.integers(1, 3000).flatmap(lambda n: st.builds(Rate, st.integers(0, n), st.just(n)))


@pytest.fixture(scope="module")
def statsmodels():
    """It takes seconds to import, which every worker would pay as it collects the tests."""
    from statsmodels.stats import contingency_tables, multitest, proportion

    return SimpleNamespace(
        contingency_tables=contingency_tables, multitest=multitest, proportion=proportion
    )


def test_published_values():
    published = json.loads(shared_data("statistics.json").read_text("utf-8"))
    for one in published["wilson"]:
        assert Rate(one["k"], one["n"]).interval == pytest.approx(one["ci"], abs=6e-5)
    for one in published["independent_newcombe"]:
        found = difference_interval(Rate(*one["a"]), Rate(*one["b"]))
        assert found == pytest.approx(one["ci"], abs=6e-5)
    for one in published["paired"]:
        assert Paired(*one["table"]).interval == pytest.approx(one["newcombe10"], abs=6e-4)
        assert Paired(*one["table"]).p == pytest.approx(one["exact_p"], rel=1e-5)


@given(RATES, RATES)
def test_intervals_agree_with_statsmodels(statsmodels, first, second):
    proportion = statsmodels.proportion
    wilson = proportion.proportion_confint(first.k, first.n, method="wilson")
    newcombe = proportion.confint_proportions_2indep(
        first.k, first.n, second.k, second.n, method="newcomb"
    )
    assert first.interval == pytest.approx(wilson, abs=1e-9)
    assert difference_interval(first, second) == pytest.approx(newcombe, abs=1e-9)


@given(st.integers(0, 900), st.integers(0, 900))
def test_mcnemar_agrees_with_statsmodels(statsmodels, fixed, broke):
    expected = statsmodels.contingency_tables.mcnemar([[1, fixed], [broke, 1]], exact=True).pvalue
    assert mcnemar(fixed, broke) == pytest.approx(expected, rel=1e-8, abs=1e-200)


@settings(max_examples=20)  # statsmodels collects garbage on each call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(statsmodels, ps):
    assert holm(ps) == pytest.approx(statsmodels.multitest.multipletests(ps, method="holm")[1])


def draw(chance, n, rate):
    return Rate(sum(chance.random() < rate for _ in range(n)), n)


def test_two_equal_systems_are_called_different_at_most_5_percent_of_the_time():
    chance, claims, trials = random.Random(1), 0, 1000

    def outcome(ease):
        return "pass" if chance.random() < ease else "fail"

    for _ in range(trials):
        # Five checks, on cases that differ in how hard they are.
        eases = [chance.betavariate(2, 1) for _ in range(147)]
        tables = [
            Flips(("", outcome(ease), outcome(ease)) for ease in eases).table for _ in range(5)
        ]
        ps = holm([table.p for table in tables])
        claims += any(t.verdict(p) != "inconclusive" for t, p in zip(tables, ps, strict=True))
    assert claims / trials <= 0.05


def test_the_cases_needed_do_show_the_change_about_four_times_in_five():
    chance, needed = random.Random(2), cases_needed(Paired(98, 11, 7, 31))
    trials = (chance.choices("fbs", [11, 7, 129], k=needed) for _ in range(400))
    shown = [mcnemar(cases.count("f"), cases.count("b")) < 0.05 for cases in trials]
    assert 0.74 < sum(shown) / len(shown) < 0.88


@pytest.mark.parametrize("truth", [0.02, 0.1, 0.3, 0.7])
@pytest.mark.parametrize(
    ("tpr", "tnr", "cases"), [(0.56, 0.96, 147), (0.9, 0.85, 40), (0.8, 0.9, 600)]
)
def test_the_corrected_interval_covers_the_truth(truth, tpr, tnr, cases):
    chance, raw = random.Random(3), truth * tpr + (1 - truth) * (1 - tnr)
    intervals = [
        correct_rate(
            draw(chance, cases, raw), draw(chance, 25, tpr), draw(chance, 55, tnr)
        ).interval
        for _ in range(1500)
    ]
    assert all(0 <= low < high <= 1 for low, high in intervals)
    assert sum(low <= truth <= high for low, high in intervals) / len(intervals) >= 0.93


def test_a_correction_says_when_it_cannot_be_believed():
    assert correct_rate(Rate(30, 100), Rate(80, 100), Rate(90, 100)).value == pytest.approx(2 / 7)
    assert "chance" in str(correct_rate(Rate(30, 100), Rate(12, 25), Rate(28, 55)))
    below = correct_rate(Rate(1, 100), Rate(80, 100), Rate(80, 100))
    assert (below.value, "false-alarm rate" in below.caveat) == (0, True)
