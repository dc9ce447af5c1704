"""Which cases belong together, and a run's rates with intervals that allow for that."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import leaves
from evalconf.core.run import Run
from evalconf.core.tally import ClusterTally, Counts, Tally, cluster_key, cluster_value, figure_name
from evalconf.project.cases import Dataset
from evalconf.project.loading import Project
from evalconf.stats.rates import ClusteredCounts, PassK, Rate, Sums, pass_k, pass_rate
from evalconf.store.database import Store
from evalconf.store.results import Results

_LEAST_SOURCES = 6  # fewer clusters could never show a change


def suite_clusters(dataset: Dataset) -> str | None:
    """The field that the cases cluster by: the suite's own, or else a `source` that they share."""
    if path := dataset.settings.cluster:
        return None if path == "none" else path
    shared = sum(count > 1 for count in dataset.sources.values())
    return "source" if shared >= _LEAST_SOURCES else None


def start_cluster_tally(project: Project, dataset: Dataset) -> ClusterTally | None:
    """A mistyped path is refused, as it would leave every interval too narrow in silence."""
    if not (path := suite_clusters(dataset)):
        return None
    if not any(cluster_value(case, path) for case in dataset):
        near = suggest(path, dict(leaves(next(iter(dataset)).fields)))
        place = project.place("suites", dataset.suite, "cluster")
        raise InputError(f"{place}: no case has the field '{path}'{near}")
    return ClusterTally(path)


def cluster_path(project: Project | None, run: Run) -> str | None:
    """The suite's as it is today, so that setting one also corrects the runs before it."""
    suite = project.config.suites.get(run.suite) if project else None
    if suite and suite.cluster:
        return None if suite.cluster == "none" else suite.cluster
    return run.tally.clusters.path if run.tally.clusters else None


def with_clusters(project: Project, store: Store, run: Run, without: Collection[str] = ()) -> Run:
    """The run with its cases in the suite's clusters, less those whose ids are in `without`."""
    path, own = cluster_path(project, run), run.tally.clusters
    if (path == (own and own.path) and not without) or run.status == "baseline":
        return run
    clusters = None
    if path:
        clusters = ClusterTally(path)
        for result in Results(store, run).read(order="id"):
            if result.case.id not in without:
                clusters.add(result)
    return replace(run, tally=replace(run.tally, clusters=clusters))


def cluster_keys(results: Results, path: str) -> dict[str, str]:
    """The cluster of each case, by its id."""
    return {one.case.id: cluster_key(one.case, path) for one in results.read(order="id")}


def find_shared_clusters(
    store: Store, runs: Sequence[Run], project: Project | None = None
) -> tuple[str, dict[str, str]] | tuple[None, None]:
    """The path and the keys for pairing these runs, which the last run that can decides."""
    path = next(filter(None, (cluster_path(project, run) for run in reversed(runs))), None)
    # A baseline file keeps no fields of its cases.
    with_cases = [run for run in reversed(runs) if run.status != "baseline"]
    if not (path and with_cases):
        return None, None
    return path, cluster_keys(Results(store, max(with_cases, key=lambda r: r.tally.done)), path)


def sums_of(tally: Tally, kind: str, *names: str) -> Sums | None:
    """A figure's sums in each cluster. None for a run without clusters."""
    sums = tally.clusters and tally.clusters.sums.get(figure_name(kind, *names))
    return Sums(sums.values()) if sums else None


def design_of(tally: Tally, kind: str, *names: str) -> float:
    """A figure's design effect: the factor by which clusters raise its variance."""
    sums = sums_of(tally, kind, *names)
    return sums.design() if sums else 1.0


def counts_of(tally: Tally, grader: str = "") -> Counts:
    """A check's or judge's, by default those of all cases."""
    counts = (tally.checks.get(grader) or tally.judges[grader]) if grader else tally.counts
    return ClusteredCounts(counts, design_of(tally, "rate", grader)) if tally.clusters else counts


def rate_of(tally: Tally, grader: str = "") -> Rate:
    """A grader's pass rate, by default that of whole cases."""
    return pass_rate(counts_of(tally, grader))


def intervals_json(tally: Tally) -> dict[str, Any]:
    """A run's intervals as JSON, since with clusters the counts alone do not give them."""
    graders = {name: rate_of(tally, name).to_json() for name in (*tally.checks, *tally.judges)}
    count = len(tally.clusters.cases) if tally.clusters else None
    return {"clusters": count, "rate": rate_of(tally).to_json(), "rates": graders}


def pass_k_of(tally: Tally) -> dict[int, PassK]:
    """The chance that k attempts all pass, for each k."""
    return pass_k(tally.passes, lambda k: design_of(tally, "pass^k", str(k)))
