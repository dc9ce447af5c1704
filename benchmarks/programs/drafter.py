"""drafter.py: a model on loopback that drafts a case from each passage. It prints its address."""

import json
import socket

from aiohttp import web


async def complete(request: web.Request) -> web.Response:
    prompt = (await request.json())["messages"][-1]["content"]
    quote = prompt.partition("Passage:\n")[2].splitlines()[0]
    *asked, answer = quote.split()
    case = {"quote": quote, "question": f"{' '.join(asked)} what?", "answer": answer}
    message = {"role": "assistant", "content": json.dumps({"cases": [case]})}
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
app = web.Application()
app.router.add_post("/v1/chat/completions", complete)
web.run_app(app, sock=listener, print=None, access_log=None)
