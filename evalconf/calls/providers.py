"""What evalconf knows about providers: where they are, which key they take, and their replies.

This file is data. A new host of OpenAI's protocol is one entry in PROVIDERS.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from evalconf.calls.prices import look_up_model
from evalconf.calls.request import Endpoint
from evalconf.core.environment import expand_variables
from evalconf.core.errors import InputError
from evalconf.core.hashing import digest
from evalconf.core.secrets import is_credential, keep_secret
from evalconf.core.settings import ModelEntry

Meaning = Literal["bad key", "spent", "rate limit", "flagged", "bad param", "no schema"]

# What the body of an error means, where its status does not tell. The first match counts,
# in any letter case.
ERROR_SIGNS: tuple[tuple[Meaning, tuple[int, ...], str], ...] = (
    ("bad key", (400,), r"API_KEY_INVALID|Incorrect API key provided"),  # Gemini, xAI
    # Gemini words every 429 as a spent quota. Only the quota's name tells them apart.
    ("spent", (429,), r"quotaId\W+\w*PerDay|free-models-per-day|, limit: 0\b"),
    ("rate limit", (429,), r"RESOURCE_EXHAUSTED|PerMinute|retryDelay|Please retry in"),
    ("rate limit", (402,), r"openrouter_in_flight_budget"),
    # OpenAI
    ("spent", (400, 403, 429), r"insufficient_quota|exceeded your current quota"),
    ("spent", (400, 429), r"spend_limit_exceeded|credit_balance_exhausted|billing_hard_limit"),
    # Anthropic
    ("spent", (400, 429), r"credit balance is too low|enforced_spend_limit_reached"),
    ("spent", (400,), r"reached your specified (workspace )?API usage limits"),
    ("spent", (403,), r"Key limit exceeded"),  # OpenRouter
    ("flagged", (403,), r"flagged|moderation|guardrail|content.(policy|filter)"),
    ("no schema", (400, 422), r"response.format|json.schema|output.format"),
    ("bad param", (400,), r"unsupported_(parameter|value)|unknown_parameter|Unknown name"),
    ("bad param", (400,), r"Unrecognized request argument|deprecated for this model"),
)
# Gemini says how long to wait in the body, not in Retry-After.
WAIT_IN_BODY = r"(?:retry in |retryDelay\W+)(\d{1,9}(?:\.\d+)?)s"


class Provider(NamedTuple):
    """A host of models: its protocol, its address, and the variables that it is set up by."""

    protocol: Literal["openai", "anthropic", "gemini"]
    url: str | None
    url_variables: tuple[str, ...]  # of these and the next, the first that is set counts
    key_variables: tuple[str, ...]
    # Beyond those that all hosts of its protocol take. None is any.
    params: frozenset[str] | None = frozenset()
    header_variables: Mapping[str, str] = {}  # a variable, and the header that it fills
    login_variable: str | None = None  # a way to sign in that is left to litellm
    takes_json_schema: bool = True
    wants_reasoning_back: bool = False  # with tools, on each of its turns, though it be empty


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _make_provider(prefix: str, url: str | None, params: str | None = "") -> Provider:
    own = None if params is None else _words(params)
    return Provider(
        protocol="openai",
        url=url,
        url_variables=(f"{prefix}_API_BASE",),
        key_variables=(f"{prefix}_API_KEY",),
        params=own,
    )


# By the prefix of a model's name.
PROVIDERS = {
    "openai": Provider(
        protocol="openai",
        url="https://api.openai.com/v1",
        url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        key_variables=("OPENAI_API_KEY",),
        params=_words(
            "reasoning_effort verbosity service_tier store logit_bias logprobs top_logprobs n "
            "prediction prompt_cache_key prompt_cache_retention safety_identifier user"
        ),
        header_variables={
            "OPENAI_ORG_ID": "OpenAI-Organization",
            "OPENAI_ORGANIZATION": "OpenAI-Organization",
            "OPENAI_PROJECT_ID": "OpenAI-Project",
        },
    ),
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        ("ANTHROPIC_API_KEY",),
        login_variable="ANTHROPIC_AUTH_TOKEN",
    ),
    "gemini": Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        ("GEMINI_API_BASE",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "openrouter": _make_provider(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        "reasoning reasoning_effort provider models route transforms plugins usage top_k min_p "
        "top_a repetition_penalty logit_bias logprobs top_logprobs user",
    )._replace(key_variables=("OPENROUTER_API_KEY", "OR_API_KEY")),
    "deepseek": _make_provider("DEEPSEEK", "https://api.deepseek.com/beta", "thinking")._replace(
        takes_json_schema=False, wants_reasoning_back=True
    ),
    "groq": _make_provider("GROQ", "https://api.groq.com/openai/v1", "reasoning_effort"),
    "cerebras": _make_provider("CEREBRAS", "https://api.cerebras.ai/v1", "reasoning_effort"),
    "xai": _make_provider("XAI", "https://api.x.ai/v1", "reasoning_effort"),
    "together_ai": _make_provider("TOGETHER_AI", "https://api.together.ai/v1", "top_k")._replace(
        key_variables=(
            "TOGETHER_AI_API_KEY",
            "TOGETHER_API_KEY",
            "TOGETHERAI_API_KEY",
            "TOGETHER_AI_TOKEN",
        )
    ),
    "hosted_vllm": _make_provider("HOSTED_VLLM", None, None),
    "lm_studio": _make_provider("LM_STUDIO", None, None),
}

# Why a reply ended, in lower case. Only these three kinds are graded.
ANSWER_ENDINGS = _words("stop end_turn stop_sequence eos eos_token complete completed")
TOOL_ENDINGS = _words("tool_calls tool_call tool_use function_call")
CUT_OFF_ENDINGS = _words(
    "length max_tokens max_output_tokens model_length model_context_window_exceeded"
)
# Any other is an error. These are tried again, and the next are worded as refusals.
OUTAGE_ENDINGS = _words(
    "error failed insufficient_system_resource network_error abort aborted "
    "malformed_function_call malformed_response malformed_model_output malformed_tool_use"
)
REFUSAL_ENDINGS = _words(
    "content_filter content_filtered guardrail_intervened refusal sensitive safety recitation "
    "language blocklist prohibited_content spii model_armor image_safety image_prohibited_content"
)


class Address(NamedTuple):
    """Where one model's requests go, and with which key and headers."""

    provider: Provider | None  # None for those that only litellm knows
    model: str  # as the provider calls it
    api_base: str | None  # from evals.yaml
    key: str | None
    key_variable: str | None  # where the key is expected
    headers: dict[str, str]

    @property
    def custom_url(self) -> str | None:
        """The endpoint that evals.yaml or the environment puts in place of the provider's."""
        return self.api_base or _first_set(self.provider.url_variables if self.provider else ())


def identifying_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers that belong in a cache key. A rotated token changes no response."""
    return {name: value for name, value in headers.items() if not is_credential(name, value)}


def provider_of(name: str) -> tuple[Provider | None, str]:
    """The provider of a model, and its name for that model."""
    prefix, slash, model = name.partition("/")
    if not slash:
        prefix, model = look_up_model(name).get("litellm_provider", ""), name
    return PROVIDERS.get(prefix), model


def resolve_address(entry: ModelEntry) -> Address:
    """Look up a model's endpoint, key and headers, and hide its secrets from then on."""
    settings, place = entry.settings, entry.place
    provider, model = provider_of(settings.name)
    usual = provider.key_variables if provider else ()
    variables = (settings.api_key_env,) if settings.api_key_env else usual
    address = Address(
        provider=provider,
        model=model,
        api_base=settings.api_base and expand_variables(settings.api_base, f"{place}.api_base"),
        key=_first_set(variables or [f"{settings.name.partition('/')[0].upper()}_API_KEY"]),
        key_variable=next(iter(variables), None),
        headers={
            name: expand_variables(value, f"{place}.headers")
            for name, value in settings.headers.items()
        },
    )
    keep_secret(address.custom_url, address.headers, address.key)
    return address


def _first_set(variables: Iterable[str]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def endpoint_hashes(url: str | None, headers: Mapping[str, str]) -> Endpoint:
    """Hash an address and its headers. Credentials are left out, since they choose no model."""
    values = {name.lower(): _expand(value) for name, value in headers.items()}
    parts = {f"header {name}": value for name, value in identifying_headers(values).items()}
    parts["url"] = _without_credentials(_expand(url or ""))
    return {name: value and digest(value)[-16:] for name, value in sorted(parts.items())}


def _expand(setting: str) -> str:
    try:
        return expand_variables(setting, "").strip()
    except InputError:
        return ""


def _without_credentials(url: str) -> str:
    place, _, query = re.sub(r"(?<=://)[^/?#]*@", "", url, count=1).partition("?")
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    kept = [f"{name}={value}" for name, _, value in pairs if not is_credential(name, value)]
    return "?".join([place.rstrip("/"), *sorted(kept)])
