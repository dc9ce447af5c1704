"""Odd values, and valid files with something odd done to them. All of it follows one seed."""

import copy
import io
import json
import os
import random
import re
import zipfile

from ruamel.yaml import YAML

TEXTS = [
    *["", " ", "\n", "\0", "\ud83d", "\udc00x", "é", "İß", "😀", "\u202e", "\u2028", "\x1b[31m"],
    *["null", "true", "NaN", "-1", "0", "1e999", "9" * 5000, "²", "٣"],
    *["2026-13-45", "0000-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00"],
    *["{", "}", "[", "]", "{}", "[]", "[1]", '"', "'", "\\", "{{", "{{ x.y }}", "{% if", "${"],
    *["%s", "[/red]", "<b>", "<think>", "a#b", "a@b", "a:b", "a.b", "*", "(", "|", ",", "x" * 3000],
    *["[doc:a#b] 5 €", '{"a": 1e999}', '{"a": "\\ud83d"}', "[" * 400 + "]" * 400, "```json\n{}"],
]
NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 1e308, -1e308, 5e-324, 2**31, 2**63, -(2**64), 10**400]
CONSTANTS = [None, True, False, float("nan"), float("inf")]
_BYTES = [
    b"\xff",
    b"\xef\xbb\xbf",
    b"\r",
    b"\t",
    b";",
    b": ",
    b"- ",
    b"&a ",
    b"*a",
    b"!!x ",
    b"---\n",
]
_SECONDS = float(os.environ.get("EVALCONF_FUZZ_SECONDS", 0))
IS_FUZZING = _SECONDS > 0


def cpu_seconds():
    """Of this process, and of those that it has waited for."""
    return sum(os.times()[:4])


def seeds(count):
    """The same few in CI. With EVALCONF_FUZZ_SECONDS, new ones until that CPU time is spent."""
    if not IS_FUZZING:
        yield from map(int, os.environ.get("EVALCONF_FUZZ_SEED", "").split() or range(count))
    end = cpu_seconds() + _SECONDS
    while cpu_seconds() < end:
        yield random.randrange(10**9)


def odd_value(chance, words=("a",), depth=0):
    """`words` are texts that mean something to the reader, for keys and values."""
    kind = chance.randrange(9 if depth < 3 else 6)
    if kind < 6:
        return chance.choice([TEXTS, TEXTS, words, NUMBERS, CONSTANTS, CONSTANTS[:1]][kind])
    items = [odd_value(chance, words, depth + 1) for _ in range(chance.randrange(3))]
    if kind == 8 and chance.random() < 0.2:
        for _ in range(chance.choice([90, 150, 300])):
            items = [items]
    if kind == 6:
        return {chance.choice(chance.choice([words, words, TEXTS])): item for item in items}
    return items


def _places(value, depth=0):
    if isinstance(value, dict | list) and depth < 30:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key], depth + 1)


def mutated_value(chance, value):
    """A copy with a part replaced, removed, doubled, moved or renamed."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    texts = (text for parent, key in places for text in (key, parent[key]))
    words = sorted({text for text in texts if isinstance(text, str) and len(text) < 60}) or ["a"]
    # Each name is as likely as any other, however often it stands in the file.
    names = {}
    for parent, key in places:
        names.setdefault(key if isinstance(key, str) else "", []).append((parent, key))
    parent, key = chance.choice(chance.choice([places, chance.choice(list(names.values()))]))
    old, step = parent[key], chance.randrange(10)
    if step < 2 and isinstance(old, str):
        parent[key] = mutated_text(chance, old)
    elif step < 3 and type(old) in (int, float):
        parent[key] = chance.choice(NUMBERS)
    elif step == 3 and parent is not root:
        del parent[key]
    elif step == 4 and isinstance(parent, dict):
        parent[chance.choice(words)] = parent.pop(key) if chance.random() < 0.5 else old
    elif step == 4:
        parent.append(old)
    elif step == 5:
        other, name = chance.choice(places)
        parent[key] = json.loads(json.dumps(other[name]))
    else:
        parent[key] = odd_value(chance, words)
    return root[0]


def mutated_text(chance, text):
    """JSON within a text is changed as JSON."""
    try:
        if text[:1] in "[{" and chance.random() < 0.8:
            return json.dumps(mutated_value(chance, json.loads(text)))
    except ValueError:
        pass
    at = chance.randint(0, len(text))
    return text[:at] + chance.choice(TEXTS) + text[at + chance.choice([0, 1, len(text)]) :]


def mutated_bytes(chance, data):
    """Cut, spliced, or with a word or a number replaced."""
    start = chance.randint(0, len(data))
    end = min(start + chance.choice([0, 1, 5, 80]), len(data))
    odd = chance.choice(TEXTS).encode(errors="surrogatepass")
    words = list(re.finditer(rb'\d+|\w+|(?<==")[^"]*', data))
    step = chance.randrange(8)
    if step < 3 and words:
        (start, end), other = chance.choice(words).span(), chance.choice(words)[0]
        new = [odd, other, str(chance.choice(NUMBERS)).encode()][step]
    elif step == 3:
        end, new = len(data), b""
    else:
        new = chance.choice(
            [odd, b"", chance.choice(_BYTES), data[start:end] * chance.choice([2, 150])]
        )
    return data[:start] + new + data[end:]


def mutated_file(chance, name, data):
    """Mostly still valid in its format, so that what reads the content is reached."""
    if chance.random() < 0.2:
        return mutated_bytes(chance, data)
    if name.endswith((".xlsx", ".docx", ".pptx")):
        return _mutated_archive(chance, data)
    if name.endswith(".jsonl"):
        lines = data.splitlines()
        at = chance.choice([0, chance.randrange(len(lines))])
        lines[at] = json.dumps(mutated_value(chance, json.loads(lines[at]))).encode()
        return b"\n".join([*lines, b""])
    if name.endswith((".json", ".ipynb", ".yaml", ".lock")):
        is_json = name.endswith((".json", ".ipynb"))
        value = json.loads(data) if is_json else YAML(typ="safe").load(data)
        value = mutated_value(chance, json.loads(json.dumps(value, default=str)))
        return json.dumps(value, indent=1).encode()
    for _ in range(chance.randint(1, 4)):
        data = mutated_bytes(chance, data)
    return data


def _mutated_archive(chance, data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    main = [name for name in parts if name.endswith(("sheet1.xml", "document.xml", "slide1.xml"))]
    name = chance.choice(main * len(parts) + list(parts))
    if values := list(re.finditer(rb'(?<==")[^"]*(?=")|(?<=>)[^<>]+(?=<)', parts[name])):
        start, end = chance.choice(values).span()
        new = chance.choice(
            [str(chance.choice(TEXTS + NUMBERS)), chance.choice(values)[0].decode()]
        )
        parts[name] = parts[name][:start] + new.encode(errors="replace") + parts[name][end:]
    if chance.random() < 0.1:
        del parts[name]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


def in_conflict(chance, ours, theirs):
    """Two versions of a file between git's markers, which may themselves be damaged."""
    first, second = ours.splitlines(keepends=True), theirs.splitlines(keepends=True)
    same = 0
    while first[same : same + 1] == second[same : same + 1] != []:
        same += 1
    same = chance.choice([same, same, 0])
    base = [b"||||||| base\n", *first[same:]] * chance.randrange(2)
    marked = [
        b"<<<<<<< ours\n",
        *first[same:],
        *base,
        b"=======\n",
        *second[same:],
        b"\n>>>>>>> b\n",
    ]
    if chance.random() < 0.2:
        marked.insert(chance.randrange(len(marked)), marked.pop(chance.choice([0, -1])))
    return b"".join([*first[:same], *marked])
