"""The ways in which a call fails: by an HTTP error, or by how its reply ended.

The replies of models, litellm, endpoints and streams are all judged here.
"""

import math
import re
import time
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

from msgspec.structs import replace

from evalconf.calls.providers import (
    ANSWER_ENDINGS,
    CUT_OFF_ENDINGS,
    ERROR_SIGNS,
    OUTAGE_ENDINGS,
    REFUSAL_ENDINGS,
    TOOL_ENDINGS,
    WAIT_IN_BODY,
)
from evalconf.core.errors import IncompleteError, UndecidedError
from evalconf.core.fields import as_text, lookup
from evalconf.core.output import Response
from evalconf.core.text import make_json_safe

_ENDING_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


class CallError(UndecidedError):
    """One call failed."""


class TransientError(CallError):
    """Worth trying again."""

    def __init__(self, cause: str, *, retry_after: float | None = None, busy: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.busy = busy  # the provider asks for fewer calls


class TimedOutError(TransientError):
    """No answer came in time, though the provider may still be working on one."""


class BrokenOffError(TransientError):
    """The request went out, and no whole reply came back. It may be billed all the same."""


class GivenUpError(BrokenOffError):
    """The application itself cancelled its call."""


class NotStoredError(CallError):
    """Neither the recording nor the cache has the response, and no call may go out."""


class UnreachableError(TransientError):
    """No connection could be made."""


class DeniedError(CallError):
    """The request was turned away for a reason that may hold for every case."""

    def __init__(self, cause: str, *, always: bool) -> None:
        super().__init__(cause)
        self.always = always


class UnusableReplyError(CallError):
    """The model answered, and was paid, but the answer cannot be used."""

    def __init__(self, cause: str, response: Response) -> None:
        super().__init__(cause)
        self.response = response


class StopError(IncompleteError):
    """No further call can succeed, so the run ends."""

    code = "CALLS_FAILED"


class EndpointDownError(StopError):
    """Call after call has failed. Further ones are tried once each, until one is answered."""


class AllRejectedError(EndpointDownError):
    """No call was answered, and each was rejected in the same words."""

    rejection = ""  # as this call's own error


class SchemaRefusedError(CallError):
    """The endpoint cannot hold a reply to a JSON schema."""


class UnavailableError(TransientError):
    """The endpoint is down or overloaded, whatever it is asked."""


class RateLimitError(UnavailableError):
    """Too many calls or tokens. Such a limit mostly lasts a minute."""


class ForbiddenError(CallError):
    """Turned away, for this input or for want of a permission."""


class RejectedError(CallError):
    """The request is wrong, for this input or for every one."""


def classify_error(status: int, body: str, headers: Mapping[str, str]) -> CallError:
    """The error that an HTTP status stands for. The body may tell more than the status does."""
    cause = f"HTTP {status}: {body}"
    signs = (
        m
        for m, statuses, sign in ERROR_SIGNS
        if status in statuses and re.search(sign, body, re.IGNORECASE)
    )
    meaning = next(signs, {401: "bad key", 402: "spent", 429: "rate limit"}.get(status))
    match meaning:
        case "bad key":
            return DeniedError(f"the key was refused ({cause})", always=True)
        case "spent":
            return DeniedError(f"the quota is spent ({cause})", always=True)
        case "rate limit":
            return RateLimitError(cause, retry_after=_retry_after(headers, body), busy=True)
        case "flagged":
            return CallError(f"the provider refused this input ({cause})")
        case "no schema":
            return SchemaRefusedError(cause)
    if meaning == "bad param" or status in (404, 405) or 300 <= status < 400:
        return DeniedError(cause, always=False)
    if status == 403:
        return ForbiddenError(cause)
    # 424 is Bedrock's for a model's own failure, and 498 Groq's for a full flex tier.
    if status in (408, 409, 424, 498) or status >= 500:
        kind = UnavailableError if status == 498 or status > 501 else TransientError
        return kind(cause, retry_after=_retry_after(headers, body), busy=status in (498, 529))
    return RejectedError(cause)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    lowered = {name.lower(): value for name, value in headers.items()}
    in_body = re.search(WAIT_IN_BODY, body)
    value = lowered.get("retry-after", in_body[1] if in_body else "")
    try:
        if "retry-after-ms" in lowered:
            seconds = float(lowered["retry-after-ms"]) / 1000
        elif ":" in value:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except (ValueError, OverflowError):
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None


def endings_in(part: Any) -> list[str]:
    """What a reply, or one event of a stream, says of its end, in any provider's protocol."""
    if not isinstance(part, dict):
        return []
    holders = (part, part.get("delta"), part.get("messageStop"), lookup(part, "candidates.0"))
    said = [one.get(key) for one in holders if isinstance(one, dict) for key in _ENDING_KEYS]
    if isinstance(choice := lookup(part, "choices.0"), dict):
        # OpenRouter and litellm turn an ending that they do not know into `stop`.
        said += [choice.get("finish_reason"), choice.get("native_finish_reason")]
        said.append(lookup(choice, "provider_specific_fields.native_finish_reason"))
        if lookup(choice, "delta.refusal") or lookup(choice, "message.refusal"):
            said.append("refusal")
    if lookup(part, "promptFeedback.blockReason"):
        said.append("content_filter")
    said += _find_responses_endings(part)
    # Vercel's AI SDK writes `tool-calls`.
    endings = (as_text(make_json_safe(one)).lower().replace("-", "_") for one in said if one)
    return [one for one in endings if one != "finish_reason_unspecified"]  # Gemini's for none


def _find_responses_endings(part: dict[str, Any]) -> list[Any]:
    kind = str(part.get("type"))
    if kind.startswith("response.refusal."):
        return ["refusal"]
    if kind in ("response.completed", "response.incomplete"):
        response = part.get("response") if isinstance(part.get("response"), dict) else None
        status = lookup(response, "status") or kind.removeprefix("response.")
    elif part.get("object") == "response":
        response, status = part, part.get("status")
    else:
        return []
    ending = lookup(response, "incomplete_details.reason") or status
    items = lookup(response, "output")
    items = [one for one in items if isinstance(one, dict)] if isinstance(items, list) else []
    contents = [one["content"] for one in items if isinstance(one.get("content"), list)]
    if any(lookup(one, "type") == "refusal" for content in contents for one in content):
        return ["refusal"]
    if ending == "completed" and any(one.get("type") == "function_call" for one in items):
        return ["tool_calls"]
    return [ending]


def error_in(part: Any) -> Any:
    """The error that a reply or an event reports, if any."""
    paths = ("error", "choices.0.error", "choices.0.provider_specific_fields.error", "errorCode")
    return next(filter(None, (lookup(part, path) for path in paths)), None)


def raise_for_outage(endings: Sequence[str]) -> None:
    """Raise an error that is worth a retry, if the provider broke its reply off."""
    if outages := [ending for ending in endings if ending in OUTAGE_ENDINGS]:
        kind = TransientError if outages[0].startswith("malformed") else UnavailableError
        raise kind(f"the provider broke off its reply ({outages[0]})")


def raise_unless_answer(endings: Sequence[str], paid: Response, hint: str = "") -> None:
    """Raise unless each ending is listed as an answer, a call of tools or a cut."""
    raise_for_outage(endings)
    for ending in endings:
        if ending in REFUSAL_ENDINGS:
            raise UnusableReplyError(f"the model refused, or was filtered ({ending})", paid)
        if ending not in ANSWER_ENDINGS | TOOL_ENDINGS | CUT_OFF_ENDINGS:
            cause = f"the reply ended in '{ending}', which is not known to be a whole answer"
            raise UnusableReplyError(cause + hint, paid)


def with_ending(response: Response, endings: Sequence[str]) -> Response:
    """Mark a response that was cut off. One that ended to call tools, but names none, raises."""
    if not CUT_OFF_ENDINGS.isdisjoint(endings):
        return replace(response, truncated=True)
    if endings and endings[-1] in TOOL_ENDINGS and not response.as_output().tool_calls:
        cause = "the reply stops to call a tool, but no call was read, and no answer follows"
        raise UnusableReplyError(cause, response)
    return response
