"""Group calls that the same code built, whatever changes from one to the next."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Kind, Looks, Role
from observer.model.traffic import Blocks, Calls, Flags, Floats, Hashes, Ints
from projections.arrays import (
    NEVER,
    best_rows,
    changes,
    components,
    factorize,
    hash_sums,
    mix,
    owners,
    pick,
    ranges,
    reduced,
    starts_of,
    sums,
)
from projections.pricing.rule_columns import cache_scope, model_scope, name_hashes
from projections.prompts.conversations import Conversations
from projections.prompts.pieces import TELLING_PIECE, is_stamp, looks_of, pieces_at, pieces_of
from projections.prompts.visits import LATE_INSTRUCTIONS, Prompts

MOST_OPENING_BLOCKS = 48
TELLING_TEXT = 200
FEW, MANY = 3, 50  # conversations
# This many prompts of one build are one app's: if they have something in common, and if not.
TENANTS, MANY_TENANTS = 5, 12
EVEN_SIZES = 3
EDGE_PIECES = 4


@dataclass(frozen=True)
class Workloads:
    of_call: Ints
    first_call: Ints  # that didn't fail, if there is one
    key: Hashes  # by workload; the same in every slice
    code: Hashes  # the same, and equal for workloads that differ only in their account or model
    kin: Ints  # by workload; the first one with the same code and model, in any account
    app: Ints  # by call; the same for calls that the same code built, whatever their scope
    opening_end: Ints  # by call; the visit past what was there before the conversation began

    def __len__(self) -> int:
        return len(self.key)

    def opening(self, prompts: Prompts) -> Ints:
        return _with_instructions(prompts, prompts.first, self.opening_end, np.arange(len(prompts)))


def find_workloads(
    prompts: Prompts, blocks: Blocks, calls: Calls, talks: Conversations
) -> Workloads:
    """A conversation belongs where its first call does, and that is told by its recurring text."""
    opening_end = _opening_end(prompts, blocks, talks)
    sender = mix(name_hashes(calls.label), name_hashes(calls.client), name_hashes(calls.api))

    first_calls = np.flatnonzero(talks.parent < 0)
    text = _recurring_text(prompts, blocks, sender, first_calls, opening_end)
    base, tools_used = sender[first_calls], _tool_sets(prompts, blocks, first_calls)
    every = np.arange(len(first_calls))
    score = text.uses + text.in_system * 1e3 * len(prompts)
    top = best_rows(text.row, score, len(every))
    commonest = reduced(
        np.maximum, text.row, text.key * (score == score[top[text.row]]), len(every), 0
    )
    # Without a system prompt, recurring text may be only a popular question.
    telling = (commonest != 0) & _established(commonest, every, base)
    family = mix(base, np.where(telling | pick(text.in_system, top, False), commonest, tools_used))

    stretches = text.by_uses()
    is_app = _established(stretches.key, stretches.row, family)
    app, uses = stretches.dominant(is_app, len(every))
    families, _ = factorize(family)
    is_part = uses < np.bincount(families)[families]
    # Where many texts take turns in one place, they are tenants or documents, and not apps.
    second = stretches.dominant(
        stretches.uses < np.bincount(families)[families[stretches.row]], len(every)
    )
    is_tenant = _varieties(mix(family, tools_used), second[0]) >= TENANTS
    in_message = stretches.dominant(~stretches.in_system, len(every))[0]
    size = sums(text.row, text.size * text.in_system, len(every))
    # A system prompt of some length names the app, so fewer texts behind it are documents.
    documents = _varieties(mix(family, tools_used), in_message * (in_message == app))
    is_document = documents >= np.where(size >= TELLING_TEXT, FEW, TENANTS)
    code = mix(family, app * (is_part & ~is_tenant & ~is_document))

    system_blocks = (prompts.messages_at - prompts.system_at)[first_calls]
    clocks = _clock_lines(prompts, blocks, first_calls)
    alike = mix(base, tools_used, system_blocks, clocks)
    fewest = np.where(
        clocks != 0, FEW + 1, np.where(_is_even(alike, size), TENANTS + 1, MANY_TENANTS)
    )
    code = np.where((system_blocks > 0) & (_varieties(alike, code) >= fewest), alike, code)
    largest = stretches.dominant(stretches.size > 0, len(every))[0]
    in_system = second[0] * ((second[0] == largest) & ~_established(largest, every, base))
    document = np.where(in_message != 0, in_message, text.first_step(len(every)))
    code = mix(code, tools_used * _established(tools_used, every, code))
    code = _sharing_documents(code, np.where(document != 0, document, in_system))

    code = mix(code[np.searchsorted(first_calls, talks.root)], sender)
    # The replicas of a self-hosted model serve one workload.
    key = mix(code, np.where(calls.self_hosted, model_scope(calls), cache_scope(calls)))
    of_call, firsts = factorize(key)
    first_call = best_rows(of_call, ~calls.failed, len(firsts))
    kin, first_kin = factorize(code[first_call], model_scope(calls)[first_call])
    return Workloads(
        *(of_call, first_call, key[first_call], code[first_call]),
        *(first_kin[kin], factorize(code)[0], opening_end),
    )


def _tool_sets(prompts: Prompts, blocks: Blocks, calls: Ints) -> Hashes:
    """Without any tool that is far rarer than those beside it, as one tenant's own is."""
    tools = prompts.between(prompts.first[calls], prompts.system_at[calls])
    tools = tools[prompts.kind[tools] == Kind.TOOL]
    row, block = np.searchsorted(calls, prompts.call[tools]), prompts.block[tools]
    uses = np.bincount(blocks.name.codes[block])[blocks.name.codes[block]]
    is_usual = uses * MANY_TENANTS > reduced(np.maximum, row, uses, len(calls), 0)[row]
    is_usual |= uses >= MANY
    return hash_sums(row[is_usual], mix(name_hashes(blocks.name))[block[is_usual]], len(calls))


def _varieties(group: Hashes, value: Hashes) -> Ints:
    """For each row, how many distinct values other than 0 its group has."""
    groups, firsts = factorize(group)
    distinct = factorize(groups, value)[1]
    return np.bincount(groups[distinct[value[distinct] != 0]], minlength=len(firsts))[groups]


def _is_even(group: Hashes, size: Floats) -> Flags:
    """Whether the sizes in each row's group, but for those of 0, are much the same."""
    groups, firsts = factorize(group)
    least = reduced(np.minimum, groups[size > 0], size[size > 0], len(firsts), np.inf)
    even: Flags = reduced(np.maximum, groups, size, len(firsts), 0) <= EVEN_SIZES * least
    return even[groups]


def _clock_lines(prompts: Prompts, blocks: Blocks, calls: Ints) -> Hashes:
    """For each call, the look of the times at either end of its system text; 0 if it has none."""
    visits = prompts.between(prompts.system_at[calls], prompts.messages_at[calls])
    block = prompts.block[visits]
    first, end = blocks.piece_starts[block], blocks.piece_starts[block + 1]
    edge, row = np.minimum(end - first, EDGE_PIECES), np.searchsorted(calls, prompts.call[visits])
    look = np.zeros(len(calls), np.uint64)
    for side, begin in enumerate((first, end - edge)):
        pieces = pieces_at(blocks, ranges(begin, edge))
        is_time = looks_of(pieces) == Looks.TIME
        look += hash_sums(np.repeat(row, edge)[is_time], mix(is_time[is_time], side), len(calls))
    return look


def _sharing_documents(code: Hashes, document: Hashes) -> Hashes:
    """Instructions that are mostly asked about the same documents are steps of one job."""
    apps, firsts = factorize(code)
    is_shared = (document != 0) & (_varieties(document, code) > 1)
    is_shared &= _varieties(code, document * is_shared) >= FEW
    is_shared &= (np.bincount(apps, is_shared) * 2 >= np.bincount(apps))[apps]
    rows = np.flatnonzero(is_shared)
    documents, first_use = factorize(document[rows])
    job = components(np.stack([apps[rows], apps[rows[first_use[documents]]]], axis=1), len(firsts))
    # The least is the same in every slice, whichever step comes first there.
    least: Hashes = reduced(np.minimum, job, code[firsts], len(firsts), np.iinfo(np.uint64).max)
    return least[job[apps]]


def _with_instructions(prompts: Prompts, begin: Ints, end: Ints, calls: Ints) -> Ints:
    """Each call's visits in a range, and the instructions that the server put behind them."""
    last = prompts.last[calls]
    is_apart = (prompts.traits[last] & LATE_INSTRUCTIONS != 0) & (end <= last)
    lengths = np.maximum(end - begin, 0) + is_apart
    visits = ranges(begin, lengths)
    visits[np.cumsum(lengths)[is_apart] - 1] = last[is_apart]
    return visits


def _opening_end(prompts: Prompts, blocks: Blocks, talks: Conversations) -> Ints:
    """The opening is as long as the first call, and holds no answers but shared examples."""
    messages = prompts.last + 1 - prompts.messages_at
    end: Ints = prompts.messages_at + np.minimum(messages[talks.root], messages).clip(
        max=MOST_OPENING_BLOCKS
    )
    visits = prompts.between(prompts.messages_at, end)
    answers = visits[prompts.role[visits] == Role.ASSISTANT]
    call, block = prompts.call[answers], prompts.block[answers]
    own = np.bincount(block[talks.parent[call] < 0], minlength=len(blocks.hash))[block] < 2
    np.minimum.at(end, call[own], answers[own])
    return end


@dataclass(frozen=True)
class _Text:
    """Stretches of recurring text in the first calls of conversations, in order."""

    row: Ints  # of the call
    key: Hashes  # the size and hash of its longest piece, which no change of order alters
    uses: Floats
    size: Floats
    in_system: Flags

    def by_uses(self) -> _Text:
        """A call's equally common stretches are one text, with something changing between."""
        alike, firsts = factorize(self.row, self.uses.astype(np.int64))
        size = sums(alike, self.size, len(firsts))
        key = reduced(np.maximum, alike, self.key, len(firsts), 0)
        return _Text(self.row[firsts], key, self.uses[firsts], size, self.in_system[firsts])

    def first_step(self, calls: int) -> Hashes:
        """How each call's message starts, if it has grown: each stretch is rarer than the last."""
        at = np.flatnonzero(~self.in_system & (self.size >= TELLING_TEXT))
        row, uses = self.row[at], self.uses[at]
        is_first, steps = changes(row), np.zeros(calls, np.uint64)
        steps[row[is_first]] = self.key[at[is_first]]
        steps[row[~is_first & (uses > np.roll(uses, 1))]] = 0
        steps[np.bincount(row, minlength=calls) < FEW] = 0
        return steps

    def dominant(self, among: Flags, calls: int) -> tuple[Hashes, Floats]:
        """Each call's stretch that is most of the chosen text, or 0; and its uses."""
        size = self.size * among
        largest = best_rows(self.row, size, calls)
        # Retrieved passages recur too, but none of them makes up most of the recurring text.
        enough = np.maximum(sums(self.row, size, calls) / 2, TELLING_TEXT)
        return pick(self.key, largest) * (pick(size, largest) >= enough), pick(self.uses, largest)


def _recurring_text(
    prompts: Prompts, blocks: Blocks, sender: Hashes, calls: Ints, opening_end: Ints
) -> _Text:
    visits = _with_instructions(prompts, prompts.system_at[calls], opening_end[calls], calls)
    visits = visits[(prompts.role[visits] != Role.ASSISTANT) & (prompts.kind[visits] == Kind.TEXT)]
    call = prompts.call[visits]
    pair, firsts = factorize(sender[call], prompts.block[visits])
    pieces, counts = pieces_of(blocks, prompts.block[visits[firsts]])
    owner = owners(counts)
    telling = (pieces["size"] >= TELLING_PIECE) & ~is_stamp(pieces)
    pieces, owner = pieces[telling], owner[telling]
    keys = pieces["size"].astype(np.uint64) << np.uint64(32) | pieces["hash"]
    piece, distinct = factorize(sender[call[firsts]][owner], keys)
    uses = sums(piece, np.bincount(pair)[owner], len(distinct))[piece]
    recurs = uses > 1
    owner, keys, uses, sizes = owner[recurs], keys[recurs], uses[recurs], pieces["size"][recurs]

    # Work on stretches of equally common pieces, of which a block has few.
    begins = changes(owner, uses)
    stretch_size = sums(np.cumsum(begins) - 1, sizes, int(begins.sum()))
    per_pair = np.bincount(owner[begins], minlength=len(firsts))
    stretch = ranges(starts_of(per_pair)[pair], per_pair[pair])
    visit = np.repeat(visits, per_pair[pair])
    row = np.searchsorted(calls, prompts.call[visit])
    keys = reduced(np.maximum, np.cumsum(begins) - 1, keys, len(stretch_size), 0)
    keys, uses, sizes = keys[stretch], uses[begins][stretch], stretch_size[stretch]

    return _Text(row, keys, uses, sizes, blocks.role[prompts.block[visit]] == Role.SYSTEM)


def _established(part: Hashes, row: Ints, whole: Hashes) -> Flags:
    """Whether what some rows have is an app of its own, and not one document's short burst of
    questions. `whole` is by row, and rows are in time order."""
    wholes, _ = factorize(whole)
    parts, _ = factorize(part, wholes[row])

    def extent(group: Ints, rows: Ints) -> tuple[Ints, Ints]:
        first = reduced(np.minimum, group, rows, len(group), NEVER)
        last = reduced(np.maximum, group, rows, len(group), 0)
        return np.bincount(group)[group], (last - first)[group] + 1

    count, span = extent(parts, row)
    whole_count, whole_span = (each[row] for each in extent(wholes, np.arange(len(whole))))
    lasting = (count >= FEW) & (count * 20 >= whole_count) & (span * 4 >= whole_span)
    established: Flags = (count == whole_count) | (count >= MANY) | lasting
    return established
