"""What providers really say: limits, outages, bills, and the params that they take."""

import asyncio
import json
from base64 import b64encode
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalconf.calls import errors, retry
from evalconf.calls.errors import RateLimitError, classify_error
from evalconf.calls.prices import (
    bound_fewest_tokens,
    fewest_tokens,
    look_up_model,
    table_entry,
    warn_of_ending_models,
)
from evalconf.calls.retry import Throttle
from evalconf.core.hashing import canonical_json
from evalconf.project.loading import load_project
from support.evals import MODEL, counts
from support.model_server import Reply, completion, verdict

MANY = [f"ok {n}" for n in range(60)]


def google_429(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.2s"}]
    error = {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}
    return Reply(status=429, raw={"error": {"code": 429, **error, "details": details}})


def test_an_outage_inside_a_200_is_retried_and_never_cached(evals, server):
    server.script(completion("ok, but", "error"))
    evals.with_model(["ok"], {"retries": 1})
    assert (evals.run(code=4)["counts"], len(server.calls)) == (counts(errors=1), 2)
    server.script(completion("o", "insufficient_system_resource"), "ok")
    assert evals.run()["calls"]["live"] == 1


def test_an_empty_answer_that_is_whole_is_graded_and_cached(evals, server):
    server.script(completion("", usage={}))
    assert evals.with_model(["ok"]).run(code=1)["counts"] == counts(failed=1)
    assert evals.run(code=1)["calls"]["cached"] == 1


@pytest.mark.parametrize("transport", ["auto", "litellm"])
def test_geminis_limit_for_a_minute_is_waited_out(evals, server, transport):
    server.script(google_429("GenerateRequestsPerMinutePerProjectPerModel"), "ok")
    evals.with_model(["ok"], {"name": "gemini/gemini-test", "transport": transport}).run()
    assert server.calls[1].at - server.calls[0].at >= 0.2


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (google_429("GenerateRequestsPerDayPerProjectPerModel"), "quota is spent"),
        (Reply("You have reached your specified API usage limits.", 400), "quota is spent"),
        (Reply("enforced_spend_limit_reached", 429), "quota is spent"),
        (Reply("insufficient_quota", 429), "quota is spent"),
        (Reply("API_KEY_INVALID", 400), "key was refused"),
        (Reply("unsupported_value: temperature", 400), "temperature"),
        (Reply("down", 503), "calls in a row failed"),
        (Reply("not in your region", 403), "calls in a row failed"),
        (Reply("broken", 500), "calls in a row failed"),
    ],
)
def test_a_hopeless_endpoint_ends_the_run_which_resumes(evals, server, reply, words):
    server.script(reply)
    assert words in evals.with_model(MANY, {"retries": 0}).cli("run", code=4).stderr
    assert len(server.calls) < 50
    server.script("ok")
    assert evals.run("--resume")["counts"] == counts(60)


@pytest.mark.parametrize(
    "refusal", [Reply("Your input was flagged", 403), Reply("no", 403), Reply("down", 503)]
)
def test_quick_failures_among_slow_answers_are_those_cases_errors(evals, server, refusal):
    server.answer = lambda call: refusal if "bad" in call.prompt else Reply("ok", delay=0.3)
    evals.with_model([*MANY[:4], *(f"bad {n}" for n in range(12))], {"retries": 0})
    assert evals.run("--concurrency", 16, code=4)["counts"] == counts(4, errors=12)


def test_a_429_without_retry_after_is_tried_for_over_a_minute(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    async def send():
        raise classify_error(429, "rate-limited upstream", {})

    monkeypatch.setattr(asyncio, "sleep", sleep)
    with pytest.raises(errors.CallError, match="tried 5 times"):
        asyncio.run(retry.Retrier("m", "", Throttle(1), retries=4, timeout=1).call(send))
    assert 60 < sum(waits) < 90


def test_529_asks_for_fewer_calls_and_is_no_rate_limit():
    overloaded = classify_error(529, "overloaded_error", {})
    assert overloaded.busy
    assert not isinstance(overloaded, RateLimitError)


def tokens(prompt, output, cached=0, **more):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    return {"prompt_tokens": prompt, "completion_tokens": output, **details, **more}


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ({"name": "openai/gpt-5.4", "price": None}, tokens(10_000, 100, 8000), 0.0085),
        ({"name": "openai/gpt-5.4", "price": None}, tokens(300_000, 1000), 1.5225),
        ({}, tokens(60, 6, total_tokens=100), 140e-6),
        ({}, tokens(100, 0, 80), 100e-6),
        ({"price": {"input": 1, "cached_input": 0.5}}, tokens(100, 5, 80), 60e-6),
        ({"price": None}, tokens(100, 5, cost=0.25), 0.25),
        ({}, tokens(9, 5, cost=1, is_byok=True, cost_details={"upstream_inference_cost": 2}), 3),
        ({}, tokens(2**64 - 1, 1), None),
        ({"price": None}, tokens(100, 5, cost=-1), None),
    ],
)
def test_the_bill(evals, server, model, usage, cost):
    server.script(completion("ok", usage=usage))
    assert evals.with_model(["ok"], model).run()["cost"] == pytest.approx(cost)
    evals.run()
    assert evals.cases()["c0"]["cost"] == pytest.approx(cost)


def test_anthropic_bills_a_write_to_its_cache(evals, server):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 1000, "output_tokens": 2}
    content = [{"type": "text", "text": "ok"}]
    server.script(Reply(raw={"content": content, "stop_reason": "end_turn", "usage": usage}))
    evals.with_model(["ok"], {"name": "anthropic/claude-haiku-4-5", "price": None})
    assert evals.run()["cost"] == pytest.approx((10 + 1250 + 10) / 1e6)


def test_a_budget_counts_the_cost_that_is_reported(evals, server):
    server.script(completion("ok", usage=tokens(9, 1, cost=1)))
    assert evals.with_model(MANY[:9]).run("--budget", 2.5, code=4)["cost"] == 2


def test_a_refused_schema_is_left_out_from_then_on(evals, server, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    refusal = Reply("This response_format type is unavailable now", 400)
    server.answer = lambda call: refusal if "response_format" in call.body else verdict("PASS")
    workspace.write("j.txt", "Is it right?")
    judges = {"j": {"model": "m", "prompt": "j.txt"}}
    evals.setup(MANY[:3], models={"m": {"name": "openai/gpt-5.4"}}, judges=judges)
    assert evals.run("--tier", "regression", "--concurrency", 1)["judges"]["j"] == counts(3)


def test_azures_own_variable_gives_the_key(evals, server, monkeypatch):
    evals.with_model(["ok"], {"name": "azure/m"}).run()
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up-key-123456")
    evals.run("--no-cache")
    assert [call.headers["api-key"] for call in server.calls] == ["unused", "made-up-key-123456"]


def test_litellm_fetches_none_of_its_tables_whatever_the_environment_says(
    evals, server, workspace, monkeypatch
):
    for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
        monkeypatch.setenv(f"LITELLM_{table}_URL", f"{server.origin}/{table}")
        monkeypatch.setenv(f"LITELLM_LOCAL_{table}", "False")
    monkeypatch.setenv("LITELLM_OFFLINE_MODE", "false")
    model = {"name": "anthropic/m", "api_base": server.origin, "transport": "litellm"}
    evals.with_model(["ok"], model | {"headers": {"anthropic-beta": "context-1m-2025-08-07"}})
    run = workspace.spawn("run")  # litellm reads one of them as it is imported
    run.communicate()
    assert (run.returncode, [call.path for call in server.calls]) == (0, ["/v1/messages"])


@pytest.mark.parametrize("provider", ["anthropic", "gemini"])
def test_other_providers_get_a_picture_in_their_own_form(evals, server, workspace, provider):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
    workspace.write("scan.png", picture)
    server.script("ok")
    model = {"name": f"{provider}/m", "api_base": server.origin}
    target = {"prompt": [{"role": "user", "content": "Read this: {{ scan }}"}]}
    evals.with_model([{"scan": "scan.png"}], model, target, suite={"files": ["scan"]}).run()
    assert f"'data': '{b64encode(picture).decode()}'" in str(server.calls[0].body)


def test_a_missing_key_is_named(evals):
    evals.with_model(["ok"], {"name": "openrouter/a/b", "api_base": None})
    assert "OPENROUTER_API_KEY is not set" in evals.cli("run", code=4).stderr


def test_params_that_litellm_would_drop_are_refused_before_any_call(evals, server):
    params = {"temprature": 0, "top_p": 0.5, "max_tokens": 9, "additional_drop_params": ["top_p"]}
    evals.with_model(["ok"], {"name": "gemini/gemini-2.5-flash", "params": params})
    assert "not send temprature, top_p," in " ".join(evals.cli("run", code=4).stderr.split())
    assert server.calls == []


def test_lock_warns_of_a_model_whose_end_is_near(evals, workspace):
    name = "openai/gpt-4-0613"
    evals.with_model(["ok"], {"name": name})
    end = date.fromisoformat(table_entry(name)["deprecation_date"])
    project = load_project(workspace.root / "evals.yaml")
    assert warn_of_ending_models(project.config.models, end.replace(year=end.year - 1)) == []
    assert (
        f"will be shut down on {end}"
        in warn_of_ending_models(project.config.models, end.replace(day=1))[0]
    )
    assert str(end) in evals.cli("lock").stderr


ODD_ARGUMENTS = [{"a": "\ud83d"}, {"a": 10**22}, {"a": 10**400}, '{"a":' * 300 + "1" + "}" * 300]
ODD_BODIES = [
    *(b"[" * 5000, b"null", b'{"choices": 3}', b'{"content": [3], "candidates": [3]}'),
    b'{"error": {"code": 1e999, "message": "\\ud83d"}}',
    b'{"choices": [{"message": {"content": {"a": NaN}, "tool_calls": 7}}]}',
]


@pytest.mark.parametrize("transport", ["auto", "litellm"])
@pytest.mark.parametrize("name", ["openai/m", "anthropic/m", "gemini/gemini-m"])
def test_an_odd_reply_is_one_cases_error_at_worst(evals, server, name, transport):
    odd = [Reply("ok \ud83d", thinking="\udc00"), *(Reply(raw=body) for body in ODD_BODIES)]
    odd += [Reply("ok", tool=("f", arguments)) for arguments in ODD_ARGUMENTS]
    odd.append(Reply("ok", tool=("f", json.loads(ODD_ARGUMENTS[-1]))))
    server.answer = lambda call: odd[int(call.prompt)] if call.prompt.isdigit() else "ok"
    model = MODEL | {"name": name, "transport": transport, "retries": 0}
    evals.with_model(["ok", *map(str, range(len(odd)))], model)
    for _ in range(2):
        assert sum(evals.run(code=4)["counts"].values()) == len(odd) + 1
        assert evals.cases()["c0"]["outcome"] == "pass"


@pytest.mark.parametrize(
    ("name", "kin"),
    [
        ("anthropic/claude-opus-9-1", "claude-opus-5-5"),
        ("claude-opus-5-6-20280101", "claude-opus-5-5"),
        ("openai/gpt-5.9-codex", "gpt-5.3-codex"),
        ("anthropic/claude-opus-3", None),
        ("ollama/gpt-9", None),
        ("openai/llama3.2", None),
    ],
)
def test_a_model_that_is_newer_than_the_table_is_like_its_newest_kin(name, kin):
    assert look_up_model(name) == (table_entry(kin) if kin else {})


def test_a_new_claude_thinks_adaptively_beside_its_schema_at_an_unknown_price(evals, server):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    held = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    params = {"reasoning_effort": "low", "response_format": held}
    model = {"name": "anthropic/claude-quill-9", "price": None, "params": params}
    assert evals.with_model(["ok"], model).run()["cost"] is None
    body = server.calls[0].body
    assert body["thinking"]["type"] == "adaptive"
    held = {"type": "json_schema", "schema": schema}
    assert body["output_config"] == {"effort": "low", "format": held}


def test_a_thinking_budget_fits_max_tokens_or_the_run_ends_before_any_call(evals, server):
    def with_limit(limit):
        params = {"reasoning_effort": "high", "max_tokens": limit}
        return evals.with_model(["ok"], {"name": "anthropic/claude-haiku-4-5", "params": params})

    assert "max_tokens must be more" in with_limit(400).cli("run", code=4).text
    with_limit(3000).run()
    assert [call.body["thinking"]["budget_tokens"] for call in server.calls] == [1500]


@pytest.mark.parametrize(
    ("asked", "named", "rate"),
    [("auto", "priority", "_priority"), ("fast", None, "_priority"), ("priority", "default", "")],
)
def test_the_price_is_that_of_the_tier_that_the_reply_names(evals, server, asked, named, rate):
    server.script(Reply(raw=completion("ok", usage=tokens(1000, 0)).raw | {"service_tier": named}))
    model = {"name": "openai/gpt-5.4", "price": None, "params": {"service_tier": asked}}
    cost = 1000 * table_entry("gpt-5.4")[f"input_cost_per_token{rate}"]
    assert evals.with_model(["ok"], model).run()["cost"] == pytest.approx(cost)


def test_groqs_full_flex_tier_is_tried_again(evals, server):
    server.script(Reply("capacity_exceeded", 498), "ok")
    assert evals.with_model(["ok"]).run()["counts"] == counts(1)


@pytest.mark.parametrize("words", ["A seat is free. ", "每个座位都是免费的,请您放心使用。"])
def test_a_prompt_that_the_server_has_cut_is_an_error(evals, server, words):
    server.script(completion("ok", usage=tokens(2051, 5)))
    assert evals.with_model([words * 400, words * 1000]).run(code=4)["counts"] == counts(
        1, errors=1
    )
    assert "OLLAMA_CONTEXT_LENGTH" in evals.cases()["c1"]["error"]


@given(st.text("a1 ,:\n\x1f\u00a0\u3000é座ก"))
def test_no_cut_prompt_gets_past_the_quick_count(text):
    messages = [{"role": "user", "content": text * 50}]
    assert fewest_tokens(messages) <= bound_fewest_tokens(canonical_json(messages))


@pytest.mark.parametrize("ending", ["end_turn", "malformed_tool_use", "guardrail_intervened"])
def test_bedrocks_own_ending_counts(evals, server, monkeypatch, ending):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    message = {"role": "assistant", "content": [{"text": "ok"}]}
    usage = {"inputTokens": 9, "outputTokens": 1, "totalTokens": 10}
    server.script(Reply(raw={"output": {"message": message}, "stopReason": ending, "usage": usage}))
    model = {"name": "bedrock/converse/amazon.nova-pro-v1:0", "retries": 0}
    evals.with_model(["ok"], model | {"params": {"aws_region_name": "eu-west-1", "max_tokens": 9}})
    evals.run(code=0 if ending == "end_turn" else 4)
    assert ending == "end_turn" or ending in evals.cases()["c0"]["error"]
