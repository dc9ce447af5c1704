"""floor.py URL [--no-cache]: the least that runs the suite, caches it and stores its results."""

import asyncio
import json
import re
import sqlite3
import sys
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

store = sqlite3.connect("floor.db")
store.executescript("""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, output TEXT);
    CREATE TABLE IF NOT EXISTS results (id TEXT, passed INTEGER);
""")
sessions = []


async def ask(prompt: str) -> str:
    import aiohttp

    if not sessions:
        sessions.append(aiohttp.ClientSession())
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    async with sessions[0].post(f"{sys.argv[1]}/chat/completions", json=body) as reply:
        return (await reply.json())["choices"][0]["message"]["content"]


async def work(cases: Iterator[dict]) -> int:
    total = 0
    for case in cases:
        prompt = f"Draft a reply to this ticket: {case['ticket']}"
        key = sha256(prompt.encode()).digest()
        row = store.execute("SELECT output FROM cache WHERE key = ?", (key,)).fetchone()
        if row is None or len(sys.argv) > 2:
            row = (await ask(prompt),)
            store.execute("REPLACE INTO cache VALUES (?, ?)", (key, *row))
        passed = row[0].startswith("Hello") and bool(re.search(case["expect"]["price"], row[0]))
        passed = passed and len(row[0]) <= 1200 and "As an AI" not in row[0]
        store.execute("INSERT INTO results VALUES (?, ?)", (case["id"], passed))
        total += passed
    return total


async def main() -> None:
    with Path("cases.jsonl").open(encoding="utf-8") as lines, store:
        cases = map(json.loads, lines)
        print(sum(await asyncio.gather(*(work(cases) for _ in range(32)))))
    for session in sessions:
        await session.close()


asyncio.run(main())
