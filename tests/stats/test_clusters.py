"""Seeded simulations: with clusters, intervals cover 93% and at most 5.5% of claims are false."""

from random import Random

import pytest

from evalconf.stats.paired import (
    ALPHA,
    Flips,
    Paired,
    Shifts,
    broad_loss_p,
    cases_needed,
    detectable_change,
)
from evalconf.stats.rates import Mean, Rate, Sums, higher_p

DRAWS = 300
SIZES = {"even": [12] * 30, "few": [25] * 8, "uneven": [80, 40, 20, 10, 10, *[3] * 20]}
shapes = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def clusters_of(sizes):
    return {f"{at}-{case}": at for at, size in enumerate(sizes) for case in range(size)}


@shapes
@pytest.mark.parametrize(("truth", "likeness"), [(0.7, 0.1), (0.5, 0.5), (0.95, 0.3), (0.9, 0.9)])
def test_a_rates_interval_covers(sizes, truth, likeness):
    random, weight, plain, clustered = Random(1), 1 / likeness - 1, 0, 0
    for _ in range(DRAWS):
        chances = (random.betavariate(truth * weight, (1 - truth) * weight) for _ in sizes)
        passes = [
            sum(random.random() < chance for _ in range(size))
            for chance, size in zip(chances, sizes, strict=True)
        ]
        rate = Rate(sum(passes), sum(sizes))
        wider = rate.clustered(Sums(zip(passes, sizes, strict=True)).design()).interval
        assert wider[0] <= rate.interval[0] and wider[1] >= rate.interval[1]
        plain, clustered = plain + covers(rate.interval, truth), clustered + covers(wider, truth)
    assert plain / DRAWS < 0.88 and clustered / DRAWS >= 0.93


def paired(random, sizes, gain, moving=1.0):
    """In each cluster that moves, the later system has a luck of its own."""
    clusters = clusters_of(sizes)
    luck = [(random.random() < moving) * (gain + random.uniform(-0.3, 0.3)) for _ in sizes]
    flips = Flips(clusters=clusters)
    for case, at in clusters.items():
        hardness = random.random()
        before = "pass" if hardness < 0.5 else "fail"
        flips.add(case, before, "pass" if hardness < 0.5 + luck[at] else "fail")
    return flips.table


@shapes
def test_few_comparisons_make_a_false_claim(sizes):
    random = Random(2)
    tables = [paired(random, sizes, 0) for _ in range(DRAWS)]
    assert sum(Paired(*table.cells).p < ALPHA for table in tables) / DRAWS > 0.14
    assert sum(table.p < ALPHA for table in tables) / DRAWS <= 0.055
    assert sum(covers(table.interval, 0) for table in tables) / DRAWS >= 0.93


@shapes
@pytest.mark.parametrize("moving", [1, 0.2])
def test_a_differences_interval_covers(sizes, moving):
    random = Random(3)
    tables = (paired(random, sizes, 0.15, moving) for _ in range(DRAWS))
    assert sum(covers(table.interval, 0.15 * moving) for table in tables) / DRAWS >= 0.93


def test_a_real_change_is_still_found():
    random = Random(4)
    assert sum(paired(random, SIZES["even"], 0.15).verdict() == "better" for _ in range(50)) >= 45


@shapes
@pytest.mark.parametrize("bounds", [(0, 10), None])
def test_scores(sizes, bounds):
    random, clusters, covered, shifted = Random(5), clusters_of(sizes), 0, 0
    for _ in range(DRAWS // 2):
        levels = [(random.uniform(2, 8), random.uniform(-1, 1)) for _ in sizes]
        shifts = Shifts(bounds, clusters=clusters)
        for case, at in clusters.items():
            old = levels[at][0] + random.uniform(-1, 1)
            shifts.add(case, old, old + levels[at][1] * random.random())
        sums = Sums.of(zip(clusters.values(), shifts.olds, strict=True))
        covered += covers(sums.widen(Mean.of(shifts.olds, bounds)).interval, 5)
        shifted += covers(shifts.interval, 0)
    assert min(covered, shifted) / (DRAWS // 2) >= 0.93


def test_few_changes_of_a_score_are_claimed_falsely():
    random, clusters, claims = Random(6), clusters_of([2, 3, 4] * 4), 0
    for _ in range(2000):
        luck, shifts = [random.uniform(-1, 1) for _ in range(12)], Shifts(clusters=clusters)
        for case, at in clusters.items():
            shifts.add(case, 0, luck[at] * random.random())
        claims += shifts.p < ALPHA
    assert claims / 2000 <= 0.055


def test_the_error_is_the_jackknifes_and_the_test_is_exact():
    parts = [(3, 4), (1, 5), (6, 6), (2, 2), (1, 9), (4, 7)]
    without = [(17 - total) / (33 - size) for total, size in parts]
    spread = sum((one - sum(without) / 6) ** 2 for one in without)
    assert Sums(parts).error == pytest.approx((5 / 6 * spread) ** 0.5)
    assert Sums(parts).p == 2 / 2**6


def test_clusters_of_one_change_nothing():
    pairs = [(str(n), "pass", "fail" if n < 7 else "pass") for n in range(20)]
    assert Flips(pairs, {}).table == Flips(pairs).table
    assert Sums([(1, 1), (0, 1), (1, 1)]).design() == 1


def test_one_cluster_shows_nothing():
    table = Flips(((case, "pass", "fail") for case in clusters_of([40])), clusters_of([40])).table
    assert (table.p, table.interval, table.before.interval) == (1, (-1, 1), Rate(1, 1).interval)
    assert detectable_change(table) is None and cases_needed(table) >= 240


def test_other_tests_allow_for_clusters():
    losses = [(Rate(5, 5), Rate(2, 5))] * 12
    assert broad_loss_p(losses) < 0.001 and broad_loss_p(losses, "aaaabbbbcccc") == 1 / 8
    assert (
        higher_p(Rate(40, 100), Rate(50, 200))
        < 0.01
        < higher_p(Rate(40, 100), Rate(50, 200).clustered(8))
    )
