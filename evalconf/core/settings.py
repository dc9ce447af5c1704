"""The settings of evals.yaml that packages below `project` need: models, chunking and languages."""

import os
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from evalconf.core.errors import suggest
from evalconf.core.fields import as_list, as_text

Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]

Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0)]

_NOT_PARAMS = {
    "api_key": "keys stay out of evals.yaml; name a variable in the model's api_key_env",
    "api_base": "set it on the model, beside params",
    "base_url": "set api_base on the model, beside params",
    "extra_headers": "set headers on the model, beside params",
    "timeout": "set it on the model, beside params",
    "max_retries": "set retries on the model, beside params",
    "num_retries": "set retries on the model, beside params",
    "drop_params": "it removes params silently, which would make the lock untrue",
    "model": "set name on the model",
    "messages": "they come from the prompt",
    "stream": "evalconf reads whole responses",
}

_STEMMERS = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "eo": "esperanto", "es": "spanish", "et": "estonian", "eu": "basque",
    "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish", "hi": "hindi",
    "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian", "lt": "lithuanian",
    "ne": "nepali", "nl": "dutch", "no": "norwegian", "pl": "polish", "pt": "portuguese",
    "ro": "romanian", "ru": "russian", "sr": "serbian", "st": "sesotho", "sv": "swedish",
    "ta": "tamil", "tr": "turkish", "yi": "yiddish",
}  # fmt: skip
_SHARED_STEMMERS = {"nb": "no", "nn": "no", "hr": "sr", "bs": "sr", "ms": "id"}
_CODES = {name: code for code, name in _STEMMERS.items()}

DEFAULT_HOME = ".evalconf"

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


class Section(BaseModel):
    # Deferring builds one validator for the whole file, not one for each class as well.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        """Build without pydantic's plugins: looking for them opens every installed package."""
        if _NO_PLUGINS in os.environ:
            return super().model_rebuild(**options)
        os.environ[_NO_PLUGINS] = "__all__"
        try:
            return super().model_rebuild(**options)
        finally:
            os.environ.pop(_NO_PLUGINS, None)  # users' own models may want them


def on_demand(section: type[Section]) -> GetPydanticSchema:
    """Marks a section that many projects lack. Its validator is built when a project has it."""

    def as_json_schema(_: object, convert: GetJsonSchemaHandler) -> dict[str, Any]:
        section.model_rebuild()
        # Within another schema, it gets its entry in `$defs` like any other section.
        return convert(core_schema.with_default_schema(section.__pydantic_core_schema__))

    return GetPydanticSchema(
        lambda _, __: core_schema.no_info_plain_validator_function(section.model_validate),
        as_json_schema,
    )


def _python_reference(text: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", text):
        raise ValueError(f"'{text}' must look like path/to/file.py:function")
    return text


def _where(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {field: [as_text(one) for one in as_list(wanted)] for field, wanted in value.items()}


PythonReference = Annotated[str, AfterValidator(_python_reference)]

FieldFilter = Annotated[
    dict[str, list[str]], BeforeValidator(_where, json_schema_input_type=dict[str, Any])
]


def request_params(params: dict[str, Any]) -> dict[str, Any]:
    """The params as they are. A ValueError names those that belong elsewhere."""
    if wrong := [key for key in params if key in _NOT_PARAMS]:
        raise ValueError("; ".join(f"'{k}' is no param: {_NOT_PARAMS[k]}" for k in wrong))
    return params


class Price(Section):
    input: float = Field(ge=0, description="US dollars for a million input tokens.")
    output: float = Field(0, ge=0, description="US dollars for a million output tokens.")
    cached_input: float | None = Field(
        None, ge=0, description="For input read from the provider's cache. By default, `input`."
    )
    cache_write: float | None = Field(
        None, ge=0, description="For input written to the provider's cache. By default, `input`."
    )


class Model(Section):
    name: str = Field(min_length=1, description="Any litellm model name.")
    params: dict[str, Any] = Field({}, description="Sent with each request, and pinned.")
    api_base: str | None = Field(None, description="The endpoint. With one, a key is optional.")
    api_key_env: str | None = Field(None, description="The variable that holds the key.")
    headers: dict[str, str] = Field({}, description="Extra HTTP headers.")
    price: Price | None = Field(None, description="Without it, litellm's table; else unknown.")
    retries: int = Field(4, ge=0, description="How often a failed call is tried again.")
    timeout: Seconds = Field(600, description="Seconds for one call.")
    concurrency: int | None = Field(None, ge=1, description="The most calls in flight.")
    requests_per_minute: int | None = Field(None, ge=1, description="A limit on calls.")
    tokens_per_minute: int | None = Field(None, ge=1, description="A limit on tokens.")
    transport: Literal["auto", "litellm"] = Field(
        "auto",
        description="`auto` calls the usual providers directly, and others through litellm.",
    )
    reply_schema: Literal["auto", "json_schema", "llama_cpp", "off"] = Field(
        "auto", description="How a judge's reply is held to its JSON schema."
    )

    @field_validator("params")
    @classmethod
    def _only_request_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        return request_params(params)


class ModelEntry(NamedTuple):
    """An entry of `models`, with its name and where it stands in evals.yaml."""

    name: str
    settings: Model
    place: str


def parse_language(text: str) -> str:
    """Read `de`, `DE`, `de-AT` or `German` as `de`. A code without a stemmer counts too."""
    name = text.strip().lower()
    if name in _CODES:
        return _CODES[name]
    if tag := re.fullmatch(r"([a-z]{2})(?:[-_][a-z0-9]+)*", name):
        return tag[1]
    raise ValueError(f"'{text}' is no two-letter language code{suggest(name, _CODES)}")


def language_name(code: str | None) -> str | None:
    """A language's name, as `German` for `de`. Only those with a stemmer are known by name."""
    return _STEMMERS[code].title() if code in _STEMMERS else None


def stemmers_for(codes: Iterable[str]) -> tuple[str, ...]:
    """The names of the Snowball stemmers for these languages, where they have one."""
    own = (_SHARED_STEMMERS.get(code, code) for code in codes)
    return tuple(sorted({_STEMMERS[code] for code in own if code in _STEMMERS}))


class Chunking(Section):
    by: Literal["paragraph", "section"] = Field(
        "paragraph", description="A chunk is a paragraph, or all the text under one heading."
    )
    max_chars: int = Field(8000, ge=20, description="Longer chunks are cut, between sentences.")
    overlap: int = Field(0, ge=0, description="Characters that a piece repeats after a cut.")

    @model_validator(mode="after")
    def _pieces_move_forward(self) -> Self:
        if self.overlap > self.max_chars // 2:
            raise ValueError("overlap can be at most half of max_chars")
        return self
