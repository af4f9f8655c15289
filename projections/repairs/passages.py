"""Find passages: runs of lines, or of blocks, that always travel together."""

from dataclasses import dataclass, replace

import numpy as np

from observer.model.observation import Looks, Outline, Role
from observer.model.traffic import Flags, Ints
from projections.arrays import (
    NEVER,
    changes,
    factorize,
    hash_sums,
    mix,
    reduced,
    sums,
    varies,
)
from projections.prompts.pieces import TELLING_PIECE, looks_of, outline_of
from projections.prompts.stability import WORTH_KEEPING
from projections.repairs.draft import Draft
from projections.repairs.texts import Texts

SHORTEST = 60  # characters; anything shorter could be the label of its neighbour
SHORTEST_ITEM = 24  # but for a line that is no heading
STAYS_OFTEN, MOSTLY = 0.05, 0.75
STOCK_ROUNDS = 4  # each finds one more of those that stand in a row


@dataclass(frozen=True)
class Passages:
    """One row a passage. Those of one holder, a block or a list of blocks, are together."""

    holder: Ints
    kin: Ints  # holders of one app and role
    text: Ints  # numbered as first sent within a kin; -1 for one that can't move
    chars: Ints
    shape: Ints  # passages can trade places only if they start and end in the same roles
    begins: Flags  # by piece or block
    texts: Texts | None  # for passages within blocks
    rows: Ints  # else the segments of the blocks,
    item: Ints  # and the block of each

    def segments(self, draft: Draft, holders: Flags) -> tuple[Draft, Ints, Ints]:
        """Cut the chosen holders into passages: the draft, their rows, and each row's passage."""
        passage = np.cumsum(self.begins) - 1
        if self.texts:
            draft, rows, piece = self.texts.cut(self.begins, holders)
            return draft, rows, passage[piece]
        chosen = holders[self.holder[passage[self.item]]]
        return draft, self.rows[chosen], passage[self.item[chosen]]


def find_passages(draft: Draft, within_blocks: bool) -> Passages | None:
    rows = draft.varied_text if within_blocks else draft.opening
    if not rows.size:
        return None
    return _in_blocks(draft, rows) if within_blocks else _of_blocks(draft, rows)


def _of_blocks(draft: Draft, rows: Ints) -> Passages | None:
    item, firsts = np.cumsum(draft.begins[rows]) - 1, rows[draft.begins[rows]]
    call, role = draft.call[firsts], draft["role"][firsts]
    holder = np.cumsum(changes(call, role == Role.SYSTEM)) - 1
    if holder[-1] + 1 == len(holder):  # no block has another to trade places with
        return None
    kin, _ = factorize(draft.scene.app[call], role == Role.SYSTEM)
    chars = sums(item, draft.chars(rows), len(firsts)).astype(np.int64)
    text, _ = factorize(kin, hash_sums(item, mix(draft.identity(rows)), len(firsts)))
    telling = _is_telling(holder, text, chars)
    starts_run = _first_of_runs(holder, text, telling)
    begins = _edges(holder, text, telling, starts_run, np.zeros_like(telling))
    starts = np.flatnonzero(begins)
    shape = role[starts] * len(Role) + role[np.append(starts[1:], len(role)) - 1]
    passage = np.cumsum(begins) - 1
    telling &= np.bincount(passage, chars)[passage] >= SHORTEST
    return _passages(holder, kin, text, telling, chars, begins, shape, None, rows, item)


def _in_blocks(draft: Draft, rows: Ints) -> Passages:
    """Drafts that differ only in their tools or their history have the same ones."""
    texts, known = Texts(draft, rows), draft.scene.found
    kin, _ = factorize(draft.scene.app[draft.call[texts.row]], draft["role"][texts.row])
    key = tuple(each.tobytes() for each in (texts.stretches, texts.starts, kin))
    if key not in known:
        known[key] = replace(_in_texts(texts, kin[texts.owner], rows[:0]), texts=None)
    passages: Passages = known[key]
    return replace(passages, texts=texts, rows=rows, item=rows)


def _in_texts(texts: Texts, kin: Ints, rows: Ints) -> Passages:
    holder, pieces, outline = texts.owner, texts.pieces, outline_of(texts.pieces)
    text, _ = factorize(kin, pieces["hash"])
    telling = _is_telling(holder, text, pieces["size"])
    # "Example 2:" belongs to its place, and not to the example that happens to be there.
    at = np.flatnonzero(telling)
    has_number = (looks_of(pieces) == Looks.NUMBER) & (pieces["size"] < SHORTEST)
    telling[at] = ~(
        (has_number & (outline == Outline.OPENS))[at] & _leads_to_many(holder, text, at)
    )
    starts_run = _first_of_runs(holder, text, telling)
    for _ in range(STOCK_ROUNDS):
        if not (stock := _stock_lines(holder, text, telling, starts_run, pieces["size"])).size:
            break
        telling[stock] = False
        starts_run = _first_of_runs(holder, text, telling)
    may_cut = (outline == Outline.OPENS) | (np.roll(pieces["newlines"], 1) > 1)
    begins = _edges(holder, text, telling, starts_run, may_cut)

    shape = np.zeros(int(begins.sum()), np.int64)
    is_item = (outline == Outline.LIST_ITEM) | (outline == Outline.PLAIN) & ~has_number
    passage = np.cumsum(begins) - 1
    size = np.bincount(passage, pieces["size"])[passage]
    telling &= ~_has_loose_end(holder, text, telling, begins)[passage]
    telling &= size >= np.where(is_item, SHORTEST_ITEM, SHORTEST)
    return _passages(holder, kin, text, telling, pieces["size"], begins, shape, texts, rows, rows)


def _stock_lines(holder: Ints, text: Ints, telling: Flags, starts_run: Flags, chars: Ints) -> Ints:
    """Lines that several passages have in their midst, as tables have a column for the id."""
    at = np.flatnonzero(telling)
    first, uses = np.flatnonzero(starts_run[at]), np.bincount(text[at])[text[at]]
    is_led = (uses[first - 1] > 2) & (uses[first - 1] < uses[first]) & ~changes(holder[at])[first]
    is_led &= np.add.reduceat(chars[at], first, dtype=np.int64) < WORTH_KEEPING
    if not is_led.any():
        return first[:0]
    is_led &= ~_leads_to_many(holder, text, at)[first - 1]
    own, behind = text[at[first]], np.roll(first, -1)
    is_stock = np.bincount(own, is_led)[own] * 2 >= uses[first]
    has_one_leader = ~_leads_to_many(holder, text, at[::-1])[::-1] & ~changes(holder[at])
    is_stock |= is_led & has_one_leader[behind] & (uses[behind] == uses[first - 1])
    return at[np.repeat(is_stock, np.diff(first, append=len(at)))]


def _leads_to_many(holder: Ints, text: Ints, at: Ints) -> Flags:
    """Of these items, those that are not always followed by the same one of them."""
    return varies(text[at], np.where(np.roll(changes(holder[at]), -1), -1, np.roll(text[at], -1)))


def _edges(holder: Ints, text: Ints, telling: Flags, starts_run: Flags, may_cut: Flags) -> Flags:
    """The items that begin a passage, or the text between two.

    A label, tag or bracket between two runs belongs to the run that it always stands beside. One
    that follows neither, such as a number or a comma, stays in its place.
    """
    is_first = changes(holder)
    begins = is_first | starts_run
    gaps = np.flatnonzero(~telling)
    opens = changes(holder[gaps], gaps - np.arange(len(gaps)))
    gap, first, last = np.cumsum(opens) - 1, gaps[opens], gaps[np.roll(opens, -1)]
    ends_holder = np.roll(is_first, -1)[last]
    is_between = (is_first[first] | ends_holder | np.roll(starts_run, -1)[last])[gap]
    gaps, gap = gaps[is_between], gap[is_between]
    if not gaps.size:
        return begins
    own, uses, count = text[gaps], np.bincount(text), len(first)

    def strays(anchor: Ints, has_none: Flags) -> Flags:
        beside = text.take(anchor, mode="clip")[gap]
        alike, _ = factorize(beside, gaps - anchor[gap], own, has_none[gap])
        found: Flags = has_none[gap] | (np.bincount(alike)[alike] < uses[beside])
        return found

    def from_first(flags: Flags) -> Flags:
        found: Flags = gaps >= reduced(np.minimum, gap[flags], gaps[flags], count, NEVER)[gap]
        return found

    def up_to_last(flags: Flags) -> Flags:
        found: Flags = gaps <= reduced(np.maximum, gap[flags], gaps[flags], count, -1)[gap]
        return found

    trails = ~from_first(strays(first - 1, is_first[first]))
    leads = ~up_to_last(strays(last + 1, ends_holder))
    # Where it could be of either run, it does what the same text does elsewhere.
    stays = ~trails & ~leads
    stays |= (np.bincount(own, stays) > STAYS_OFTEN * np.bincount(own))[own]
    lead = np.bincount(own, leads.astype(int) - trails)[own]
    is_cut = ~trails | stays | (leads & ((lead > 0) | (lead == 0) & may_cut[gaps]))
    is_past, is_ahead = from_first(is_cut), up_to_last(stays) | ends_holder[gap]
    side = is_past.astype(int) + (is_past & ~is_ahead)  # of the run before, of neither, of the next
    begins[gaps] |= (side > 0) & changes(gap, side)
    begins[last[gap[side == 2]] + 1] = False
    return begins


def _has_loose_end(holder: Ints, text: Ints, telling: Flags, begins: Flags) -> Flags:
    """The passages whose first or last line changes, as one with its rank in it does. That line
    would be left behind."""
    at = np.flatnonzero(telling)
    passage, uses = (np.cumsum(begins) - 1)[at], np.bincount(text)[text[at]]
    is_line = np.bincount(passage)[passage] == 1
    loose = np.zeros(int(begins.sum()), bool)
    for way in (slice(None), slice(None, None, -1)):
        is_end = is_line[way] & ~_leads_to_many(holder, text, at[way])
        follows = (
            np.roll(is_end, 1) & ~changes(holder[at[way]]) & (np.roll(uses[way], 1) < uses[way])
        )
        is_loose = np.bincount(text[at[way]], follows)[text[at[way]]] > MOSTLY * uses[way]
        loose[passage[way][is_loose]] = True
    return loose


def _is_telling(holder: Ints, text: Ints, chars: Ints) -> Flags:
    """Long enough, and never twice in one holder, as a label would be."""
    pair, _ = factorize(holder, text)
    repeats = np.bincount(text, np.bincount(pair)[pair] > 1)[text] > 0
    telling: Flags = (chars >= TELLING_PIECE) & ~repeats
    return telling


def _first_of_runs(holder: Ints, text: Ints, telling: Flags) -> Flags:
    """The telling items that don't always come behind the same one, or after which it varies."""
    at = np.flatnonzero(telling)
    opens, text = changes(holder[at]), text[at]
    ahead = np.where(opens, -1, np.roll(text, 1))
    behind = np.where(np.roll(opens, -1), -1, np.roll(text, -1))
    first = np.zeros(len(holder), bool)
    first[at] = opens | varies(text, ahead) | np.roll(varies(text, behind), 1)
    return first


def _passages(
    holder: Ints,
    kin: Ints,
    text: Ints,
    telling: Flags,
    chars: Ints,
    begins: Flags,
    shape: Ints,
    texts: Texts | None,
    rows: Ints,
    item: Ints,
) -> Passages:
    passage, count = np.cumsum(begins) - 1, len(shape)
    size = sums(passage, chars, count).astype(np.int64)
    first = reduced(np.minimum, passage[telling], text[telling], count, NEVER)
    movable = np.flatnonzero(first != NEVER)
    number = np.full(count, -1)
    number[movable] = factorize(first[movable])[0]
    return Passages(holder[begins], kin[begins], number, size, shape, begins, texts, rows, item)
