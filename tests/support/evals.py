"""A project with one suite, `s`, whose parts a test sets."""

import json

from support.workspace import Workspace

MODEL = {"name": "openai/m", "api_base": "${MODEL_URL}", "price": {"input": 1, "output": 2}}
HAS_OK = {"ok": {"type": "contains", "value": "ok"}}
# It fails the drafts that say BAD.
PYTHON_JUDGE = "def judge(output, case):\n    return 'BAD' not in output, 'it says BAD'\n"


class Evals:
    """By default the target gives a case's `text`, and one check wants "ok" in it."""

    def __init__(self, workspace: Workspace):
        self.workspace = workspace
        self.cli = workspace.run
        self.config = {
            "targets": {"t": {"field": "text"}},
            "checks": HAS_OK,
            "suites": {"s": {"cases": "cases.jsonl", "target": "t"}},
        }

    def setup(self, cases=None, *, suite=None, lock=True, **sections):
        self.config |= sections
        own = {"checks": list(self.config["checks"]), "judges": list(self.config.get("judges", ()))}
        self.config["suites"]["s"] |= own | (suite or {})
        self.workspace.write("evals.yaml", json.dumps(self.config, indent=1))
        if cases is not None:
            rows = ({"text": case} if isinstance(case, str) else case for case in cases)
            self.workspace.write("cases.jsonl", [{"id": f"c{n}", **r} for n, r in enumerate(rows)])
        if lock:
            self.cli("lock", "--bump")
        return self

    def with_model(self, cases, model=None, target=None, **sections):
        prompt = [{"role": "user", "content": "{{ text }}"}]
        targets = {"t": {"model": "m", "prompt": prompt, **(target or {})}}
        return self.setup(cases, models={"m": MODEL | (model or {})}, targets=targets, **sections)

    def with_sides(self, pairs, **sections):
        """The targets `old` and `t` give each pair's two texts. Both are run."""
        cases = [{"old": old, "text": new, **dict(*more)} for old, new, *more in pairs]
        self.setup(cases, targets={"old": {"field": "old"}, "t": {"field": "text"}}, **sections)
        return [self.run("--target", target, code=None)["id"] for target in ("old", "t")]

    def run(self, *arguments, code=0):
        return self.cli("run", "--json", *arguments, code=code).json["runs"][-1]

    def cases(self, run="latest"):
        return {case["id"]: case for case in self.cli("show", run, "--json").json["cases"]}


def counts(passed=0, failed=0, errors=0, na=0):
    return {"pass": passed, "fail": failed, "error": errors, "na": na}


def write_labelled(workspace, groups, judge="j"):
    """Each group is the counts tp, fn, fp and tn for PYTHON_JUDGE, and the fields of its drafts."""
    drafts, labels = [], []
    for (tp, fn, fp, tn), fields in groups:
        kinds = [("fail", "BAD")] * tp + [("fail", "")] * fn
        for verdict, word in kinds + [("pass", "BAD")] * fp + [("pass", "")] * tn:
            draft_id = f"d{len(drafts)}"
            own = {k: v for k, v in fields.items() if k != "pile"}
            drafts.append(
                {"draft_id": draft_id, "draft": f"The draft {draft_id} is {word}.", **own}
            )
            label = {"draft_id": draft_id, "verdict": verdict, "reason": f"why {draft_id}"}
            labels.append(label | {"pile": fields.get("pile", "sealed")})
    workspace.write(f"judges/{judge}/drafts.jsonl", drafts)
    workspace.write(f"judges/{judge}/labels.jsonl", labels)
