"""The options that `serve` and `run` share."""

from collections.abc import Sequence

import click

from addons.routes import Route
from cacheshadow.options.decorators import with_options


def parse_upstreams(
    context: click.Context, parameter: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    upstreams: dict[str, str] = {}
    for value in values:
        name, _, url = value.partition("=")
        try:
            name = Route.parse(name, url).name
        except ValueError as error:
            raise OneLineUsageError(str(error)) from None
        if upstreams.setdefault(name, url.strip()) != url.strip():
            raise OneLineUsageError(f"The upstream '{name}' is given twice. Rename one of them.")
    return upstreams


class OneLineUsageError(click.ClickException):
    exit_code = click.UsageError.exit_code


UPSTREAM_CA = click.option(
    "--upstream-ca",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A private CA to trust for upstreams, beside the usual ones.",
)
_OPTIONS = (
    click.option(
        "--upstream",
        "upstreams",
        metavar="NAME=URL",
        multiple=True,
        callback=parse_upstreams,
        help="Send /NAME/rest to URL/rest. A provider's name also redirects calls to its host.",
    ),
    click.option("--label", default="", help="The label of calls that bring none."),
    click.option(
        "--keep-text/--no-keep-text",
        default=None,
        help="Also store prompt text, so that findings can show a diff.",
    ),
    click.option(
        "--forward",
        is_flag=True,
        help="Act as an HTTPS proxy, so that clients keep their base URL. The default of `run`.",
    ),
    click.option(
        "--base-urls",
        is_flag=True,
        help="Point ANTHROPIC_BASE_URL and its kin at the sidecar, for a client that needs them.",
    ),
    UPSTREAM_CA,
    click.option(
        "--lenient-headers",
        is_flag=True,
        help="Relay messages with invalid headers. Gives up the check for request smuggling.",
    ),
)


sidecar_options = with_options(_OPTIONS)
