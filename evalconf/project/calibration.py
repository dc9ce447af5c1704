"""Measurements of a judge, the committed file that keeps them, and the trust that they give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, convert
from msgspec.structs import asdict, replace

from evalconf.core.errors import InputError
from evalconf.core.files import shown_path
from evalconf.core.hashing import digest, short_hash
from evalconf.core.json_files import read_versioned, write_json
from evalconf.core.run import Measured, Run, SliceTrust, Trust, Trusted, Unmeasured, Untrusted
from evalconf.core.tally import slice_of
from evalconf.core.text import plural
from evalconf.project.labels import (
    Draft,
    disputed_drafts,
    judge_folder,
    outdated_drafts,
    read_drafts,
    writer_of,
)
from evalconf.project.loading import Project
from evalconf.project.pins import pin_judge
from evalconf.project.settings import TrustPolicy
from evalconf.stats.agreement import CorrectedRate, correct_rate
from evalconf.stats.rates import Rate, fail_rate

_CELLS = {(True, "fail"): "tp", (True, "pass"): "fn", (False, "fail"): "fp", (False, "pass"): "tn"}
RATES = {"tpr": "failures caught", "tnr": "good drafts passed"}

VERSION = 1
_RESTORE = "restore it from git"

_SPENT = "it was measured after the sealed pile had been revealed"


def cell_of(fails: bool, outcome: str) -> str:
    """The field of `Confusion` that counts this label with this outcome of the judge."""
    return _CELLS.get((fails, outcome), "errors" if outcome == "error" else "na")


class Confusion(Struct, frozen=True):
    """A judge's verdicts counted against the labels. A positive is a failing draft."""

    tp: int = 0
    fn: int = 0
    fp: int = 0
    tn: int = 0
    errors: int = 0
    na: int = 0  # the judge's `when` did not hold

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Confusion":
        return cls(**Counter(cells))

    @property
    def tpr(self) -> Rate:
        return Rate(self.tp, self.tp + self.fn)

    @property
    def tnr(self) -> Rate:
        return Rate(self.tn, self.tn + self.fp)

    def shortfalls(self, trust: TrustPolicy) -> list[str]:
        """What keeps the judge from being trusted. Nothing does, where this is empty."""
        found = []
        for name, rate, least in (
            ("tpr", self.tpr, trust.min_tpr),
            ("tnr", self.tnr, trust.min_tnr),
        ):
            if not rate.n:
                found.append(f"no draft measures {RATES[name]}")
            elif rate.interval[0] < least:
                found.append(f"{RATES[name]} may be only {rate.interval[0]:.1%}, under {least:.0%}")
        return found

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "tpr": self.tpr.to_json(), "tnr": self.tnr.to_json()}


def _version_of(pins: dict[str, Any]) -> str:
    return short_hash(digest(pins))


def labels_hash(project: Project, judge: str, pile: Iterable[Draft]) -> str:
    """A hash of a pile's drafts and verdicts. Mending a label's reason does not move it."""
    sees = project.config.judges[judge].sees
    said = ([d.id, d.text, d.fails, [slice_of(d.fields, path) for path in sees]] for d in pile)
    return digest(sorted(said))


class Measurement(Struct, frozen=True):
    """What one version of a judge said of each draft of one pile."""

    pins: dict[str, Any]
    pile: str
    labels: str
    measured: str
    cells: dict[str, str]  # by a draft's key: tp, fn, fp, tn, errors or na
    after_reveal: bool = False

    @property
    def version(self) -> str:
        return _version_of(self.pins)

    @property
    def confusion(self) -> Confusion:
        return Confusion.of(self.cells.values())

    def slice_pile(self, pile: Iterable[Draft], by: str | None) -> dict[str, Confusion]:
        cells = defaultdict(list)
        for draft in pile if by else ():
            if draft.key not in self.cells:
                cause = f"calibration.json is damaged: it has no verdict on the draft '{draft.id}'"
                raise InputError(cause, hint=_RESTORE)
            cells[slice_of(draft.fields, by or "")].append(self.cells[draft.key])
        return {value: Confusion.of(cells[value]) for value in sorted(cells)}

    def to_record(self) -> dict[str, Any]:
        drafts = {
            cell: " ".join(sorted(key for key in self.cells if self.cells[key] == cell))
            for cell in Confusion.__struct_fields__
        }
        head = {"judge_version": self.version, "measured": self.measured, "pile": self.pile}
        bound = {"after_reveal": self.after_reveal, "pins": self.pins, "labels": self.labels}
        return {**head, **asdict(self.confusion), **bound, "drafts": drafts}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Measurement":
        cells = {
            key: cell
            for cell in Confusion.__struct_fields__
            for key in record["drafts"][cell].split()
        }
        found = convert(record | {"cells": cells, "after_reveal": record["after_reveal"]}, cls)
        if any(record[cell] != count for cell, count in asdict(found.confusion).items()):
            raise ValueError("a verdict that is lost could make the judge look better")
        return found


class Calibration(Struct):
    """Every look at the sealed pile, the oldest first."""

    measurements: list[Measurement] = []
    reveals: list[dict[str, str]] = []  # when, who, and the drafts' keys

    def find(self, pins: dict[str, Any], labels: str) -> Measurement | None:
        return next((m for m in self.measurements if (m.pins, m.labels) == (pins, labels)), None)

    def looks(self, sealed: Iterable[Draft]) -> int:
        """How many versions of the judge were measured on these drafts.

        Adding a draft or mending a label does not make a pile fresh; replacing it does.
        """
        keys = {draft.key for draft in sealed}
        return len({m.version for m in self.measurements if not keys.isdisjoint(m.cells)})

    @property
    def revealed(self) -> set[str]:
        return {key for reveal in self.reveals for key in reveal["drafts"].split()}

    def is_spent(self, sealed: Iterable[Draft]) -> bool:
        return not self.revealed.isdisjoint(draft.key for draft in sealed)


def calibration_path(project: Project, judge: str) -> Path:
    return judge_folder(project, judge) / "calibration.json"


def read_calibration(project: Project, judge: str) -> Calibration:
    path = calibration_path(project, judge)
    if not path.exists():
        return Calibration()
    data = read_versioned(path, VERSION)
    try:
        reveals = [{key: r[key] for key in ("when", "who", "drafts")} for r in data["reveals"]]
        measurements = list(map(Measurement.from_record, data["measurements"]))
        return Calibration(measurements, convert(reveals, list[dict[str, str]]))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{shown_path(path)} is damaged: a part is missing or has the wrong shape",
            hint=_RESTORE,
        ) from None


def write_calibration(project: Project, judge: str, calibration: Calibration) -> None:
    measurements = [measurement.to_record() for measurement in calibration.measurements]
    body = {"judge": judge, "measurements": measurements, "reveals": calibration.reveals}
    write_json(calibration_path(project, judge), {"version": VERSION, **body})


def read_trust(project: Project, judge: str) -> Trust:
    """Work out how far the judge can be trusted, as it and its labels are today."""
    calibration = read_calibration(project, judge)
    if not calibration.measurements:
        return Unmeasured("it has not been measured")
    pins = pin_judge(project, judge)
    if all(measurement.pins != pins for measurement in calibration.measurements):
        return Unmeasured("it has changed since it was measured")
    sealed = [draft for draft in read_drafts(project, judge) if draft.pile == "sealed"]
    measurement = calibration.find(pins, labels_hash(project, judge, sealed))
    if measurement is None:
        return Unmeasured("its labels have changed since it was measured")
    if outdated_drafts(sealed):
        return Unmeasured(
            "its question has changed since its labels were given; "
            f"if it was only reworded, run `evalconf judge reworded {judge}`"
        )
    trust = project.config.judges[judge].trust
    writers = sorted({draft.drawn.name for draft in sealed if draft.drawn.target})
    found = decide_trust(measurement, sealed, trust)
    return replace(found, looks=calibration.looks(sealed), written_by=writers or UNSET)


def decide_trust(
    measurement: Measurement, pile: list[Draft], trust: TrustPolicy
) -> Trusted | Untrusted:
    """The trust that a measurement earns. With `trust.by`, every slice must earn it."""
    slices = measurement.slice_pile(pile, trust.by)
    short_of = {
        value: list_trust_obstacles(measurement, pile, part, trust)
        for value, part in slices.items()
    }
    reasons = [f"{value}: {' and '.join(found)}" for value, found in short_of.items() if found]
    in_doubt = disputed_drafts(pile) or outdated_drafts(pile)
    if not slices or measurement.after_reveal or measurement.pile != "sealed" or in_doubt:
        reasons = list_trust_obstacles(measurement, pile, measurement.confusion, trust)
    parts = {
        value: SliceTrust(**asdict(slices[value]), trusted=not short_of[value]) for value in slices
    }
    kind = Untrusted if reasons else Trusted
    return kind(
        **asdict(measurement.confusion),
        reason="; ".join(reasons) or None,
        by=trust.by,
        slices=parts,
    )


def list_trust_obstacles(
    measurement: Measurement, pile: list[Draft], part: Confusion, trust: TrustPolicy
) -> list[str]:
    """The reasons why a measurement, or one slice of it, earns no trust."""
    if measurement.pile != "sealed":
        return ["only the sealed pile gives trust"]
    if old := outdated_drafts(pile):
        return [f"{plural(len(old), 'sealed label')} answered another question"]
    # Leaving out the drafts that people find hard would flatter the judge.
    if disputed := disputed_drafts(pile):
        return [f"people disagree on {plural(len(disputed), 'sealed draft')}"]
    return [_SPENT] if measurement.after_reveal else part.shortfalls(trust)


def corrected_rate(trust: Measured, counts: Mapping[str, int]) -> CorrectedRate:
    """The true failure rate behind a judge's counts."""
    measured = Confusion(trust.tp, trust.fn, trust.fp, trust.tn)
    return correct_rate(fail_rate(counts), measured.tpr, measured.tnr)


def adjust_trust(run: Run, judge: str, trust: Trust) -> Trust:
    """A judge's trust as it holds for this run.

    A judge errs differently on another target's outputs, which no correction can know.
    """
    if not (isinstance(trust, Measured) and trust.written_by):
        return trust
    if writer_of(run).name in trust.written_by:
        return trust
    names = dict.fromkeys(one.rpartition("@")[0] for one in trust.written_by)
    writers = (f"another version of '{n}'" if n == run.target else f"'{n}'" for n in names)
    caveat = (
        f"no corrected rate, as the sealed drafts were written by {' and '.join(writers)}; "
        f"`evalconf judge audit {judge} {run.id}` measures the true one"
    )
    return replace(trust, caveat=caveat)
