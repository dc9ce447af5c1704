"""server.py DELAY: a model on loopback. It prints its address, and names a wrong price at times."""

import asyncio
import sys
import zlib

from aiohttp import web
from loopback import serve


async def answer(request: web.Request) -> str:
    content = (await request.json())["messages"][-1]["content"]
    prompt = content if isinstance(content, str) else content[0]["text"]
    await asyncio.sleep(float(sys.argv[1]))
    price = 45 if zlib.crc32(prompt.encode()) % 10 else 39
    return f"Hello, it is {price} € [doc:a#b]. {prompt[30:400]}"


async def as_anthropic(request: web.Request) -> web.Response:
    content = [{"type": "text", "text": await answer(request)}]
    head = {"id": "1", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 600, "output_tokens": 100}
    return web.json_response(
        {**head, "content": content, "stop_reason": "end_turn", "usage": usage}
    )


async def as_openai(request: web.Request) -> web.Response:
    message = {"role": "assistant", "content": await answer(request)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 600, "completion_tokens": 100, "total_tokens": 700}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return web.json_response({**head, "choices": [choice], "usage": usage})


serve({"chat/completions": as_openai, "messages": as_anthropic})
