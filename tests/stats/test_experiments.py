"""Seeded simulations of ranking and of stopping early."""

import numpy as np
import pytest

from evalconf.stats.paired import (
    Paired,
    StoppedPairs,
    find_beaten_systems,
    p_of_passes,
    p_of_scores,
    settled_verdict,
)


def sweeps(gains, cases, trials):
    """Cases differ in how hard they are, and each variant adds its gain to their chance."""
    chance = np.random.default_rng(1)
    for _ in range(trials):
        ease = 0.1 + 0.7 * chance.beta(1, 0.6, cases)
        yield (chance.random((len(gains), cases)) < ease + np.array(gains)[:, None]).tolist()


@pytest.mark.parametrize(("variants", "cases"), [(10, 147), (3, 500)])
def test_among_equal_variants_any_is_called_worse_in_few_sweeps(variants, cases):
    claims = [
        bool(find_beaten_systems(sweep, p_of_passes))
        for sweep in sweeps([0] * variants, cases, 600)
    ]
    assert np.mean(claims) <= 0.055


def test_the_truly_best_is_kept_and_the_clearly_worse_is_not():
    found = [
        find_beaten_systems(s, p_of_passes)
        for s in sweeps([0.16, 0.15, 0.15, 0.15, 0.15, 0], 500, 200)
    ]
    assert np.mean([0 not in worse for worse in found]) >= 0.95
    assert np.mean([5 in worse for worse in found]) >= 0.95


def test_among_equal_skewed_scores_any_is_called_worse_in_few_sweeps():
    chance = np.random.default_rng(2)
    drawn = (chance.beta(0.4, 2, (10, 70)).tolist() for _ in range(400))
    assert np.mean([bool(find_beaten_systems(sweep, p_of_scores)) for sweep in drawn]) <= 0.055


def stops(fixing, breaking, cases, trials):
    """For each run: the whole run's verdict, the one given, and the pairs seen by then."""
    chance = np.random.default_rng(3)
    for _ in range(trials):
        drawn = chance.random(cases)
        fixed, broke = np.cumsum(drawn < fixing).tolist(), np.cumsum(drawn > 1 - breaking).tolist()
        verdict = whole = Paired(0, fixed[-1], broke[-1]).verdict()
        for seen, (up, down) in enumerate(zip(fixed, broke, strict=True), 1):
            table = Paired(seen - up - down, up, down)
            if early := settled_verdict(table, seen, cases):
                verdict = early
                break
        yield whole, verdict, StoppedPairs.of(table)


@pytest.mark.parametrize(
    ("fixing", "breaking", "cases"),
    [(0.05, 0.05, 2000), (0.2, 0.2, 500), (0.065, 0.05, 2000), (0.03, 0.08, 147), (0.01, 0, 500)],
)
def test_a_stop_gives_the_whole_runs_verdict_and_an_interval_that_covers(fixing, breaking, cases):
    runs, change = list(stops(fixing, breaking, cases, 500)), fixing - breaking
    assert np.mean([whole == given for whole, given, _ in runs]) >= 0.99
    assert np.mean([t.interval[0] <= change <= t.interval[1] for *_, t in runs]) >= 0.93
    assert change or np.mean([given != "inconclusive" for _, given, _ in runs]) <= 0.055


@pytest.mark.parametrize(
    ("changing", "cases", "saved"),
    [(0.15, 2000, 0.88), (0.3, 2000, 0.77), (0.4, 2000, 0.7), (0.15, 500, 0.53), (0.15, 147, 0.12)],
)
def test_what_a_change_of_ten_points_saves(changing, cases, saved):
    runs = list(stops(changing / 2 + 0.05, changing / 2 - 0.05, cases, 500))
    assert np.mean([whole == given for whole, given, _ in runs]) >= 0.99
    assert 1 - np.mean([t.n for *_, t in runs]) / cases == pytest.approx(saved, abs=0.015)
