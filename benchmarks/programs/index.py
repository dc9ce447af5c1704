"""index.py: bm25s reads the files, indexes them (stemmed, no stop words) and answers."""

import json
import pathlib

import bm25s
import Stemmer

sources, texts = [], []
for path in sorted(pathlib.Path("docs").iterdir()):
    for block in path.read_text(encoding="utf-8").split("\n\n"):
        if not block.startswith("#"):
            sources.append(path.name)
            texts.append(block)
questions = json.loads(pathlib.Path("questions.json").read_text(encoding="utf-8"))
options = {"stopwords": None, "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
index = bm25s.BM25()
index.index(bm25s.tokenize(texts, **options), show_progress=False)
asked = bm25s.tokenize([question["question"] for question in questions], **options)
found, _ = index.retrieve(asked, k=5, show_progress=False)
hits = [
    q["expectedSource"] in {sources[at] for at in row}
    for q, row in zip(questions, found, strict=True)
]
print(json.dumps({"chunkCount": len(texts), "hitRate": sum(hits) / len(hits)}))
