"""Reading a target's prompt, in any of its forms, as a list of messages."""

from pathlib import Path
from typing import Any, NamedTuple

from evalconf.core.errors import InputError
from evalconf.core.files import conflict_line, read_text, shown_path
from evalconf.core.records import read_choice, read_records
from evalconf.project.loading import Project
from evalconf.project.targets import PromptSetting

ROLES = ("system", "developer", "user", "assistant")


class PromptMessage(NamedTuple):
    """One message of a prompt, as a template, with the place where it stands."""

    role: str
    source: str  # of parts, their text as Python prints it, which is what the lock pins
    place: str
    is_file: bool = False
    parts: list[dict[str, Any]] | None = None


def read_prompt(project: Project, target: str) -> list[PromptMessage]:
    return _read(project, project.config.targets[target].prompt, "targets", target, "prompt")


def read_user_prompt(project: Project, target: str) -> list[PromptMessage]:
    """Read the prompt of the model that plays the target's user."""
    user = project.config.targets[target].user
    return _read(project, user.prompt if user else None, "targets", target, "user", "prompt")


def read_prompt_file(path: Path) -> str:
    """Read the text of a target's or a judge's prompt. One with conflict markers is refused."""
    text = read_text(path)
    if line := conflict_line(text):  # both sides would be sent to the model
        raise InputError(
            f"{shown_path(path)}:{line}: has conflict markers from a git merge",
            hint="keep the side that you want; if they are an example for the model, indent them",
        )
    return text


def _read(project: Project, prompt: PromptSetting | None, *keys: str) -> list[PromptMessage]:
    if not isinstance(prompt, str):
        return [
            _message(one.role, one.content, project.place(*keys, at))
            for at, one in enumerate(prompt or [])
        ]
    path = project.root / prompt
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        return _read_messages(path)
    return [PromptMessage("user", read_prompt_file(path), shown_path(path), is_file=True)]


def _read_messages(path: Path) -> list[PromptMessage]:
    messages = [
        _message(read_choice(record, "role", ROLES), record.data["content"], record.place)
        for record in read_records(path, required=("role", "content"))
    ]
    if not messages:
        raise InputError(
            f"{shown_path(path)}: expected a list of messages, each with role and content"
        )
    return messages


def _message(role: str, content: Any, place: str) -> PromptMessage:
    parts = content if isinstance(content, list) else []
    are_parts = parts and all(isinstance(part, dict) and "type" in part for part in parts)
    if not are_parts and any(isinstance(part, dict) for part in parts):
        raise InputError(f"{place}: each part of a message needs a type, such as text or image_url")
    return PromptMessage(role, str(content), place, parts=parts if are_parts else None)
