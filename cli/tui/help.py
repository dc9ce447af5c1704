"""The help and the command palette, both built from the bindings that are in force."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content
from textual.dom import DOMNode

from .page import Page
from .pages import PAGES
from .text import ACCENT, MUTED, aligned, joined, literal


class Key(NamedTuple):
    keys: str
    meaning: str
    action: str
    owner: DOMNode
    section: str


_SECTIONS = ("This page", "Moving about", "Everywhere")


def keys_of(page: Page) -> Iterator[Key]:
    by_action: dict[str, Key] = {}
    moving = {binding.action for binding in Page.BINDINGS if not isinstance(binding, tuple)}
    for owner, binding, _, _ in page.active_bindings.values():
        # Textual's own bindings, for focus, scrolling sideways and copying, would be noise.
        if binding.system or binding.action.startswith(("scroll_", "page_", "app.", "screen.")):
            continue
        own = owner is page and binding.action not in moving
        section = _SECTIONS[2 if owner is page.app else 0 if own else 1]
        key = page.app.get_key_display(binding.with_key(binding.key))
        if known := by_action.get(binding.action):
            key = f"{known.keys} {key}"
        meaning = binding.tooltip or binding.description
        by_action[binding.action] = Key(key, meaning, binding.action, owner, section)
    yield from sorted(by_action.values(), key=lambda key: _SECTIONS.index(key.section))


def help_text(page: Page) -> Content:
    keys = list(keys_of(page))
    lines = aligned([(literal(key.keys, f"bold {ACCENT}"), key.meaning) for key in keys])
    blocks = [literal(f"{PAGES[page.app.current_mode].purpose}."), literal(page.LEGEND, MUTED)]
    for section in _SECTIONS:
        if own := [text for text, key in zip(lines, keys, strict=True) if key.section == section]:
            blocks.append(joined([literal(section, "bold"), *own], "\n"))
    return joined(blocks, "\n\n")
