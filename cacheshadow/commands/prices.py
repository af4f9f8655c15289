"""`cacheshadow prices`."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.options import amounts
from cacheshadow.options.window import moment
from cacheshadow.output.plain_text import aligned, wrapped
from observer.errors import UserError
from projections.words import printable

if TYPE_CHECKING:
    from projections.pricing.cache_rules import CacheRules, Ttl
    from projections.pricing.card import Card
    from projections.pricing.tariff import Quote

FEED = "https://genai-prices.pydantic.dev/v1/prices"


@click.command()
@click.argument("model", required=False)
@click.option("--provider", default="", metavar="NAME", help="Who serves it. Default: its maker.")
@click.option("--region", default="", metavar="NAME", help="Where, if that changes the price.")
@click.option("--at", metavar="WHEN", help="The prices in force at this date or time.")
@click.option(
    "--prices", type=click.Path(path_type=Path), metavar="FILE", help="Your own rates (TOML)."
)
@click.option(
    "--discount", type=amounts.DISCOUNT, metavar="PERCENT", help="Your discount on list prices."
)
@click.option("--refresh", is_flag=True, help="Download the current price list, and keep it.")
@click.option("--url", metavar="URL", help="Where --refresh downloads from.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    model: str | None,
    provider: str,
    region: str,
    at: str | None,
    prices: Path | None,
    discount: float | None,
    refresh: bool,
    url: str | None,
    as_json: bool,
) -> None:
    """The rates and cache rules in use for MODEL, with their source and date.

    A price file overrides both. Rates are in dollars a million tokens:

    \b
      [[price]]
      model = "my-model"
      input = 2.00
      cache_read = 0.20
      output = 8.00

    \b
      [[rules]]
      model = "my-model"
      cache = "best_effort"
      ttls = [{ name = "implicit", seconds = 600 }]
    """
    from cacheshadow.output.terminal import print_json
    from cacheshadow.settings import load_settings
    from projections.pricing.card import card_for

    if not (model or refresh):
        raise click.UsageError("Name a model, such as claude-sonnet-4-5, or give --refresh.")
    if url and not refresh:
        raise click.UsageError("--url says where --refresh downloads from. Give both.")
    settings = load_settings(prices=prices, discount=discount)
    if refresh:
        from cacheshadow.price_refresh import refresh_prices

        count = refresh_prices(url or FEED, settings.refreshed_prices)
        click.echo(
            f"Saved the prices of {count:,} models to {settings.refreshed_prices}.", err=True
        )
    if not model:
        return
    now = time.time()
    when = datetime.fromtimestamp((moment(at or "now", "--at", now) or 0) // 10**6, UTC)
    book = settings.price_book()
    asked = book, model.strip(), provider.strip().lower(), when
    card = card_for(*asked, region.lower())
    similar = [] if card.rates else book.similar_models(model)
    guess = f"Did you mean {' or '.join(similar)}?" * bool(similar)
    if not card.rates and card.rules.model == "unknown":
        advice = f"{guess} If not, give" if guess else "Give"
        raise UserError(
            f"No price or cache rules for {printable(model)}. {advice} --provider, try"
            " --refresh, or add it to a price file (see --help)."
        )
    if as_json:
        print_json(card)
    else:
        click.echo(_text(card))
    if guess:
        click.echo(f"\n{guess}", err=True)
    elif region and card.rates and card.rates == card_for(*asked).rates:
        click.echo(f"\nNo premium is known for the region {printable(region)}.", err=True)


def _text(card: Card) -> str:
    host = f" on {card.provider}" if card.provider else ""
    title = printable(f"{card.model}{host}, {card.at:%Y-%m-%d %H:%M} UTC")
    return "\n".join([title, "", *_rate_lines(card), "", *_rule_lines(card.rules)])


def _rate_lines(card: Card) -> list[str]:
    if not card.rates:
        return ["No price: its calls are left out of the money. Try --refresh, or --prices FILE."]
    ttls = card.rules.ttls if card.rules.model == "breakpoints" else ()
    writes = [f"{ttl.name} write" for ttl in ttls] or ["cache write"]

    def row(name: str, rates: Quote) -> list[str]:
        written = (rates.cache_write, rates.cache_write_long)[: len(writes)]
        return [name, *map(_dollars, (rates.input, rates.cache_read, *written, rates.output))]

    rows = [["$ a million tokens", "input", "cache read", *writes, "output"]]
    rows.append(row("standard", card.rates))
    rows += [
        row(v.service_tier or f"prompt over {v.prompt_over:,}", v.rates) for v in card.variants
    ]
    lines = aligned(rows)
    if card.rates.storage is not None:
        lines.append(
            f"An explicit cache costs ${_dollars(card.rates.storage)} a million token-hours."
        )
    if fees := [_fee(name, usd) for name, usd in card.fees.items() if usd]:
        lines.append(wrapped(f"Also: {'; '.join(fees)}.", "  "))
    return [*lines, wrapped(f"Source: {card.rates.source}", "  ")]


def _fee(name: str, usd: float) -> str:
    from projections.pricing.price_list import MEDIA

    if name in MEDIA:
        more = f"${_dollars(abs(usd) * 1e6)} {'more' if usd > 0 else 'less'}"
        return f"{name.replace('_', ' ')}, {more} a million tokens than text"
    return f"{name.replace('_', ' ')}, ${_dollars(usd * 1e3)} a thousand"


def _rule_lines(rules: CacheRules) -> list[str]:
    if rules.model == "unknown":
        return ["Cache rules: unknown, so its reuse and cost are shown and no saving is claimed."]
    facts = {
        "Cache rules": {
            "breakpoints": "entries end at markers",
            "intervals": "automatic, at fixed intervals",
            "best_effort": "automatic, best effort",
        }[rules.model],
        "Minimum": f"{rules.minimum:,} tokens",
        "TTL": ", or ".join(_ttl(ttl, rules) for ttl in rules.ttls) or "unknown",
    }
    if rules.model == "breakpoints":
        automatic = "; the provider marks the last message" if rules.implicit_marker else ""
        facts["Markers"] = f"up to {rules.max_markers} ({rules.marker}){automatic}"
        runs = "; a run of tool blocks is one" if rules.joins_tool_runs else ""
        facts["Look-back"] = f"{rules.look_back} positions{runs}"
    elif rules.step > 1:
        facts["Step"] = f"{rules.step:,} tokens"
    if rules.keyed:
        facts["Cache keys"] = "different keys share nothing"
    if rules.drops_thinking:
        facts["Thinking"] = "a new user turn drops earlier thinking"
    if rules.binds_thinking:
        facts["Thinking"] = "refused if anything before it has changed"
    if rules.key_routes:
        facts["Cache keys"] = "a key picks the machine, so a new one misses"
    if not rules.instructions_cached:
        facts["Instructions"] = "placed after `input`, and never cached"
    checked = f", as of {rules.checked}" if rules.checked else ""
    lines = aligned(list(facts.items()), left=2)
    return [*lines, wrapped(f"Source: {rules.source}{checked}", "  ")]


def _ttl(ttl: Ttl, rules: CacheRules) -> str:
    details = (
        [] if ttl.name[:1].isdigit() and ttl.name != "24h" else [f"{ttl.seconds / 60:g} minutes"]
    )
    if len(rules.ttls) > 1 and ttl.name == (rules.default_ttl or rules.ttls[0].name):
        details.append("the default")
    if not ttl.renews:
        details.append("not renewed by a read")
    return f"{ttl.name} ({', '.join(details)})" if details else ttl.name


def _dollars(rate: float) -> str:
    whole, _, cents = f"{rate:.6f}".rstrip("0").partition(".")
    return f"{whole}.{cents:0<2}"
