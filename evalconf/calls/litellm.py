"""litellm, the way to every other provider. It takes seconds to import, so only live calls do."""

import gc
import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import orjson

from evalconf.calls.errors import (
    CallError,
    DeniedError,
    TimedOutError,
    UnreachableError,
    classify_error,
    endings_in,
)
from evalconf.calls.protocols import openai
from evalconf.calls.protocols.base import OWN_TURN, Json, own_turn
from evalconf.calls.providers import TOOL_ENDINGS, Address
from evalconf.calls.replies import (
    PROTOCOLS,
    extract_completion,
    protocol_of,
    raise_for_error,
    read_completion,
    read_reply,
    tier_in,
)
from evalconf.calls.traffic import LEFT_ALONE, owned_by
from evalconf.core.fields import lookup
from evalconf.core.output import Response
from evalconf.core.settings import Model

# Without these, litellm fetches its tables from GitHub, and tokenizers from Hugging Face.
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
# Without the first, it loads a .env from above its own folder.
_QUIET = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "CRITICAL"}
_NO_CONNECTION = ("ConnectError", "ClientConnectorError", "ConnectionRefusedError", "gaierror")
_NO_KEY = re.compile(
    r"missing.{0,30}(credentials|key)|unable to locate credentials"
    r"|api.?key.{0,40}(must be set|not set|is required)",
    re.IGNORECASE,
)
_PLACEHOLDER_KEY = "unused"
# litellm rebuilds these in the provider's terms, or refuses them aloud.
_REBUILT = {
    "tools",
    "tool_choice",
    "response_format",
    "reasoning_effort",
    "thinking",
    "stop",
    "web_search_options",
    "modalities",
    "audio",
    "extra_body",
    "logprobs",
    "user",
}
_ALWAYS_WITH_AN_ENDING = ("choices", "candidates", "content")  # one marks a protocol's reply
_SIGN_IN = re.compile(r"aws_|vertex_|azure_|watsonx_|oci_|organization$|(project|space)_id$")
# Gets litellm's record of the call under way, before it is sent and once it is answered.
_watcher: ContextVar[Callable[[Json], None] | None] = ContextVar("watcher", default=None)


class _NoKeyError(DeniedError):
    """litellm found no key, and sent nothing."""


class _UnsentError(BaseException):
    """Stops a request that lacks these params. litellm swallows any Exception from a hook."""


class Gateway:
    """One model, as litellm calls it."""

    def __init__(self, name: str, settings: Model, address: Address) -> None:
        self._litellm = load_litellm()
        own_key = settings.api_key_env
        self._api_base = address.api_base
        self._prefix, _, self._model = name.partition("/")
        # Given no key, litellm looks for the provider's, which is wrong where another is named.
        self._key = address.key or (_PLACEHOLDER_KEY if address.api_base and own_key else None)
        self._settings = {
            "model": name,
            "api_base": address.api_base,
            "timeout": settings.timeout,
            "max_retries": 0,  # retries happen in one place, for every provider alike
            **({"extra_headers": address.headers} if address.headers else {}),
        }

    async def complete(self, messages: list[Json], params: Json) -> Response:
        originals: list[Any] = [None]

        def watch(call: Json) -> None:
            body = (call.get("additional_args") or {}).get("complete_input_dict")
            if call.get("log_event_type") == "post_api_call":
                originals.append(call.get("original_response"))
            elif body and (missing := self._find_missing(params, body)):
                raise _UnsentError(*sorted(missing))

        # litellm rewrites messages and params in place for some providers.
        request = orjson.dumps({"messages": list(map(_for_litellm, messages)), **params})
        reply = None
        watching = _watcher.set(watch)
        try:
            while reply is None:
                with self._attempt() as settings:
                    reply = await self._litellm.acompletion(**settings, **orjson.loads(request))
        finally:
            _watcher.reset(watching)
        translated: Json = reply.model_dump()
        # litellm puts its prefix before the name that some hosts report.
        prefix, _, reported = str(translated.get("model")).partition("/")
        if self._prefix == prefix and not self._model.startswith(f"{prefix}/") and reported:
            translated["model"] = reported
        return _read(translated, originals[-1])

    def embed(self, texts: list[str], params: Json) -> Any:
        while True:
            with self._attempt() as settings:
                return self._litellm.embedding(input=texts, **settings | params)

    @contextmanager
    def _attempt(self) -> Iterator[Json]:
        """Raises evalconf's own errors for litellm's. Ends quietly where another try is due."""
        key = self._key
        try:
            with owned_by(LEFT_ALONE):  # or it would be taken for an application's own call
                yield {**self._settings, "api_key": key}
        except _UnsentError as unsent:
            raise DeniedError(
                f"litellm would not send {', '.join(unsent.args)}, which the lock pins; correct "
                "or remove it, or put it under the param extra_body",
                always=True,
            ) from None
        except Exception as error:
            translated = _translate_error(error)
            if key or not self._api_base or not isinstance(translated, _NoKeyError):
                raise translated from None
            # The providers' clients insist on a key even where the server wants none.
            self._key = _PLACEHOLDER_KEY

    def _find_missing(self, params: Json, body: Any) -> set[str]:
        """The params in the body neither by name nor, where litellm renames them, by value."""
        fields = list(_fields(orjson.loads(body) if isinstance(body, str | bytes) else body))
        names, values = {_plain(name) for name, _ in fields}, [value for _, value in fields]
        settings = self._litellm.types.utils.all_litellm_params
        return set(params).intersection(params.get("additional_drop_params") or ()) | {
            name
            for name, value in params.items()
            if value is not None
            and not (name in _REBUILT or name in settings or _SIGN_IN.match(name))
            and name != "additional_drop_params"
            and _plain(name) not in names
            and not (name in self._litellm.OPENAI_CHAT_COMPLETION_PARAMS and value in values)
        }


def _for_litellm(message: Json) -> Json:
    """With what litellm takes of a turn that came in a provider's own protocol."""
    blocks = [one for one in own_turn(message, "anthropic") if "thinking" in one["type"]]
    items = [one for one in own_turn(message, "responses") if one["type"] == "reasoning"]
    thoughts = {"thinking_blocks": blocks, "reasoning_items": items}
    fields = {name: value for name, value in message.items() if name != OWN_TURN}
    return fields | {name: value for name, value in thoughts.items() if value}


def _read(translated: Json, original: Any) -> Response:
    """litellm turns an ending that it does not know into `stop`, so the provider's own counts."""
    if isinstance(original, str | bytes):
        with suppress(ValueError, RecursionError):
            original = json.loads(original)
    if lookup(original, "object") == "response":
        return read_reply("responses", original)
    for reply in (original, translated):
        raise_for_error(reply)
    completion = extract_completion(PROTOCOLS["openai"], translated)[1]
    if (protocol := protocol_of(original)) and protocol is not PROTOCOLS["openai"]:
        # litellm passes over a part that it does not know, and makes up ids for calls.
        calls = extract_completion(protocol, original)[1].calls
        if len(calls) == len(completion.calls):
            completion = completion._replace(calls=calls)
    if isinstance(message := lookup(original, "choices.0.message"), dict):
        completion = completion._replace(echo=openai.extract_echo(message))
    elif "thinking_blocks" in completion.echo or any(map(_is_signed, completion.calls)):
        completion.echo.pop("reasoning_content", None)  # a signature stands for the thoughts
    own = endings_in(original)
    # litellm may hold a reply to a schema by means of a tool, and then gives the call as text.
    endings = [one for one in (*own, *endings_in(translated)) if one not in TOOL_ENDINGS]
    if lookup(translated, "choices.0.finish_reason") in TOOL_ENDINGS:
        endings.append("tool_calls")
    if not own and any(lookup(original, key) for key in _ALWAYS_WITH_AN_ENDING):
        endings = []
    return read_completion(completion, endings, tier_in(original or translated))


def _is_signed(call: Json) -> bool:
    return bool(lookup(call, "provider_specific_fields.thought_signature"))


def _fields(body: Any) -> Iterator[tuple[str, Any]]:
    for name, value in body.items() if isinstance(body, dict) else ():
        yield name, value
        yield from _fields(value)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def load_litellm() -> Any:
    """Import litellm, set so that it fetches nothing and prints nothing."""
    # Each time, since litellm reads some of these only when it first needs them.
    os.environ.update(_OFFLINE)
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    return _import_litellm()


@cache
def _import_litellm() -> Any:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm
    finally:
        gc.freeze()
        if was_collecting:
            gc.enable()
    litellm.suppress_debug_info = True  # or errors print banners on stdout
    # About litellm's own types, and the calls that it has queued when a run is stopped.
    warnings.filterwarnings("ignore", message="Pydantic serializer|Items? '.*' on TypedDict")
    warnings.filterwarnings("ignore", message="coroutine '.*completion.*' was never awaited")
    litellm.input_callback.append(_make_hook())
    return litellm


def _make_hook() -> Any:
    """A call's own `logger_fn` would do, but litellm loses it on the way to the Responses API."""
    from litellm.integrations.custom_logger import CustomLogger

    class Hook(CustomLogger):  # type: ignore[misc]
        def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
            if watch := _watcher.get():
                watch(kwargs)

        def log_post_api_call(self, kwargs: Any, *_: Any, **__: Any) -> None:
            self.log_pre_api_call(None, None, kwargs)

    return Hook()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _translate_error(error: Exception) -> CallError:
    kind = type(error).__name__
    message = str(getattr(error, "message", error)).removeprefix(f"litellm.{kind}: ")
    # A closed port and a missing key both arrive as InternalServerError.
    if any(type(cause).__name__ in _NO_CONNECTION for cause in _causes(error)):
        return UnreachableError("no connection could be made")
    # litellm changes some statuses, such as 529 to 500, and drops details of the body.
    for cause in reversed(list(_causes(error))):
        if type(cause).__name__ == "HTTPStatusError":
            reply = cause.response  # type: ignore[attr-defined]
            return classify_error(reply.status_code, reply.text, reply.headers)
    if _NO_KEY.search(message):
        return _NoKeyError(f"there is no key ({message})", always=True)
    if kind == "UnsupportedParamsError" or "LLM Provider NOT provided" in message:
        return DeniedError(message.partition("To drop")[0], always=True)
    if kind == "Timeout":
        return TimedOutError("timed out")
    if isinstance(status := getattr(error, "status_code", None), int):
        return classify_error(
            status, message, getattr(error, "litellm_response_headers", None) or {}
        )
    return CallError(f"{kind}: {message}")


async def close_litellm() -> None:
    """Close litellm's clients, or sockets stay open and warnings are printed at exit."""
    from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

    with suppress(Exception):
        await GLOBAL_LOGGING_WORKER.flush()
        await GLOBAL_LOGGING_WORKER.stop()
    litellm = load_litellm()
    await litellm.close_litellm_async_clients()
    litellm.in_memory_llm_clients_cache.flush_cache()
