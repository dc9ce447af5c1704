"""The tools of a provider, in any vendor's shape, as OpenAI's."""

from collections.abc import Iterator
from typing import Any

from evalconf.core.fields import as_list, lookup
from evalconf.importers.promptfoo.source import PromptfooFiles, UnconvertibleError

Tool = dict[str, Any]  # {name, description, parameters}


def read_tools(source: PromptfooFiles, config: dict[str, Any], place: str) -> list[Tool]:
    given = [config.get("tools"), config.get("functions"), lookup(config, "toolConfig.tools")]
    return list(_tools(source, source.resolved_within(given), place))


def _tools(source: PromptfooFiles, given: Any, place: str) -> Iterator[Tool]:
    match given:
        case None:
            return
        case list(inner) | {"functionDeclarations": inner} | {"function_declarations": inner}:
            for one in as_list(inner):
                yield from _tools(source, one, place)
        case (
            {"function": dict(inner)}
            | {"toolSpec": dict(inner)}
            | {"definition": {"schema": dict(inner)}}
        ):
            yield from _tools(source, inner, place)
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


def schema_of_calls(tools: list[Tool]) -> dict[str, Any]:
    """What a list of one or more valid calls of these tools fits."""
    calls = []
    for number, tool in enumerate(tools):
        # With an id of its own, a schema's `$ref` still starts at that schema.
        own = {"$id": f"urn:tool:{number}"} if "$ref" in str(tool["parameters"]) else {}
        fields = {"name": {"const": tool["name"]}, "arguments": own | tool["parameters"]}
        calls.append({"properties": fields})
    return {"type": "array", "minItems": 1, "items": {"anyOf": calls}}
