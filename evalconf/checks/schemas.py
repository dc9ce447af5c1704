"""Reading users' JSON Schemas, and holding values against them.

Import it where it is used: jsonschema takes a fifth of a short run's time to load.
"""

from collections.abc import Callable, Container, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list
from evalconf.core.matching import search_pattern
from evalconf.core.text import excerpt, visible

_ON_PROPERTIES = ("additionalProperties", "unevaluatedProperties")
# Where providers keep the schema of a reply or of a tool's arguments.
_WRAPPERS = (
    "response_format", "format", "json_schema", "schema", "function", "parameters", "input_schema",
    "inputSchema",
)  # fmt: skip
_WRAPPER_TYPES = (None, "json_schema", "function")
_HOLD_A_SCHEMA = ("items", "additionalProperties", "unevaluatedProperties", "propertyNames")
_HOLD_SCHEMAS = ("properties", "patternProperties", "allOf", "prefixItems")
Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]


def read_schema(value: Any) -> dict[str, Any]:
    """Take a schema out of any provider's wrapper, or raise ValueError if it is unusable."""
    if not isinstance(value, dict):
        raise ValueError("the value must be a JSON Schema, written as a mapping")
    inner = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), dict)), None)
    if inner is not None and value.get("type") in _WRAPPER_TYPES and "properties" not in value:
        return read_schema(inner)
    try:
        validators.validator_for(value).check_schema(value)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}") from None
    if not constrains(value):
        raise ValueError(
            "the schema constrains nothing, so any JSON would pass: give it a `type`, and put "
            "its fields under `properties`"
        )
    return value


def constrains(schema: dict[str, Any]) -> bool:
    """Whether a schema has a keyword that some JSON would fail."""
    return _constrains(schema, validators.validator_for(schema).VALIDATORS)


def _constrains(schema: Any, keywords: Container[str]) -> bool:
    if not isinstance(schema, dict):
        return schema is not True
    for key, part in schema.items():
        if key in _HOLD_SCHEMAS:
            inner = part.values() if isinstance(part, dict) else as_list(part)
            if any(_constrains(one, keywords) for one in inner):
                return True
        elif key in _HOLD_A_SCHEMA:
            if _constrains(part, keywords):
                return True
        elif key in keywords and (key, part) not in (("required", []), ("uniqueItems", False)):
            return True
    return False


def describe_misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """Say where and why a value does not fit a schema. None if it fits."""
    try:
        error = exceptions.best_match(_errors_in(value, schema))
    except Unresolvable as unresolved:
        raise UndecidedError(f"the schema's $ref cannot be resolved: {unresolved}") from None
    if error is None:
        return None
    return f"at {error.json_path}: {excerpt(visible(error.message), 200)}"


def _errors_in(value: Any, schema: dict[str, Any]) -> Iterator[ValidationError]:
    """Validate a value, with no download and with a time limit on each pattern."""
    # With `$schema`, a `$ref` to the root would go back to the library's own patterns.
    rest = {key: part for key, part in schema.items() if key != "$schema"}
    # With an empty registry, a `$ref` to an address is an error rather than a download.
    validator = _limit_keyword(validators.validator_for(schema))(
        rest, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
    )
    yield from validator.iter_errors(value)


@cache
def _limit_keyword(stock: Any) -> Any:
    own = {
        name: _wrap_keyword(stock.VALIDATORS[name])
        for name in _ON_PROPERTIES
        if name in stock.VALIDATORS
    }
    own |= {"pattern": _pattern, "patternProperties": _pattern_properties, "multipleOf": _multiple}
    return validators.extend(stock, own)  # type: ignore[no-untyped-call]


def _multiple(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In decimal, since no float is exactly 19.99."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not search_pattern(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, parts: Any, value: Any, schema: Any
) -> Iterator[ValidationError]:
    for pattern, part in parts.items():
        for key in value if isinstance(value, dict) else ():
            if search_pattern(pattern, key):
                yield from validator.descend(value[key], part, path=key, schema_path=pattern)


def _wrap_keyword(stock: Keyword) -> Keyword:
    """The keyword, told by name which properties the patterns match, so that it tries none."""

    def keyword(validator: Any, part: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, dict) and "patternProperties" in schema:
            schema = dict(schema)
            patterns = schema.pop("patternProperties")
            matched = {
                key: True for key in value if any(search_pattern(one, key) for one in patterns)
            }
            schema["properties"] = matched | schema.get("properties", {})
        return stock(validator, part, value, schema)

    return keyword
