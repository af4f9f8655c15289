"""Rank the text in a prompt's opening by how widely it is shared."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from observer.model.observation import SECOND, Kind, Looks, Role
from observer.model.traffic import Blocks, Flags, Floats, Ints
from projections.arrays import (
    NEVER,
    Array,
    changes,
    factorize,
    hash_sums,
    last_set,
    mix,
    owners,
    pick,
    ranges,
    reduced,
    starts_of,
    sums,
    varies,
)
from projections.prompts.conversations import Conversations
from projections.prompts.pieces import TELLING_PIECE, is_stamp, looks_of, piece_counts, pieces_of
from projections.prompts.sections import kept_whole
from projections.prompts.visits import Prompts
from projections.prompts.workloads import Workloads

WORTH_KEEPING = 200  # characters; less stable text than this is a label of what it stands beside
SHORT_WORDS = 100  # plain text up to this long is a name or the like, not content
SHORT_SPAN = 300
SHORT_LIST = 600
NEARLY_ALL = 0.9
# Text that is in nearly every request for this long is a version of the prompt, not a variable.
VERSION_SHARE, VERSION_CALLS, VERSION_TIME = 0.3, 200, 6 * 3600 * SECOND
SLOW_CLOCK = 3600 * SECOND  # a time or an id that holds this long may be a version too
EVERYONE = np.iinfo(np.int32).max // 4  # the reach of stable text
_ONE_TURN, _EVERYONE = 2, 2 * EVERYONE + 1  # as a standing: twice the reach, less one if it drifts


class Rank(IntEnum):
    STABLE = 0  # in all of a workload's requests
    SHARED = 1  # by some conversations: a tenant's, a user's or a document's
    OWN = 2


@dataclass(frozen=True)
class Stability:
    """A form is one block as one app uses it. The last four columns are by piece."""

    visits: Ints  # the text and tools of the openings
    form: Ints  # of each of those visits
    first_visit: Ints  # by form
    begins: Flags  # a run of equally stable text
    reach: Ints  # the conversations that have it, or EVERYONE
    drifts: Flags  # it changes within a conversation
    is_words: Flags  # it changes, and holds no time, id or number


def ranks_of(reach: Ints) -> Ints:
    return np.where(reach == EVERYONE, Rank.STABLE, np.where(reach > 1, Rank.SHARED, Rank.OWN))


def find_stability(
    prompts: Prompts, blocks: Blocks, started_at: Ints, talks: Conversations, workloads: Workloads
) -> Stability:
    visits = workloads.opening(prompts)
    kind = prompts.kind[visits]
    is_text = (prompts.role[visits] != Role.ASSISTANT) & ((kind == Kind.TEXT) | (kind == Kind.TOOL))
    visits = visits[is_text & (piece_counts(blocks, prompts.block[visits]) > 0)]
    call = prompts.call[visits]
    form, firsts = factorize(workloads.app[call], prompts.block[visits])
    pieces, counts = pieces_of(blocks, prompts.block[visits[firsts]])
    owner, size = owners(counts), pieces["size"]
    role = blocks.role[prompts.block[visits[firsts]]][owner]
    app = workloads.app[call[firsts]][owner]
    piece, _ = factorize(app, role, pieces["hash"])

    fixed, regular, share, repeats = _stability(
        piece, owner, pieces, form, call, app, workloads.app, started_at
    )
    quoted = _quoted(piece, owner, size, repeats & ~(fixed & regular))
    if quoted.size:
        fixed[quoted], regular[np.isin(piece, piece[quoted])] = False, True
    stable = _settled(fixed, regular, owner, size, role)
    reach, drifts = _spread(piece, owner, stable, form, call, talks)
    reach[quoted] = 1

    def in_form(values: Array) -> Array:
        return sums(owner, values, len(firsts))[owner]

    typed = looks_of(pieces) != Looks.TEXT
    is_clock = (looks_of(pieces) == Looks.TIME) & (size <= SHORT_SPAN)
    drifts |= is_clock & ~stable & (role != Role.USER) & (reach < 2)
    drifts |= is_clock & ~stable & (role != Role.USER) & _is_alone(owner, reach, size)
    # From a message, take only a clock or what the app adds to it, never what was said.
    is_slight = (in_form(size * drifts) <= SHORT_SPAN) & (
        is_clock | (typed & (in_form(~drifts) > 0))
    )
    is_message = role == Role.USER
    said = sums(owner, size * (is_message & ~drifts), len(firsts))
    is_inserted = is_message & _is_accompanied(visits, call, form, said)[owner]
    drifts &= (role == Role.SYSTEM) | is_slight | is_inserted
    standing = np.where(stable, _EVERYONE, 2 * reach + ~drifts)
    is_gap = (role == Role.SYSTEM) & ~(stable & (share >= NEARLY_ALL))
    standing[_in_drifting_gaps(piece, owner, size, is_gap, drifts)] = _ONE_TURN
    standing = kept_whole(_smoothed(standing, piece, owner, size), standing, owner, pieces)

    # Other words can leave a tool only from its description, of which most has to stay.
    is_described = (pieces["newlines"] > 0) & ~changes(owner) & (2 * size < in_form(size * stable))
    movable = ~stable & (in_form(size * ~stable) <= SHORT_SPAN)
    movable &= in_form(~stable & ~typed & ~is_described) == 0
    in_tool = np.where(movable & (in_form(stable) > 0), _ONE_TURN, _EVERYONE)
    standing = np.where(role == Role.TOOLS, in_tool, standing)
    begins = changes(owner, standing)
    return Stability(
        visits, form, visits[firsts], begins, standing // 2, standing % 2 == 0, ~fixed & ~typed
    )


def _stability(
    piece: Ints,
    owner: Ints,
    pieces: Array,
    form: Ints,
    call: Ints,
    app: Ints,
    call_app: Ints,
    started_at: Ints,
) -> tuple[Flags, Flags, Floats, Flags]:
    """Whether each piece is in nearly all requests for long, and equally often in each form; the
    share of its app's requests that have it; and whether its own form has it twice."""
    calls_in = np.bincount(call_app)
    rank = np.empty(len(call_app), np.int64)
    rank[np.argsort(call_app, kind="stable")] = np.arange(len(rank))
    forms, count = int(form.max(initial=-1)) + 1, int(piece.max(initial=-1)) + 1
    first = reduced(np.minimum, form, call, forms, NEVER)[owner]
    last = reduced(np.maximum, form, call, forms, 0)[owner]
    first = reduced(np.minimum, piece, first, count, NEVER)
    last = reduced(np.maximum, piece, last, count, 0)

    in_form, distinct = factorize(owner, piece)
    repeats, uses = np.bincount(in_form), np.bincount(form)[owner[distinct]]
    present, total, squares = (sums(piece[distinct], uses * repeats**n, count) for n in range(3))
    regular = np.isclose(squares * present, total**2, rtol=1e-3)

    dense = (present > 1) & (present >= NEARLY_ALL * (rank[last] - rank[first] + 1))
    lifetime = started_at[last] - started_at[first]
    lasting = (present >= VERSION_CALLS) & (lifetime >= VERSION_TIME)
    share = present[piece] / calls_in[app]
    enough = np.where(is_stamp(pieces) & (lifetime < SLOW_CLOCK)[piece], NEARLY_ALL, VERSION_SHARE)
    is_fixed = dense[piece] & (lasting[piece] | (share >= enough))
    return is_fixed, regular[piece], share, (repeats > 1)[in_form]


def _quoted(piece: Ints, owner: Ints, sizes: Array, repeats: Flags) -> Ints:
    """The pieces of a passage that is copied out of a document in the same block.

    The document's own copy is the one that always follows the same text.
    """
    at = np.flatnonzero(repeats)
    begins = changes(owner[at], at - np.arange(len(at)))
    is_long = _run_sizes(begins, sizes[at]) >= WORTH_KEEPING
    at, begins = at[is_long], begins[is_long]
    if not at.size:
        return at
    pair, _ = factorize(piece, np.where(changes(owner), -1, np.roll(piece, 1)))
    first = at[last_set(begins)]
    return at[2 * np.bincount(pair)[pair[first]] < np.bincount(piece)[piece[first]] - 1]


def _in_drifting_gaps(piece: Ints, owner: Ints, sizes: Array, is_gap: Flags, drifts: Flags) -> Ints:
    """A short gap in the stable text is one field of the template, and moves in every request or
    in none, even if some of its lines happen to last."""
    at = np.flatnonzero(is_gap)
    begins = changes(owner[at], at - np.arange(len(at)))
    gap, first = np.cumsum(begins) - 1, at[begins]
    behind = np.minimum(at[np.roll(begins, -1)] + 1, len(piece) - 1)
    ahead = np.where((first > 0) & (owner[first - 1] == owner[first]), piece[first - 1], -1)
    behind = np.where(~is_gap[behind] & (owner[behind] == owner[first]), piece[behind], -1)
    field, _ = factorize(ahead, behind)
    is_short = (np.bincount(gap, sizes[at]) <= SHORT_SPAN) & (np.maximum(ahead, behind) >= 0)
    is_drifting = np.bincount(field, np.bincount(gap, drifts[at]) > 0) * 2 >= np.bincount(field)
    return at[(is_short & is_drifting[field])[gap]]


def _run_sizes(begins: Flags, sizes: Array) -> Array:
    """For each piece, the size of its run."""
    run = np.cumsum(begins) - 1
    return sums(run, sizes, int(begins.sum()))[run]


def _is_alone(owner: Ints, reach: Ints, sizes: Array) -> Flags:
    """Not part of a longer text with the same reach, as a date in a tenant's rules is."""
    alone: Flags = _run_sizes(changes(owner, reach), sizes) <= SHORT_SPAN
    return alone


def _settled(stable: Flags, regular: Flags, owner: Ints, sizes: Array, role: Ints) -> Flags:
    """Keep common lines and labels with the changing text around them."""
    sure = regular | ~stable
    before, after = last_set(sure), len(sure) - 1 - last_set(sure[::-1])[::-1]
    after[after == len(sure)] = -1
    for neighbour in (before, after):
        stable = stable & (sure | (pick(owner, neighbour, -1) != owner) | stable[neighbour])

    begins = changes(owner, stable)
    run = np.cumsum(begins) - 1
    first_run = changes(owner[begins])
    opens, closes = first_run[run], np.roll(first_run, -1)[run]
    is_label = np.where(role == Role.USER, ~(opens & closes), ~opens & ~closes)
    settled: Flags = stable & ~((_run_sizes(begins, sizes) < WORTH_KEEPING) & is_label)
    return settled


def _spread(
    piece: Ints, owner: Ints, stable: Flags, form: Ints, call: Ints, talks: Conversations
) -> tuple[Ints, Flags]:
    """How many conversations have each piece, and whether many of their turns lack it."""
    count, forms = int(piece.max(initial=-1)) + 1, int(form.max(initial=-1)) + 1
    use, firsts = factorize(talks.root[call], form)
    turns, size = np.bincount(use), talks.size[call[firsts]]
    partial = turns < size
    varying = np.flatnonzero(~stable)
    varying = varying[factorize(owner[varying], piece[varying])[1]]
    throughout = np.bincount(form[firsts[~partial]], minlength=forms)
    reach = sums(piece[varying], throughout[owner[varying]], count)

    turns, size, firsts = turns[partial], size[partial], firsts[partial]
    per_form = np.bincount(owner[varying], minlength=forms)
    counts = per_form[form[firsts]]
    seen = piece[varying[ranges(starts_of(per_form)[form[firsts]], counts)]]
    in_talk, distinct = factorize(np.repeat(talks.root[call[firsts]], counts), seen)
    present = sums(in_talk, np.repeat(turns, counts), len(distinct))
    reach += np.bincount(seen[distinct], minlength=count)
    missing = sums(seen[distinct], present <= 0.75 * np.repeat(size, counts)[distinct], count)
    return reach.astype(np.int64)[piece], (missing * 4 >= np.maximum(reach, 1))[piece] & ~stable


def _is_accompanied(visits: Ints, call: Ints, form: Ints, said: Array) -> Flags:
    """The forms that are only ever sent in a message of which something lasts, given how much of
    each form does."""
    message = np.cumsum(changes(call, visits - np.arange(len(visits)))) - 1
    is_alone = np.bincount(message, said[form])[message] < TELLING_PIECE
    accompanied: Flags = np.bincount(form, is_alone, len(said)) == 0
    return accompanied


def _smoothed(standing: Ints, piece: Ints, owner: Ints, sizes: Array) -> Ints:
    """A slight run is a label of its less stable neighbour, or else a variable."""
    is_slight = (_run_sizes(changes(owner, standing), sizes) < WORTH_KEEPING) & (
        standing != _EVERYONE
    )
    begins = changes(owner, np.where(is_slight, -1 - standing % 2, standing))
    starts, run = np.flatnonzero(begins), np.cumsum(begins) - 1
    if not starts.size:
        return standing
    value, home = np.minimum.reduceat(standing, starts), owner[starts]
    is_slight = is_slight[starts] & (sums(run, sizes, len(starts)) < WORTH_KEEPING)
    drifts = value % 2 == 0
    value = np.where(is_slight & drifts, _ONE_TURN, value)
    lowest = np.minimum(
        *(np.where(np.roll(home, n) == home, np.roll(value, n), NEVER) for n in (1, -1))
    )
    # A block that is short but whole keeps its standing.
    is_slight &= np.bincount(home)[home] > 1
    is_label = lowest <= value
    # One document under several labels is shared only without them.
    at = np.flatnonzero(is_slight & is_label & (lowest > _ONE_TURN + 1) & (lowest % 2 == 1))
    if at.size:
        leads = ((np.roll(value, -1) == lowest) & (np.roll(home, -1) == home))[at]
        beside = piece[np.where(leads, np.roll(starts, -1)[at], starts[at] - 1)]
        label = hash_sums(run, mix(piece), len(starts))[at]
        is_label[at] = ~varies(factorize(beside, leads)[0], label)
    value = np.where(is_slight & ~drifts, np.where(is_label, lowest, _ONE_TURN + 1), value)
    smoothed: Ints = value[run]
    return smoothed
