"""The committed list of failure modes. Which trace has which mode is kept with the notes."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from evalconf.core.errors import InputError, notify
from evalconf.core.files import shown_path
from evalconf.core.json_files import read_versioned, write_json
from evalconf.core.run import Run
from evalconf.project.loading import Project

VERSION = 1
LONGEST_NAME = 80

ModeStatus = Literal["fixed", "measured", "unmeasured"]


class Mode(Struct):
    """One way in which the application fails."""

    name: str
    description: str = ""
    measured_by: str = ""  # a check or a judge
    fixed: str = ""  # how it was fixed, such as a commit
    proposed_by: str = ""  # a model, until a person edits the mode
    # Notes on other branches, and frozen cases, may still use these names.
    formerly: list[str] = []

    def status(self, project: Project) -> ModeStatus:
        """A mode whose check or judge has left evals.yaml is unmeasured again."""
        if self.measured_by in project.config.checks or self.measured_by in project.config.judges:
            return "measured"
        return "fixed" if self.fixed else "unmeasured"


def mode_key(name: str) -> str:
    """A key that is equal for the ways in which people type one name."""
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())


def validate_name(name: str) -> str:
    """Tidy a mode's name, or refuse it."""
    name = " ".join(name.split())
    if not mode_key(name) or len(name) > LONGEST_NAME:
        raise InputError(f"a failure mode's name needs 1 to {LONGEST_NAME} characters")
    if mode_key(name) == "fine":
        raise InputError("'fine' says that nothing is wrong, so it cannot name a failure mode")
    return name


def modes_path(project: Project) -> Path:
    return project.root / project.config.traces.folder / "modes.json"


def read_modes(project: Project) -> list[Mode]:
    path = modes_path(project)
    return parse_modes(read_versioned(path, VERSION), path) if path.exists() else []


def parse_modes(file: Any, path: Path) -> list[Mode]:
    modes = file.get("modes", {}) if isinstance(file, dict) else None
    if not isinstance(modes, dict):
        raise InputError(f"{shown_path(path)}: 'modes' must map each mode's name to its settings")
    return [_read_mode(path, name, settings) for name, settings in modes.items()]


def _read_mode(path: Path, name: str, settings: Any) -> Mode:
    kinds = {key: type(value) for key, value in asdict(Mode("")).items() if key != "name"}
    if not (
        isinstance(settings, dict)
        and all(type(value) is kinds.get(key) for key, value in settings.items())
        and all(isinstance(former, str) for former in settings.get("formerly", ()))
    ):
        raise InputError(
            f"{shown_path(path)}: the mode '{name}' may only have the texts "
            "description, measured_by, "
            "fixed and proposed_by, and the list formerly"
        )
    return Mode(name, **settings)


def write_modes(project: Project, modes: list[Mode]) -> None:
    written = {
        mode.name: {key: value for key, value in asdict(mode).items() if value and key != "name"}
        for mode in sorted(modes, key=lambda mode: mode_key(mode.name))
    }
    write_json(modes_path(project), {"version": VERSION, "modes": written})


def merge_modes(base: list[Mode], ours: list[Mode], theirs: list[Mode]) -> list[Mode]:
    """Keep what either branch added, changed, renamed or discarded. An edit outlasts a discard."""
    merged: list[Mode] = []
    for mode in (*ours, *theirs):
        if _same_mode(mode, merged):
            continue
        old, own, other = (_same_mode(mode, side) for side in (base, ours, theirs))
        if own and other:
            merged.append(_merge_mode(old or Mode(own.name), own, other))
        elif mode != old:
            merged.append(mode)
    # One that a branch merged into another stays merged.
    former = {mode_key(name) for mode in merged for name in mode.formerly}
    return [mode for mode in merged if mode_key(mode.name) not in former]


def _same_mode(mode: Mode, among: list[Mode]) -> Mode | None:
    def names(one: Mode) -> set[str]:
        return set(map(mode_key, (one.name, *one.formerly)))

    named = (one for one in among if mode_key(one.name) == mode_key(mode.name))
    return next(named, None) or next((one for one in among if names(one) & names(mode)), None)


def _merge_mode(base: Mode, ours: Mode, theirs: Mode) -> Mode:
    mode = replace(ours)
    for name in ("name", "description", "measured_by", "fixed", "proposed_by"):
        old, own, other = (getattr(side, name) for side in (base, ours, theirs))
        if own == old:
            setattr(mode, name, other)
        elif other not in (old, own) and name in ("description", "fixed"):
            setattr(mode, name, " / ".join(filter(None, (own, other))))
        elif other not in (old, own) and name == "measured_by":
            mode.measured_by = own or other
            if own and other:
                notify(f"'{ours.name}' stays measured by {own}; the other branch chose {other}")
    names = dict.fromkeys([*ours.formerly, *theirs.formerly, ours.name, theirs.name])
    mode.formerly = [name for name in names if mode_key(name) != mode_key(mode.name)]
    return mode


def drop_measured_modes(project: Project, run: Run) -> None:
    """Take from a run's unmeasured modes those that have since been measured or fixed."""
    settled = {
        mode_key(name)
        for mode in (read_modes(project) if run.tally.unmeasured else ())
        if mode.fixed or mode.measured_by in run.pins.graders
        for name in (mode.name, *mode.formerly)
    }
    left = run.tally.unmeasured.items()
    run.tally.unmeasured = {name: count for name, count in left if mode_key(name) not in settled}
