"""drafter.py: a model on loopback that drafts a case from each passage. It prints its address."""

import json

from aiohttp import web
from loopback import serve


async def complete(request: web.Request) -> web.Response:
    prompt = (await request.json())["messages"][-1]["content"]
    quote = prompt.partition("Passage:\n")[2].splitlines()[0]
    *asked, answer = quote.split()
    case = {"quote": quote, "question": f"{' '.join(asked)} what?", "answer": answer}
    message = {"role": "assistant", "content": json.dumps({"cases": [case]})}
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})


serve({"chat/completions": complete})
