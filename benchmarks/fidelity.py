"""How well the cache rules predict recorded traffic, as a Markdown table with a row a file.

python -m benchmarks.fidelity FILE...
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cacheshadow.options.reading import Reading

HEADER = (
    "Model",
    "Calls",
    "Predicted reads",
    "Reported reads",
    "Reported ÷ predicted",
    "Delivery",
    "Shortfall put down to `provider_miss`",
    "`unrealized` ÷ list",
)


@dataclass(frozen=True)
class Fidelity:
    model: str
    calls: int
    predicted: int
    reported: int
    shortfall: int  # tokens that were predicted and not read
    provider_missed: int  # those on receipts with that cause
    unrealized_share: float

    def cells(self) -> tuple[str, ...]:
        return (
            f"`{self.model}`",
            *(f"{count:,}" for count in (self.calls, self.predicted, self.reported)),
            _percent(self.reported, self.predicted),
            _percent(self.predicted - self.shortfall, self.predicted),
            _percent(self.provider_missed, self.shortfall),
            f"{self.unrealized_share:.1%}",
        )


def measure(path: Path) -> Fidelity:
    analysis = Reading([path]).analyse()
    projection = analysis.projection
    shortfall: Counter[str | None] = Counter()
    for receipt in analysis.receipts():
        if receipt.tokens:
            unread = (receipt.predicted_cache_read or 0) - receipt.tokens.cache_read
            shortfall[receipt.cause] += max(unread, 0)
    return Fidelity(
        model=", ".join(row.model for row in projection.fidelity.by_model),
        calls=projection.requests.total,
        predicted=projection.fidelity.predicted_cache_read,
        reported=projection.fidelity.reported_cache_read,
        shortfall=shortfall.total(),
        provider_missed=shortfall["provider_miss"],
        unrealized_share=projection.buckets_usd.unrealized / (projection.input_usd.list or 1),
    )


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def main(paths: list[str]) -> None:
    if not paths:
        sys.exit(__doc__)
    alignment = ("---", *["--:"] * (len(HEADER) - 1))
    for cells in (HEADER, alignment, *(measure(Path(path)).cells() for path in paths)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
