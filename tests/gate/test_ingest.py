import io
import zipfile

import docx
import pytest

from support.workspace import shared_data

SENTENCE = "A seat costs 45 € on the Pro plan."


def word_file():
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("Plans")
    document.add_paragraph(SENTENCE)
    document.save(file)
    return file.getvalue()


def sources(docs):
    created = docs.run("snapshot", "create", "--json").json
    return {source["source"]: source for source in created["sources"]}


@pytest.mark.parametrize(
    ("name", "content", "ref"),
    [
        ("p.md", f"---\ntitle: x\n---\n\n# Plans\n\n{SENTENCE}", "p#plans"),
        ("p.txt", f"\ufeff{SENTENCE}\r\n".encode(), "p"),
        ("p.html", f"<script>seat()</script><h2 id='x'>Plans</h2><p>{SENTENCE}</p>", "p#x"),
        ("p.docx", word_file(), "p#plans"),
        ("p.jsonl", [{"source": "own", "ref": "own#1", "text": SENTENCE}], "own#1"),
        ("p.jsonl", [{"source": "own", "ordinal": 0.0, "text": SENTENCE}], "own"),
    ],
    ids=["markdown", "text", "html", "docx", "chunks", "chunks of a data frame"],
)
def test_each_format_gives_its_text_under_a_ref(docs, workspace, name, content, ref):
    workspace.write(f"docs/{name}", content)
    hits = docs.run("search", "docs", "seat", "-k", 5, "--snapshot", docs.create(), "--json").json[
        "hits"
    ]
    assert [(hit["ref"], hit["ordinal"], hit["text"]) for hit in hits] == [(ref, 0, SENTENCE)]


def test_each_pdf_gives_chunks_or_a_named_hard_error(docs, workspace):
    for path in shared_data("pdf").glob("*.pdf"):
        workspace.write(f"docs/{path.name}", path.read_bytes())
    workspace.write("docs/cut.pdf", shared_data("pdf/multicolumn.pdf").read_bytes()[:30_000])
    found = sources(docs)
    assert all(bool(source["chunks"]) != bool(source["error"]) for source in found.values())
    errors = {name: source["error"] for name, source in found.items() if source["error"]}
    assert errors.keys() == {"c02-22.pdf", "libreoffice-writer-password.pdf", "cut.pdf"}
    assert "encrypted" in errors["libreoffice-writer-password.pdf"]


def test_limits_and_links_are_hard_errors_of_their_source(docs, workspace, tmp_path, monkeypatch):
    (tmp_path / "private.md").write_text(SENTENCE, encoding="utf-8")
    (workspace.root / "docs/link.md").symlink_to(tmp_path / "private.md")
    workspace.write("docs/slow.docx", word_file())
    monkeypatch.setattr("evalconf.core.limits.PARSER_SECONDS", 0.001)
    found = sources(docs)
    assert "leaves the sources folder" in found["link.md"]["error"]
    assert "longer than the limit" in found["slow.docx"]["error"]


def test_a_docx_that_unpacks_past_the_limit_is_a_hard_error(docs, workspace):
    file = io.BytesIO(word_file())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("word/padding.xml", "")
        archive.getinfo("word/padding.xml").file_size = 2**30
    workspace.write("docs/large.docx", file.getvalue())
    assert "over the limit of 512 MiB" in sources(docs)["large.docx"]["error"]


def test_the_id_follows_content_and_chunking_and_only_changed_files_are_parsed(docs, workspace):
    workspace.write("docs/other.md", SENTENCE)
    workspace.write("docs/logo.png", b"")
    first = docs.run("snapshot", "create", "--json").json
    assert (first["filesParsed"], first["skipped"][0]["source"]) == (2, "logo.png")
    docs.write_edition(2, ["apple", "zebra"])
    second = docs.run("snapshot", "create", "--json").json
    assert second["filesParsed"] == 1
    diff = docs.run("snapshot", "diff", "docs", first["snapshotId"], second["snapshotId"]).text
    assert all(ref in diff for ref in ("guide#zebra", "guide#lemon", "guide#apple"))
    docs.write_edition(1)
    assert docs.create() == first["snapshotId"]
    docs.configure(chunking={"by": "section"})
    assert docs.create() != first["snapshotId"]


@pytest.mark.parametrize(
    ("language", "text", "query"),
    [
        ("de", "Die Zuschläge für die Straße", "zuschlag STRASSE"),
        ("ar", "ذَهَبَ الطَّالِبُ إِلَى الْمَدْرَسَةِ", "مدرسة"),
        ("zh", "夜班津贴从晚上十点开始计算", "津贴是多少"),
        ("th", "ค่ากะกลางคืนเริ่มตอนสี่ทุ่ม", "กะกลางคืน"),
        ("ru", "Надбавки за ночные смены", "надбавка"),
    ],
)
def test_search_in_other_scripts(docs, workspace, language, text, query):
    workspace.write("docs/other.md", text)
    docs.configure(language=language)
    [hit] = docs.run("search", "docs", query, "--snapshot", docs.create(), "--json").json["hits"]
    assert hit["source"] == "other.md"
