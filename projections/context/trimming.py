"""What shorter prompts would be billed, with the client's markers as they are today."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Flags, Floats, Hashes, Ints, Markers
from projections.arrays import Array, ratio, reduced, running, starts_of, sums
from projections.context.sent import Sent
from projections.pricing.rule_columns import cache_scope
from projections.prompts.prefixes import Prefixes
from projections.replay.as_sent import Outcome, SentMarkers, replay_as_sent
from projections.replay.layout import Layout


@dataclass(frozen=True)
class Trim:
    """Blocks that are left out, and blocks that get other text."""

    visits: Ints  # in rising order
    tokens: Floats  # that each loses
    hash: Hashes  # of the text in its place; 0 if it is left out


@dataclass(frozen=True)
class Saving:
    """One row a call."""

    tokens: Floats
    gross_usd: Floats  # what those tokens were billed
    net_usd: Floats  # what the bill falls by


def replay_trimmed(sent: Sent, trim: Trim, delivery: Floats) -> Saving:
    """Today's counts are carried over, so that only what the trim changes rests on the replay."""
    billing, count = sent.replayed.billing, len(sent.prompts)
    calls, rates, call = billing.calls, billing.rates, sent.prompts.call[trim.visits]
    scale: Array = sent.scale[trim.visits]
    lost: Array = trim.tokens * scale
    size: Array = sent.tokens[trim.visits] * scale
    begin: Array = sent.layout.sizes.tokens[trim.visits] * scale - size

    def left_of(prefix: Array) -> Array:
        inside: Array = np.clip(ratio(prefix[call] - begin, size), 0, 1)
        left: Array = prefix - sums(call, lost * inside, count)
        return left

    outcome, predicted = _replay(sent, trim), left_of(billing.predicted)
    planned: Array = outcome.read * billing.scale
    planned = np.where(np.abs(planned - predicted) < 1, predicted, planned)
    read: Array = np.minimum(planned, left_of(np.minimum(billing.predicted, calls.cache_read)))
    read += delivery * np.maximum(planned - predicted, 0)
    # A read from traffic that we never saw survives up to the first changed message.
    is_message: Flags = sent.prompts.role[trim.visits] != Role.TOOLS
    unchanged = reduced(np.minimum, call[is_message], begin[is_message], count, np.inf)
    unobserved = left_of(np.minimum(calls.cache_read, unchanged))
    read = np.maximum(read, unobserved * (calls.cache_read > billing.predicted))

    tokens, cached = sums(call, lost, count), left_of(calls.cache_read + calls.cache_write)
    is_cacheable: Flags = (cached >= billing.minimum) | (tokens == 0)
    read *= is_cacheable
    cached = np.maximum(cached * is_cacheable, read)
    long: Array = calls.long_writes
    marked_long: Array = outcome.cached_long * billing.scale * (calls.cache_write == 0)
    cached_long: Array = np.where(long > 0, left_of(calls.cache_read + long), marked_long)
    cached_long = np.clip(cached_long, read, cached)

    net: Array = billing.actual_usd - rates.storage_usd
    edges: list[Array] = [read * 0, read, cached_long, cached, billing.total - tokens]
    for (low, high), rate in zip(
        pairwise(edges), (rates.read, rates.write_long, rates.write, rates.input), strict=True
    ):
        net -= (high - low) * rate
    gross = sums(call, sent.usd[trim.visits] * ratio(lost, size), count)
    return Saving(tokens, gross, net * billing.billed)


def _replay(sent: Sent, trim: Trim) -> Outcome:
    before, calls, traffic = sent.layout, sent.replayed.calls, sent.served.traffic
    is_kept: Flags = np.ones(len(sent.tokens), bool)
    is_kept[trim.visits[trim.hash == 0]] = False
    is_kept[sent.prompts.last] = True  # no prompt is left empty
    kept, place = np.flatnonzero(is_kept), starts_of(is_kept)
    prompts = sent.prompts.taken(kept, place[sent.prompts.starts])
    changed = trim.visits[trim.hash != 0]
    prompts.hash[place[changed]] = trim.hash[trim.hash != 0]
    is_whole = np.ones(len(kept), bool)
    is_whole[place[changed]] = False

    tokens = sent.tokens.copy()
    tokens[trim.visits] -= trim.tokens
    sizes = replace(before.sizes, tokens=np.round(running(tokens, sent.prompts.starts)[kept], 3))
    prefixes = Prefixes.of(prompts, calls, before.rules, cache_scope(calls))
    layout = Layout(
        prefixes,
        before.blocks,
        before.rules,
        sizes,
        before.keys,
        prompts.kept_last(),
        kept,
        is_whole,
    )

    # A marker on a block that is left out moves to the one ahead of it.
    marks = traffic.markers
    visit = np.minimum(
        sent.prompts.first[marks.call] + marks.position, sent.prompts.last[marks.call]
    )
    position = place[visit + 1] - 1 - prompts.first[marks.call]
    stays = position >= 0
    moved = Markers(
        marks.call[stays], position[stays], replace(marks.ttl, codes=marks.ttl.codes[stays])
    )
    markers = SentMarkers.of(replace(traffic, markers=moved), prompts, before.rules)
    return replay_as_sent(layout, markers, calls).outcome
