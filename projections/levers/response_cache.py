"""A cache of whole answers: one is kept for a TTL after it arrives, and a hit doesn't renew it."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import SECOND
from observer.model.traffic import Calls, Flags, Hashes, Ints
from projections.arrays import gather
from projections.levers.options import LeverOptions
from projections.pricing.repricing import request_keys


def ends_of(calls: Calls) -> Ints:
    """The latest that each call is known to have been running."""
    answering = np.maximum(calls.started_at, calls.first_byte_at)
    return np.maximum(answering, calls.ended_at)


def can_be_stored(calls: Calls) -> Flags:
    """Successes only. In a conversation that the server holds, one request never comes twice."""
    held = (calls.follows != 0) & (calls.follows == calls.thread)
    return ~(calls.failed | calls.aborted | calls.gateway_cached | held) & (calls.body_hash != 0)


def answered_by(keys: Hashes, started: Ints, expires: Ints) -> Ints:
    """For each call in time order, the earlier one whose stored answer serves it, or -1."""
    order, begins = gather(keys)
    recurs = ~(begins & np.append(begins[1:], True))
    rows, found = order[recurs], []
    stored, until = -1, 0
    columns = (rows, begins[recurs], started[rows], expires[rows])
    for row, is_first, start, expiry in zip(*(each.tolist() for each in columns), strict=True):
        if is_first or start > until:
            stored, until = row, expiry
        found.append(stored)
    source = np.full(len(keys), -1)
    source[rows] = np.where(found == rows, -1, found)
    return source


@dataclass(frozen=True)
class Repeats:
    comparable: Flags
    in_flight: Flags  # began before the first had ended
    later: Flags
    acceptable: Flags  # a stored answer will do


class ResponseCache:
    """Follows identical requests from one slice into the next."""

    def __init__(self, options: LeverOptions) -> None:
        self.options, self.ttl = options, round(options.ttl_s * SECOND)
        self._keys: Hashes = np.zeros(0, np.uint64)
        self._ends: Ints = np.zeros(0, np.int64)

    def serve(self, calls: Calls, live: Flags, paid: Flags, since: int) -> Repeats:
        """No later slice begins before `since`."""
        alive = self._ends + self.ttl >= since
        rows = np.flatnonzero(can_be_stored(calls) & live)
        carried = int(alive.sum())
        keys = np.concatenate((self._keys[alive], request_keys(calls)[rows]))
        ends = np.concatenate((self._ends[alive], ends_of(calls)[rows]))
        # Each carried answer was stored after the one before it with that key had expired.
        started = np.concatenate((np.full(carried, np.iinfo(np.int64).max), calls.started_at[rows]))
        source = answered_by(keys, started, ends + self.ttl)
        self._keys, self._ends = keys[source < 0], ends[source < 0]

        repeat, in_flight = np.zeros((2, len(calls)), bool)
        repeat[rows] = source[carried:] >= 0
        in_flight[rows] = (started < ends[source])[carried:]
        repeat &= paid
        return Repeats(
            comparable=(calls.body_hash != 0) & paid,
            in_flight=repeat & in_flight,
            later=repeat & ~in_flight,
            acceptable=~calls.sampled | self.options.count_sampled,
        )
