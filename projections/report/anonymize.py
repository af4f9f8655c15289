"""A projection with no name in it that a user chose. The numbers are untouched."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from observer.dialects.hosts import PROVIDERS
from projections.explain.notes import notes_on
from projections.explain.phrases import is_coding_agent
from projections.pricing import PriceBook
from projections.pricing.names import NO_HOST, without_release
from projections.reconcile.entry import ALL_MODELS
from projections.reconcile.result import Reconciliation
from projections.reconcile.statement import Spend, Statement
from projections.result import Edit, Finding, Gap, Projection, Receipt, Totals, Workload

_OUR_ROWS = re.compile(r"\((?:none|not named|[\d,]+ more)\)")
_OUR_BREAKDOWNS = ("key", "user", "day", "month")  # ordinals and dates
_OUR_WORDS = ("op", "repair", "path", "role", "to", "looks", "after", "after_role")  # of an edit
_TOOL_FIELDS = ("tool", "tools", "order")
SHORT_NAME = 3
_PRIVATE_IN_A_SOURCE = {
    r"price file .*": "a price file of your own",
    r"blended with .*": "blended with other models",
    r"as the .* tier has": "as the service tier has",
}


def _rebuilt[S: Struct](original: S, public: str, **cleaned: object) -> S:
    """Only numbers and the `public` fields are copied, so a field added later can't leak."""
    kept, fields = public.split(), original.__struct_fields__
    values = ((name, getattr(original, name)) for name in fields)
    copied = {name: it for name, it in values if name in kept or isinstance(it, int | float | None)}
    return type(original)(**copied | cleaned)


def _renamed(text: str, aliases: dict[str, str]) -> str:
    """Each name is replaced where it stands as a whole word."""
    found = sorted((name for name in aliases if name and name in text), key=len, reverse=True)
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, found))})(?!\w)"
    return re.sub(pattern, lambda name: aliases[name[0]], text) if found else text


class Aliases:
    """Numbers each kind of name in the order met, so that nothing can be guessed from an alias."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._models: dict[str, str] = {}
        self._salt = os.urandom(32)
        self._public_prices = PriceBook()

    def of(self, kind: str, name: str) -> str:
        if not name or _OUR_ROWS.fullmatch(name):
            return name
        numbers = self._numbers[kind]
        return f"{kind} {numbers.setdefault(name, len(numbers) + 1)}"

    def provider(self, name: str) -> str:
        return name if name in PROVIDERS or name in NO_HOST else self.of("provider", name)

    def model(self, name: str, provider: str = "") -> str:
        """A name that merely holds a public one, as a fine-tune's or an ARN does, is private."""
        if name not in self._models:
            listing = self._public_prices.tariff(provider, name).listing
            if not listing:
                self._models[name] = self.of("model", name)
            elif listing.model.id in (name, without_release(name)):
                self._models[name] = name
            else:
                self._models[name] = f"{self.of('model', name)} (based on {listing.model.id})"
        return self._models[name]

    def row(self, by: str, totals: Totals) -> Totals:
        if by in _OUR_BREAKDOWNS:
            return totals
        known = {"model": self.model, "provider": self.provider}.get(by)
        return replace(totals, name=known(totals.name) if known else self.of(by, totals.name))

    def statement(self, statement: Statement) -> Statement:
        """Its notes name nothing but files, which the caller has seen to."""

        def row(by: str, spend: Spend) -> Spend:
            if by in ("day", "month", "provider"):
                return spend
            is_model = by == "model" and not _OUR_ROWS.fullmatch(spend.name)
            return replace(
                spend, name=self.model(spend.name) if is_model else self.of(by, spend.name)
            )

        return replace(
            statement,
            breakdowns={
                by: [row(by, it) for it in rows] for by, rows in statement.breakdowns.items()
            },
            candidates=[
                replace(
                    it,
                    model=self.model(it.model),
                    key=self.of("key", it.key),
                    workspace=self.of("workspace", it.workspace),
                )
                for it in statement.candidates
            ],
            unpriced_models=list(map(self.model, statement.unpriced_models)),
        )

    def reconciliation(self, whole: Reconciliation) -> Reconciliation:
        models = {it.model: self.model(it.model) for it in whole.lines if it.model != ALL_MODELS}
        return replace(
            whole,
            lines=[replace(it, model=models.get(it.model, it.model)) for it in whole.lines],
            steady_differences=[
                replace(it, model=models.get(it.model, it.model)) for it in whole.steady_differences
            ],
            price_file=None,
            notes=[_renamed(note, models) for note in whole.notes],
        )

    def receipt(self, receipt: Receipt) -> Receipt:
        """Ids are hashed, not numbered, so that memory stays bounded."""

        def id_of(text: str | None) -> str | None:
            hashed = text and blake2b(text.encode(errors="replace"), digest_size=8, key=self._salt)
            return hashed.hexdigest() if hashed else None

        ids = ("id", "response_id", "request_id", "matched_id", "session")
        kinds = ("label", "team", "project", "workload")
        asked, source = receipt.requested_model, receipt.price_source
        return _rebuilt(
            receipt,
            "started_at api key user basis disposition hit tokens usd_per_million input_usd "
            "buckets_usd cause break_at",
            provider=self.provider(receipt.provider),
            model=self.model(receipt.model, receipt.provider),
            requested_model=self.model(asked, receipt.provider),
            price_source=source and _public_source(source),
            **{name: id_of(getattr(receipt, name)) for name in ids},
            **{kind: self.of(kind, getattr(receipt, kind)) for kind in kinds},
        )

    def client(self, name: str) -> str:
        return name if is_coding_agent(name) else self.of("client", name)

    def within(self, workload: Workload, edits: list[Edit]) -> dict[str, str]:
        """The aliases of the names that a sentence about this workload may hold."""
        tools = [*workload.tools, *(tool for edit in edits for tool in _tools_in(edit))]
        found = {f"tool {tool}": self.of("tool", tool) for tool in tools}
        # A name of a letter or two, standing alone, is more likely a word of the sentence.
        found |= {tool: self.of("tool", tool) for tool in tools if len(tool) > SHORT_NAME}
        found[workload.model] = self.model(workload.model, workload.provider)
        return found | {workload.name: self.of("workload", workload.name)}

    def edit[S: Struct](self, edit: S, aliases: dict[str, str]) -> S:
        """Of any op, or of a part of one."""

        def cleaned(name: str, value: object) -> object:
            if isinstance(value, Struct):
                return self.edit(value, aliases)
            if isinstance(value, list | tuple):
                return [cleaned(name, item) for item in value]
            if not isinstance(value, str) or name in _OUR_WORDS:
                return value
            if name in _TOOL_FIELDS:
                return self.of("tool", value)
            return "" if name == "example" else _renamed(value, aliases)

        fields = edit.__struct_fields__
        return replace(edit, **{name: cleaned(name, getattr(edit, name)) for name in fields})

    def workload(self, workload: Workload, peers: dict[str, str]) -> Workload:
        name = self.of("workload", workload.name)
        aliases = peers | self.within(workload, workload.edits)
        return _rebuilt(
            workload,
            "server computed time_saved api gates ttls_s reuse_gaps",
            name=name,
            provider=self.provider(workload.provider),
            model=self.model(workload.model, workload.provider),
            label=self.of("label", workload.label),
            team=self.of("team", workload.team),
            project=self.of("project", workload.project),
            client=self.client(workload.client),
            tools=[self.of("tool", tool) for tool in workload.tools],
            totals=replace(workload.totals, name=name),
            plan=_renamed(workload.plan, aliases),
            edits=[self.edit(edit, aliases) for edit in workload.edits],
            alternatives=[self.edit(plan, aliases) for plan in workload.alternatives],
        )

    def finding(self, finding: Finding, workload: Workload, peers: dict[str, str]) -> Finding:
        aliases = peers | self.within(workload, [*workload.edits, *finding.edits])
        return _rebuilt(
            finding,
            "cause status where looks saving_ci95 what_if gates api needs repairs recipe "
            "steps_applied first_seen last_seen regressed_at",
            workload=self.of("workload", finding.workload),
            also_in=[self.of("workload", name) for name in finding.also_in],
            **{it: _renamed(getattr(finding, it), aliases) for it in ("fix", "why", "action")},
            edits=[self.edit(edit, aliases) for edit in finding.edits],
        )


def _tools_in(edit: Struct) -> Iterator[str]:
    for name in _TOOL_FIELDS:
        found = getattr(edit, name, None) or []
        yield from (
            [found] if isinstance(found, str) else (it for it in found if isinstance(it, str))
        )


@lru_cache(maxsize=1024)
def _public_source(source: str) -> str:
    for private, public in _PRIVATE_IN_A_SOURCE.items():
        source = re.sub(private, public, source, flags=re.DOTALL)
    return source


def anonymized(projection: Projection, names: Aliases | None = None) -> Projection:
    names = names or Aliases()
    named = {workload.name: workload for workload in projection.workloads}
    peers: dict[int, dict[str, str]] = defaultdict(dict)  # a plan may name others of its group
    for workload in projection.workloads:
        peers[workload.group][workload.name] = names.of("workload", workload.name)
    deliveries = [
        replace(it, provider=names.provider(it.provider), model=names.model(it.model, it.provider))
        for it in projection.fidelity.by_model
    ]
    prices = [
        replace(
            it,
            provider=names.provider(it.provider),
            model=names.model(it.model, it.provider),
            source=_public_source(it.source),
        )
        for it in projection.prices
    ]
    result = _rebuilt(
        projection,
        "computed capacity "
        "window requests tokens input_usd rdr buckets_usd unrealized_ci95 reuse uncertainty "
        "monthly subscription timeline reuse_gaps causes left_out logged_cost repairs",
        notes=[],
        workloads=[names.workload(it, peers[it.group]) for it in projection.workloads],
        findings=[
            names.finding(it, named[it.workload], peers[named[it.workload].group])
            for it in projection.findings
        ],
        fidelity=replace(projection.fidelity, by_model=deliveries),
        prices=prices,
        unpriced_models=list(map(names.model, projection.unpriced_models)),
        breakdowns={
            by: [names.row(by, row) for row in rows] for by, rows in projection.breakdowns.items()
        },
        # A reason may quote the record that could not be read.
        gaps=[Gap("not read or not recorded", gap.count, gap.at, "") for gap in projection.gaps],
    )
    return replace(result, notes=notes_on(result))
