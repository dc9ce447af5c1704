"""promptfoo's providers as models and, with each prompt, as targets, with the Python they need."""

import builtins
import keyword
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pprint import pformat
from textwrap import dedent, indent
from typing import Any, NamedTuple
from urllib.parse import urlencode

import orjson

from evalconf.core.fields import as_list, lookup
from evalconf.core.files import read_text
from evalconf.core.secrets import is_secret_name, safe_message
from evalconf.core.settings import Model
from evalconf.core.yaml_files import dump_yaml
from evalconf.project.targets import TargetSettings

from .cases import PromptDraft, map_texts
from .source import (
    ENVIRONMENT,
    FOLDER,
    PromptfooFiles,
    UnconvertibleError,
    as_jinja,
    as_mapping,
    choose_unique_name,
    find_reply_path,
    is_reference,
    names_in,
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


_TAKEN_FIELDS = ("id", "label", "config", "prompts", "transform")

_TAKEN = (
    "url",
    "method",
    "headers",
    "body",
    "queryParams",
    "signatureAuth",
    "transformResponse",
    "responseParser",
    "maxRetries",
)
_NOT_READ = ("request", "transformRequest", "auth", "tls")
_ONLY_PROMPT = re.compile(r"\{\{\s*prompt\s*(\|\s*tojson\s*)?\}\}")

_PYTHON_FILE = re.compile(r"(?:file://|python:)?(.+\.py)(?::([\w.]+))?")
_ONLY_IN_PROMPTFOO = re.compile(
    r"""context(?:\[|\.get\()\s*['"](prompt|provider|providerResponse|logProbs|trace)['"]"""
)
_TAKEN_NAMES = {"json", "math", "adapters", "Path", "PROMPTFOO", *dir(builtins)}
_HEAD = '''\
"""The {name} that came from promptfoo. They are yours to change."""

import json
import math
from pathlib import Path

import promptfoo_adapters as adapters

PROMPTFOO = (Path(__file__).resolve().parent / {way_back!r}).resolve()  # its project's folder
'''


def read_providers(source: PromptfooFiles, providers: Any) -> list[ProviderEntry]:
    """Each provider, from any of the ways to write one."""
    found: list[ProviderEntry] = []
    for one in as_list(providers):
        if is_reference(one) and one.endswith((".yaml", ".yml", ".json")):
            found += read_providers(source, source.resolve_reference(one))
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
        return self._register(
            validate_section(Model, self._convert_model(entry, place, embeds=embeds)), name
        )

    def for_judging(self, name: str) -> str:
        """A target's model, without the params that would bend a judge's reply."""
        model = dict(self.settings[name])
        params = {k: v for k, v in model.pop("params", {}).items() if k not in _SHAPE_A_REPLY}
        return self._register(model | ({"params": params} if params else {}), "")

    def _register(self, model: dict[str, Any], name: str) -> str:
        if not name and (same := [key for key, one in self.settings.items() if one == model]):
            return same[0]
        name = choose_unique_name(name or model["name"].rpartition("/")[2], self.settings)
        self.settings[name] = model
        return name

    def _convert_model(self, entry: ProviderEntry, place: str, *, embeds: bool) -> dict[str, Any]:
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
    given = source.resolve_reference(config.get("instructions") or config.get("systemInstruction"))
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


class Outputs(NamedTuple):
    """What the targets give, on which the meaning of an assertion depends."""

    transform: Any  # the one that all providers share
    tools: list[list[Tool]]  # of each model
    are_parsed: list[bool]  # whether promptfoo hands its output on as an object
    report_calls: bool
    calls_tools: bool  # whether promptfoo's output may be, or hold, tool calls
    prompt: PromptDraft | None  # where all are given the same


class Targets:
    """Gathers the new project's `targets` section, and the files that it names."""

    def __init__(
        self, source: PromptfooFiles, models: Models, providers: list[ProviderEntry]
    ) -> None:
        self.settings: dict[str, Any] = {}
        self.variables: set[str] = set()  # that their own templates need
        self._source, self._models = source, models
        self._providers = list(map(_expand_shorthand, providers))
        self._module, self._files = Module(source, "targets"), dict[str, str]()
        transforms = {str(entry.get("transform") or "") for entry in providers}
        shared = transforms.pop() if len(transforms) == 1 else None
        self.outputs = Outputs(
            shared or None, [], [], report_calls=True, calls_tools=False, prompt=None
        )

    @property
    def files(self) -> dict[str, str]:
        return self._files | self._module.files

    def add_all(self, prompts: dict[str, PromptDraft]) -> None:
        if len(prompts) == 1 and not (only := next(iter(prompts.values()))).history:
            self.outputs = self.outputs._replace(prompt=only)
        for at, entry in enumerate(self._providers):
            place, allowed = f"providers[{at}]", as_list(entry.get("prompts"))
            self._source.leave_unknown(place, entry, _TAKEN_FIELDS)
            own = {
                label: prompt
                for label, prompt in prompts.items()
                if not allowed
                or {prompt.label, prompt.label.partition(":")[0]} & set(map(str, allowed))
            }
            try:
                if entry.get("transform") and not self.outputs.transform:
                    raise UnconvertibleError("its `transform` is not that of the other providers")
                self._add(entry, place, own, named=len(prompts) > 1)
            except UnconvertibleError as cause:
                self._source.leave(place, cause)

    def _add(
        self, entry: ProviderEntry, place: str, prompts: dict[str, PromptDraft], *, named: bool
    ) -> None:
        is_model = not (_is_endpoint(entry) or _is_program(entry))
        owner = str(entry.get("label") or ("" if is_model else _short_name(str(entry["id"]))))
        if is_model:
            tools = read_tools(self._source, as_mapping(entry.get("config")), place)
            owner = self._models.add(entry, place, owner)
            self._note_model(entry, owner, tools)
        for label, prompt in prompts.items():
            name = choose_unique_name(f"{owner}-{label}" if named else owner, self.settings)
            if ":live:" in str(entry["id"]) and len(prompt.messages) > 1:
                raise UnconvertibleError("it answers each message in turn; give a target a `user`")
            if is_model:
                target = {"model": owner} | self._convert_prompt(entry, name, label, prompt)
                target |= {"tools": tools} if tools else {}
            elif prompt.history:
                raise UnconvertibleError("only a model can take a prompt that builds its messages")
            else:
                target = self._convert_other(entry, place, name, prompt)
            self.settings[name] = validate_section(TargetSettings, target)

    def _note_model(self, entry: ProviderEntry, name: str, tools: list[Tool]) -> None:
        self.outputs.tools.append(tools)
        form = lookup(self._models.settings[name], "params.response_format.type")
        self.outputs.are_parsed.append(form == "json_schema")
        if tools or ":live:" in str(entry["id"]):
            self.outputs = self.outputs._replace(calls_tools=True)

    def _convert_other(
        self, entry: ProviderEntry, place: str, name: str, prompt: PromptDraft
    ) -> dict[str, Any]:
        target: dict[str, Any]
        if not _is_endpoint(entry):
            code, reports_calls = _write_provider_code(self._source, entry, place, prompt)
            target = {"python": self._module.add(name, code)}
        else:
            endpoint, reports_calls = Endpoint(self._source, entry, place), False
            if endpoint.is_plain:
                target = {"http": endpoint.settings(prompt)}
                map_texts(target["http"]["body"], lambda one: self.variables.update(names_in(one)))
            else:
                target = {"python": self._module.add(name, endpoint.code(prompt))}
        self.outputs.are_parsed.append(False)
        self.outputs = self.outputs._replace(report_calls=self.outputs.report_calls & reports_calls)
        return target

    def _convert_prompt(
        self, entry: ProviderEntry, target: str, label: str, prompt: PromptDraft
    ) -> dict[str, Any]:
        if system := system_message(self._source, as_mapping(entry.get("config"))):
            self.variables |= names_in(system := as_jinja(system))
            messages = [{"role": "system", "content": system}, *prompt.messages]
            label, prompt = target, prompt._replace(messages=messages)
        name = f"{FOLDER}/prompts/{label}.{'yaml' if prompt.text is None else 'j2'}"
        self._files[name] = (
            dump_yaml(prompt.messages) if prompt.text is None else f"{prompt.text}\n"
        )
        return {"prompt": name} | ({"history": prompt.history} if prompt.history else {})


def _short_name(provider_id: str) -> str:
    if _is_endpoint({"id": provider_id}) or provider_id.startswith("exec:"):
        return "exec" if provider_id.startswith("exec:") else "http"
    return provider_id.rpartition("/")[2].removeprefix("python:").replace(".py", "")


def _expand_shorthand(entry: ProviderEntry) -> ProviderEntry:
    """`llama` is llama.cpp's server, which completes the prompt as it stands."""
    if str(entry.get("id")).partition(":")[0] != "llama":
        return entry
    sampling = dict(as_mapping(entry.get("config")))
    url = f"${{LLAMA_BASE_URL:-{sampling.pop('baseUrl', 'http://localhost:8080')}}}/completion"
    body = {"prompt": "{{ prompt }}", "n_predict": 512} | sampling
    config = {"url": url, "method": "POST", "body": body, "transformResponse": "json.content"}
    return {"label": "llama"} | entry | {"id": "http", "config": config}


def _is_endpoint(entry: ProviderEntry) -> bool:
    return bool(re.fullmatch(r"https?(:.*)?|\{\{\s*env\..*", str(entry.get("id"))))


class Endpoint:
    """One of promptfoo's HTTP providers."""

    def __init__(self, source: PromptfooFiles, entry: ProviderEntry, place: str) -> None:
        self._source, self._place = source, place
        self._config = config = as_mapping(entry.get("config"))
        for key in config.keys() & _NOT_READ:
            raise UnconvertibleError(f"an HTTP provider with `{key}` needs a Python target")
        self._url = str(config.get("url") or entry["id"])
        self._method = str(config.get("method", "GET")).upper()
        self._output = find_reply_path(
            config.get("transformResponse") or config.get("responseParser")
        )
        body = source.resolve_reference(config.get("body"))
        if isinstance(body, str) and "json" in str(config.get("headers")).lower():
            with suppress(orjson.JSONDecodeError):
                body = orjson.loads(body)
        if not body and "method" not in config:
            raise UnconvertibleError(f"the provider {entry['id']} has neither `body` nor `method`")
        self._body = source.without_keys(place, body)
        self._query = source.without_keys(place, as_mapping(config.get("queryParams")))
        source.leave_unknown(f"{place}.config", config, _TAKEN)

    @property
    def is_plain(self) -> bool:
        """Whether an HTTP target can do it: JSON, to one address with the same headers."""
        fixed = ENVIRONMENT.sub("", str([self._url, self._query, self._config.get("headers")]))
        sends_json = self._method in ("POST", "PUT") and isinstance(self._body, dict | list)
        return sends_json and "{{" not in fixed and not ENVIRONMENT.search(str(self._body))

    def settings(self, prompt: PromptDraft) -> dict[str, Any]:
        source, url = self._source, self._url
        if query := {name: with_variables(value) for name, value in self._query.items()}:
            url += ("&" if "?" in url else "?") + urlencode(query, safe="${}")
        headers = convert_headers(source, self._config, self._place)
        settings = {
            "url": with_variables(without_secret(source, url, self._place)),
            "method": self._method if self._method != "POST" else None,
            "headers": {name: with_variables(value) for name, value in headers.items()} or None,
            "body": map_texts(self._body, lambda text: _fill_text(text, prompt)),
            "output": self._output,
            "retries": self._config.get("maxRetries"),
        }
        return {key: value for key, value in settings.items() if value is not None}

    def code(self, prompt: PromptDraft) -> str:
        """The code of a Python target that makes the request."""
        source, place = self._source, self._place
        request = {
            "method": self._method,
            "url": without_secret(source, self._url, place),
            "query": self._query,
            "headers": convert_headers(source, self._config, place),
            "body": self._body,
        }
        source.leave(
            place, "no HTTP target can send this, so a Python target does, with no retries"
        )
        lines = [f'values = adapters.context(case)["vars"] | {{"prompt": {_prompt_code(prompt)}}}']
        if signing := as_mapping(self._config.get("signatureAuth")):
            if "privateKeyPath" not in signing:
                raise UnconvertibleError("`signatureAuth` converts only with a `privateKeyPath`")
            signed = signing.get("signatureDataTemplate", "{{signatureTimestamp}}")
            given = f"{signed!r}, {signing.get('signatureAlgorithm', 'SHA256')!r}"
            key = f"PROMPTFOO / {str(signing['privateKeyPath'])!r}"
            lines.append(f"values |= adapters.signature({key}, {given})")
        sent = f"return adapters.send(request, values, {self._output!r})"
        return _function_code("def NAME(case)", *lines, f"request = {as_python(request)}", sent)


def _fill_text(text: str, prompt: PromptDraft) -> Any:
    """A text of the body, with the prompt's template where it names `prompt`."""
    text = as_jinja(text)
    if "prompt" not in names_in(text):
        return text
    if _ONLY_PROMPT.fullmatch(text):
        return prompt.messages if prompt.text is None else prompt.text
    if prompt.text is None:
        raise UnconvertibleError("a prompt of messages can fill only a whole value of the body")
    return f"{{% set prompt %}}{prompt.text}{{% endset %}}{text}"


class Module:
    """A Python file of the new project."""

    def __init__(self, source: PromptfooFiles, name: str) -> None:
        self._path = f"{FOLDER}/{name}.py"
        self._head = _HEAD.format(name=name, way_back=source.way_back.as_posix())
        self._functions: dict[str, str] = {}

    def add(self, name: str, code: str) -> str:
        """Add a function, which `code` calls NAME, and return the reference to it."""
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        word = word if word.isidentifier() else f"_{word}"
        while word in self._functions or word in _TAKEN_NAMES or keyword.iskeyword(word):
            word += "_"
        self._functions[word] = code.replace("NAME", word, 1)
        return f"{self._path}:{word}"

    @property
    def files(self) -> dict[str, str]:
        if not self._functions:
            return {}
        return {
            self._path: "\n\n".join([self._head, *self._functions.values()]),
            f"{FOLDER}/promptfoo_adapters.py": files(__package__)
            .joinpath("adapters.py")
            .read_text("utf-8"),
        }


def _is_program(entry: ProviderEntry) -> bool:
    name = str(entry.get("id"))
    return name == "echo" or name.startswith("exec:") or bool(_PYTHON_FILE.fullmatch(name))


def _write_provider_code(
    source: PromptfooFiles, entry: ProviderEntry, place: str, prompt: PromptDraft
) -> tuple[str, bool]:
    """A target's function, and whether it seems to report its tool calls."""
    name, config = str(entry["id"]), as_mapping(entry.get("config"))
    lines = [f"prompt = {_prompt_code(prompt)}"]
    if name == "echo":
        return _function_code("def NAME(case)", *lines, "return prompt"), False
    if "pythonExecutable" in config:
        source.leave(place, "`pythonExecutable` has no counterpart: evalconf's Python runs it")
    config = source.without_keys(place, source.resolved_within(config))
    if "{{" in str(config):
        source.leave(place, "templates in a program's `config` are passed on as they are written")
    lines.append(f"options = {as_python({'id': name, 'config': config})}")
    given = "prompt, options, adapters.context(case)"
    if name.startswith("exec:"):
        try:
            command = shlex.split(name.removeprefix("exec:").replace("\\", "\\\\"))
        except ValueError as error:
            raise UnconvertibleError(f"the command cannot be read: {error}") from None
        run = f"return adapters.execute({command!r}, PROMPTFOO, {given})"
        return _function_code("def NAME(case)", *lines, run), False
    loaded, function, text = _write_loading_code(source, name, "call_api")
    is_async = bool(re.search(rf"\basync\s+def\s+{function.rpartition('.')[2]}\b", text))
    called = f"await call({given})" if is_async else f"call({given})"
    lines += [f"call = {loaded}", f"return adapters.reply({called})"]
    code = _function_code("async def NAME(case)" if is_async else "def NAME(case)", *lines)
    return code, bool(re.search(r"""['"](tool_calls|toolCalls)['"]\s*[:\]]""", text))


def write_assertion_code(
    source: PromptfooFiles,
    value: str,
    config: Any,
    threshold: float | None,
    prompt: PromptDraft | None,
) -> str:
    """The code of a check that calls one of promptfoo's Python assertions."""
    if is_reference(value) or re.fullmatch(r"\S+\.py(:[\w.]+)?", value):
        loaded, _, text = _write_loading_code(source, value, "get_assert")
        first = f"assertion = {loaded}"
    else:
        text = dedent(value) if "\n" in value else f"return {value}"
        first = _function_code("def assertion(output, context)", text.rstrip())
    own = f", config={as_python(config)}" if config else ""
    for used in set(_ONLY_IN_PROMPTFOO.findall(text)):
        if used != "prompt" or prompt is None:
            raise UnconvertibleError(
                f"it reads `{used}` of its context, which a check is not given"
            )
        own += f", prompt={_prompt_code(prompt)}"
    called = f"returned = assertion(adapters.seen(output, case), adapters.context(case{own}))"
    arguments = f"returned, {threshold!r}" if threshold else "returned"
    code = check_code(first, called, f"return adapters.verdict({arguments})")
    try:
        compile(code, "the assertion", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UnconvertibleError(f"it is not valid Python: {error.args[0]}") from None
    return code


def check_code(*lines: str) -> str:
    """The source of a Python check with these lines, and NAME in place of its name."""
    return _function_code("def NAME(output, case)", *lines)


def _write_loading_code(source: PromptfooFiles, reference: str, usual: str) -> tuple[str, str, str]:
    """The code that loads a function, its name, and the text of its file."""
    if not (named := _PYTHON_FILE.fullmatch(reference)):
        raise UnconvertibleError(f"{reference} is no Python file")
    file, function = named[1], named[2] or usual
    if not (source.folder / file).is_file():
        raise UnconvertibleError(f"there is no file {file}")
    loaded = f"adapters.load(PROMPTFOO / {file!r}, {function!r})"
    return loaded, function, read_text(source.folder / file)


def _prompt_code(prompt: PromptDraft) -> str:
    template = prompt.messages if prompt.text is None else prompt.text
    return f"adapters.prompt({as_python(template)}, case)"


def _function_code(signature: str, *lines: str) -> str:
    return f"{signature}:\n" + indent("\n".join(lines), "    ") + "\n"


def as_python(value: Any) -> str:
    return repr(value) if isinstance(value, str) else pformat(value, width=88, sort_dicts=False)
