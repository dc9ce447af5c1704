"""Among chunks with one score the earliest win, and a search never fetches them all."""

import random

from evalconf.documents.search import Bm25Index, Scored, find_best_chunks


def test_a_tie_of_all_chunks_costs_a_few_hits(monkeypatch):
    index = Bm25Index.build(f"item{n} costs" for n in range(5000))
    fetch, fetched = index._fetch, []

    def count(*arguments):
        fetched.extend(found := fetch(*arguments))
        return found

    monkeypatch.setattr(index, "_fetch", count)
    assert [hit.position for hit in index.search("item4000 costs", 4)] == [4000, 0, 1, 2]
    assert len(fetched) < 20


def test_the_earliest_win_in_whatever_order_an_index_gives_nearly_equal_scores():
    seeded = random.Random(1)
    for _ in range(200):
        levels = [seeded.choice([1, 1, 1, 2, 2, 3]) for _ in range(seeded.randint(1, 300))]
        scores = [Scored(n, level + seeded.random() * 1e-6) for n, level in enumerate(levels)]
        scores.sort(key=lambda scored: -scored.score)

        def fetch(limit, last, scores=scores):
            return [scored for scored in scores if scored.position <= last][:limit]

        top_k = seeded.choice([1, 5, 60])
        expected = sorted(range(len(levels)), key=lambda n: -levels[n])[:top_k]
        assert [
            scored.position for scored in find_best_chunks(fetch, top_k, len(levels))
        ] == expected
