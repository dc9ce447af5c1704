"""Each provider with each of its prompts, as a target."""

from typing import Any, NamedTuple

from evalconf.config.targets import TargetSettings
from evalconf.core.fields import as_list, lookup
from evalconf.formats.yamlfile import dump_yaml
from evalconf.importers.promptfoo.endpoints import Endpoint, is_endpoint, spelled_out
from evalconf.importers.promptfoo.nunjucks import as_jinja, names_in
from evalconf.importers.promptfoo.programs import Module, is_program, provider_code
from evalconf.importers.promptfoo.prompts import PromptDraft, with_texts
from evalconf.importers.promptfoo.providers import Models, ProviderEntry, system_message
from evalconf.importers.promptfoo.source import (
    FOLDER,
    PromptfooFiles,
    UnconvertibleError,
    mapping,
    unique_name,
    valid,
)
from evalconf.importers.promptfoo.tools import Tool, read_tools

_TAKEN = ("id", "label", "config", "prompts", "transform")


class Outputs(NamedTuple):
    """What the targets give, on which the meaning of an assertion depends."""

    transform: Any  # the one that all providers share
    tools: list[list[Tool]]  # of each model
    are_parsed: list[bool]  # whether promptfoo hands its output on as an object
    report_calls: bool
    calls_tools: bool  # whether promptfoo's output may be, or hold, tool calls
    prompt: PromptDraft | None  # where all are given the same


class Targets:
    def __init__(
        self, source: PromptfooFiles, models: Models, providers: list[ProviderEntry]
    ) -> None:
        self.settings: dict[str, Any] = {}
        self.variables: set[str] = set()  # that their own templates need
        self._source, self._models = source, models
        self._providers = list(map(spelled_out, providers))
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
            self._source.leave_unknown(place, entry, _TAKEN)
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
        is_model = not (is_endpoint(entry) or is_program(entry))
        owner = str(entry.get("label") or ("" if is_model else _short_name(str(entry["id"]))))
        if is_model:
            tools = read_tools(self._source, mapping(entry.get("config")), place)
            owner = self._models.add(entry, place, owner)
            self._note_model(entry, owner, tools)
        for label, prompt in prompts.items():
            name = unique_name(f"{owner}-{label}" if named else owner, self.settings)
            if ":live:" in str(entry["id"]) and len(prompt.messages) > 1:
                raise UnconvertibleError("it answers each message in turn; give a target a `user`")
            if is_model:
                target = {"model": owner} | self._prompt(entry, name, label, prompt)
                target |= {"tools": tools} if tools else {}
            elif prompt.history:
                raise UnconvertibleError("only a model can take a prompt that builds its messages")
            else:
                target = self._other(entry, place, name, prompt)
            self.settings[name] = valid(TargetSettings, target)

    def _note_model(self, entry: ProviderEntry, name: str, tools: list[Tool]) -> None:
        self.outputs.tools.append(tools)
        form = lookup(self._models.settings[name], "params.response_format.type")
        self.outputs.are_parsed.append(form == "json_schema")
        if tools or ":live:" in str(entry["id"]):
            self.outputs = self.outputs._replace(calls_tools=True)

    def _other(
        self, entry: ProviderEntry, place: str, name: str, prompt: PromptDraft
    ) -> dict[str, Any]:
        target: dict[str, Any]
        if not is_endpoint(entry):
            code, reports_calls = provider_code(self._source, entry, place, prompt)
            target = {"python": self._module.add(name, code)}
        else:
            endpoint, reports_calls = Endpoint(self._source, entry, place), False
            if endpoint.is_plain:
                target = {"http": endpoint.settings(prompt)}
                with_texts(target["http"]["body"], lambda one: self.variables.update(names_in(one)))
            else:
                target = {"python": self._module.add(name, endpoint.code(prompt))}
        self.outputs.are_parsed.append(False)
        self.outputs = self.outputs._replace(report_calls=self.outputs.report_calls & reports_calls)
        return target

    def _prompt(
        self, entry: ProviderEntry, target: str, label: str, prompt: PromptDraft
    ) -> dict[str, Any]:
        if system := system_message(self._source, mapping(entry.get("config"))):
            self.variables |= names_in(system := as_jinja(system))
            messages = [{"role": "system", "content": system}, *prompt.messages]
            label, prompt = target, prompt._replace(messages=messages)
        name = f"{FOLDER}/prompts/{label}.{'yaml' if prompt.text is None else 'j2'}"
        self._files[name] = (
            dump_yaml(prompt.messages) if prompt.text is None else f"{prompt.text}\n"
        )
        return {"prompt": name} | ({"history": prompt.history} if prompt.history else {})


def _short_name(provider_id: str) -> str:
    if is_endpoint({"id": provider_id}) or provider_id.startswith("exec:"):
        return "exec" if provider_id.startswith("exec:") else "http"
    return provider_id.rpartition("/")[2].removeprefix("python:").replace(".py", "")
