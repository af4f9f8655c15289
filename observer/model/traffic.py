"""Observations as columns: the form in which readers get them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from observer.model.observation import SideCall

type Ints = NDArray[np.signedinteger[Any]]
type Hashes = NDArray[np.uint64]
type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float64]
type Texts = NDArray[np.object_]

HELD_BLOCKS = 100  # a guess at a history that the server holds, for sizing the work


@dataclass(frozen=True)
class Names:
    """A text column with few distinct values."""

    codes: Ints
    values: list[str]

    def at(self, row: int) -> str:
        return self.values[int(self.codes[row])]

    def among(self, *wanted: str) -> Flags:
        chosen: Flags = np.array([value in wanted for value in self.values], dtype=bool)
        return chosen[self.codes]

    def tolist(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class Calls:
    """One row a call; `Observation` and `Usage` explain the columns. Counts are 0 if unmeasured."""

    id: Hashes
    origin: Names
    started_at: Ints
    first_byte_at: Ints
    ended_at: Ints
    api: Names
    provider: Names
    region: Names
    route: Names
    server: Names
    model: Names
    requested_model: Names
    service_tier: Names
    subscription: Flags
    key: Hashes
    account: Hashes
    user: Hashes
    client: Names
    framework: Names
    label: Names
    session: Names
    team: Names
    project: Names
    status: Ints
    failed: Flags
    aborted: Flags
    response_id: Texts
    request_id: Texts
    gateway_cached: Flags
    measured: Flags  # the observation has usage
    input_uncached: Ints
    cache_read: Ints
    cache_write: Ints
    cache_write_1h: Ints
    cache_write_12h: Ints
    output: Ints
    prompt_tokens: Ints
    cache_reported: Flags
    estimated: Flags
    output_reported: Flags
    side_calls: NDArray[Any]  # a tuple[SideCall, ...] each
    metered: Names
    logged_cost: Ints
    miss_reason: Names
    cleared_tokens: Ints
    tools_called: Names
    shape: Names
    marker_style: Names
    cache_mode: Names
    cache_ttl: Names
    cache_key: Hashes
    tools_settings: Hashes
    system_settings: Hashes
    messages_settings: Hashes
    effort: Names
    clock_at: Ints
    thread: Hashes
    follows: Hashes
    cache_resource: Hashes
    cache_expires_at: Ints
    body_hash: Hashes
    sampled: Flags
    sketch: NDArray[Any]  # bytes each

    def __len__(self) -> int:
        return len(self.id)

    @property
    def served(self) -> Flags:
        """The model read the prompt: the call neither failed nor came from a gateway's cache."""
        return ~(self.failed | self.gateway_cached)

    @property
    def input_tokens(self) -> Ints:
        return self.input_uncached + self.cache_read + self.cache_write

    @property
    def long_writes(self) -> Ints:
        """The part of `cache_write` that is billed at the long TTL's rate."""
        return self.cache_write_1h + self.cache_write_12h

    @property
    def self_hosted(self) -> Flags:
        return ~self.server.among("")

    @property
    def has_prompt(self) -> Flags:
        return ~self.shape.among("")

    @property
    def key_or_account(self) -> Hashes:
        return np.where(self.key != 0, self.key, self.account)

    def side_calls_at(self, row: int) -> tuple[SideCall, ...]:
        return tuple(self.side_calls[row])


@dataclass(frozen=True)
class Blocks:
    """One row a distinct block, in no particular order."""

    hash: Hashes
    sorted_hash: Hashes
    role: Ints
    kind: Ints
    size: Ints
    name: Names
    padding: Ints
    traits: Ints
    pieces: NDArray[np.void]  # of PIECE; block b has pieces[piece_starts[b] : piece_starts[b + 1]]
    piece_starts: Ints
    text: dict[int, str] = field(default_factory=dict)  # by row, where it was kept


@dataclass(frozen=True)
class Markers:
    """One row a marker, ordered by call and then position."""

    call: Ints
    position: Ints
    ttl: Names


@dataclass(frozen=True)
class Traffic:
    """Calls ordered by start, then number of blocks, then response id; never by a fingerprint."""

    calls: Calls
    blocks: Blocks
    markers: Markers
    prompts: Ints  # rows of `blocks`; call c sent prompts[prompt_starts[c] : prompt_starts[c + 1]]
    prompt_starts: Ints


@dataclass(frozen=True)
class Window:
    """Calls that started at or after `since` and before `until`, in Unix microseconds."""

    since: int | None = None
    until: int | None = None

    def bounds(self) -> tuple[int, int]:
        """`since` and `until`, with a time far beyond any call for an open end."""
        far = 2**62
        return -far if self.since is None else self.since, far if self.until is None else self.until

    def holds(self, at: int) -> bool:
        since, until = self.bounds()
        return since <= at < until

    def overlap(self, other: Window) -> Window:
        return Window(
            max((at for at in (self.since, other.since) if at is not None), default=None),
            min((at for at in (self.until, other.until) if at is not None), default=None),
        )

    def losses_among(self, losses: list[Loss]) -> list[Loss]:
        """A loss with no time could belong to any window."""
        return [loss for loss in losses if loss.at is None or self.holds(loss.at)]


@dataclass(frozen=True)
class Census:
    """How much traffic there is, by minute, provider, model and account, in time order."""

    first_at: Ints
    last_at: Ints
    provider: Names
    model: Names
    account: Hashes
    calls: Ints
    blocks: Ints  # the total length of their prompts, with HELD_BLOCKS for a held history


@dataclass(frozen=True)
class Loss:
    """Calls or records that could not be kept."""

    reason: str
    count: int
    at: int | None = None  # Unix microseconds
    where: str = ""  # a file and line


class Source(Protocol):
    """A fixed snapshot of traffic: each load of a window gives the same rows. It can be pickled."""

    def census(self, window: Window) -> Census: ...

    def load(self, window: Window, accounts: frozenset[int] | None = None) -> Traffic: ...

    def losses(self, window: Window) -> list[Loss]: ...
