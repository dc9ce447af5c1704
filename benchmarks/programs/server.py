"""server.py DELAY: a model on loopback. It prints its address, and names a wrong price at times."""

import asyncio
import socket
import sys
import zlib

from aiohttp import web


async def complete(request: web.Request) -> web.Response:
    prompt = (await request.json())["messages"][-1]["content"]
    await asyncio.sleep(float(sys.argv[1]))
    price = 45 if zlib.crc32(prompt.encode()) % 10 else 39
    message = {
        "role": "assistant",
        "content": f"Hello, it is {price} € [doc:a#b]. {prompt[30:400]}",
    }
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 600, "completion_tokens": 100, "total_tokens": 700}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return web.json_response({**head, "choices": [choice], "usage": usage})


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
app = web.Application()
app.router.add_post("/v1/chat/completions", complete)
web.run_app(app, sock=listener, print=None, access_log=None)
