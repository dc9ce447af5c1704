"""grouper.py: a model on loopback that deals notes into five groups. It prints its address."""

import json

from aiohttp import web
from loopback import serve


async def complete(request: web.Request) -> web.Response:
    notes = json.loads((await request.json())["messages"][-1]["content"])["notes"]
    numbers = [note["number"] for note in notes]
    groups = [{"name": f"mode {at}", "notes": numbers[at::5]} for at in range(5)]
    message = {"role": "assistant", "content": json.dumps({"groups": groups})}
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})


serve({"chat/completions": complete})
