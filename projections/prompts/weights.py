"""How many tokens a character takes, by its script. Each workload's totals refine a prior.

A *mixture* is some text's characters in each script. A *weight* is its size in characters of
plain English, at four a token.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Kind, Script
from observer.model.traffic import Blocks, Flags, Floats, Ints
from projections.arrays import Array, owners, ratio, spread_evenly, sums
from projections.prompts.history import CHARS_PER_TOKEN
from projections.prompts.pieces import script_of
from projections.prompts.visits import Prompts

UNCUT = len(Script)  # whatever has no pieces: images, thoughts, and the blocks of a trace
COLUMNS = UNCUT + 1
# Tokens a character, and a quarter of the range that tokenizers and texts show.
PRIOR = {
    Script.UNKNOWN: (0.25, 0.0),
    Script.PROSE: (0.235, 0.015),
    Script.MIXED: (0.27, 0.04),
    Script.CODE: (0.36, 0.08),
    Script.FIGURES: (0.7, 0.22),
    Script.ENCODED: (0.72, 0.15),
    Script.IDEOGRAPHS: (1.35, 0.55),
    Script.SOME_IDEOGRAPHS: (0.55, 0.25),
    Script.OTHER_ALPHABET: (0.5, 0.28),
    Script.ACCENTED: (0.3, 0.05),
    Script.INDENTED: (0.33, 0.12),
    Script.BRACKET: (0.36, 0.08),
    UNCUT: (0.25, 0.04),
}
TYPICAL, SPREAD = np.array([PRIOR[column] for column in range(COLUMNS)]).T
TOKENIZER_SPREAD = 0.1  # of all scripts together
HIDDEN_TOKENS_SPREAD = 150  # what the provider adds to every prompt
SAMPLED_CALLS = 64  # of a workload; more would only make a rough model sure of itself
NOISE_SHARE = 0.01


def mixtures_of(pieces: Array, owner: Ints, count: int) -> Array:
    cells = owner * COLUMNS + script_of(pieces)
    return (
        np.bincount(cells, pieces["size"], count * COLUMNS).astype(np.float32).reshape(-1, COLUMNS)
    )


def summed(table: Array, rows: Ints, owner: Ints, count: int, scale: Array | float = 1.0) -> Floats:
    """Rows of a table of mixtures, added up by owner."""
    total = np.zeros((count, COLUMNS))
    is_used = (table[rows] if len(rows) < len(table) else table).any(axis=0)
    for column in np.flatnonzero(is_used).tolist():
        total[:, column] = sums(owner, table[rows, column] * scale, count)
    return total


@dataclass(frozen=True)
class Weights:
    of_blocks: Array  # their mixtures
    rates: Floats  # tokens a character, by workload and script
    doubt: Floats  # the covariance of each workload's rates
    density: Array  # by block: its weight over its size

    @classmethod
    def of(
        cls, prompts: Prompts, blocks: Blocks, tokens: Floats, trusted: Flags, workload: Ints
    ) -> Weights:
        mixtures = mixtures_of(
            blocks.pieces, owners(np.diff(blocks.piece_starts)), len(blocks.hash)
        )
        mixtures[:, UNCUT] = np.maximum(blocks.size - mixtures.sum(axis=1), 0)
        unseen = prompts.count(prompts.kind == Kind.OPAQUE) > 0
        calls = spread_evenly(np.flatnonzero(trusted & ~unseen), workload, SAMPLED_CALLS)
        visits = prompts.between(prompts.first[calls], prompts.last[calls] + 1)
        block = prompts.block[visits]
        kept = ratio(prompts.size[visits], blocks.size[block])
        seen = summed(mixtures, block, owners(prompts.lengths[calls]), len(calls), kept)
        rates, doubt = _fitted(seen, tokens[calls], workload[calls], int(workload.max()) + 1)

        user = np.zeros(len(blocks.hash), np.int64)
        user[prompts.block[::-1]] = prompts.spread(workload)[::-1]
        weight = np.einsum("ij,ij->i", mixtures, rates.astype(np.float32)[user]) * CHARS_PER_TOKEN
        return cls(mixtures, rates, doubt, ratio(weight, blocks.size, 1).astype(np.float32))

    def weigh(self, mixtures: Array, workload: Ints) -> Floats:
        weight: Floats = np.einsum("ij,ij->i", mixtures, self.rates[workload]) * CHARS_PER_TOKEN
        return weight

    def share_error(self, part: Floats, whole: Floats, workload: Ints) -> Floats:
        """The standard error of a part's share of the tokens. Text of one script has none."""
        total = np.maximum(self.weigh(whole, workload), 1)
        share = self.weigh(part, workload) / total
        slope = (part - share[:, None] * whole) * (CHARS_PER_TOKEN / total)[:, None]
        variance = np.zeros(len(part))
        used = np.flatnonzero(whole.any(axis=0)).tolist()
        for row in used:
            for column in used:
                variance += slope[:, row] * slope[:, column] * self.doubt[workload, row, column]
        return np.sqrt(np.maximum(variance, 0))


def _fitted(seen: Floats, tokens: Floats, workload: Ints, count: int) -> tuple[Floats, Floats]:
    """A Bayesian linear fit for each workload, with one more term for the provider's own text."""
    prior: Array = np.diag(np.append(SPREAD, HIDDEN_TOKENS_SPREAD) ** 2 + 1e-8)
    prior[:COLUMNS, :COLUMNS] += TOKENIZER_SPREAD**2 * np.outer(TYPICAL, TYPICAL)
    terms = np.column_stack((seen, np.ones(len(seen))))
    excess, used = tokens - seen @ TYPICAL, np.flatnonzero(terms.any(axis=0)).tolist()
    squares, products = np.zeros((count, *prior.shape)), np.zeros((count, len(prior), 1))
    for row in used:
        products[:, row, 0] = sums(workload, terms[:, row] * excess, count)
        for column in used:
            squares[:, row, column] = sums(workload, terms[:, row] * terms[:, column], count)
    calls = np.bincount(workload, minlength=count)
    noise: Array = (NOISE_SHARE * ratio(sums(workload, tokens, count), calls)) ** 2 + 4
    precision: Array = np.linalg.inv(prior)
    for _ in range(2):  # the second time, with the noise that the first left unexplained
        doubt: Array = np.linalg.inv(precision + squares / noise[:, None, None])
        shift: Array = (doubt @ products)[:, :, 0] / noise[:, None]
        left: Array = excess - np.einsum("ij,ij->i", terms, shift[workload])
        noise = np.maximum(noise, ratio(sums(workload, left**2, count), calls))
    rates = np.clip(TYPICAL + shift[:, :COLUMNS], TYPICAL / 3, TYPICAL * 3)
    return rates, doubt[:, :COLUMNS, :COLUMNS]
