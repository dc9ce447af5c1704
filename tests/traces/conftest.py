import pytest


@pytest.fixture
def imported(evals, workspace):
    """Imports traces t0, t1 and so on, each from a draft or from its fields."""

    def import_traces(rows, *flags):
        fields = (
            {"draft": row} if isinstance(row, str) else {"draft": "ok", **row} for row in rows
        )
        workspace.write("traces.jsonl", [{"id": f"t{n}", **own} for n, own in enumerate(fields)])
        if not (workspace.root / "evals.yaml").exists():
            evals.setup(["ok"])
        return workspace.run("traces", "import", "traces.jsonl", "--json", *flags).json

    return import_traces
