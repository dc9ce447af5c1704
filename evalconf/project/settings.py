"""The schema of evals.yaml."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from msgspec.structs import fields
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    create_model,
    field_validator,
    model_validator,
)

from evalconf.checks import RULES
from evalconf.checks.rule import TEXT, validate_part
from evalconf.core import limits
from evalconf.core.chunk import LONGEST_TRIVIAL
from evalconf.core.fields import as_list
from evalconf.core.matching import validate_pattern
from evalconf.core.result import Better, Scale
from evalconf.core.settings import (
    Chunking,
    FieldFilter,
    Model,
    Names,
    PythonReference,
    Seconds,
    Section,
    Share,
    on_demand,
    parse_language,
)
from evalconf.project.targets import TargetSettings

_OPTIONS: dict[str, Any] = {
    option.name: (option.type, option.default) for rule in RULES.values() for option in fields(rule)
}

_SQL_NAME = r"^[A-Za-z_][A-Za-z0-9_]{0,39}$"

Rule = Literal["nothing_breaks", "never_worse", "significant"]

Personal = Literal["email", "phone", "iban", "card", "key"]
DateOrder = Literal["dmy", "mdy"]
PERSONAL: tuple[Personal, ...] = ("email", "phone", "iban", "card", "key")

VERSION = 1
DEFAULT_TIERS = {"smoke": {"judges": "off"}, "regression": {"judges": "advisory"}}

if TYPE_CHECKING:
    CheckType = str
    _Options = Section
else:
    CheckType, _Options = Literal[*RULES], create_model("_Options", __base__=Section, **_OPTIONS)


class CheckSettings(_Options):
    type: CheckType | None = Field(None, description="A built-in check.")
    python: PythonReference | None = Field(None, description="`file.py:function`, your own check.")
    value: Any = Field(None, description="What to check against, as a literal.")
    from_: str | None = Field(None, alias="from", description="The case field with the value.")
    of: Annotated[str, AfterValidator(validate_part)] = Field(
        TEXT, description="What is checked: a path into text, json, retrieved, tool_calls or data."
    )
    pass_at: FiniteFloat | None = Field(None, description="The worst score that passes.")
    range: tuple[FiniteFloat, FiniteFloat] | None = Field(
        (0, 1), description="The bounds of a Python check's score, or null for none."
    )
    better: Better = Field("high", description="Which end of a Python check's score is good.")
    timeout: Seconds = Field(limits.PYTHON_CHECK_SECONDS, description="Seconds for a Python check.")

    @property
    def options(self) -> dict[str, Any]:
        """The options of the check's rule that differ from their defaults."""
        return {k: own for k, (_, usual) in _OPTIONS.items() if (own := getattr(self, k)) != usual}

    @property
    def embedder(self) -> str | None:
        """The model that it calls, if it is the one kind of check that does."""
        return self.options.get("model")

    @property
    def has_value(self) -> bool:
        """Whether a value is given. `value: null` is one, for a rule that can expect null."""
        rule = RULES.get(self.type or "")
        expects_null = rule is not None and None in rule.empty_values and self.from_ is None
        return self.value is not None or (expects_null and "value" in self.model_fields_set)

    @property
    def scale(self) -> Scale:
        """What its scores mean, if it gives any."""
        better = "low" if self.options.get("negate") else self.better
        return Scale(self.range, better, self.pass_at)

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if (self.type is None) == (self.python is None):
            raise ValueError("a check needs either type or python")
        kind, rule = self.type or "a Python check", RULES.get(self.type or "")
        for option in self.options:
            if rule is None or option not in rule.__struct_fields__:
                raise ValueError(f"{kind} takes no {option}")
        given, parse = self.has_value + (self.from_ is not None), rule and rule.parse
        if not parse and given:
            raise ValueError(f"{kind} takes neither value nor from")
        if parse and given != 1:
            raise ValueError(f"{kind} needs either value (a literal) or from (a case's field)")
        if rule and self.value == [] and [] not in rule.empty_values:
            raise ValueError("the value is an empty list, so there is nothing to check")
        if parse and self.value is not None:
            parse(self.value)
        return self

    @model_validator(mode="after")
    def _has_a_usable_scale(self) -> Self:
        if rule := RULES.get(self.type or ""):
            if self.range != (0, 1) or self.better != "high":
                raise ValueError(f"{self.type} takes neither range nor better")
            if self.pass_at is not None and not rule.scores:
                raise ValueError(f"{self.type} gives no score, so it takes no pass_at")
            if self.pass_at is not None and "threshold" in self.model_fields_set:
                raise ValueError("threshold and pass_at say the same, so give only one")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [least, greatest]")
        if self.pass_at is not None and not self.scale.holds(self.pass_at):
            raise ValueError(
                f"pass_at ({self.pass_at:g}) is outside the range {list(self.range or ())}"
            )
        return self


class When(Section):
    output_matches: Annotated[str, AfterValidator(validate_pattern)] | None = Field(
        None, description="A pattern that the output must contain."
    )
    where: FieldFilter = Field({}, description="Values that the case's fields must have.")


class TrustPolicy(Section):
    min_tpr: Share = Field(0.6, description="The least lower end for failures caught.")
    min_tnr: Share = Field(0.8, description="The least lower end for good drafts passed.")
    by: str | None = Field(None, description="The field whose values are trusted one by one.")


class JudgeSettings(Section):
    model: str | None = Field(None, description="A name from `models`.")
    prompt: str | None = Field(None, description="The file with the system message, verbatim.")
    python: PythonReference | None = Field(None, description="`file.py:function`, any classifier.")
    question: str | None = Field(None, description="The yes/no question that labels answer.")
    sees: Names = Field(["retrieved"], description="The fields shown with the output.")
    when: When | None = Field(None, description="Which outputs the judge applies to.")
    require_quote: bool = Field(False, description="A PASS must quote what the judge was shown.")
    drafts: str | None = Field(None, description="The file of drafts to measure the judge on.")
    labels: str | None = Field(None, description="The file of verdicts on those drafts.")
    labellers: Names = Field([], description="Who shares the labelling, by their names in git.")
    trust: TrustPolicy = Field(
        default_factory=TrustPolicy, description="What it takes to be trusted."
    )
    timeout: Seconds = Field(limits.PYTHON_CHECK_SECONDS, description="Seconds for a Python judge.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.model is None) == (self.python is None):
            raise ValueError("a judge needs either model or python")
        if self.model and not self.prompt:
            raise ValueError("a judge with a model needs a prompt")
        if self.python and (self.prompt or self.require_quote):
            raise ValueError("a Python judge takes neither prompt nor require_quote")
        return self


class RetrievalSettings(Section):
    method: Literal["bm25", "dense", "hybrid"] = Field("bm25", description="How chunks are found.")
    model: str | None = Field(None, description="The embedding model: a name from `models`.")
    query_prefix: str = Field("", description="Put before a query that is embedded.")
    chunk_prefix: str = Field("", description="Put before a chunk that is embedded.")
    batch_size: int = Field(64, ge=1, description="How many texts one request embeds.")

    @model_validator(mode="after")
    def _model_where_needed(self) -> Self:
        if self.method != "bm25" and not self.model:
            raise ValueError(f"{self.method} retrieval needs a model to embed with")
        if self.method == "bm25" and self.model:
            raise ValueError("a model is used only with `method: dense` or `method: hybrid`")
        return self


class Postgres(Section):
    url: str = Field(min_length=1, description="The database, usually as ${VARIABLE}.")
    view: str | None = Field(
        None, pattern=_SQL_NAME, description="The view to query. Default: COLLECTION_chunks."
    )
    index: Literal["none", "hnsw"] = Field(
        "none", description="`hnsw` makes the search of vectors fast, but approximate."
    )


class Backend(Section):
    postgres: Postgres | None = Field(None, description="A PostgreSQL database.")
    python: PythonReference | None = Field(None, description="`file.py:Class`, your own backend.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.postgres is None) == (self.python is None):
            raise ValueError("a backend needs either postgres or python")
        return self


class Grounding(Section):
    model: str = Field(description="Drafts an answer from the hits: a name from `models`.")
    prompt: str | None = Field(None, description="The file with that model's system message.")
    judge: str = Field(description="Says whether the answer is grounded: a name from `judges`.")


class GatePolicy(Section):
    max_chunk_change: float = Field(0.5, ge=0, description="How far a chunk count may move.")
    min_source_chunks: int = Field(
        10, ge=1, description="A source with this many chunks is held to max_chunk_change too."
    )
    max_trivial: Share = Field(0.2, description="The largest share of trivial chunks.")
    trivial_below: int = Field(
        20, ge=1, le=LONGEST_TRIVIAL, description="Fewer letters and digits make a chunk trivial."
    )
    tolerance: Share = Field(0.0, description="How far the hit rate, or a check's, may fall.")
    min_hit_rate: Share | None = Field(None, description="The lowest hit rate that may go live.")
    grounding: Grounding | None = Field(None, description="Also judge answers drafted from hits.")
    suites: Names | None = Field(
        None,
        description="Suites whose answers must not get worse. "
        "Default: those whose fixture is from this collection.",
    )
    target: str | None = Field(None, description="The target for those, in place of their own.")
    rule: Rule | None = Field(
        None,
        description="Whether any break blocks, any net loss, or only one beyond chance. "
        "Default: nothing_breaks for suites, and never_worse for the eval set.",
    )
    approval: Literal["auto", "required"] = Field(
        "auto", description="Who lets a snapshot go live."
    )
    untested: Literal["report", "approval"] = Field(
        "report", description="Whether a changed fact that no case checks waits for a person."
    )

    @property
    def suite_rule(self) -> Rule:
        return self.rule or "nothing_breaks"

    @property
    def eval_rule(self) -> Rule:
        return self.rule or "never_worse"

    @model_validator(mode="after")
    def _target_has_suites(self) -> Self:
        if self.target and self.suites == []:
            raise ValueError("a target is used only with `suites`")
        return self


class Collection(Section):
    sources: str = Field(description="The folder of documents.")
    exclude: Names = Field([], description="Patterns of paths under sources to leave out.")
    language: Names = Field([], description="The documents' languages, as ISO 639-1 codes.")
    eval_set: str | None = Field(None, description="The file of questions that the gate asks.")
    top_k: int = Field(5, ge=1, description="How many chunks a search returns.")
    chunking: Chunking = Field(default_factory=Chunking, description="How documents are cut.")
    retrieval: RetrievalSettings = Field(
        default_factory=RetrievalSettings, description="How chunks are found."
    )
    backend: Backend | None = Field(None, description="Where snapshots go live. Default: embedded.")
    gate: GatePolicy = Field(default_factory=GatePolicy, description="What blocks a promotion.")

    @field_validator("language")
    @classmethod
    def _as_sorted_codes(cls, languages: list[str]) -> list[str]:
        return sorted(set(map(parse_language, languages)))


def _kinds(value: Any) -> Any:
    if isinstance(value, bool):
        return list(PERSONAL) if value else []
    return as_list(value)


Redact = Annotated[
    list[Personal], BeforeValidator(_kinds, json_schema_input_type=list[Personal] | Personal | bool)
]


class Traces(Section):
    folder: str = Field("traces", description="Where notes and failure modes are kept.")
    fields: dict[str, str] = Field(
        {}, description="A trace's field, and the column or path that holds it in your files."
    )
    dates: DateOrder | None = Field(None, description="Whether 01/02/2026 is day or month first.")
    redact: Redact = Field(
        list(PERSONAL), description="What gets a stand-in before a trace is stored or judged."
    )
    model: str | None = Field(None, description="The model that proposes failure modes.")
    batch: int = Field(40, ge=1, description="How many notes that model is given at a time.")


def _separators(value: Any) -> Any:
    given = value.values() if isinstance(value, dict) else [value]
    if value is not False and not all(isinstance(one, str) and one for one in given):
        raise ValueError('expected a text in quotes, such as ";", or one for each column')
    return value


Separators = Annotated[str | dict[str, str] | Literal[False] | None, BeforeValidator(_separators)]


class Suite(Section):
    tag: str = Field("v1", pattern=r"^[\w.+-]+$", description="Names this version of the cases.")
    cases: Names = Field(min_length=1, description="Folders, globs or files of cases.")
    root: str | None = Field(None, description="What paths in cases are relative to.")
    files: Names = Field([], description="Fields that hold a path, replaced by its content.")
    fields: dict[str, str] = Field({}, description="Aliases: a new field, and the path it copies.")
    separator: Separators = Field(
        None,
        description="What parts the items of a list in a cell, for all lists or by column. "
        "With `false`, a cell is one text.",
    )
    target: str | None = Field(None, description="The target to run, unless --target names one.")
    fixture: str | None = Field(
        None,
        description="A collection, whose docs the lock freezes, or one version: docs@a91f4c7.",
    )
    checks: Names = Field([], description="The checks of cases that name none.")
    judges: Names = Field([], description="Judges for every case where their `when` holds.")
    cluster: str | None = Field(
        None,
        min_length=1,
        description="A field, or `none`. Cases that share its value are not independent. "
        "Default: `source`, where six of its values are shared.",
    )
    holdout: bool = Field(False, description="Belongs to no tier, and runs only when named.")


class Tier(Section):
    judges: Literal["off", "advisory", "blocking"] = Field("off", description="What judges do.")
    suites: Names | None = Field(None, description="The suites to run. Default: all.")
    where: FieldFilter = Field({}, description="Values that a case's fields must have.")
    repeat: int = Field(1, ge=1, description="How often each case runs.")
    confirm: bool | None = Field(
        None,
        description="A new failure must fail again before it blocks. "
        "Default: where the baseline has several attempts.",
    )


class Config(Section):
    version: Literal[1] = Field(1, description="The format of this file.")
    models: dict[str, Model] = Field({}, description="Models that targets and judges call.")
    targets: dict[str, TargetSettings] = Field({}, description="The things under test.")
    checks: dict[str, CheckSettings] = Field({}, description="Code that grades an output.")
    judges: dict[str, Annotated[JudgeSettings, on_demand(JudgeSettings)]] = Field(
        {}, description="One yes/no question each."
    )
    suites: dict[str, Suite] = Field({}, description="Cases, with their target and graders.")
    tiers: dict[str, Tier] = Field({}, validate_default=True, description="What a run includes.")
    collections: dict[str, Annotated[Collection, on_demand(Collection)]] = Field(
        {}, description="Knowledge bases behind the gate."
    )
    traces: Traces = Field(default_factory=Traces, description="Production traces.")

    @field_validator("tiers", mode="before")
    @classmethod
    def _with_default_tiers(cls, tiers: Any) -> Any:
        if not isinstance(tiers, dict):
            return tiers
        merged = {**DEFAULT_TIERS, **tiers}
        for name, defaults in DEFAULT_TIERS.items():
            if isinstance(merged[name], dict):
                merged[name] = {**defaults, **merged[name]}
        return merged

    @property
    def citation_patterns(self) -> list[str]:
        return [own for check in self.checks.values() if (own := check.options.get("citation"))]


@cache
def json_schema() -> dict[str, Any]:
    """The schema of evals.yaml, for editors. Rules between keys are checked on loading."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **Config.model_json_schema(), "title": "evals.yaml"}
