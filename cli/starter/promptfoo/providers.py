"""promptfoo's providers, and those that are models as entries of `models`."""

import re
from collections.abc import Iterator
from typing import Any

from evalconf.core.fields import as_list, lookup
from evalconf.core.secrets import is_secret_name, safe_message
from evalconf.core.settings import Model

from .source import (
    ENVIRONMENT,
    PromptfooFiles,
    UnconvertibleError,
    as_mapping,
    choose_unique_name,
    is_reference,
    validate_section,
    with_variables,
)

_LITELLM_PREFIXES = {
    "azureopenai": "azure",
    "google": "gemini",
    "vertex": "vertex_ai",
    "togetherai": "together_ai",
    "together-ai": "together_ai",
    "fireworks": "fireworks_ai",
    "ollama": "ollama_chat",
    "litellm": "litellm_proxy",
    "lambdalabs": "lambda_ai",
    "open-router": "openrouter",
    "cloudflare-ai": "cloudflare",
    "hf": "huggingface",
}
_SAME_PREFIXES = (
    "openai anthropic azure bedrock cerebras cohere deepseek groq mistral openrouter xai ai21 "
    "databricks github huggingface hyperbolic perplexity replicate voyage watsonx"
)

_CHAT = ("chat", "messages", "completion", "responses", "converse", "text-generation", "live")
_EMBEDDING = ("embedding", "embeddings", "feature-extraction", "sentence-similarity")
_OTHER = re.compile(r"image|assistant|realtime|moderation|kb|knowledge-base|.+-classification")
_SAME_PARAMS = (
    "temperature max_tokens max_completion_tokens top_p top_k frequency_penalty presence_penalty "
    "stop seed response_format reasoning_effort tool_choice thinking web_search_options dimensions"
)
_LIMITS = "maxOutputTokens num_predict maxTokens max_new_tokens max_output_tokens max_gen_len"
_PARAMS = {same: same for same in _SAME_PARAMS.split()} | {
    **dict.fromkeys([*_LIMITS.split(), "maxTokenCount"], "max_tokens"),
    **dict.fromkeys(("stopSequences", "stop_sequences"), "stop"),
    "topP": "top_p",
    "topK": "top_k",
}
_OWN_PARAMS = {
    "azure": {"apiVersion": "api_version"},
    "bedrock": {"region": "aws_region_name"},
    "vertex_ai": {"region": "vertex_location", "projectId": "vertex_project"},
}
_GROUPS = ("generationConfig", "inferenceConfig", "textGenerationConfig")
_ADDRESS = ("apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "headers", "model", "deploymentName")
_MODALITIES = ("modalities", "response_modalities", "responseModalities")
_RUNS_TOOLS = ("functionToolCallbacks", "functionToolStatefulApi", "mcp")
_REASONS = re.compile(r"o\d|gpt-5|codex")
_SHAPE_A_REPLY = ("response_format", "tool_choice", "stop", "max_tokens", "web_search_options")
_FOR_THE_TARGET = ("tools", "functions", "instructions", "systemInstruction")

ProviderEntry = dict[str, Any]  # {id, label, config}

Tool = dict[str, Any]  # {name, description, parameters}

_LITELLM_PREFIXES |= {same: same for same in _SAME_PREFIXES.split()}


def read_providers(source: PromptfooFiles, providers: Any) -> list[ProviderEntry]:
    """Each provider, from any of the ways to write one."""
    found: list[ProviderEntry] = []
    for one in as_list(providers):
        if is_reference(one) and one.endswith((".yaml", ".yml", ".json")):
            found += read_providers(source, source.resolved(one))
        elif not isinstance(one, dict):
            found.append({"id": str(one)})
        elif "id" not in one and len(one) == 1 and (inner := as_mapping(next(iter(one.values())))):
            found.append({"label": inner.get("id"), **inner, "id": next(iter(one))})
        else:
            found.append(one)
    return found


class Models:
    """Gathers the new project's `models` section."""

    def __init__(self, source: PromptfooFiles) -> None:
        self.settings: dict[str, dict[str, Any]] = {}
        self._source = source

    def add(self, entry: ProviderEntry, place: str, name: str = "", *, embeds: bool = False) -> str:
        """Add a provider's model, and give its name. One with no name shares an equal entry."""
        return self._named(validate_section(Model, self._model(entry, place, embeds=embeds)), name)

    def for_judging(self, name: str) -> str:
        """A target's model, without the params that would bend a judge's reply."""
        model = dict(self.settings[name])
        params = {k: v for k, v in model.pop("params", {}).items() if k not in _SHAPE_A_REPLY}
        return self._named(model | ({"params": params} if params else {}), "")

    def _named(self, model: dict[str, Any], name: str) -> str:
        if not name and (same := [key for key, one in self.settings.items() if one == model]):
            return same[0]
        name = choose_unique_name(name or model["name"].rpartition("/")[2], self.settings)
        self.settings[name] = model
        return name

    def _model(self, entry: ProviderEntry, place: str, *, embeds: bool) -> dict[str, Any]:
        source, config = self._source, as_mapping(entry.get("config"))
        config = config | {
            k: v for group in _GROUPS for k, v in as_mapping(config.get(group)).items()
        }
        prefix, name = _name_model(str(entry.get("id")), config, embeds=embeds)
        if way := re.match(r"adaline:|google:live:", str(entry["id"])):
            source.leave(place, f"the model is now called by its chat API, not by `{way[0]}`")
        if "audio" in str([config.get(key) for key in _MODALITIES]).lower():
            raise UnconvertibleError("a model that answers in sound has no counterpart")
        for runner in config.keys() & _RUNS_TOOLS:
            raise UnconvertibleError(
                f"`{runner}` runs tools; give a target an `environment` for that"
            )
        model: dict[str, Any] = {"name": f"{prefix}/{name}"}
        if base := config.get("apiBaseUrl") or config.get("apiHost"):
            path = "/v1" if prefix == "openai" and not config.get("apiBaseUrl") else ""
            scheme = "" if config.get("apiBaseUrl") or "://" in str(base) else "https://"
            model["api_base"] = with_variables(
                without_secret(source, f"{scheme}{base}{path}", place)
            )
        key = ENVIRONMENT.fullmatch(str(config.get("apiKey", "")))
        if variable := config.get("apiKeyEnvar") or (key and key[1]):
            model["api_key_env"] = variable
        elif "apiKey" in config:
            stays_out = "`apiKey` stays out of evals.yaml; put it in .env, and set api_key_env"
            source.leave(place, stays_out)
        if headers := convert_headers(source, config, place):
            model["headers"] = {name: with_variables(value) for name, value in headers.items()}
        known = _PARAMS | _OWN_PARAMS.get(prefix, {})
        params = {known[k]: source.resolved_within(v) for k, v in config.items() if k in known}
        reasons = _REASONS.match(name) or config.get("isReasoningModel") or "thinking" in params
        if prefix in ("openai", "azure", "anthropic") and not (embeds or reasons):
            params = {"temperature": 0} | params  # as promptfoo sends it
        if params:
            model["params"] = params
        taken = [*known, *_GROUPS, *_ADDRESS, *_FOR_THE_TARGET, *_MODALITIES, "isReasoningModel"]
        if list(as_mapping(config.get("toolConfig"))) == ["tools"]:
            taken.append("toolConfig")
        source.leave_unknown(f"{place}.config", config, taken)
        return model


def _name_model(provider_id: str, config: dict[str, Any], *, embeds: bool) -> tuple[str, str]:
    provider, *rest = provider_id.removeprefix("adaline:").split(":")
    kind = (
        rest.pop(0) if rest and (rest[0] in _CHAT + _EMBEDDING or _OTHER.fullmatch(rest[0])) else ""
    )
    name = ":".join(rest) or config.get("model") or config.get("deploymentName")
    fits = (not kind or kind in (_EMBEDDING if embeds else _CHAT)) and "-live" not in str(name)
    if provider not in _LITELLM_PREFIXES or not name or not fits:
        wanted = "embedding model" if embeds else "chat model; write a python or http target"
        raise UnconvertibleError(f"the provider {provider_id} is no known {wanted}")
    return "ollama" if embeds and provider == "ollama" else _LITELLM_PREFIXES[provider], name


def system_message(source: PromptfooFiles, config: dict[str, Any]) -> str | None:
    given = source.resolved(config.get("instructions") or config.get("systemInstruction"))
    if isinstance(given, dict):
        return "\n".join(str(lookup(part, "text") or "") for part in as_list(given.get("parts")))
    return given and str(given)


def without_secret(source: PromptfooFiles, url: str, place: str) -> str:
    """An address that is safe to commit: one with a secret in it becomes a variable."""
    query = re.findall(r"[?&]([^=&]+)=(?![${])", url)
    if re.search(r"://[^/@{]+@", url) or any(map(is_secret_name, query)):
        source.leave(
            place, f"{safe_message(url)} had a secret in it; set PROVIDER_URL to all of it"
        )
        return "{{ env.PROVIDER_URL }}"
    return url


def convert_headers(source: PromptfooFiles, config: dict[str, Any], place: str) -> dict[str, str]:
    """A provider's headers, with each secret replaced by a variable."""
    headers = {name: str(value) for name, value in as_mapping(config.get("headers")).items()}
    for name, value in headers.items():
        if is_secret_name(name) and "{{" not in value:
            variable = "PROVIDER_" + re.sub(r"\W", "_", name.upper(), flags=re.ASCII)
            source.leave(place, f"the header {name} holds a secret; set {variable} to it, in .env")
            headers[name] = f"{{{{ env.{variable} }}}}"
    return headers


def read_tools(source: PromptfooFiles, config: dict[str, Any], place: str) -> list[Tool]:
    given = [config.get("tools"), config.get("functions"), lookup(config, "toolConfig.tools")]
    return list(_read_tools(source, source.resolved_within(given), place))


def _read_tools(source: PromptfooFiles, given: Any, place: str) -> Iterator[Tool]:
    match given:
        case None:
            return
        case list(inner) | {"functionDeclarations": inner} | {"function_declarations": inner}:
            for one in as_list(inner):
                yield from _read_tools(source, one, place)
        case (
            {"function": dict(inner)}
            | {"toolSpec": dict(inner)}
            | {"definition": {"schema": dict(inner)}}
        ):
            yield from _read_tools(source, inner, place)
        case {"name": str()} if given.get("type") in (None, "function", "custom"):
            schemas = (
                lookup(given, at) for at in ("parameters", "input_schema", "inputSchema.json")
            )
            tool = {key: given[key] for key in ("name", "description", "strict") if key in given}
            if not isinstance(schema := next(filter(None, schemas), {"type": "object"}), dict):
                raise UnconvertibleError(f"the parameters of `{given['name']}` are no JSON Schema")
            yield tool | {"parameters": _lower_types(schema)}
        case dict():
            name = given.get("type") or next(iter(given), "")
            source.leave(place, f"the provider's own tool `{name}` has no counterpart")
        case _:
            raise UnconvertibleError("`tools` must be a list of tools")


def _lower_types(schema: Any) -> Any:
    """Gemini spells a type OBJECT."""
    if isinstance(schema, list):
        return list(map(_lower_types, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: inner.lower() if key == "type" and isinstance(inner, str) else _lower_types(inner)
        for key, inner in schema.items()
    }


def build_call_schema(tools: list[Tool]) -> dict[str, Any]:
    """What a list of one or more valid calls of these tools fits."""
    calls = []
    for number, tool in enumerate(tools):
        # With an id of its own, a schema's `$ref` still starts at that schema.
        own = {"$id": f"urn:tool:{number}"} if "$ref" in str(tool["parameters"]) else {}
        fields = {"name": {"const": tool["name"]}, "arguments": own | tool["parameters"]}
        calls.append({"properties": fields})
    return {"type": "array", "minItems": 1, "items": {"anyOf": calls}}
