"""promptfoo's HTTP providers, as HTTP targets or, where those cannot do it, as functions."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import orjson

from evalconf.importers.promptfoo.javascript import reply_path
from evalconf.importers.promptfoo.nunjucks import as_jinja, names_in
from evalconf.importers.promptfoo.programs import function_code, literal, prompt_code
from evalconf.importers.promptfoo.prompts import PromptDraft, with_texts
from evalconf.importers.promptfoo.providers import ProviderEntry, headers_of, without_secret
from evalconf.importers.promptfoo.source import (
    ENVIRONMENT,
    PromptfooFiles,
    UnconvertibleError,
    mapping,
    with_variables,
)

_TAKEN = (
    *("url", "method", "headers", "body", "queryParams", "signatureAuth"),
    *("transformResponse", "responseParser", "maxRetries"),
)
_NOT_READ = ("request", "transformRequest", "auth", "tls")
_ONLY_PROMPT = re.compile(r"\{\{\s*prompt\s*(\|\s*tojson\s*)?\}\}")


def spelled_out(entry: ProviderEntry) -> ProviderEntry:
    """`llama` is llama.cpp's server, which completes the prompt as it stands."""
    if str(entry.get("id")).partition(":")[0] != "llama":
        return entry
    sampling = dict(mapping(entry.get("config")))
    url = f"${{LLAMA_BASE_URL:-{sampling.pop('baseUrl', 'http://localhost:8080')}}}/completion"
    body = {"prompt": "{{ prompt }}", "n_predict": 512} | sampling
    config = {"url": url, "method": "POST", "body": body, "transformResponse": "json.content"}
    return {"label": "llama"} | entry | {"id": "http", "config": config}


def is_endpoint(entry: ProviderEntry) -> bool:
    return bool(re.fullmatch(r"https?(:.*)?|\{\{\s*env\..*", str(entry.get("id"))))


class Endpoint:
    def __init__(self, source: PromptfooFiles, entry: ProviderEntry, place: str) -> None:
        self._source, self._place = source, place
        self._config = config = mapping(entry.get("config"))
        for key in config.keys() & _NOT_READ:
            raise UnconvertibleError(f"an HTTP provider with `{key}` needs a Python target")
        self._url = str(config.get("url") or entry["id"])
        self._method = str(config.get("method", "GET")).upper()
        self._output = reply_path(config.get("transformResponse") or config.get("responseParser"))
        body = source.resolved(config.get("body"))
        if isinstance(body, str) and "json" in str(config.get("headers")).lower():
            with suppress(orjson.JSONDecodeError):
                body = orjson.loads(body)
        if not body and "method" not in config:
            raise UnconvertibleError(f"the provider {entry['id']} has neither `body` nor `method`")
        self._body = source.without_keys(place, body)
        self._query = source.without_keys(place, mapping(config.get("queryParams")))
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
        headers = headers_of(source, self._config, self._place)
        settings = {
            "url": with_variables(without_secret(source, url, self._place)),
            "method": self._method if self._method != "POST" else None,
            "headers": {name: with_variables(value) for name, value in headers.items()} or None,
            "body": with_texts(self._body, lambda text: _filled(text, prompt)),
            "output": self._output,
            "retries": self._config.get("maxRetries"),
        }
        return {key: value for key, value in settings.items() if value is not None}

    def code(self, prompt: PromptDraft) -> str:
        """Of a Python target that makes the request."""
        source, place = self._source, self._place
        request = {
            "method": self._method,
            "url": without_secret(source, self._url, place),
            "query": self._query,
            "headers": headers_of(source, self._config, place),
            "body": self._body,
        }
        source.leave(
            place, "no HTTP target can send this, so a Python target does, with no retries"
        )
        lines = [f'values = adapters.context(case)["vars"] | {{"prompt": {prompt_code(prompt)}}}']
        if signing := mapping(self._config.get("signatureAuth")):
            if "privateKeyPath" not in signing:
                raise UnconvertibleError("`signatureAuth` converts only with a `privateKeyPath`")
            signed = signing.get("signatureDataTemplate", "{{signatureTimestamp}}")
            given = f"{signed!r}, {signing.get('signatureAlgorithm', 'SHA256')!r}"
            key = f"PROMPTFOO / {str(signing['privateKeyPath'])!r}"
            lines.append(f"values |= adapters.signature({key}, {given})")
        sent = f"return adapters.send(request, values, {self._output!r})"
        return function_code("def NAME(case)", *lines, f"request = {literal(request)}", sent)


def _filled(text: str, prompt: PromptDraft) -> Any:
    """A text of the body, with the prompt's template where it names `prompt`."""
    text = as_jinja(text)
    if "prompt" not in names_in(text):
        return text
    if _ONLY_PROMPT.fullmatch(text):
        return prompt.messages if prompt.text is None else prompt.text
    if prompt.text is None:
        raise UnconvertibleError("a prompt of messages can fill only a whole value of the body")
    return f"{{% set prompt %}}{prompt.text}{{% endset %}}{text}"
