"""How far a claim is from the stand-in provider's bill for the rewritten requests.

python -m benchmarks.closed_loop [SAMPLES]
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from cacheshadow.demo.caches import word_tokens
from cacheshadow.options.reading import Reading
from tests.support.biller import Bill, rewritten
from tests.support.faulty_traffic import faulty_traffic
from tests.support.refusals import refusals


def main(samples: int, log: Path) -> None:
    gaps, refused, dearer = [], 0, 0
    for seed in range(samples):
        today = Bill.of(faulty_traffic(seed)[0], word_tokens)
        today.write_log(log)
        claim = Reading(files=[log]).analyse(breakdowns=()).projection.input_usd.achievable
        calls = rewritten(today.calls, log)
        billed = Bill.of(calls, word_tokens).usd
        gaps.append((billed - claim) / today.list_usd)
        refused += len(refusals(calls))
        dearer += billed > today.usd + 1e-9
    print(f"{samples} samples: {refused} requests were refused, and {dearer} bills rose.")
    print(f"The median gap is {median(map(abs, gaps)):.2%} of list.")
    print(f"The bill was at most {max(gaps):.2%} above the claim, and {-min(gaps):.2%} below.")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 50, Path(folder, "calls.jsonl"))
