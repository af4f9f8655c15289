"""The one place to ask for a price or for cache rules."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from observer.model import arrays
from observer.model.traffic import Calls, Names
from projections.pricing import files, names
from projections.pricing.cache_rules import CacheRules
from projections.pricing.call_rates import rates_for
from projections.pricing.entries import Adjustments, Alias, Entry, PriceFile, RulesEntry, among
from projections.pricing.price_list import Listing
from projections.pricing.rates import Rates
from projections.pricing.tariff import Tariff
from projections.pricing.teams import Teams, matching

_RULE_FIELDS = RulesEntry.__dataclass_fields__.keys() - {*Entry.__dataclass_fields__, "server"}


class PriceBook:
    def __init__(
        self,
        overrides: Path | None = None,
        discount_percent: float = 0,
        refreshed: Path | None = None,
        *,
        aliases: tuple[Alias, ...] = (),
        flat_rate: tuple[str, ...] = (),
        teams: Teams | None = None,
    ) -> None:
        """`flat_rate` names the labels, clients, providers or log formats that are on a plan."""
        self.discount_percent = discount_percent
        self._own = files.read_price_file(overrides) if overrides else PriceFile()
        self._own_name = overrides.name if overrides else ""
        self._aliases, self._flat_rate = aliases + self._own.alias, flat_rate
        self.teams = teams or Teams()
        self._lists = files.price_lists(refreshed)
        self._tariffs: dict[tuple[str, ...], Tariff] = {}
        self._rules: dict[tuple[str, ...], CacheRules] = {}

    def identity(self) -> tuple[object, ...]:
        """All that prices, rules and teams depend on, beside the bundled files."""
        own = self._own, self._own_name, self._aliases, self._flat_rate, self.discount_percent
        return repr(own), self.teams.identity(), self._lists

    def declared(self, calls: Calls) -> Calls:
        """The calls with what only the user knows: their models, flat-rate plans and teams."""
        if self._aliases:
            model, requested = map(self._behind_aliases, (calls.model, calls.requested_model))
            calls = replace(calls, model=model, requested_model=requested)
        if self._flat_rate:
            flat = calls.subscription | ("*" in self._flat_rate)
            for column in (calls.label, calls.client, calls.provider, calls.origin):
                flat |= matching(column, self._flat_rate)
            flat |= matching(calls.origin, [f"{each}:*" for each in self._flat_rate])
            calls = replace(calls, subscription=flat)
        return replace(calls, team=self.teams.of_calls(calls)) if self.teams.teams else calls

    def unmatched(self, called: set[tuple[str, str]]) -> list[str]:
        """The user's entries that apply to none of these providers and models."""
        entries = (
            f"[[{section}]] {number} ({entry.title}) in {self._own_name}"
            for section in ("price", "fee", "rules")
            for number, entry in enumerate(getattr(self._own, section), 1)
            if not any(entry.covers(*pair) for pair in called)
        )
        models = {model for _, model in called}
        return [*entries, *(f"alias {it.name}" for it in self._aliases if it.model not in models)]

    def model_behind(self, name: str) -> str:
        spellings = name, names.bare(name)
        return next((it.model for it in self._aliases if among(it.name, *spellings)), name)

    def _behind_aliases(self, models: Names) -> Names:
        distinct = arrays.names([name and self.model_behind(name) for name in models.values])
        return Names(distinct.codes[models.codes], distinct.values)

    def rates(self, calls: Calls) -> Rates:
        return rates_for(calls, self.tariff)

    def tariff(self, provider: str, model: str, requested: str = "", server: str = "") -> Tariff:
        key = (provider, model or requested, requested, server)
        if key not in self._tariffs:
            self._tariffs[key] = self._find_tariff(*key)
        return self._tariffs[key]

    def rules(self, provider: str, model: str, server: str = "") -> CacheRules:
        if (key := (provider, model, server)) not in self._rules:
            self._rules[key] = self._find_rules(provider, self.model_behind(model), server)
        return self._rules[key]

    def similar_models(self, model: str) -> list[str]:
        """Listed names that this one may be a misspelling of."""
        import difflib

        makers = (prices.provider(maker) for prices in self._lists for maker in names.MAKERS)
        known = {entry.id for maker in makers if maker for entry in maker.decoded}
        holding = sorted(
            (name for name in known if names.family(model) in names.family(name)), key=len
        )
        return holding[:2] or difflib.get_close_matches(model.lower(), sorted(known), 2, 0.7)

    def _find_tariff(self, provider: str, model: str, requested: str, server: str) -> Tariff:
        # Bedrock prices by the profile in the request, which its answers leave out of the name.
        spellings = [requested, model] if provider == "bedrock" and requested else [model]
        applicable: dict[str, Any] = {
            name: tuple(entry for entry in section if entry.covers(provider, model))
            for name, section in vars(files.adjustments()).items()
        }
        stand_ins = [it.listed_as for it in applicable["same_price"]]
        listing, source = self._find_listing(
            provider, spellings + [name.replace(*it) for it in stand_ins for name in spellings]
        )
        if server and listing and listing.borrowed:  # a server can give its model any name
            listing, source = None, ""
        own = [e for e in self._own.price if any(e.covers(provider, name) for name in spellings)]
        if not listing and not any(entry.rates() for entry in own):
            own += [e for e in self._own.price if e.rates() and e.covers(provider, requested)]
        own.sort(key=lambda entry: (bool(entry.model), str(entry.since or "")))
        return Tariff(
            listing=listing,
            list_source=source,
            adjustments=Adjustments(**applicable),
            own=tuple(own),
            own_fees=tuple(fee for fee in self._own.fee if fee.covers(provider, model)),
            own_source=f"price file {self._own_name}",
            discount=self.discount_percent,
        )

    def _find_listing(self, provider: str, spellings: list[str]) -> tuple[Listing | None, str]:
        for model in spellings:
            for prices in self._lists:
                if found := prices.find(provider, model):
                    whose = f"{found.provider}/{found.model.id}"
                    borrowed = found.borrowed and provider not in names.NO_HOST
                    fallback = " (the maker's price)" if borrowed else ""
                    return found, f"{prices.source}, {prices.checked}: {whose}{fallback}"
        return None, ""

    def _find_rules(self, provider: str, model: str, server: str) -> CacheRules:
        """Each entry that applies is laid over those before it, and the user's come last."""
        fields: dict[str, Any] = {"cache": "unknown"}
        sources: list[str] = []
        dates: list[str] = []
        bundled = [entry for entry in files.bundled_rules() if bool(entry.server) == bool(server)]
        for file, entries in (("", bundled), (self._own_name, self._own.rules)):
            for entry in (entry for entry in entries if among(entry.server, server)):
                # A gateway's ":batch" or ":nitro" changes the price or the route, not the rules.
                if not any(entry.covers(provider, name) for name in (model, model.split(":")[0])):
                    continue
                fields |= {f: v for f in _RULE_FIELDS if (v := getattr(entry, f)) is not None}
                sources += [f"price file {file}" if file else "", entry.source]
                dates += [entry.checked.isoformat()] if entry.checked else []
        offered = [ttl.name for ttl in fields.get("ttls", ())]
        if fields.get("default_ttl") not in offered:
            fields["default_ttl"] = ""
        return CacheRules(
            model=fields.pop("cache"),
            source="; ".join(dict.fromkeys(filter(None, sources))),
            checked=min(dates, default=""),
            **fields,
        )
