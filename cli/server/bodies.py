"""What requests may hold, and the status and body of each reply. Those mirror the exit codes."""

from collections.abc import Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from evalconf import gate
from evalconf.core.errors import EvalconfError, Exit
from evalconf.core.text import storable
from evalconf.gate import Ending, StageName
from evalconf.store.snapshots import Action, SnapshotStatus

from .. import console

_STATUSES = {
    Exit.OK: 200,
    Exit.AWAITING_APPROVAL: 202,
    Exit.INPUT: 400,
    Exit.STATE: 409,
    Exit.QUALITY: 422,
    Exit.INCOMPLETE: 503,
}
_NOT_FOUND = ("UNKNOWN_COLLECTION", "UNKNOWN_SNAPSHOT")
_CODES = {
    401: "UNAUTHORIZED",
    403: "FORBIDDEN",
    404: "NOT_FOUND",
    405: "METHOD_NOT_ALLOWED",
    413: "BODY_TOO_LARGE",
    500: "ERROR",
}


class Empty(BaseModel):
    """A request's body with no fields, and the base of the others."""

    # A misspelt `dryRun` must not become a real promotion.
    # With a limit on its length, pydantic also refuses a string that is not valid Unicode.
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, str_max_length=2000
    )


class Decision(Empty):
    reason: str = Field("", max_length=2000, description="Why. It goes into the history.")
    by: str = Field("", max_length=200, description="Who asks, for the history.")

    @property
    def who(self) -> str:
        """Marked, because the server knows only that the caller has the token."""
        return f"{self.by.strip() or 'unnamed'} (HTTP)"


class Promote(Decision):
    dry_run: bool = Field(False, description="Run the gate, and switch nothing.")
    initial: bool = Field(False, description="In CI, allow that there is nothing to compare with.")
    expect_active: str | None = Field(None, description="409 unless this one is live (or `none`).")
    waive: list[StageName] = Field([], description="Stages to let a deliberate change through.")


class Rollback(Decision):
    to: str | None = Field(None, description="Default: the snapshot before the live one.")
    expect_active: str | None = Field(None, description="409 unless this one is live.")


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")


class Failure(_Reply):
    code: str
    reason: str


class Health(_Reply):
    status: Literal["ok"]


class Collection(_Reply):
    name: str
    active: str | None


class Collections(_Reply):
    collections: list[Collection]


class State(_Reply):
    snapshot_id: str
    status: SnapshotStatus


class Snapshot(State):
    chunk_count: int | None
    created: str
    settings: dict[str, Any]


class Snapshots(_Reply):
    active: str | None
    snapshots: list[Snapshot]


class Change(State):
    previous_snapshot_id: str | None


class QualityGate(_Reply):
    verdict: Ending
    sanity_check: Literal["pass", "fail", "waived", "skipped"]
    eval_hit_rate: float | None
    previous_hit_rate: float | None
    suite_check: Literal["pass", "fail", "waived", "skipped"] = "skipped"
    suites: dict[str, dict[str, Any]] = Field({}, description="Each suite's comparison.")
    changes: list[dict[str, Any]] = Field([], description="What changed, the untested first.")
    changed_answers: list[dict[str, Any]] = Field([], description="Answers that differ and pass.")


class Candidate(Snapshot):
    quality_gate: dict[str, Any] | None
    approvable: bool
    obstacle: str | None


class Promotion(Change):
    quality_gate: QualityGate
    warnings: list[str]


class Blocked(Promotion):
    code: Literal["QUALITY_GATE_FAILED"]
    reason: str


class Event(_Reply):
    at: str
    who: str
    action: Action
    snapshot_id: str | None
    previous_snapshot_id: str | None
    why: str


class History(_Reply):
    active: str | None
    history: list[Event]


class Hit(_Reply):
    source: str
    ordinal: int
    ref: str
    text: str
    score: float


class Found(_Reply):
    snapshot_id: str
    hits: list[Hit]


def promotion_reply(promotion: gate.Promotion) -> JSONResponse:
    return JSONResponse(promotion.to_json(), _STATUSES[promotion.exit_code])


def refusal_reply(
    status: int, reason: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    body = {"code": _CODES.get(status, "INVALID_REQUEST"), "reason": storable(reason)}
    return JSONResponse(body, status, headers)


def explain_failures(app: FastAPI) -> None:
    """Have the app answer every error with a JSON body of `code` and `reason`."""

    @app.exception_handler(EvalconfError)
    async def answer_known(_: Request, error: EvalconfError) -> JSONResponse:
        status = 404 if error.code in _NOT_FOUND else _STATUSES.get(error.exit_code, 500)
        if status >= 500:
            console.error(error)
        return JSONResponse({key: storable(text) for key, text in error.to_json().items()}, status)

    # Not FastAPI's own 422: a client must be able to take that for a blocked gate.
    @app.exception_handler(RequestValidationError)
    async def answer_invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return refusal_reply(400, "; ".join(map(_describe_mistake, error.errors())))

    @app.exception_handler(HTTPException)
    async def answer_refused(_: Request, error: HTTPException) -> JSONResponse:
        return refusal_reply(error.status_code, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def answer_bug(*_: object) -> JSONResponse:
        return refusal_reply(500, "this is a bug in evalconf; the server's log has the traceback")


def _describe_mistake(mistake: Mapping[str, Any]) -> str:
    if mistake["type"] == "json_invalid" or tuple(mistake["loc"]) == ("body",):
        return "the body must be a JSON object, sent with `Content-Type: application/json`"
    return f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}"
