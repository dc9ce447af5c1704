"""peer.py URL [--no-cache]: the suite in pydantic-evals, with openai and a dict as cache."""

import json
import re
import sys
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext

CACHE = Path("peer-cache.json")
cache = json.loads(CACHE.read_bytes()) if CACHE.exists() and len(sys.argv) < 3 else {}
client = AsyncOpenAI(base_url=sys.argv[1], api_key="unused")


@dataclass
class Greets(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return ctx.output.startswith("Hello")


@dataclass
class Price(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return bool(re.search(ctx.metadata["price"], ctx.output))


@dataclass
class Short(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return len(ctx.output) <= 1200


@dataclass
class Human(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return "As an AI" not in ctx.output


async def draft(ticket: str) -> str:
    prompt = f"Draft a reply to this ticket: {ticket}"
    if (key := sha256(prompt.encode()).hexdigest()) not in cache:
        messages = [{"role": "user", "content": prompt}]
        reply = await client.chat.completions.create(model="m", messages=messages)
        cache[key] = reply.choices[0].message.content
    return cache[key]


with Path("cases.jsonl").open(encoding="utf-8") as lines:
    cases = [
        Case(name=c["id"], inputs=c["ticket"], metadata=c["expect"]) for c in map(json.loads, lines)
    ]
known = len(cache)
dataset = Dataset(name="s", cases=cases, evaluators=[Greets(), Price(), Short(), Human()])
report = dataset.evaluate_sync(draft, max_concurrency=32, progress=False)
if len(cache) > known:
    CACHE.write_text(json.dumps(cache), encoding="utf-8")
print(sum(all(one.value for one in case.assertions.values()) for case in report.cases))
