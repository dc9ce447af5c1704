"""The ASGI application. Each route calls the engine as its command does, and sends that JSON."""

import socket
import zlib
from contextlib import suppress
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from evalconf import __version__, gate, traces
from evalconf.core.errors import EvalconfError, IncompleteError, InputError, suggest
from evalconf.project.loading import Project, load_project

from . import access, bodies
from .access import EXPORT_BYTES, HEALTH, LOGS, TRACES, too_large_error
from .bodies import explain_failures, promotion_reply

QUERY_CHARACTERS = 10_000
MOST_HITS = 1000

Id = Annotated[str, Path(description="A snapshot's id, or a unique prefix of it.")]

# The guard checks the token. This puts it into the OpenAPI schema.
TOKEN = Depends(HTTPBearer(auto_error=False))
FAILURES: dict[int | str, dict[str, Any]] = {
    "default": {"model": bodies.Failure, "description": "It could not be done."}
}
_stale = {"model": bodies.Failure, "description": "Stale, or otherwise not the expected state."}

anyone = APIRouter(tags=["No token"])
readers = APIRouter(
    prefix="/collections", tags=["Either token"], dependencies=[TOKEN], responses=FAILURES
)

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_EITHER_WRAPPING = zlib.MAX_WBITS + 32  # gzip's or deflate's

# A query of the greatest length, with every character percent-encoded, and room for headers.
_REQUEST_HEAD_BYTES = 12 * QUERY_CHARACTERS + 16_384


class LiveProject:
    """The project as evals.yaml has it now, for a server that outlives edits."""

    def __init__(self, project: Project) -> None:
        self._path = project.source.path
        self._loaded: tuple[tuple[int, int] | None, Project] = None, project

    def for_changes(self) -> Project:
        """The settings read anew: no change rests on a policy that the file has lost."""
        return load_project(self._path)

    def load_for_reading(self) -> Project:
        """The last valid settings: a mistake in the file must not take search down."""
        seen, project = self._loaded
        with suppress(OSError):
            status = self._path.stat()
            if (stamp := (status.st_mtime_ns, status.st_size)) != seen:
                with suppress(EvalconfError):
                    edited = load_project(self._path)
                    # A file that is being written is empty for a moment, which is valid too.
                    project = edited if edited.config.collections else project
                self._loaded = stamp, project
        return project


def _require_collection(project: Project, collection: str) -> Project:
    if collection not in (defined := project.config.collections):
        cause = f"unknown collection '{collection}'{suggest(collection, defined)}"
        raise InputError(cause, code="UNKNOWN_COLLECTION")
    return project


async def _live_project(request: Request) -> LiveProject:
    live: LiveProject = request.app.state.project
    return live


Live = Annotated[LiveProject, Depends(_live_project)]


async def _load_to_read(live: Live, name: str) -> Project:
    return _require_collection(live.load_for_reading(), name)


def _load_to_change(live: Live, name: str, request: Request) -> Project:
    if request.query_params:  # ignoring `?dryRun=true` would promote
        raise HTTPException(400, "options go into a JSON body, not into the address")
    return _require_collection(live.for_changes(), name)


async def _require_admin(request: Request) -> None:
    if request.auth != "admin":
        raise HTTPException(403, "the read-only token can only search and list")


ToRead = Annotated[Project, Depends(_load_to_read)]
ToChange = Annotated[Project, Depends(_load_to_change)]

admins = APIRouter(
    prefix="/collections/{name}",
    tags=["EVALCONF_TOKEN only"],
    dependencies=[TOKEN, Depends(_require_admin)],
    responses=FAILURES,
)


@anyone.get(HEALTH, response_model=bodies.Health)
async def health() -> JSONResponse:
    return JSONResponse({"status": "ok"})


@readers.get("", response_model=bodies.Collections)
def list_collections(live: Live) -> JSONResponse:
    project = live.load_for_reading()
    states = (gate.load_overview(project, name) for name in project.config.collections)
    return JSONResponse(
        {"collections": [{"name": s.collection, "active": s.active} for s in states]}
    )


@readers.get("/{name}/snapshots", response_model=bodies.Snapshots)
def list_snapshots(project: ToRead, name: str) -> JSONResponse:
    """The newest first."""
    return JSONResponse(gate.load_overview(project, name).snapshots_json())


@readers.get("/{name}/search", response_model=bodies.Found)
def search(
    project: ToRead,
    name: str,
    q: Annotated[str, Query(max_length=QUERY_CHARACTERS, description="Plain text.")],
    top_k: Annotated[int | None, Query(ge=1, le=MOST_HITS)] = None,
) -> JSONResponse:
    """All hits are from one snapshot, the live one, even during a promotion."""
    return JSONResponse(gate.search(project, name, q, top_k).to_json())


@admins.post("/snapshots", response_model=bodies.Snapshot)
def create_snapshot(project: ToChange, name: str, body: bodies.Empty | None = None) -> JSONResponse:
    """Ingest the sources that evals.yaml names. Nothing goes live."""
    return JSONResponse(gate.create_snapshot(project, name).to_json())


@admins.get("/snapshots/{id}", response_model=bodies.Candidate)
def show_snapshot(project: ToRead, name: str, id: Id) -> JSONResponse:
    """Its last gate result, with the words that changed, and whether it can be approved."""
    return JSONResponse(gate.load_candidate(project, name, id).to_json())


@admins.post(
    "/snapshots/{id}/promote",
    response_model=bodies.Promotion,
    responses={
        202: {"model": bodies.Promotion, "description": "It passed, and waits for approval."},
        409: _stale,
        422: {"model": bodies.Blocked, "description": "The gate blocked it."},
    },
)
def promote(
    project: ToChange, name: str, id: Id, body: bodies.Promote | None = None
) -> JSONResponse:
    """Make a snapshot live, if it is sane and retrieves at least as well as the live one."""
    asked = body or bodies.Promote()
    options = gate.PromoteOptions(**asked.model_dump(exclude={"by"}), by=asked.who)
    return promotion_reply(gate.promote(project, name, id, options))


@admins.post("/snapshots/{id}/approve", response_model=bodies.Promotion, responses={409: _stale})
def approve(
    project: ToChange, name: str, id: Id, body: bodies.Decision | None = None
) -> JSONResponse:
    """Make a snapshot live that passed the gate and waits for approval."""
    asked = body or bodies.Decision()
    return promotion_reply(gate.approve(project, name, id, asked.reason, asked.who))


@admins.post("/snapshots/{id}/reject", response_model=bodies.Change)
def reject(
    project: ToChange, name: str, id: Id, body: bodies.Decision | None = None
) -> JSONResponse:
    """Keep a snapshot from going live, by promotion or by rollback."""
    asked = body or bodies.Decision()
    return JSONResponse(gate.reject(project, name, id, asked.reason, asked.who).to_json())


@admins.post("/rollback", response_model=bodies.Change, responses={409: _stale})
def rollback(project: ToChange, name: str, body: bodies.Rollback | None = None) -> JSONResponse:
    """Go back, at once and without the gate, to a snapshot that was once active."""
    asked = body or bodies.Rollback()
    change = gate.rollback(project, name, asked.to, asked.reason, asked.who, asked.expect_active)
    return JSONResponse(change.to_json())


@admins.get("/history", response_model=bodies.History)
def history(project: ToRead, name: str) -> JSONResponse:
    """Every gate result, approval, waiver and rollback, the newest first."""
    return JSONResponse(gate.load_overview(project, name).history_json())


async def _refuse_readers(request: Request) -> None:
    if request.auth == "reader":
        raise HTTPException(403, "the read-only token can only search and list")


senders = APIRouter(
    tags=["EVALCONF_TRACES_TOKEN or EVALCONF_TOKEN"],
    dependencies=[TOKEN, Depends(_refuse_readers)],
    responses=FAILURES | {415: FAILURES["default"] | {"description": "Neither protobuf nor JSON."}},
)


@senders.post(TRACES)
async def receive_spans(live: Live, request: Request) -> Response:
    """OTLP, as protobuf or JSON. A trace's spans may come late, twice and in any order."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (_JSON, _PROTOBUF):
        raise HTTPException(415, f"send `Content-Type: {_PROTOBUF}` or `{_JSON}`")
    encoding = request.headers.get("content-encoding", "identity").lower()
    await run_in_threadpool(_receive, live, await request.body(), kind, encoding)
    return Response(b"{}" if kind == _JSON else b"", media_type=kind)


@senders.post(LOGS)
async def receive_logs(live: Live, request: Request) -> Response:
    """OTLP log records, for SDKs that send a call's messages apart from its span."""
    return await receive_spans(live, request)


def _receive(live: LiveProject, body: bytes, kind: str, encoding: str) -> None:
    try:
        project = live.for_changes()  # what to redact must be known
    except EvalconfError as error:
        # An exporter tries again after a 503, and drops its spans after a 400.
        raise IncompleteError(str(error)) from None
    traces.receive_export(project, _unpack(body, encoding), is_json=kind == _JSON)


def _unpack(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise HTTPException(415, "the body may be compressed only with gzip or deflate")
    unpacker = zlib.decompressobj(_EITHER_WRAPPING)
    try:
        body = unpacker.decompress(body, EXPORT_BYTES + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not {encoding}: {error}") from None
    if len(body) > EXPORT_BYTES:
        raise too_large_error(EXPORT_BYTES)
    if not unpacker.eof:
        raise HTTPException(400, "the compressed body is cut off")
    return body


def create_app(project: Project, tokens: access.Tokens) -> FastAPI:
    # Offline, because a page that is given the token should run no script from another host.
    app = FastAPIOffline(
        title="evalconf",
        version=__version__,
        summary="Search a knowledge base, promote its snapshots through the gate, and take traces.",
        docs_url=access.PAGE,
        openapi_url=access.PAGE_SCHEMA,
        static_url=access.PAGE_ASSETS,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.project = LiveProject(project)
    for router in (readers, admins, senders, anyone):
        app.include_router(router)
    app.add_middleware(access.Guard, tokens=tokens)
    explain_failures(app)
    return app


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket. Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror or error}",
            hint="choose another --host or --port; port 0 takes any that is free",
        ) from None
    # Connections inherit this. Without it, each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    # No access log: queries are what customers wrote, and changes are in the history.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        http="h11",
        h11_max_incomplete_event_size=_REQUEST_HEAD_BYTES,
    )
    return uvicorn.Server(config)
