"""Each decision of the paired tests, on both sides of its limit."""

import pytest

from evalconf.stats.paired import (
    Flips,
    Paired,
    Shifts,
    StoppedPairs,
    allow_for_clusters,
    broad_loss_p,
    cases_needed,
    detectable_change,
    failures_to_tell_from_flaky,
    find_beaten_systems,
    heads_for_a_verdict,
    more_observations_needed,
    p_of_passes,
    p_of_scores,
    settled_verdict,
)
from evalconf.stats.rates import Rate

FIXED, BROKE, SAME = ("fail", "pass"), ("pass", "fail"), ("pass", "pass")


def clustered(count, *pairs):
    """So many clusters, each with these pairs of outcomes."""
    cases = {f"{at}-{n}": (at, pair) for at in range(count) for n, pair in enumerate(pairs)}
    clusters = {name: at for name, (at, _) in cases.items()}
    return Flips(((name, *pair) for name, (_, pair) in cases.items()), clusters).table


def shifts_of(*pairs, **settings):
    shifts = Shifts(**settings)
    for at, pair in enumerate(pairs):
        shifts.add(str(at), *pair)
    return shifts


def test_a_p_at_the_limit_shows_nothing():
    table, shifts = Paired(0, 9, 1, 0), shifts_of((0, 1))
    assert [table.verdict(p) for p in (0.049, 0.05)] == ["better", "inconclusive"]
    assert [shifts.verdict(p) for p in (0.049, 0.05)] == ["better", "inconclusive"]
    assert shifts_of((1, 1)).verdict(0) == "inconclusive"
    found = [find_beaten_systems([[], []], lambda *_, p=p: (-1, p)) for p in (0.049, 0.05)]
    assert found == [{0}, set()]


def test_a_flaky_case_is_broken_at_the_limit():
    assert failures_to_tell_from_flaky(1, 1, 1) == 39  # 1 in 40


def test_without_pairs_any_change_is_possible():
    assert Paired().interval == StoppedPairs.of(Paired()).interval == (-1, 1)
    assert detectable_change(Paired()) is cases_needed(Paired()) is None


def test_only_a_pass_and_a_fail_make_a_flip():
    pairs = [FIXED, BROKE, SAME, ("fail", "fail"), ("na", "pass"), ("na", "fail"), ("error", "na")]
    flips = Flips((str(at), *pair) for at, pair in enumerate(pairs))
    assert (flips.fixed, flips.broken) == (["0"], ["1"])
    assert (flips.against("na").cells, flips.against("error").cells) == ((4, 2, 0, 0), (6, 1, 0, 0))
    flips.add("7", "pass", "na")
    assert flips.against("na").cells == (4, 2, 1, 0)


def test_two_cases_make_a_cluster_and_two_clusters_a_spread():
    assert (clustered(3, SAME).clusters, clustered(3, SAME, SAME).clusters) == (None, 3)
    designs = [clustered(count, FIXED, BROKE, SAME).design for count in (1, 2)]
    assert (designs, clustered(2, FIXED, FIXED).design) == ([3, 1], 2)
    assert clustered(2, FIXED, SAME).design == 1
    one_is_single = Flips(((name, *SAME) for name in "abc"), {"a": 0, "b": 0})
    assert one_is_single.table.clusters == 2


def test_a_change_can_be_shown_from_six_clusters():
    found = [detectable_change(clustered(n, FIXED, BROKE, *[SAME] * 18)) for n in (5, 6)]
    assert found == [None, detectable_change(Paired(108, 6, 6, 0))]
    assert found[1] == pytest.approx(0.088, abs=0.002)


def test_more_observations_help_only_rates_that_differ():
    half, none = Rate(5, 10), Rate(0, 0)
    pairs = [(half, none), (none, half), (half, half), (half, Rate(1, 10))]
    assert [more_observations_needed(*pair) for pair in pairs] == [None, None, None, 20]


@pytest.mark.parametrize(
    ("table", "seen", "total", "verdict"),
    [
        (Paired(0, 30, 0, 0), 30, 100, "better"),
        (Paired(0, 0, 30, 0), 30, 100, "worse"),
        (Paired(0, 29, 0, 0), 29, 100, None),
        (Paired(0, 30, 0, 0), 10, 100, "better"),
        (Paired(0, 30, 0, 0), 9, 100, None),
        (Paired(0, 30, 0, 0), 30, 30, None),
        (Paired(90, 5, 5, 0), 100, 101, "inconclusive"),
        (Paired(40, 5, 5, 0), 50, 1000, None),
    ],
)
def test_when_a_run_may_stop(table, seen, total, verdict):
    assert settled_verdict(table, seen, total) == verdict


def test_where_a_run_is_heading():
    found = [heads_for_a_verdict(Paired(40, fixed, 2, 0), 50, 500) for fixed in (3, 8)]
    assert found == [False, True]


def test_a_score_that_comes_or_goes_is_counted_apart():
    shifts = shifts_of((1, 2), (None, 1), (1, None), (1, None), (None, None))
    assert (shifts.n, shifts.presence.cells) == (1, (1, 1, 2, 0))


def test_an_interval_of_scores_needs_two_cases_in_two_clusters():
    pairs = (0, 1), (0, 2), (0, 4)
    assert [shifts_of(*pairs[:n]).interval is None for n in (1, 2)] == [True, False]
    found = [shifts_of(*pairs, clusters={"0": 0, "1": 0, "2": last}).interval for last in (0, 1)]
    assert [interval is None for interval in found] == [True, False]


def test_scores_that_did_not_move_leave_room_within_their_bounds():
    low, high = shifts_of(*[(1, 1)] * 30, bounds=(0, 1)).interval
    assert -0.2 < low < -0.05 and 0.05 < high < 0.2
    unbounded = shifts_of((1, 1), (1, 1))
    unbounded.was_stopped = True
    assert unbounded.interval == (0, 0)


def test_a_stop_widens_the_interval_around_the_change_and_clusters_widen_it_more():
    pairs, in_fives = [(0, 1), (0, 2)] * 25, {str(at): at // 5 for at in range(50)}
    plain, grouped = shifts_of(*pairs), shifts_of(*pairs, clusters=in_fives)
    plain.was_stopped = grouped.was_stopped = True
    assert plain.interval == pytest.approx((1.5 - 0.69, 1.5 + 0.69), abs=0.01)
    assert grouped.interval[1] == pytest.approx(1.5 + 1.74, abs=0.01)


def test_a_case_that_one_side_did_not_decide_counts_for_neither():
    assert p_of_scores([1, None, 3, 5], [0, 1, None, 3]) == (3, 0.5)
    first, second = [True] * 6 + [False, None], [False] * 6 + [True, True]
    assert p_of_passes(first, second) == (5, 0.125)
    assert allow_for_clusters(p_of_passes, "aaabbbcc")(first, second) == (5, 0.5)
    losses = [(Rate(5, 5), Rate(2, 5))] * 3
    assert broad_loss_p([*losses, (Rate(1, 1), Rate(0, 0))]) == broad_loss_p(losses)
