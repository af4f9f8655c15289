"""How each turn's messages follow from those of the turn before, and histories that keep more."""

from itertools import product

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Flags, Hashes, Ints
from projections.arrays import pick, roots
from projections.repairs.draft import Draft
from projections.repairs.repair import Proposal

RECENT = 3  # of a turn's last blocks, which the next one may have dropped
PINNED = 4  # first blocks, such as the task, that a sliding window may always keep


class Turns:
    """By call. All of it is about the requests as they were sent."""

    def __init__(self, draft: Draft) -> None:
        scene, sent, parent = draft.scene, draft.scene.sent, draft.parent
        self.draft = draft
        begin, end = sent.messages_at[scene.rows], sent.last[scene.rows] + 1
        self.new = sent.answer_begins[scene.rows]  # the first visit that the turn before lacks
        total = sent.running_hash

        def content(first: Ints, last: Ints) -> Hashes:
            return total.take(last, mode="clip") - total.take(first, mode="clip")

        # History that the server holds or clears is not the client's to keep.
        is_own = (scene.calls.follows == 0) & (scene.calls.cleared_tokens == 0)
        is_own &= scene.rules.instructions_cached & scene.calls.served
        is_own &= ~(scene.rules.drops_thinking & sent.has_thinking[scene.rows])
        is_turn = (parent >= 0) & (self.new > begin) & is_own & is_own[parent]
        answers = sent.answers[scene.rows]
        kept, had = self.new - begin, (end - begin)[parent]
        is_same = content(begin, self.new) == content(begin[parent], end[parent])
        self.extends: Flags = is_turn & is_same
        self.edits: Flags = is_turn & ~is_same & (answers == answers[parent] + 1)
        self.slides: Flags = np.zeros(len(draft), bool)
        may_slide = is_turn & (kept < had) & (answers <= answers[parent])
        # Behind the parent's last answer, either may have text that was for one turn only.
        self.answered = np.maximum(sent.answer_ends[scene.rows] + 1, begin)
        self.asked = self.new
        if may_slide.any():
            runs = np.flatnonzero(sent.run_begins)
            self.asked = np.maximum(runs[np.searchsorted(runs, self.new) - 1], begin)
        overlaps = [(self.new, end[parent] - dropped) for dropped in range(RECENT)]
        overlaps.append((self.asked, self.answered[parent]))
        for pinned, (until, last) in product(range(PINNED + 1), overlaps * bool(may_slide.any())):
            window = until - begin - pinned
            is_pinned = content(begin, begin + pinned) == content(
                begin[parent], begin[parent] + pinned
            )
            is_pinned &= window > pinned
            self.slides |= is_pinned & (
                content(begin + pinned, until) == content(last - window, last)
            )
        self.slides &= may_slide

    def keeping(self, restored: Flags, growth: float = np.inf) -> Proposal | None:
        """These turns keep all that the turn before had, until that is `growth` times their own."""
        draft, parent = self.draft, self.draft.parent
        if not restored.any():
            return None
        root = roots(parent)
        calls = np.flatnonzero(np.isin(root, root[restored]))
        messages = np.flatnonzero(draft["role"] > Role.SYSTEM)
        begin, end = draft.first_in_call(messages), draft.starts[1:]
        origin, call_of = draft["origin"][messages], draft.call[messages]
        slides = restored & self.slides
        since = np.where(slides, self.asked, self.new)
        new = draft.first_in_call(messages[origin >= since[call_of]])
        last_words = np.bincount(call_of, origin >= self.answered[call_of], len(draft)).astype(int)

        histories: dict[int, Ints] = {}
        changed: list[int] = []
        for call in calls[begin[calls] >= 0].tolist():
            history = own = np.arange(begin[call], end[call])
            before = int(parent[call])
            if before in histories and (restored[call] or (self.extends[call] and changed)):
                old = histories[before][
                    : len(histories[before]) - last_words[before] * slides[call]
                ]
                kept = np.append(old, np.arange(new[call], end[call]))
                history = own if restored[call] and len(kept) > growth * len(own) else kept
            if history is not own:
                changed.append(call)
            histories[call] = history
        if not changed:
            return None
        is_changed = np.zeros(len(draft), bool)
        is_changed[changed] = True
        removed = messages[is_changed[draft.call[messages]]]
        call = np.repeat(changed, [len(histories[each]) for each in changed])
        added = draft.copies(np.concatenate([histories[each] for each in changed]))
        at = np.where(restored, pick(draft["origin"], begin, -1), -1)
        return Proposal(
            draft.spliced(removed, added, call, end[call]), at, restored.astype(np.uint64)
        )
