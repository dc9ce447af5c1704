"""Measurements of judges on the piles that people iterate on."""

from typing import Any

import orjson

from evalconf.store.database import Store


def add_measurement(store: Store, judge: str, pile: str, measurement: dict[str, Any]) -> None:
    query = "INSERT INTO judge_measurements (judge, pile, measurement) VALUES (?, ?, ?)"
    store.execute(query, (judge, pile, orjson.dumps(measurement).decode()))


def list_measurements(store: Store, judge: str, pile: str) -> list[dict[str, Any]]:
    """The oldest first."""
    query = "SELECT measurement FROM judge_measurements WHERE judge = ? AND pile = ? ORDER BY id"
    return [orjson.loads(row[0]) for row in store.execute(query, (judge, pile))]
