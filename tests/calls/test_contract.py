"""A direct call and one through litellm send the same request, and read a reply alike."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from evalconf.calls.chat import ChatModel
from evalconf.calls.errors import StopError
from evalconf.calls.providers import PROVIDERS, resolve_address
from evalconf.calls.replies import build_assistant_message
from evalconf.calls.transports import build_url
from evalconf.core.errors import UndecidedError
from evalconf.project.loading import load_project
from evalconf.runs.graders.judge import SCHEMA
from support.model_server import SIGNATURE, Reply, completion

KEY = "sk-test-0123456789abcdef"
OPENAI, CLAUDE, GEMINI = (
    "openai/gpt-5.4-mini",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-3.5-flash",
)
MAIN = [OPENAI, CLAUDE, GEMINI, "openrouter/openai/gpt-4o", "deepseek/deepseek-v4-pro"]
OTHERS = [
    *("openai/gpt-4o", "gpt-4o", "gemini/gemini-2.5-flash", "groq/openai/gpt-oss-120b"),
    *("cerebras/gpt-oss-120b", "xai/grok-3-mini"),
    *("together_ai/openai/gpt-oss-120b", "hosted_vllm/m", "lm_studio/m"),
]
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüße"}]
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [{"name": "refund", "description": "Pays back.", "parameters": ORDER}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "anthropic-beta")


@pytest.fixture
def configure(workspace):
    def write(**model):
        path = workspace.write("evals.yaml", json.dumps({"models": {"m": model}}))
        return load_project(path)

    return write


@pytest.fixture
def both(configure, server, monkeypatch):
    """Asks each way, with no api_base, and gives the request and result on which they agree."""
    for provider in PROVIDERS.values():
        monkeypatch.setenv(provider.url_variables[0], f"{server.origin}")
        monkeypatch.setenv(provider.key_variables[0], KEY)

    async def ask(name, transport, messages, params, extras):
        project = configure(name=name, transport=transport, params=params, retries=0)
        model = ChatModel(project.model("m"), 1)
        try:
            result = replace(await model.call(model.requests(**extras).make(messages)), latency=0)
        except (UndecidedError, StopError) as error:
            result = error
        finally:
            await model.close()
        call = server.calls.pop()
        assert ("aiohttp" in call.headers["user-agent"]) == (transport == "auto")
        return call, result

    def compare(name, messages=HELLO, params=None, reply="ok", **extras):
        server.script(reply)
        (direct, result), (gateway, other) = (
            asyncio.run(ask(name, way, messages, params or {}, extras))
            for way in ("auto", "litellm")
        )
        for mine, theirs in zip(what_matters(direct), what_matters(gateway), strict=True):
            assert mine == theirs
        if isinstance(result, Exception):
            assert type(result) is type(other)
        else:
            assert replace(result, echo=None) == replace(other, echo=None)
            assert (result.echo is None) == (other.echo is None)
        return direct.body, result, other

    return compare


def what_matters(call):
    # OpenRouter reports usage whether or not it is asked to.
    body = {name: value for name, value in call.body.items() if name not in ("usage", "stream")}
    headers = {name: call.headers.get(name) for name in HEADERS}
    if "output_format" in body:  # litellm still uses the field that Anthropic has deprecated
        body["output_config"], headers["anthropic-beta"] = (
            {"format": body.pop("output_format")},
            None,
        )
    return call.path.removeprefix("/v1"), headers, body


@pytest.mark.parametrize("name", MAIN + OTHERS)
def test_a_plain_request(both, name):
    body, response, _ = both(name, params={"temperature": 0, "max_tokens": 50})
    assert "Grüße" in str(body)
    assert (response.text, response.tokens_in, response.tokens_out) == ("ok", 100, 20)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("openai/gpt-4o", {"seed": 1, "stop": ["x"], "top_p": 0.5, "extra_body": {"own": 1}}),
        ("deepseek/deepseek-v4-pro", {"max_completion_tokens": 9}),
        ("openrouter/a/b", {"provider": {"order": ["x"]}, "reasoning": {"effort": "low"}}),
        ("deepseek/deepseek-v4-pro", {"thinking": {"type": "disabled"}}),
        (CLAUDE, {}),
        (CLAUDE, {"stop": "x", "top_k": 3, "max_completion_tokens": 9}),
        (CLAUDE, {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        (GEMINI, {"stop": "x", "top_k": 3, "seed": 1, "response_format": {"type": "json_object"}}),
        *(
            (name, {"reasoning_effort": effort})
            for name in (OPENAI, CLAUDE, "anthropic/claude-sonnet-5", GEMINI, OTHERS[2], OTHERS[3])
            for effort in ("low", "medium", "high")
        ),
    ],
)
def test_params(both, name, params):
    assert both(name, params=params)[1].text == "ok"


@pytest.mark.parametrize("name", [OPENAI, CLAUDE, GEMINI, MAIN[4]])
def test_a_judges_schema(both, name):
    body = both(name, schema=SCHEMA)[0]
    assert ("json_object" if "deepseek" in name else "verdict") in str(body)


@pytest.mark.parametrize("name", MAIN[:4])
def test_an_image(both, name):
    messages = [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, IMAGE]}]
    assert "AAAA" in str(both(name, messages)[0])


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "refund"}}]
)
@pytest.mark.parametrize("name", [*MAIN, "gemini/gemini-2.5-flash"])
def test_a_tool_loop_echoes_what_the_provider_signed(both, name, choice):
    asking = Reply("One moment.", tool=("refund", {"order": 7}), thinking="They want it back.")
    _, *responses = both(name, params={"tool_choice": choice}, reply=asking, tools=TOOLS)
    for response in responses:
        turn = build_assistant_message(response, 2)
        call_id = turn["tool_calls"][0]["id"]
        result = {"role": "tool", "tool_call_id": call_id, "content": '{"paid": 45}'}
        turns = [*HELLO, turn, result]
        # litellm builds a turn of Gemini's anew, where a direct call sends it back as it came.
        if name.startswith("gemini"):
            turn.pop("own_turn", None)
        body = both(name, turns, tools=TOOLS)[0]
        assert "paid" in str(body)
        assert (SIGNATURE if name.startswith(("anth", "gem")) else "want it back") in str(body)


@pytest.mark.parametrize("name", [CLAUDE, GEMINI])
def test_calls_that_the_provider_did_not_make(both, name):
    function = {"name": "refund", "arguments": '{"order": 7}'}
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in range(2)]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "done"} for call in calls]
    turns = [*HELLO, {"role": "assistant", "content": None, "tool_calls": calls}, *results]
    assert str(both(name, [*turns, HELLO[1]], tools=TOOLS)[0]).count("done") == 2


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("ok, and", truncated=True), "truncated=True"),
        (Reply("ok", thinking="Hm."), "reasoning='Hm.'"),
        (Reply("<think>Hm.</think>\n\nok"), "reasoning='Hm.'"),
        (Reply("ok", cached=80), "cached=80"),
        (Reply(None, tool=("refund", {"order": 7})), "arguments={'order': 7}"),
        (Reply(refused=True), "refused"),
        (Reply("", truncated=True), "raise max_tokens"),
        (Reply("Overloaded", 529), "HTTP 529"),
        (Reply("Too long", 400), "HTTP 400"),
        (Reply("Who?", 401), "key was refused"),
    ],
)
def test_replies(both, name, reply, expected):
    assert all(expected in repr(result) for result in both(name, reply=reply)[1:])


@pytest.mark.parametrize("name", [OPENAI, *MAIN[3:]])
@pytest.mark.parametrize(
    "reply",
    [
        completion("The answer i", "error", error={"code": 502, "message": "Disconnected"}),
        completion("The answer i", "error"),
        completion("The answer i", "insufficient_system_resource"),
        Reply(raw={"error": {"code": 502, "message": "Disconnected"}}),
    ],
)
def test_an_outage_inside_a_200(both, name, reply):
    assert isinstance(both(name, reply=reply)[1], UndecidedError)


@pytest.mark.parametrize(
    ("name", "path", "url"),
    [
        (OPENAI, "/chat/completions", "https://api.openai.com/v1/chat/completions"),
        ("claude-haiku-4-5", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("openrouter/a/b", "/chat/completions", "https://openrouter.ai/api/v1/chat/completions"),
        (GEMINI, "/models/m", "https://generativelanguage.googleapis.com/v1beta/models/m"),
    ],
)
def test_the_address_where_none_is_given(configure, name, path, url):
    assert build_url(resolve_address(configure(name=name).model("m")), path) == url


@pytest.mark.parametrize("base", ["http://h", "http://h/", "http://h/v1", "http://h/v1/messages"])
def test_anthropics_address_however_it_is_written(configure, base):
    address = resolve_address(configure(name=CLAUDE, api_base=base).model("m"))
    assert build_url(address, "/v1/messages") == "http://h/v1/messages"
