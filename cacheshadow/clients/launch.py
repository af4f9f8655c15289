"""How `run` and `trial` start a command, so that its calls pass through a sidecar."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cacheshadow.clients import claude_code, variables
from cacheshadow.clients.codex import Codex
from cacheshadow.clients.config_files import base_urls_in_files
from cacheshadow.clients.redirects import BaseUrl, Redirects
from cacheshadow.settings import Settings
from cacheshadow.sidecar.child import run_to_end
from cacheshadow.sidecar.config import Sidecar
from cacheshadow.sidecar.supervisor import running_sidecar
from cacheshadow.tuning import users_environment
from observer.errors import warn
from observer.store.running_sidecars import running_sidecars

# Streams that outlive the command belong to something that it left running.
_GRACE_SECONDS = 30
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx")


def _split(command: Sequence[str]) -> tuple[str, Sequence[str], Sequence[str]]:
    """The client's name, the words that start it, and its own arguments."""
    at = 0
    if Path(command[0]).name in _PACKAGE_RUNNERS:
        at = next((i for i, word in enumerate(command) if i and not word.startswith("-")), 0)
    return Path(command[at]).name.partition("@")[0], command[: at + 1], command[at + 1 :]


def run_observed(
    command: Sequence[str],
    settings: Settings,
    upstreams: Mapping[str, str],
    base_urls: bool,
    **config: Any,
) -> int:
    """The command's exit status, once its calls are recorded. `config` are fields of Config."""
    environ = users_environment()
    redirects = Redirects(
        upstreams,
        settings.upstreams,
        running_sidecars(settings.home),
        proxied=lambda url: not base_urls and variables.is_proxied(environ, url),
    )
    launch = Launch(command, environ, redirects)
    for note in redirects.notes:
        warn(note)
    config |= {"adopted": redirects.adopted, "grace_seconds": _GRACE_SECONDS}
    with running_sidecar(settings.home, redirects.upstreams, **config) as sidecar:
        return run_to_end(launch.command(sidecar), launch.environment(sidecar))


class Launch:
    """Adds the routes that it needs to `redirects`, so make it before the sidecar starts."""

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], redirects: Redirects
    ) -> None:
        self._environ = environ
        client, self._program, self._arguments = _split(command)
        claude = claude_code.ClaudeCode(environ)
        in_files = base_urls_in_files(command, environ)
        self._url_argument: BaseUrl | None = None
        self._with_url: Callable[[str], list[str]]
        if client in ("claude", "claude-code"):
            in_files.pop(claude_code.VARIABLE, None)  # it loads none of them
            self._url_argument = claude.redirect(redirects, self._arguments)
            self._with_url = partial(claude_code.with_base_url, self._arguments)
        elif client == "codex":
            codex = Codex(self._program, self._arguments, environ)
            self._url_argument = codex.redirect(redirects)
            self._with_url = codex.with_base_url
        if self._url_argument and self._url_argument.may_hold_secret:
            redirects.notes.append(
                f"{client} is not observed: its base URL holds a login or a query, which other "
                "users could read on a command line."
            )
            self._url_argument = None
        self._base_urls = variables.base_urls(redirects, environ, in_files)
        if any(name not in environ for name in self._base_urls):
            redirects.notes.append(variables.BASE_URL_CAVEAT)
        redirected = claude_code.VARIABLE in self._base_urls
        self._as_if_direct = claude.as_if_direct(redirects) if redirected else {}

    def command(self, sidecar: Sidecar) -> list[str]:
        if self._url_argument:
            return [*self._program, *self._with_url(self._url_argument.at(sidecar.url))]
        return [*self._program, *self._arguments]

    def environment(self, sidecar: Sidecar) -> dict[str, str]:
        host = urlsplit(sidecar.url).hostname or ""
        return {
            **self._environ,
            **self._as_if_direct,
            **{name: url.at(sidecar.url) for name, url in self._base_urls.items()},
            **variables.network(self._environ, host, sidecar.forward),
            "CACHESHADOW_SIDECAR_URL": sidecar.url,
        }
