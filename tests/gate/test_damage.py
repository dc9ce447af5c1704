import pytest

from support.knowledge import TOPICS


def zero(path):
    path.write_bytes(
        bytes(path.stat().st_size // 2) + path.read_bytes()[path.stat().st_size // 2 :]
    )


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("*.term", zero), ("*.idx", zero), ("*.fast", zero), ("meta.json", lambda p: p.unlink())],
)
def test_a_damaged_live_index_lets_no_worse_snapshot_through(docs, workspace, pattern, damage):
    live = docs.release(1)
    assert docs.live()[0] == live  # so that this process has it open, as a server would
    damage(next(workspace.root.glob(f".evalconf/indexes/docs/{live}*/{pattern}")))
    workspace.edit("docs/guide.md", f"The {TOPICS[0]} is", "It is")
    gate = docs.promote(code=1)["qualityGate"]
    assert (gate["previousHitRate"], gate["evalHitRate"] < 1) == (1, True)


def test_a_search_rebuilds_a_damaged_index(docs, workspace):
    live = docs.release(1)
    zero(next(workspace.root.glob(f".evalconf/indexes/docs/{live}*/*.term")))
    assert "guide#apple" in workspace.fork("search", "docs", "apple").communicate()[0]


def test_an_emptied_store_is_damaged_and_not_new(docs, workspace):
    docs.release(1)
    docs.write_edition(2, TOPICS[:2])
    store = workspace.write(".evalconf/evalconf.db", b"")
    assert (docs.promote(code=3)["code"], store.stat().st_size) == ("STORE_DAMAGED", 0)
    store.unlink()
    assert docs.promote()["previousSnapshotId"] is None
