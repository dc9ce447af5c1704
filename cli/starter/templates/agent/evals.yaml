# yaml-language-server: $schema=evals.schema.json
#
# After a change here, run `evalconf lock`. After a change to cases, `evalconf lock --bump`.
# This file names Python code that evalconf runs, so review it as you would code.
version: 1

# Any litellm model. Keys come from the environment, or from a .env beside this file.
# With `api_base: http://127.0.0.1:11434/v1`, an `openai/` name reaches Ollama instead.
models:
  drafter:
    name: openai/gpt-5.4-mini-2026-03-17
    params: {temperature: 0, reasoning_effort: none, max_tokens: 300}

# The things under test. `evalconf run --target agent --target llm` compares two.
# Once `agent` names your own function, delete `llm`, and the .py and .j2 files in suites/orders.
targets:
  agent: # an application that calls its own model; a script plays that, so it needs no key
    python: suites/orders/agent.py:handle
  llm: # evalconf runs the loop: the model asks for tools, and gets their results
    model: drafter
    prompt: suites/orders/prompt.j2
    environment: suites/orders/shop.py:Shop
    max_steps: 6

# Code that grades what the agent did. A failure blocks, unless the baseline knows it.
checks:
  # There are many right ways to look things up, so this one sees only the tool that changes something.
  right_changes: {type: tool_calls, from: expect.changes, match: any_order, only: [cancel_order]}
  looks_first: {type: tool_order, value: {cancel_order: [get_order]}}
  brief: {type: max_tool_calls, value: 4}
  right_refund: {type: equals, of: data.state.refunded, from: expect.refunded}
  # Where nothing may change, an agent that does nothing would pass without this one.
  says_expected: {type: contains, from: expect.says, ignore_case: true}

suites:
  orders:
    tag: v1
    cases: suites/orders/cases.yaml # json, jsonl, yaml, csv or xlsx
    target: agent
    checks: [right_changes, looks_first, brief, right_refund, says_expected]

# `evalconf run` runs smoke. The tiers differ once a suite has judges, which cost model calls.
tiers:
  smoke: {judges: "off"}
  regression: {judges: advisory}
