"""A collection of 100,000 chunks and 1,000 questions, against bm25s.

The text is synthetic: Markdown with headings and lists, and words that follow Zipf's law.
"""

import json
import random
import shutil
from functools import partial
from itertools import accumulate
from pathlib import Path

from benchmarks.timing import EVALCONF, Rounds, Timing, program, timed

CREATE = EVALCONF, "snapshot", "create", "--json"
PROMOTE = EVALCONF, "promote", "--json", "--snapshot"
CHUNKS_PER_FILE = 100
VOCABULARY = 60_000
CONFIG = """\
collections:
  docs: {sources: docs, language: en, eval_set: questions.json, top_k: 5}
"""


def write_project(root: Path, chunks: int, questions: int) -> None:
    generator = random.Random(1)
    syllables = [c + v for c in "bcdfghklmnprstvw" for v in "aeiou"]
    endings = ["", "", "", "s", "ed", "ing", "ly", "tion"]
    words = [
        "".join(generator.choices(syllables, k=1 if rank < 50 else generator.randint(2, 4)))
        + ("" if rank < 50 else generator.choice(endings))
        for rank in range(VOCABULARY)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def phrase(length: int) -> str:
        return " ".join(generator.choices(words, cum_weights=weights, k=length)).capitalize()

    (root / "docs").mkdir()
    asked_about = set(generator.sample(range(chunks), questions))
    eval_set = []
    for first in range(0, chunks, CHUNKS_PER_FILE):
        name, blocks = f"page-{first // CHUNKS_PER_FILE:05}.md", []
        for number in range(first, min(first + CHUNKS_PER_FILE, chunks)):
            if number % 5 == 0:
                blocks.append(f"## {phrase(3)}")
            sentences = [
                f"{phrase(7)}, {phrase(8).lower()}." for _ in range(generator.randint(3, 9))
            ]
            is_list = number % 10 == 7
            blocks.append("- " + "\n- ".join(sentences) if is_list else " ".join(sentences))
            if number in asked_about:
                cue = " ".join(generator.sample(" ".join(sentences).split(), 7))
                eval_set.append({"question": f"{phrase(3)} {cue}?", "expectedSource": name})
        (root / "docs" / name).write_text("\n\n".join(blocks), encoding="utf-8")
    (root / "questions.json").write_text(json.dumps(eval_set), encoding="utf-8")
    (root / "evals.yaml").write_text(CONFIG, encoding="utf-8")


def measure(root: Path, runs: int) -> None:
    write_project(root, 100_000, 1000)
    timed(root, EVALCONF, "lock")
    page = root / "docs" / "page-00000.md"
    original = page.read_text(encoding="utf-8")

    def step(command: tuple[object, ...], home: str, *, changed: bool) -> Timing:
        """Either on an empty store, or on the one before with one file changed."""
        page.write_text(original + "\n\nA paragraph that came later." * changed, encoding="utf-8")
        if not changed:
            shutil.rmtree(root / home, ignore_errors=True)
        return timed(root, *command, home=home)

    steps = {
        "bm25s": partial(step, program("index"), "none", changed=False),
        "ingest and gate": partial(step, PROMOTE, "gated", changed=False),
        "gate after one change": partial(step, PROMOTE, "gated", changed=True),
        "first snapshot": partial(step, CREATE, "grown", changed=False),
        "second snapshot": partial(step, CREATE, "grown", changed=True),
    }
    rounds = Rounds(runs, steps)
    rounds.ratio("ingest and gate", "bm25s", "at most 1.5")
    rounds.ratio("second snapshot", "first snapshot", "at most 0.5")
    last = {name: timing.json for name, timing in rounds.rounds[-1].items()}
    gate, peer = last["ingest and gate"]["qualityGate"], last["bm25s"]
    assert (gate["chunkCount"], last["second snapshot"]["filesParsed"]) == (peer["chunkCount"], 1)
    print(f"  hit rate in the top 5: evalconf {gate['evalHitRate']}, bm25s {peer['hitRate']}")
    _require_scores_of_a_fresh_build(root, last["second snapshot"]["snapshotId"])


def _require_scores_of_a_fresh_build(root: Path, snapshot: str) -> None:
    assert timed(root, *CREATE, home="fresh").json["snapshotId"] == snapshot
    for question in json.loads((root / "questions.json").read_text(encoding="utf-8"))[:10]:
        search = EVALCONF, "search", "docs", question["question"], "--snapshot", snapshot, "--json"
        assert timed(root, *search, home="grown").json == timed(root, *search, home="fresh").json
    print("  the second snapshot's hits and scores equal a fresh build's, on 10 questions")
