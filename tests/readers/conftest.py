import random
import shutil
from collections import Counter

import pytest

from support.mutations import IS_FUZZING, cpu_seconds, seeds

BUG = 70


@pytest.fixture(autouse=True)
def offline(loopback_only):
    """An address in a changed file must lead nowhere."""


@pytest.fixture
def trials(workspace, tmp_path):
    """Calls `change(chance)` on a fresh copy of the project, and runs the commands it gives."""

    def run(change, count):
        clean, bugs, codes, tried = tmp_path / "clean", {}, Counter(), 0
        shutil.copytree(workspace.root, clean)
        started = cpu_seconds()
        for seed in seeds(count * 5):
            if tried >= count and {0, 1} & set(codes) and not IS_FUZZING:
                break
            tried += 1
            for command in change(random.Random(seed)):
                done = workspace.run(*command.split(), code=None)
                codes[int(done.code)] += 1
                if done.code == BUG:
                    last = done.stderr.rpartition("  File ")[2]
                    bugs.setdefault(
                        last.partition("\n")[0], f"seed {seed}, {command}\n{done.stderr}"
                    )
            for path in workspace.root.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            shutil.copytree(clean, workspace.root, dirs_exist_ok=True)
        print(f"{tried} inputs in {cpu_seconds() - started:.0f} s of CPU: {dict(codes)}")
        assert not bugs, "\n".join(bugs.values())
        # If every input were refused at the door, this would prove little.
        assert {0, 1} & set(codes)

    return run
