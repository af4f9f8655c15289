"""A headless run of Claude Code, whose result counts what its answers leave out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from observer.model.observation import Observation
from observer.model.values import Json, count, dig, mapping

# From this version on, a resumed or forked session's totals include its earlier runs.
RESTORES_TOTALS = (2, 1, 277)
BY_MODEL = (
    *("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"),
    *("cacheCreationEphemeral1hInputTokens", "webSearchRequests"),
)
OF_MAIN = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Spent(NamedTuple):
    fresh: int = 0
    read: int = 0
    write: int = 0
    output: int = 0
    hour: int = 0  # part of `write`
    searches: int = 0

    @property
    def input(self) -> int:
        return self.fresh + self.read + self.write

    def less(self, *parts: Spent) -> Spent:
        return Spent(*(whole - sum(part) for whole, *part in zip(self, *parts, strict=True)))

    def covers(self, *parts: Spent) -> bool:
        return min(self.less(*parts)[:4]) >= 0


@dataclass
class Answer:
    call: Observation
    is_main: bool
    length: int = 1  # in characters

    @property
    def spent(self) -> Spent:
        if not (it := self.call.usage):
            return Spent()
        return Spent(it.input_uncached, it.cache_read, it.cache_write, it.output, it.cache_write_1h)

    @property
    def billed(self) -> Spent:
        """A placeholder for the output counts as none."""
        return self.spent if self.call.output_reported else self.spent._replace(output=0)


@dataclass
class Run:
    version: tuple[int, ...] = ()
    answers: dict[int, Answer] = field(default_factory=dict)  # by call id, since the last result
    totals: dict[str, Spent] | None = None  # at the last result
    is_doubtful: bool = False  # the last result's totals could not be used

    def settle(self, result: Json) -> Iterator[tuple[str, Spent]]:
        """Gives the answers their output. Yields what each model spent on calls not printed."""
        answers, self.answers = list(self.answers.values()), {}
        main = _of_main(mapping(result.get("usage")))
        _share_output([each for each in answers if each.is_main], main)
        spent = self._since_last_result(result, main, answers)
        by_model: dict[str, list[Answer]] = {model: [] for model in spent}
        for answer in answers:
            if not (model := _name_among(answer.call.model, list(spent))):
                self.is_doubtful = bool(spent) or self.is_doubtful
                return
            by_model[model].append(answer)
        for model, own in by_model.items():
            _share_output(own, total := spent[model])
            if not total.hour and total.covers(main):  # older versions give only the main one's
                total = total._replace(hour=main.hour)
            rest = total.less(*(each.billed for each in own))
            if rest.covers() and rest.input:
                yield model, rest._replace(hour=min(max(rest.hour, 0), rest.write))

    def _since_last_result(
        self, result: Json, main: Spent, answers: list[Answer]
    ) -> dict[str, Spent]:
        before, totals = self.totals, _by_model(result.get("modelUsage"))
        self.totals, self.is_doubtful = totals, False
        if "model_usage_since_last_result" in result:
            return _by_model(result["model_usage_since_last_result"])
        if before is not None and (result.get("result_index") != 0 or self._restores(result)):
            grown = {name: it.less(before.get(name, Spent())) for name, it in totals.items()}
            if _explain(grown, main):  # else they began again at zero
                return grown
        # An earlier run would have read or written the cache.
        shown = sum(each.spent.read + each.spent.write for each in answers)
        cached = sum(it.read + it.write for it in totals.values())
        if not self._restores(result) or 0 < cached == max(shown, main.read + main.write):
            return totals
        fitting = [name for name, it in totals.items() if it.covers(main)]
        own = {max(fitting, key=lambda name: totals[name].input): main} if fitting else {}
        self.is_doubtful = sum(it.input for it in totals.values()) > main.input
        return {} if answers else own

    def _restores(self, result: Json) -> bool:
        """A result that is printed alone names no version. Its index came a little earlier."""
        return self.version >= RESTORES_TOTALS if self.version else "result_index" in result


def _of_main(usage: Json) -> Spent:
    hour = dig(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return Spent(*map(count, (*map(usage.get, OF_MAIN), usage.get("output_tokens"), hour)))


def _by_model(totals: Any) -> dict[str, Spent]:
    return {
        model: Spent(*(count(dig(counts, name)) for name in BY_MODEL))
        for model, counts in mapping(totals).items()
    }


def _explain(spent: dict[str, Spent], main: Spent) -> bool:
    totals = spent.values()
    return all(it.covers() for it in totals) and any(it.covers(main) for it in totals)


def _name_among(answered: str, asked_for: list[str]) -> str:
    """Totals go by the name that was asked for, such as an alias or a cloud's id."""
    if answered in asked_for:
        return answered
    fitting = [name for name in asked_for if answered in name or name.split("[")[0] in answered]
    return (fitting or asked_for)[0] if len(fitting or asked_for) == 1 else ""


def _share_output(answers: list[Answer], total: Spent) -> None:
    """Those with no count share the rest by length, if the total is of just these calls."""
    left = total.less(*(each.spent for each in answers))
    if left.input or left.output < 0:
        return
    unknown = [each for each in answers if not each.call.output_reported]
    tokens, whole = left.output, sum(each.length for each in unknown)
    for each in unknown:
        share = tokens * each.length // whole
        tokens, whole = tokens - share, whole - each.length
        if usage := each.call.usage:
            each.call.usage = msgspec.structs.replace(usage, output=usage.output + share)
            each.call.output_reported = True
