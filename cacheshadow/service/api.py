"""The HTTP API: who is let in, and what a fault looks like."""

import socket
from contextlib import suppress
from urllib.parse import urlencode

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from cacheshadow.service import questions
from cacheshadow.service.access import Access
from cacheshadow.service.answers import Answers
from cacheshadow.service.endpoints import OPEN_PATH, Fault, as_json, endpoints, question_of
from cacheshadow.service.faults import in_words, logged
from cacheshadow.service.http_server import http_server
from observer.errors import UserError

GRACE_SECONDS = 5
STATUSES: dict[type, int] = {
    questions.BadQuestion: 400,
    questions.NotFound: 404,
    questions.Busy: 503,
}


class Api:
    """An ASGI application."""

    def __init__(self, answers: Answers, access: Access) -> None:
        self._access, self._app = access, endpoints(answers, bool(access.token))
        self._app.add_exception_handler(HTTPException, self._no_route)
        self._app.add_exception_handler(RequestValidationError, _bad_parameter)
        self._app.add_exception_handler(Exception, _failed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        given = [(name, value) for name, value in request.query_params.multi_items() if value]
        if refusal := self._refusal(request):
            await refusal(scope, receive, send)
            return
        # An empty parameter is an absent one, and the server leaves out the body for HEAD.
        plain = {**scope, "method": "GET", "query_string": urlencode(given).encode()}
        with suppress(Exception):  # raised again once `_failed` has answered
            await self._app(plain, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if not self._access.accepts_host(request.headers.get("host", "")):
            return _fault(421, "The Host header must be localhost or a loopback address.")
        if request.scope["path"] != OPEN_PATH and not self._access.accepts_authorization(
            request.headers.get("authorization", "")
        ):
            advice = "Send the API's token as `Authorization: Bearer TOKEN`."
            return _fault(401, advice, {"www-authenticate": "Bearer"})
        if request.method not in ("GET", "HEAD"):
            return _fault(405, "The API is read-only. Use GET.", {"allow": "GET, HEAD"})
        return None

    async def _no_route(self, request: Request, error: Exception) -> Response:
        return _fault(404, f"There is no such path. Use {', '.join(self._app.openapi()['paths'])}.")


async def _bad_parameter(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    fault = error.errors()[0]
    return _fault(400, str(questions.refusal(question_of(request), fault["loc"][1], fault)))


async def _failed(request: Request, error: Exception) -> Response:
    if status := STATUSES.get(type(error)):
        return _fault(status, in_words(error))
    return _fault(503 if isinstance(error, UserError | OSError) else 500, logged(error))


def _fault(status: int, words: str, headers: dict[str, str] | None = None) -> Response:
    retry = {"retry-after": "5"} if status == 503 else {}
    return as_json(Fault(words), status, retry | (headers or {}))


def serve(api: Api, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT."""
    http_server(api, GRACE_SECONDS).run([listener])
