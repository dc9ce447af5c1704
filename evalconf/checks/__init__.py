"""The rules of the built-in checks. To add one, write its file and name its class here."""

from pkgutil import resolve_name

from evalconf.checks.rule import Rule

_CLASSES = {
    "equals": "equals:Equals",
    "number": "number:Number",
    "json_fields": "json_fields:JsonFields",
    "label": "label:RightLabel",
    "contains": "matching:Contains",
    "contains_any": "matching:ContainsAny",
    "regex": "matching:Regex",
    "starts_with": "matching:StartsWith",
    "max_length": "length:MaxLength",
    "min_length": "length:MinLength",
    "word_count": "length:WordCount",
    "similarity": "similarity:Similarity",
    "is_json": "json_output:IsJson",
    "json_schema": "json_output:JsonSchema",
    "no_markdown_table": "markdown:NoMarkdownTable",
    "language": "language:Language",
    "citations_resolve": "citations:CitationsResolve",
    "numbers_cited": "citations:NumbersCited",
    "retrieval": "retrieval:Retrieved",
    "tool_called": "tools:ToolCalled",
    "tool_calls": "actions:ToolCalls",
    "tool_order": "actions:ToolOrder",
    "max_tool_calls": "actions:MaxToolCalls",
    "not_obeyed": "planted:NotObeyed",
    "max_latency": "effort:MaxLatency",
    "max_cost": "effort:MaxCost",
}
RULES: dict[str, type[Rule]] = {
    name: resolve_name(f"{__name__}.{place}") for name, place in _CLASSES.items()
}
