"""A user and an agent on loopback. The agent calls one tool before each answer."""

from hashlib import sha256

from aiohttp import web
from loopback import serve


async def answer(request: web.Request) -> web.Response:
    body = await request.json()
    # No two texts are alike, so the store has nothing to share.
    word = sha256(await request.read()).hexdigest()
    message = {"role": "assistant", "content": f"{word} " * 4}
    if "tools" in body and body["messages"][-1]["role"] == "user":
        function = {"name": "look", "arguments": f'{{"key": "{word}"}}'}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
    usage = {"prompt_tokens": 600, "completion_tokens": 100}
    choice = {"message": message, "finish_reason": "stop"}
    return web.json_response({"model": "m", "choices": [choice], "usage": usage})


serve({"chat/completions": answer})
