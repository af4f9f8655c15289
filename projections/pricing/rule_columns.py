"""Cache rules as columns, one row a call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from observer.model.arrays import names
from observer.model.observation import SECOND, Api
from observer.model.traffic import Calls, Flags, Hashes, Ints, Names
from projections.arrays import NEVER, Array, factorize, mix
from projections.pricing.cache_rules import CacheRules, Ttl

SHORT, LONG = 0, 1
TTL_CLASSES = (SHORT, LONG)
# Where a host's caching is unknown, these only tell a break from a pause. They price nothing.
USUAL_TTLS = (Ttl("5m", 300), Ttl("1h", 3600))
NO_RULES = CacheRules(model="unknown")
WORTH_A_FINDING = 256  # tokens, on an unknown host with no price, which is often one's own
# An entry is readable once its writer's answer begins. Logs often lack that time.
ASSUMED_FIRST_BYTE = SECOND


def ttls_of(rules: CacheRules) -> tuple[Ttl, Ttl]:
    ttls = rules.ttls or USUAL_TTLS
    return ttls[0], ttls[-1]


def _longest_wait(rules: CacheRules) -> int:
    return NEVER if rules.readable_after_s is None else round(rules.readable_after_s * SECOND)


def marker_style(api: str, rules: CacheRules) -> str:
    """Empty where the API takes no marker for the model."""
    if api == Api.BEDROCK_CONVERSE:
        return "cachePoint" if rules.marks_on_converse else ""
    if rules.marker == "cachePoint" and api != Api.BEDROCK_INVOKE:
        return "cache_control"  # which gateways translate
    return rules.marker


def never_cached(calls: Calls) -> Flags:
    """Anthropic's own OpenAI-compatible endpoint caches nothing, and reports nothing of it."""
    compatible = calls.provider.among("anthropic") & calls.api.among(Api.OPENAI_CHAT)
    return compatible & calls.origin.among("live", "har") & ~calls.cache_reported


@dataclass(frozen=True)
class CallRules:
    distinct: list[CacheRules]
    row: Ints
    breakpoints: Flags
    automatic: Flags
    minimum: Ints
    step: Ints
    ttl: tuple[Ints, Ints]  # microseconds, by TTL class
    renews: tuple[Flags, Flags]
    has_long: Flags
    markers_honoured: Flags
    readable_at: Ints
    takes_markers: Flags  # this call's API accepts them for its model
    marks_after_tool_result: Flags
    binds_thinking: Flags
    drops_thinking: Flags  # of earlier turns, under either provider's rule
    instructions_cached: Flags  # false only on the Responses API
    key_routes: Flags
    default_effort: Names
    system_first: Flags  # its template puts the system text ahead of its tools; learnt later

    @classmethod
    def of(
        cls, calls: Calls, rules_for: Callable[[str, str, str], CacheRules], priced: Flags
    ) -> CallRules:
        compatible = never_cached(calls)
        row, firsts = factorize(
            calls.provider.codes,
            calls.model.codes,
            calls.server.codes,
            calls.api.codes,
            calls.marker_style.codes,
            compatible,
        )
        distinct = [
            NO_RULES
            if compatible[i]
            else rules_for(calls.provider.at(i), calls.model.at(i), calls.server.at(i))
            for i in firsts
        ]

        def column(read: Callable[[CacheRules], object]) -> Array:
            values: Array = np.array([read(rules) for rules in distinct])[row]
            return values

        styles = [
            marker_style(calls.api.at(i), rules) for i, rules in zip(firsts, distinct, strict=True)
        ]
        honoured = [calls.marker_style.at(i) == it for i, it in zip(firsts, styles, strict=True)]
        efforts = names([rules.default_effort for rules in distinct])
        minimum = column(lambda rules: rules.minimum)
        is_unknown = column(lambda rules: rules.model == "unknown")
        guessed = np.where(is_unknown, WORTH_A_FINDING, NO_RULES.minimum)
        breakpoints = column(lambda rules: rules.model == "breakpoints")
        takes_markers = np.array([bool(style) for style in styles])[row] & breakpoints
        responses_only = column(lambda rules: rules.implicit_marker) & calls.api.among(
            Api.OPENAI_CHAT
        )
        answering = calls.first_byte_at - calls.started_at
        answering[answering <= 0] = ASSUMED_FIRST_BYTE
        return cls(
            distinct=distinct,
            row=row,
            breakpoints=breakpoints,
            automatic=column(lambda rules: rules.model in ("intervals", "best_effort")),
            # The minimum of a model with no price is a guess, and must not hide a break.
            minimum=np.where(priced, minimum, np.minimum(minimum, guessed)),
            step=column(lambda rules: rules.step),
            ttl=(
                column(lambda rules: ttls_of(rules)[SHORT].seconds * SECOND),
                column(lambda rules: ttls_of(rules)[LONG].seconds * SECOND),
            ),
            renews=(
                column(lambda rules: ttls_of(rules)[SHORT].renews),
                column(lambda rules: ttls_of(rules)[LONG].renews),
            ),
            has_long=column(lambda rules: len(rules.ttls) > 1) & ~responses_only,
            markers_honoured=np.array(honoured)[row] & takes_markers,
            readable_at=calls.started_at + np.minimum(answering, column(_longest_wait)),
            takes_markers=takes_markers,
            marks_after_tool_result=column(lambda rules: rules.marks_after_tool_result),
            binds_thinking=column(lambda rules: rules.binds_thinking),
            drops_thinking=column(lambda rules: rules.drops_thinking or rules.drops_old_reasoning),
            instructions_cached=column(lambda rules: rules.instructions_cached)
            | ~calls.api.among(Api.OPENAI_RESPONSES),
            key_routes=column(lambda rules: rules.key_routes),
            default_effort=Names(efforts.codes[row], efforts.values),
            system_first=np.zeros(len(row), bool),
        )

    def of_rows(self, rows: Ints) -> CallRules:
        def taken(column: Any) -> Any:
            if isinstance(column, Names):
                return Names(column.codes[rows], column.values)
            return tuple(map(taken, column)) if isinstance(column, tuple) else column[rows]

        columns = {name: taken(it) for name, it in vars(self).items() if name != "distinct"}
        return CallRules(self.distinct, **columns)

    @property
    def known(self) -> Flags:
        return self.breakpoints | self.automatic

    def column(self, name: str) -> Array:
        return np.array([getattr(rules, name) for rules in self.distinct])[self.row]

    def asks_long(self, call: Ints, ttl: Names, unnamed: Flags | None = None) -> Flags:
        """Whether each TTL, as a client wrote it, is the long one. `unnamed` is the default."""
        pair, firsts = factorize(self.row[call], ttl.codes)
        long = [
            len(rules.ttls) > 1 and (ttl.at(i) or rules.default_ttl) == rules.ttls[-1].name
            for i in firsts
            for rules in [self.distinct[self.row[call[i]]]]
        ]
        named: Flags = np.array(long, bool)[pair]
        return named if unnamed is None else np.where(ttl.among(""), unnamed, named)


def name_hashes(texts: Names) -> Hashes:
    """Equal for equal text in every slice, which the codes are not."""
    encoded = (value.encode(errors="surrogatepass") for value in texts.values)
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64)[texts.codes]


def model_scope(calls: Calls) -> Hashes:
    return mix(name_hashes(calls.provider), name_hashes(calls.model), calls.subscription)


def cache_scope(calls: Calls) -> Hashes:
    """Calls share a cache only within one provider, model, account and route.

    A self-hosted server has one cache for all its keys.
    """
    return mix(model_scope(calls), calls.account * ~calls.self_hosted, name_hashes(calls.route))
