"""The check on how near an output is to a reference."""

from typing import Annotated

from pydantic import Field

from evalconf.checks.rule import Finding, TextRule
from evalconf.core.output import Output
from evalconf.core.text import quoted

Threshold = Annotated[float, Field(ge=0, le=1, description="The least similarity that passes.")]
EmbedderName = Annotated[
    str | None, Field(description="An embedding model from `models`, to compare by meaning.")
]


class Similarity(TextRule, frozen=True):
    scores = True
    threshold: Threshold = 0.8
    model: EmbedderName = None  # with one, grading/meaning.py finds the score

    def find(self, output: Output, references: list[str]) -> Finding:
        from rapidfuzz.distance.Levenshtein import normalized_similarity

        texts = list(self.readings(output.text))
        score, nearest = max(
            (normalized_similarity(text, self.comparable(r)), r)
            for r in references
            for text in texts
        )
        return self.finding(score, nearest)

    def finding(self, score: float, nearest: str) -> Finding:
        words = f"has similarity {score:.2f} to {quoted(nearest, 60)}"
        return Finding(
            score >= self.threshold, f"{words} (threshold {self.threshold:g})", score=score
        )
