"""Send a sample round by round, never starting one whose worst case would pass the budget."""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from cacheshadow.trial.answers import Answer, agreement, answer_in
from cacheshadow.trial.costs import Cost, cost_of, worst_usd
from cacheshadow.trial.result import Arm, Trial, WorkloadTrial
from cacheshadow.trial.sample import AS_SENT, CONTROL, EDITED, Candidate, Round, Sample
from cacheshadow.trial.sending import BUSY, NotDelivered, Sender, complaint
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.model.observation import Observation, Usage
from observer.wire.observe import observe
from projections.planning.generation import TRIAL_CLIENT
from projections.pricing import PriceBook
from projections.words import counted, usd

LABEL = "overhead"
INTERRUPTED = "it was interrupted"
MOST_FAILED_ROUNDS = 3  # in a row
ARM_WORDS = {AS_SENT: "as sent", EDITED: "edited", CONTROL: "control"}
_NO_USE_GOING_ON = (401, 402, 403, 404, *BUSY, *range(300, 400))
_OF_THEIR_TIME = ("expired", "concurrent", "unobserved_hit")


class Stop(Exception):
    """Its message says why the trial ends early."""


@dataclass(frozen=True)
class Billed:
    cost: Cost
    usage: Usage
    cache_reported: bool
    answer: Answer


@dataclass
class Runner:
    book: PriceBook
    budget: float
    sender: Sender
    fingerprinter: Fingerprinter
    record: Callable[[Observation], None]
    spent: float = 0
    unconfirmed: float = 0
    done: list[tuple[Candidate, dict[str, Billed]]] = field(default_factory=list)
    failures: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # workload, arm, why

    def run(self, sample: Sample, pause: float) -> Trial:
        stopped, failed = None, 0
        try:
            for number, each in enumerate(sample.rounds):
                time.sleep(pause * bool(number))
                if self.spent + self.unconfirmed + each.worst_usd(self.book) > self.budget:
                    left = len(sample.rounds) - number
                    sample.skipped["that the budget has no room for"] += left
                    break
                failed = 0 if self._round(each) else failed + 1
                if failed == MOST_FAILED_ROUNDS:
                    raise Stop(f"{failed} calls in a row failed")
        except (Stop, NotDelivered) as why:
            stopped = str(why)
        except KeyboardInterrupt:
            stopped = INTERRUPTED
        return self._result(sample, stopped)

    def _round(self, each: Round) -> bool:
        answers = {}
        for arm in each.probes:
            if not (billed := self._send(each, arm)):
                return False
            answers[arm] = billed
        self.done.append((each.call, answers))
        return True

    def _send(self, each: Round, arm: str) -> Billed | None:
        call, probe = each.call, each.probes[arm]
        worst, before = worst_usd(self.book, call.priced, probe), self.unconfirmed
        self.unconfirmed += worst  # until an answer says otherwise
        try:
            exchange = self.sender.send(each.destination, probe.encoded)
        except NotDelivered:
            self.unconfirmed = before
            raise
        exchange.label = LABEL
        seen = observe(exchange, self.fingerprinter)
        seen.id, seen.provider = secrets.randbits(64), call.priced.provider
        seen.client = TRIAL_CLIENT
        seen.region = seen.region or call.priced.region
        cost, status = cost_of(self.book, seen), exchange.status
        if cost or status in BUSY or (300 <= status < 500 and status != 408):
            self.unconfirmed = before
        self.spent += cost.bill_usd if cost else 0
        self.record(seen)
        if cost and cost.bill_usd > worst:
            raise Stop(f"a call cost {usd(cost.bill_usd)}, which its limits should have ruled out")
        if cost and seen.usage and not seen.failed:
            return Billed(cost, seen.usage, seen.cache_reported, answer_in(exchange.response_body))
        why = complaint(exchange) if seen.failed or not status else "no usage that has a price"
        self.failures[call.workload, arm, why] += 1
        if status in _NO_USE_GOING_ON:
            raise Stop(f"{each.destination.origin} answered with {why}")
        return None

    def _arm(self, arm: str, workload: str | None = None) -> Arm:
        done = [(call, it[arm]) for call, it in self.done if workload in (None, call.workload)]
        list_usd = sum(it.cost.list_usd for _, it in done)
        input_usd = sum(it.cost.input_usd for _, it in done)
        logged_list = sum(call.list_usd for call, _ in done)
        is_known = list_usd and any(it.cache_reported for _, it in done)
        return Arm(
            requests=len(done),
            rdr=input_usd / list_usd if is_known else None,
            projected_rdr=sum(it.usd[arm] for it, _ in done) / logged_list if logged_list else None,
            list_usd=list_usd,
            input_usd=input_usd,
            input_tokens=sum(it.usage.input for _, it in done),
            cache_read=sum(it.usage.cache_read for _, it in done),
            cache_write=sum(it.usage.cache_write for _, it in done),
            failed=sum(
                count
                for (name, its_arm, _), count in self.failures.items()
                if its_arm == arm and workload in (None, name)
            ),
        )

    def _result(self, sample: Sample, stopped: str | None) -> Trial:
        has_control = CONTROL in sample.rounds[0].probes
        return Trial(
            budget_usd=self.budget,
            spent_usd=self.spent,
            unconfirmed_usd=self.unconfirmed,
            as_sent=self._arm(AS_SENT),
            edited=self._arm(EDITED),
            control=self._arm(CONTROL) if has_control else None,
            workloads=[
                WorkloadTrial(name, self._arm(AS_SENT, name), self._arm(EDITED, name))
                for name in dict.fromkeys(call.workload for call, _ in self.done)
            ],
            agreement={
                arm: agreement([(it[AS_SENT].answer, it[arm].answer) for _, it in self.done])
                for arm in (EDITED, CONTROL)
            }
            if has_control
            else None,
            skipped=dict(sample.skipped.most_common()),
            stopped=stopped,
            notes=self._notes(),
        )

    def _notes(self) -> list[str]:
        notes = [
            f"{counted(count, 'call')} of {workload} failed ({ARM_WORDS[arm]}): {why}."
            for (workload, arm, why), count in self.failures.most_common(5)
        ]
        if self.done and not any(it[EDITED].cache_reported for _, it in self.done):
            notes.append("The host reported no cache counts, so the billed rates are unknown.")
        if timed := sum(call.cause in _OF_THEIR_TIME for call, _ in self.done):
            notes.append(
                f"In the log, {timed:,} of these calls hit or missed because of when they were "
                "sent. A trial sends one after another, so it doesn't test that, and its rates "
                "can differ from the projected ones."
            )
        return notes
