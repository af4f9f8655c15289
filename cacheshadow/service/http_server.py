"""The server behind `api` and `receive`."""

from typing import Any

import uvicorn
from starlette.types import ASGIApp


def http_server(app: ASGIApp, grace_seconds: int, **more: Any) -> uvicorn.Server:
    """There is no access log: a URL can hold what a user searched for."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=grace_seconds,
        **more,
    )
    return uvicorn.Server(config)
