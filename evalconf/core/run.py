"""A run: one suite, on one target, in one tier, with what its command asked for."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from evalconf.core.case import NOT_OBEYED
from evalconf.core.fields import as_text
from evalconf.core.hashing import digest
from evalconf.core.output import Spending
from evalconf.core.tally import Tally, slice_of

# `baseline` marks a baseline file that was loaded so that it can be read like any run.
RunStatus = Literal["running", "finished", "stopped", "baseline"]
PinTree = dict[str, Any]  # the settings of one thing, as the lock holds them

DEFAULT_CONCURRENCY = 8


class ConfusionCounts(Struct, frozen=True):
    """A judge's verdicts against the labels. A positive is a failing draft."""

    tp: int
    fn: int
    fp: int
    tn: int
    errors: int
    na: int


class SliceTrust(ConfusionCounts, frozen=True):
    """A judge's counts, and whether it is trusted, for one value of `trust.by`."""

    trusted: bool


class AuditedRate(Struct, frozen=True):
    """A run's true failure rate, from labels on a random sample of `n` of its outputs."""

    value: float
    interval: tuple[float, float]
    n: int

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"true failure rate {self.value:.1%} [{low:.1%}, {high:.1%}], by an audit of {self.n:,}"
        )


class Unmeasured(Struct, frozen=True, tag_field="status", tag="unmeasured"):
    """A judge with no measurement that holds today. `reason` says why."""

    reason: str
    audit: AuditedRate | UnsetType = UNSET

    @property
    def word(self) -> str:
        return "unmeasured"

    @property
    def is_believed(self) -> bool:
        return False

    def covers(self, case: Mapping[str, Any]) -> bool:
        return False


class Measured(ConfusionCounts, frozen=True, tag_field="status", tag=str.lower):
    """A judge's counts on its sealed pile, as they were when a run began."""

    reason: str | None  # why it is not trusted
    by: str | None
    slices: dict[str, SliceTrust]
    looks: int = 0
    # The targets that wrote the sealed drafts, as NAME@PINS, where that is known.
    written_by: list[str] | UnsetType = UNSET
    # These two are added when a run is read.
    audit: AuditedRate | UnsetType = UNSET
    caveat: str | UnsetType = UNSET

    @property
    def word(self) -> str:
        """How far it is trusted, in a word or two for beside its figures."""
        values = [value for value, part in self.slices.items() if part.trusted]
        if isinstance(self, Trusted):
            return "trusted"
        return f"trusted for {', '.join(values)} only" if values else "untrusted"

    @property
    def is_believed(self) -> bool:
        """Whether it is trusted, on one slice at least."""
        return isinstance(self, Trusted) or any(part.trusted for part in self.slices.values())

    def covers(self, case: Mapping[str, Any]) -> bool:
        """Whether its verdict on this case is to be believed."""
        if not self.by:
            return isinstance(self, Trusted)
        part = self.slices.get(slice_of(case, self.by))
        return part is not None and part.trusted


class Trusted(Measured, frozen=True):
    """A judge that meets its thresholds. With `by`, it does on every slice."""


class Untrusted(Measured, frozen=True):
    """A judge that misses a threshold, on one slice at least."""


Trust = Unmeasured | Trusted | Untrusted


class ModelPins(Struct, frozen=True):
    """What of a model's settings can change a result."""

    name: str
    params: dict[str, Any]


class Pins(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The hashes and settings of all that could have changed a run's result."""

    dataset: str  # suite@tag
    cases: str
    fixture: list[str]
    search: dict[str, PinTree] = {}  # by collection, where it is not the built-in keyword search
    model: ModelPins | None = None
    prompt: str | None = None
    code: str | None = None
    target: PinTree
    checks: dict[str, str]
    judges: dict[str, PinTree]

    @property
    def graders(self) -> dict[str, Any]:
        return {**self.checks, **self.judges}


class StoppedEarly(Struct, frozen=True):
    """Why `--early-stop` ended a run before its last case."""

    after: int  # cases, by which the verdict was clear. Those under way then were finished too.
    of: int
    verdict: Literal["better", "worse", "inconclusive"]
    against: str  # a run's id


class Scope(Struct, frozen=True, kw_only=True):
    """What was asked of one run: which cases, and how to run them."""

    judges: str = "off"
    repeat: int = 1
    cases: list[str] = []
    where: dict[str, list[str]] = {}
    tier_where: dict[str, list[str]] = {}
    shard: list[int] | None = None  # [I, N]
    unlocked: bool = False
    no_cache: bool = False
    record: bool = False
    suites: int = 1  # in its tier, which share the allowance for false alarms
    confirm: bool = False
    name: str | None = None
    overrides: dict[str, Any] = {}  # what --set changed in the target, by path
    snapshot: str | None = None  # the gate ran it on this one, in place of the fixture
    oracle: bool = False  # the target was handed the expected passages
    in_memory: bool = False  # `evaluate` made it, of a target and cases that are in no file

    @property
    def departures(self) -> list[str]:
        """The flags by which it tested something else than the target in evals.yaml."""
        flags = {"--set": self.overrides, "--oracle": self.oracle}
        return [flag for flag, given in flags.items() if given]

    @property
    def variant(self) -> str:
        return variant_text(self.overrides)

    @property
    def filtered(self) -> bool:
        return bool(self.cases or self.where or self.shard)


class Run(Struct, kw_only=True):
    """One suite, on one target, in one tier. `scope` was asked for, and the rest was found."""

    id: str
    batch: str
    suite: str
    target: str
    tier: str
    started: str
    total: int
    pins: Pins
    scope: Scope
    tally: Tally
    status: RunStatus = "running"
    finished: str | None = None
    git_commit: str | None = None
    git_dirty: bool = False
    trust: dict[str, Trust] = {}  # by judge, at the run's start
    usage: Spending = field(default_factory=Spending)
    endpoint: str | None = None  # not pinned, but it may explain a change
    # For each Python check and judge, a hash that comments and layout do not move.
    meanings: dict[str, str] = {}
    has_baseline: bool = False
    # The baseline that its standings are by. Empty for none, and None if that is not known.
    baseline_id: str | None = field(default=None, name="baseline")
    has_draws: bool = False  # of a baseline file: it keeps each repeat's outcomes
    stopped_early: StoppedEarly | None = None
    fixture_unused: bool = False  # the target had no way to see it
    number: int = 0  # its key in this store

    @property
    def subject(self) -> str:
        """What was tested: the target, with what was set on it."""
        return f"{self.target} {self.scope.variant}".rstrip()

    @property
    def cut_short(self) -> bool:
        """Whether it was stopped, or is still going."""
        return self.status in ("running", "stopped")

    @property
    def complete(self) -> bool:
        return self.status in ("finished", "baseline") and not self.tally.with_errors

    @property
    def deciders(self) -> list[str]:
        """The graders that can block: the checks, and in a blocking tier the trusted judges."""
        judges = self.trust.items() if self.scope.judges == "blocking" else ()
        return [*self.tally.checks, *(name for name, trust in judges if trust.is_believed)]

    def blocks(self, grader: str, case: Mapping[str, Any]) -> bool:
        """Whether a new failure of this case by this grader blocks."""
        if grader not in self.trust:
            return True
        return self.scope.judges == "blocking" and self.trust[grader].covers(case)

    @property
    def untested(self) -> str:
        """Why a suite that ran whole has not tested what it is there for, if it has not."""
        deciders = self.deciders
        if not deciders or not self.complete or self.scope.filtered:
            return ""
        applied = list(filter(self._has_applied, deciders))
        if not (applied or self.tally.scored):
            kinds = "check" if deciders == list(self.tally.checks) else "check or trusted judge"
            return f"no {kinds} applied to any case"
        if NOT_OBEYED in deciders and NOT_OBEYED not in applied:
            return "the planted text reached the target in no case"
        return ""

    def _has_applied(self, grader: str) -> bool:
        counts = [self.tally.checks.get(grader) or self.tally.judges[grader]]
        if isinstance(trust := self.trust.get(grader), Measured) and trust.by:
            by_value = self.tally.slices.get(grader, {})
            trusted = (value for value, part in trust.slices.items() if part.trusted)
            counts = [by_value[value] for value in trusted if value in by_value]
        return any(sum(own.values()) > own["na"] for own in counts)

    def defines(self, grader: str) -> set[str]:
        """The hashes of what a check or judge was in this run.

        It is the same grader in two runs that share one of them.
        """
        return definition(self.pins.graders[grader], self.meanings.get(grader))

    def redefined_since(self, earlier: "Run") -> list[str]:
        shared = (name for name in self.pins.graders if name in earlier.pins.graders)
        return [name for name in shared if self.defines(name).isdisjoint(earlier.defines(name))]


def variant_text(overrides: dict[str, Any]) -> str:
    """What `--set` changed, such as `params.k=3 model=small`."""
    texts = {path: "null" if value is None else as_text(value) for path, value in overrides.items()}
    return " ".join(f"{path}={text}" for path, text in texts.items())


def definition(pin: str | PinTree, meaning: str | None) -> set[str]:
    """The hashes that a grader goes by: of its pin and, for Python, of its meaning."""
    return {pin if isinstance(pin, str) else digest(pin), *filter(None, [meaning])}


class Selection(Struct, frozen=True):
    """Which suites, targets and cases a command was asked to run, and how."""

    tier: str = "smoke"  # to resume a run of any tier, it is empty
    suites: Sequence[str] = ()
    targets: Sequence[str] = ()
    cases: Sequence[str] = ()
    where: dict[str, list[str]] = {}
    repeat: int | None = None
    shard: tuple[int, int] | None = None
    unlocked: bool = False
    allow_holdout: bool = False
    confirm: bool | None = None  # None leaves it to the tier
    oracle: bool = False
    name: str | None = None
    sets: Sequence[str] = ()  # each PATH=V1,V2
    against: str | None = None
    early_stop: bool = False


class CallOptions(Struct, frozen=True):
    """How a command was asked to make its calls."""

    concurrency: int = DEFAULT_CONCURRENCY
    no_cache: bool = False
    offline: bool = False
    record: bool = False
    budget: float | None = None


class ProjectFile(Struct, frozen=True, omit_defaults=True):
    """A prompt or a file of code, as it was when a run began."""

    name: str  # a file's is relative to evals.yaml
    hash: str
    text: str | None = None  # less its secrets
    is_committed: bool = False  # so the run's commit has the text
    is_prompt: bool = False  # of a judge or a simulated user


ProjectFiles = dict[str, ProjectFile]
