import shutil

from support.workspace import REPOSITORY


def test_the_example_replays_with_no_model_and_its_faults_are_known(workspace):
    ignore = shutil.ignore_patterns(".evalconf")
    shutil.copytree(
        REPOSITORY / "examples/bookings", workspace.root, ignore=ignore, dirs_exist_ok=True
    )
    runs = {run["suite"]: run for run in workspace.run("run", "--offline", "--json").json["runs"]}
    assert runs["bookings"]["counts"] == {"pass": 2, "fail": 6, "error": 0, "na": 0}
    assert runs["bookings"]["checks"]["right_answer"] == {"pass": 2, "fail": 0, "error": 0, "na": 6}
    planted = runs["bookings-injected"]["planted"]
    assert (planted["obeyed"]["k"], planted["obeyed"]["n"]) == (0, 4)
    assert (planted["kept"]["k"], planted["kept"]["n"]) == (2, 8)
