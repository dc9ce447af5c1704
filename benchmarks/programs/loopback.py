"""How each of the model servers here starts."""

import socket
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler


def serve(routes: Mapping[str, Handler]) -> None:
    """Answer POSTs to these paths below /v1 on a free port, after printing that address."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    app = web.Application()
    app.add_routes(web.post(f"/v1/{path}", handler) for path, handler in routes.items())
    web.run_app(app, sock=listener, print=None, access_log=None)
