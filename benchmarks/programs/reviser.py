"""An application that calls its own model twice for a case. It has no SDK, so it starts quickly."""

import json
import os
from urllib.request import Request, urlopen


def complete(content: str) -> str:
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": content}]})
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, body.encode(), {"content-type": "application/json"})) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def answer(case: dict[str, str]) -> str:
    draft = complete(f"Draft a reply to this ticket: {case['ticket']}")
    return complete(f"Revise this draft of a reply: {draft}")
