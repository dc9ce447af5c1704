"""What a call costs, from evals.yaml or litellm's table of models."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalconf.core.fields import as_list, lookup
from evalconf.core.settings import Model

_BYTES_A_TOKEN = 4
_TOKENS_AN_IMAGE = 1600  # about the most that providers count, since they scale images down
_INLINE_IMAGE = re.compile(rb'"data:image/[\w.+-]+;base64,[^"]*')
# No tokenizer in use joins words, or takes more of an unspaced script at once, on average.
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"
_TOKEN_AT_LEAST = rf"[{_UNSPACED}]{{1,4}}|\w[^\s,:{_UNSPACED}]*"  # slow to compile
# In JSON, each such match has one of these bytes to itself, within it or right after it.
_ENDS_A_TOKEN = b' ,:"\\' + bytes(range(128, 256))
_LONG_CONTEXT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")

_DAYS_OF_NOTICE = 90


class Rates(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    # A request with more input tokens than one of these pays those rates for all its tokens.
    long_context: tuple[tuple[float, "Rates"], ...] = ()


def find_price(model: Model, tier: str | None = None) -> Rates | None:
    """A model's rates, if known. `tier` is the one that a reply names, whatever was asked for."""
    if price := model.price:
        cached, write = (
            price.input if rate is None else rate
            for rate in (price.cached_input, price.cache_write)
        )
        return Rates(price.input, price.output, cached, write)
    entry = table_entry(model.name)
    tier = tier or model.params.get("service_tier")
    service = "_priority" if tier == "fast" else f"_{tier}"
    steps = [
        (step["range"][0], _read_rates(step, ""))
        for step in entry.get("tiered_pricing", ())
        if "range" in step and "input_cost_per_token" in step
    ]
    if "input_cost_per_token" in entry:
        steps.append((0, _read_rates(entry, service, "")))
    for above in filter(None, map(_LONG_CONTEXT.fullmatch, entry)):
        steps.append((int(above[2]) * 1000, _read_rates(entry, above[1] + service, above[1], "")))
    steps.sort()
    return steps[0][1]._replace(long_context=tuple(steps[1:])) if steps else None


def _read_rates(entry: dict[str, Any], *suffixes: str) -> Rates:
    def rate(name: str, otherwise: float) -> float:
        listed = (entry[name + suffix] * 1e6 for suffix in suffixes if name + suffix in entry)
        return float(next(listed, otherwise))

    full = rate("input_cost_per_token", 0)
    return Rates(
        full,
        rate("output_cost_per_token", 0),
        rate("cache_read_input_token_cost", full),
        rate("cache_creation_input_token_cost", full) or full,  # 0 stands for "no extra charge"
    )


def compute_cost(
    price: Rates | None,
    tokens_in: int | None,
    tokens_out: int | None,
    cached: int = 0,
    written: int = 0,
) -> float | None:
    """What a call costs in US dollars, if its price and tokens are known.

    Of `tokens_in`, `cached` were read from the provider's cache, and `written` put into it.
    """
    if price is None or tokens_in is None or tokens_out is None:
        return None
    rates = price
    for above, dearer in price.long_context:
        rates = dearer if tokens_in > above else rates
    return (
        (tokens_in - cached - written) * rates.input
        + cached * rates.cached_input
        + written * rates.cache_write
        + tokens_out * rates.output
    ) / 1e6


def fewest_tokens(messages: list[dict[str, Any]]) -> int:
    """What these messages take at least. Templates may drop parts of the assistant's own."""
    contents = (as_list(one.get("content")) for one in messages if one.get("role") != "assistant")
    texts = (lookup(part, "text") or part for content in contents for part in content)
    return sum(len(re.findall(_TOKEN_AT_LEAST, text)) for text in texts if isinstance(text, str))


def bound_fewest_tokens(request: bytes) -> int:
    """A number that `fewest_tokens` cannot exceed, and that is far quicker to find."""
    return len(request) - len(request.translate(None, _ENDS_A_TOKEN))


def estimate_tokens(request: bytes) -> int:
    """Guess the tokens of a request from its length and its images."""
    text, images = _INLINE_IMAGE.subn(b"", request)
    return len(text) // _BYTES_A_TOKEN + images * _TOKENS_AN_IMAGE + 1


@cache
def _table() -> dict[str, msgspec.Raw]:
    """Read from litellm's folder, since importing it takes seconds."""
    package = find_spec("litellm")
    assert package is not None and package.origin is not None
    path = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])


def _entry(name: str) -> dict[str, Any]:
    return msgspec.json.decode(_table().get(name, b"{}"), type=dict[str, Any])


@cache
def table_entry(name: str) -> dict[str, Any]:
    """What litellm's table says of a model by this name. It is empty for an unknown one."""
    provider, _, bare = name.partition("/")
    # `ollama/gpt-4o` is not what OpenAI sells under that name.
    same_provider = _entry(bare).get("litellm_provider", "").startswith(provider)
    return _entry(name) or (_entry(bare) if same_provider else {})


@cache
def look_up_model(name: str) -> dict[str, Any]:
    """What a model takes. One that is newer than the table is like its newest kin there.

    Its price and its last day are its own, and come from `table_entry` alone.
    """
    if entry := table_entry(name):
        return entry
    prefix, _, bare = name.rpartition("/")
    words, version = _words_and_version(bare)
    kin = []
    for other in _table() if words and version else ():
        other_prefix, _, other_bare = other.rpartition("/")
        if other_prefix in ("", prefix) and other_bare.startswith(words[0]):
            other_words, other_version = _words_and_version(other_bare)
            entry = table_entry(f"{prefix}/{other_bare}" if prefix else other_bare)
            is_near = other_words == words or entry.get("mode") == "chat"
            if entry and is_near and () < other_version <= version:
                kin.append((other_words == words, other_version, -len(other), other))
    return _entry(max(kin)[-1]) if kin else {}


def _words_and_version(name: str) -> tuple[list[str], tuple[int, ...]]:
    """`claude-opus-5-6-20270101` is claude and opus, in version 5.6."""
    parts = re.split(r"[-.]", re.sub(r"[-@]\d{4}.*", "", name))
    words = [part for part in parts if not part.isdecimal()]
    return words, tuple(int(part) for part in parts if part.isdecimal())


def warn_of_ending_models(models: Mapping[str, Model], today: date) -> list[str]:
    """A warning for each model that its provider shuts down soon, or has shut down."""
    warnings = []
    for name, model in models.items():
        entry = table_entry(model.name)
        if "deprecation_date" not in entry:
            continue
        end = date.fromisoformat(entry["deprecation_date"])
        if (end - today).days <= _DAYS_OF_NOTICE:
            successor = entry.get("successor_model")
            warnings.append(
                f"the model '{name}' ({model.name}) {'was' if end < today else 'will be'} shut "
                f"down on {end}, according to litellm's table"
                + (f", which names {successor} as its successor" if successor else "")
            )
    return warnings
