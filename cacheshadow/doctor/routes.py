"""Checks of the way from a client, through the sidecar, to an upstream."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.request import getproxies_environment

from addons.ca_files import holds_certificates
from addons.egress import Egress
from addons.routes import Route, is_loopback, resolve
from cacheshadow.clients.variables import FAMILIES
from cacheshadow.doctor import probes
from cacheshadow.doctor.check import Check, ago
from cacheshadow.settings import Settings
from cacheshadow.sidecar.upstreams import build_routes
from observer.errors import UserError
from observer.model.observation import SECOND
from observer.store.running_sidecars import RunningSidecar
from projections.words import first_few


def configured(settings: Settings, sidecars: list[RunningSidecar]) -> Iterator[Check]:
    routes = _in_force(settings, sidecars)
    _egress(sidecars)
    for route in routes.values():
        if route.port == settings.port and route.host in (settings.host, "localhost"):
            says = f"The upstream '{route.name}' is the sidecar's own address."
            yield Check("routes", "fail", says, "Give it the provider's or gateway's URL.")
            return
    built_in = {name: route.url for name, route in build_routes({}).items()}
    own = [f"{name} to {to.url}" for name, to in routes.items() if to.url != built_in.get(name)]
    says = f"{len(routes) - len(own)} built in" + f"; {first_few(own)}" * bool(own)
    yield Check("routes", "ok", f"{says}.")


def running(sidecars: list[RunningSidecar]) -> Iterator[Check]:
    if not sidecars:
        advice = "Start one with `cacheshadow serve`, or use `cacheshadow run -- COMMAND`."
        yield Check("sidecar", "warn", "None is running for this state folder.", advice)
    for sidecar in sidecars:
        which = f"{sidecar.address} (process {sidecar.pid})"
        if probes.responds(Route.parse("sidecar", sidecar.address)):
            yield Check(
                "sidecar", "ok", f"{which}, started {ago(int(sidecar.started_at * SECOND))}."
            )
        else:
            advice = "Calls through it hang or fail. Restart it."
            yield Check("sidecar", "fail", f"{which} doesn't respond.", advice)


def clients(settings: Settings, sidecars: list[RunningSidecar]) -> Iterator[Check]:
    """The base URLs in this shell that lead to a sidecar's port. Their values are never shown."""
    by_port = {Route.parse("sidecar", each.address).port: each for each in sidecars}
    for variable in (variable for family in FAMILIES for variable in family.variables):
        if not (base := _local(os.environ.get(variable, ""))):
            continue
        if sidecar := by_port.get(base.port):
            yield _client(variable, base, sidecar)
        elif base.port == settings.port and not probes.responds(base):
            says = f"{variable} names port {base.port}, where nothing responds."
            yield Check("clients", "fail", says, "Start `cacheshadow serve`, or unset it.")


def _client(variable: str, base: Route, sidecar: RunningSidecar) -> Check:
    if base.scheme == "https":
        says = f"{variable} speaks TLS to the sidecar."
        return Check("clients", "fail", says, "Start it with http://.")
    if found := resolve(_routes(sidecar.routes), base.path):
        return Check("clients", "ok", f"{variable} goes through the route {found.route.name}.")
    advice = f"Start its path with a route's name, as in {sidecar.address}/anthropic."
    return Check("clients", "fail", f"{variable} names the sidecar, but no route.", advice)


def upstreams(
    settings: Settings, sidecars: list[RunningSidecar], names: Sequence[str], cas: Sequence[Path]
) -> Iterator[Check]:
    for path in cas:
        if not holds_certificates(path):
            raise UserError(f"{path} holds no certificate. Give --upstream-ca a PEM file.")
    for name in names:
        if route := (routes := _in_force(settings, sidecars)).get(name.strip().lower()):
            via = _egress(sidecars).via(route.scheme, route.host, route.port)
            yield probes.handshake(route, via, cas)
        else:
            says = "--connect takes the name of a route."
            yield Check("upstream", "fail", says, f"Use one of {', '.join(routes)}.")


def _in_force(settings: Settings, sidecars: list[RunningSidecar]) -> dict[str, Route]:
    """A running sidecar's routes count too, since it may have been given flags."""
    served = {name: url for sidecar in sidecars for name, url in sidecar.routes.items()}
    return _routes(settings.upstreams) | (_routes(served) if served else {})


def _routes(urls: Mapping[str, str]) -> dict[str, Route]:
    try:
        return build_routes(urls)
    except ValueError as error:
        raise UserError(str(error)) from None


def _egress(sidecars: list[RunningSidecar]) -> Egress:
    ours = {sidecar.forward_address for sidecar in sidecars}
    try:
        return Egress(
            {kind: url for kind, url in getproxies_environment().items() if url not in ours}
        )
    except ValueError as error:
        raise UserError(str(error)) from None


def _local(url: str) -> Route | None:
    try:
        base = Route.parse("client", url)
    except ValueError:
        return None
    return base if is_loopback(base.host) else None
