"""The other side of a conversation: a script, or a model that plays a user."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from secrets import token_hex
from typing import Any, Protocol

from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.hashing import canonical_json, digest, short_hash
from evalconf.core.messages import last_text, parse_if_json, read_steps, write_chat_messages
from evalconf.core.output import Origin, Output, Usage, add_costs
from evalconf.core.steps import Message, Retrieval, Step, ToolCall
from evalconf.project.prompts import read_user_prompt
from evalconf.runs.targets.base import Prompt, Target, TargetSetup
from evalconf.runs.targets.environment import current_environment

STOP = "###STOP###"
# Models escape it, space it out, and wrap it in Markdown, quotes or brackets.
_STOP_MARK = (
    r"(?i)[*_`~\"'“«<(\[]{0,6}(?:(?:\\?#){2,6}[ *_]{0,3}STOP(?![a-z])|\bSTOP[ *_]{0,3}(?:\\?#){2})"
)
_HOW_TO_PLAY = (
    "You play the user in a conversation with an assistant. Write only your next message. "
    f"Once the assistant has done what you wanted, or cannot, reply with {STOP} and nothing else."
)
_OPENING = "(The assistant is waiting for your first message.)"
_SILENCE = "(The assistant says nothing.)"

_LEAST_SETTLED_FIRST: tuple[Origin, ...] = ("estimated", "live", "cached", "recorded")


class UserPart(Protocol):
    """A user's part in one conversation."""

    async def write_message(self, steps: Sequence[Step]) -> str | None:
        """Write the user's reply to the `steps` since their last. None ends the conversation."""


class User:
    """A target's `user`, who takes a part in each of its conversations."""

    def __init__(self, setup: TargetSetup) -> None:
        assert setup.settings.user is not None
        self.name, self.settings = setup.name, setup.settings.user
        if self.settings.model:
            self.prompt = Prompt(read_user_prompt(setup.project, setup.name))
            self.requests = setup.services.model(
                setup.project.model(self.settings.model)
            ).requests()

    def part(self, case: Case, caller: Caller) -> UserPart:
        return _Played(self, case, caller) if self.settings.model else _Scripted(self, case)


class _Scripted:
    def __init__(self, user: User, case: Case) -> None:
        path = user.settings.script or ""
        turns = as_list(parse_if_json(lookup(case.given, path)))
        if not turns:
            raise UndecidedError(f"the case has no script for the user in '{path}'")
        said = [text for turn in turns if (text := _said(turn, path)) is not None]
        self._left = iter(said[: user.settings.max_turns])

    async def write_message(self, steps: Sequence[Step]) -> str | None:
        return next(self._left, None)


def _said(turn: Any, path: str) -> str | None:
    """Of a logged conversation, the script is what its user said."""
    if not isinstance(turn, dict | list):
        return as_text(turn)
    try:
        return last_text(read_steps([turn]), "user")
    except UndecidedError as error:
        raise UndecidedError(f"the script in '{path}' must be a list of texts: {error}") from None


class _Played:
    """The model sees the conversation with the roles turned round, and none of the tool calls."""

    def __init__(self, user: User, case: Case, caller: Caller) -> None:
        self._name, self._caller = user.name, caller
        self._turns_left = user.settings.max_turns or user.settings.USUAL_TURNS
        self._thread = user.requests.thread(caller.repeat, of_user=True)
        first, *rest = user.prompt.render(case.given)
        if first["role"] != "assistant" and isinstance(first["content"], str):
            self._thread.add({"role": "system", "content": f"{first['content']}\n\n{_HOW_TO_PLAY}"})
        else:
            self._thread.add({"role": "system", "content": _HOW_TO_PLAY}, first)
        self._thread.add(*rest)
        self._has_begun = False

    async def write_message(self, steps: Sequence[Step]) -> str | None:
        if not self._turns_left:
            return None
        self._turns_left -= 1
        said = [step for step in steps if isinstance(step, Message) and step.role != "system"]
        for step in said:
            if step.role in ("user", "assistant"):
                role = "user" if step.role == "assistant" else "assistant"
                self._thread.add({"role": role, "content": step.text})
        if self._thread.messages[-1]["role"] != "user":
            nudge = _SILENCE if self._has_begun or said else _OPENING
            self._thread.add({"role": "user", "content": nudge})
        self._has_begun = True
        try:
            response = await self._caller.respond(self._thread.request(), self._name)
        except UndecidedError as error:
            raise UndecidedError(f"the simulated user failed: {error}") from None
        if response.origin == "estimated":
            return ""
        if not response.text.strip() or response.truncated:
            cause = "was cut off at max_tokens" if response.truncated else "said nothing"
            raise UndecidedError(f"the simulated user {cause}")
        text, *stop = (part.strip() for part in re.split(_STOP_MARK, response.text, maxsplit=1))
        if stop:
            text = re.sub(r"\s*(?:```\w*|(?<!\S)[*_>#-]+)\Z", "", text)
            # "Yes, go ahead" may come with it, and still deserves its answer.
            self._turns_left = 0
        self._thread.add({"role": "assistant", "content": text})
        return text or None


class Dialogue:
    """One attempt's conversation so far, which ends as one output."""

    def __init__(self, opening: Sequence[Step] = ()) -> None:
        self.steps = list(opening)
        self.unfinished: str | None = None
        self._replies: list[Output] = []

    def add(self, reply: Output) -> None:
        """Add a reply, whose steps are its own alone."""
        self._replies.append(reply)
        self.steps += reply.steps
        self.unfinished = self.unfinished or reply.unfinished

    @contextmanager
    def keeping_steps(self) -> Iterator[None]:
        """An error takes along the steps that came before it."""
        try:
            yield
        except UndecidedError as error:
            error.steps = (*self.steps, *error.steps)
            raise

    async def hold(self, user: UserPart, answer: Callable[[str], Awaitable[None]]) -> None:
        """Let the user speak and the target answer, until either is done."""
        heard = 0
        while not self.unfinished:
            # What an application tells its own model in the user's name is not the user's.
            news = [step for step in self.steps[heard:] if not (heard and _is_users(step))]
            if (said := await user.write_message(news)) is None:
                break
            self.steps.append(Message("user", said))
            heard = len(self.steps)
            await answer(said)
        if not self._replies:
            raise UndecidedError("the user ended the conversation before saying anything")

    def output(self) -> Output:
        """The whole conversation. The text is the target's last, and the usage the target's."""
        replies = self._replies
        return Output(
            text=next((reply.text for reply in reversed(replies) if reply.text), ""),
            steps=tuple(self.steps),
            data={name: value for reply in replies for name, value in reply.data.items()},
            usage=_sum_usage([reply.usage for reply in replies]),
            truncated=any(reply.truncated for reply in replies),
            reasoning="\n\n".join(reply.reasoning for reply in replies if reply.reasoning),
            unfinished=self.unfinished,
            exposed="".join(reply.exposed for reply in replies),
            unreported=next((reply.unreported for reply in replies if reply.unreported), None),
            unread=next((reply.unread for reply in replies if reply.unread), None),
        )


def _sum_usage(usages: list[Usage]) -> Usage:
    origins = {usage.origin for usage in usages}
    cost: float | None = 0.0
    for usage in usages:
        cost = add_costs(cost, usage.cost)
    return Usage(
        origin=next((origin for origin in _LEAST_SETTLED_FIRST if origin in origins), None),
        latency=sum(usage.latency or 0 for usage in usages),
        cost=cost,
        tokens_in=sum(usage.tokens_in or 0 for usage in usages) or None,
        tokens_out=sum(usage.tokens_out or 0 for usage in usages) or None,
    )


class WithUser:
    """Calls an application once for each of the user's messages."""

    def __init__(self, setup: TargetSetup, target: Target) -> None:
        self._settings, self._target, self._user = setup.settings, target, User(setup)

    async def run(self, case: Case, caller: Caller) -> Output:
        history = self._settings.history
        dialogue = Dialogue(read_steps(lookup(case.given, history)))
        # A server may remember conversations, so only a target that is cached gets an id again.
        is_cached = self._settings.depends_on is not None
        own = short_hash(digest([case.hash, caller.repeat])) if is_cached else token_hex(8)

        async def answer(said: str) -> None:
            messages = write_chat_messages(dialogue.steps)
            given = {history: messages[:-1], "message": said, "messages": messages}
            inputs = {**case.inputs, **given, "conversation_id": f"{case.id}-{own}"}
            try:
                reply = await self._target.run(replace(case, inputs=inputs), caller)
            except UndecidedError as error:
                error.steps = _find_new_steps(Output("", error.steps), said, dialogue.steps)
                raise
            reply = replace(reply, steps=_find_new_steps(reply, said, dialogue.steps))
            environment = current_environment()
            dialogue.add(await environment.with_calls(reply) if environment else reply)

        with dialogue.keeping_steps():
            await dialogue.hold(self._user.part(case, caller), answer)
        return dialogue.output()


def _is_users(step: Step) -> bool:
    return isinstance(step, Message) and step.role == "user"


def _gist(step: Step) -> bytes | None:
    """What stays the same of a step on its way through a target's history."""
    if isinstance(step, ToolCall):
        return canonical_json([step.name, step.arguments])
    is_spoken = isinstance(step, Message) and step.role in ("user", "assistant")
    return canonical_json(step.text) if isinstance(step, Message) and is_spoken else None


def _end_of_history(steps: Sequence[Step], history: Sequence[Step]) -> int:
    """0 where the steps do not repeat it and then go on."""
    told = list(filter(None, map(_gist, history)))
    own = [(at, gist) for at, step in enumerate(steps) if (gist := _gist(step))]
    goes_on = len(own) > len(told) and [gist for _, gist in own[: len(told)]] == told
    return own[len(told) - 1][0] + 1 if told and goes_on else 0


def _start_of_answer(steps: Sequence[Step], said: str) -> int:
    """A target may wrap or reword the user's message, and add others to steer its model."""
    asked = {at: s.text for at, s in enumerate(steps) if isinstance(s, Message) and _is_users(s)}
    openings = [at for at in asked if not (at and isinstance(steps[at - 1], ToolCall))]
    exact = [at for at, text in asked.items() if text == said]
    wrapped = [at for at in openings if said in asked[at]]
    return (exact or wrapped or openings or [-1])[-1] + 1


def _find_new_steps(reply: Output, said: str, earlier: Sequence[Step]) -> tuple[Step, ...]:
    """A target may give back the whole conversation, only what it added, or only its text."""
    start = _end_of_history(reply.steps, earlier[:-1])
    start += _start_of_answer(reply.steps[start:], said)
    known = Counter(map(_gist, earlier))
    before: list[Step] = []
    for at, step in enumerate(reply.steps[:start]):
        if isinstance(step, ToolCall):
            known[key := _gist(step)] -= 1
            is_new = known[key] < 0
        else:
            # `retrieved` comes first among an output's steps, whichever turn it is of.
            is_new = isinstance(step, Retrieval) and (at == 0 or step not in earlier)
        if is_new:
            before.append(step)
    steps = (*before, *reply.steps[start:])
    text = Message("assistant", reply.text)
    said_already = (one for one in reply.steps if isinstance(one, Message))
    is_among = any((one.role, one.text) == (text.role, text.text) for one in said_already)
    return (*steps, text) if reply.text and not is_among else steps
