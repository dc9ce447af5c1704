"""A target that is a model and a prompt. It answers at once, or goes on with tools and a user."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.chat import GrowingRequest, Requests
from evalconf.core.case import Case, Fields, without_pictures
from evalconf.core.errors import UndecidedError, notify
from evalconf.core.fields import as_text
from evalconf.core.messages import read_steps
from evalconf.core.output import Output, Response
from evalconf.core.secrets import revealed, with_texts
from evalconf.core.steps import Message, ToolCall, in_one_reply
from evalconf.core.text import plural
from evalconf.runs.targets.base import Prompt, TargetSetup
from evalconf.runs.targets.environment import Environment, current_environment
from evalconf.runs.targets.users import Dialogue, User


class ModelTarget:
    """Asks a model once. Its first reply is the output."""

    def __init__(self, setup: TargetSetup) -> None:
        self._name, self._prompt = setup.name, Prompt.of_target(setup)
        model = setup.services.model(setup.project.model(setup.settings.model or ""))
        self._requests = model.requests(tools=setup.settings.tools, params=setup.settings.params)

    async def run(self, case: Case, caller: Caller) -> Output:
        request = self._requests.make(self._prompt.render(case.given), caller.repeat)
        caller.prompt = as_stored(request.json)
        response = await caller.respond(request, self._name)
        if response.tool_calls:
            response = replace(response, tool_calls=in_one_reply(response.tool_calls))
        return response.as_output()


def as_stored(request: bytes) -> bytes:
    """A request without its pictures, which the case already holds."""
    return without_pictures(request.decode()).encode() if request.find(b";base64,") > 0 else request


class AgentTarget:
    """Calls the model, runs the tools that it asks for, and goes on until it has answered."""

    def __init__(self, setup: TargetSetup) -> None:
        self._setup, settings = setup, setup.settings
        self._prompt = Prompt.of_target(setup)
        self._model = setup.services.model(setup.project.model(settings.model or ""))
        self._requests: Requests | None = None
        self._user = User(setup) if settings.user else None

    async def run(self, case: Case, caller: Caller) -> Output:
        environment, settings = current_environment(), self._setup.settings
        assert environment is not None
        if settings.environment and not environment.schemas:
            raise UndecidedError("the environment has no tool for the model to use")
        opening = self._prompt.render(case.given)
        self._requests = self._requests or self._model.requests(
            tools=environment.schemas, params=settings.params
        )
        thread = self._requests.thread(caller.repeat)
        thread.add(*opening)
        caller.prompt = as_stored(thread.request().json)
        loop = _Loop(self._setup, caller, thread, environment)
        with loop.dialogue.keeping_steps():
            if self._user is None or opening[-1]["role"] == "user":
                await loop.answer()
            if self._user:
                await loop.dialogue.hold(self._user.part(case, caller), loop.answer)
        return loop.dialogue.output()


class _Loop:
    """One attempt's conversation with the model."""

    def __init__(
        self, setup: TargetSetup, caller: Caller, thread: GrowingRequest, environment: Environment
    ) -> None:
        self._setup, self._caller, self._thread = setup, caller, thread
        self._environment = environment
        spoken = [one for one in thread.messages if one["role"] not in ("system", "developer")]
        self.dialogue = Dialogue(read_steps(spoken))

    async def answer(self, said: str | None = None) -> None:
        thread, limit = self._thread, self._setup.settings.max_steps
        if said is not None:
            thread.add({"role": "user", "content": said})
        for _ in range(limit):
            response = await self._caller.respond(thread.request(), self._setup.name)
            if response.origin == "estimated" and self._environment.schemas:
                notify(
                    f"{self._setup.name} will cost more than this: each answer that is not known "
                    f"yet counts as one call, but may take {limit}; cap the run with --budget"
                )
            asked = in_one_reply(response.tool_calls)
            # The arguments of a call that was cut off may look whole, and are not.
            calls = list(asked) if response.truncated else await self._use_all(asked)
            text = [Message("assistant", response.text)] if response.text else []
            self.dialogue.add(replace(response.as_output(), steps=(*response.steps, *text, *calls)))
            if calls and response.truncated:
                self.dialogue.unfinished = "the reply was cut off, so its tool calls were not run"
                return
            thread.add(*_build_messages(response, calls, len(thread.messages)))
            if not calls:
                return
        self.dialogue.unfinished = (
            f"the agent ran out of steps: it was still calling tools after {plural(limit, 'step')}"
        )

    async def _use_all(self, asked: Sequence[ToolCall]) -> list[ToolCall]:
        calls: list[ToolCall] = []
        for call in asked:
            try:
                shown = with_texts(call, partial(revealed, may_show=self._was_told))
                calls.append(await self._environment.use(shown))
            except UndecidedError as error:
                error.steps = (*calls, call)
                raise
        return calls

    def _was_told(self, secret: str) -> bool:
        """A secret that the model passes on is hidden in its reply, but the tool needs it."""
        told = (as_text(message.get("content")) for message in self._thread.messages)
        return any(secret in text or as_text([secret])[2:-2] in text for text in told)


def _build_messages(response: Response, calls: list[ToolCall], place: int) -> list[Fields]:
    """A reply and its results, as the next request repeats them."""
    from evalconf.calls.replies import build_assistant_message  # with every provider's protocol

    message = build_assistant_message(response, place)
    results = [
        {"role": "tool", "tool_call_id": asked["id"], "content": _told(call)}
        for asked, call in zip(message.get("tool_calls", ()), calls, strict=True)
    ]
    return [message, *results]


def _told(call: ToolCall) -> str:
    """A failure that is replayed from a trace may already say that it is one."""
    text = as_text(call.result)
    return f"Error: {text.removeprefix('Error: ')}" if call.error else text
