import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_kill_9_at_any_write_leaves_exactly_one_whole_active_snapshot(docs, workspace, monkeypatch):
    first = docs.release(1)
    docs.write_edition(2)
    subprocess.run([sys.executable, Path(__file__).with_name("kill_at_each_write.py")], check=True)
    survivors = []
    for home in workspace.root.glob("killed-*"):
        monkeypatch.setenv("EVALCONF_HOME", str(home))
        [active] = [id for id, status in docs.statuses().items() if status == "active"]
        edition = 1 if active == first else 2
        assert docs.live() == (active, {edition})
        assert docs.actions() == ["promoted"] * edition
        survivors.append(edition)
        finished = docs.promote()
        assert finished["qualityGate"].get("chunkCount", 12) == 12
        assert docs.live() == (finished["snapshotId"], {2})
    assert survivors.count(1) >= 15
    assert 2 in survivors


def test_processes_that_race_each_replace_the_snapshot_they_compared_with(docs, workspace):
    live, drafts = docs.release(1), []
    for edition in (2, 3, 4):
        docs.write_edition(edition)
        drafts.append(docs.create())
    racers = [workspace.fork("promote", "--snapshot", draft) for draft in drafts]
    for racer in racers:
        racer.communicate()
    codes = [racer.returncode for racer in racers]
    promotions = [event for event in docs.history()[1:] if event["action"] == "promoted"]
    assert set(codes) <= {0, 3}
    assert len(promotions) == codes.count(0) > 0
    for event in promotions:
        assert event["previousSnapshotId"] == live
        live = event["snapshotId"]
    assert docs.live()[0] == live
