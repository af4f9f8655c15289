"""Sending what a search found, instead of all that it searched."""

import numpy as np

from observer.model.observation import HOUR
from projections.arrays import factorize
from projections.levers.lever import Context, Lever, feed_interval
from projections.levers.part import Part
from projections.levers.result import Coverage, Ledger

DEFAULT_CONTEXT_WINDOW = 200_000


class Retrieval(Lever):
    name = "retrieval"
    title = "Retrieval"
    baseline = "All of the corpus in scope is sent, up to the smallest context window called"
    formula = "max(min(corpus tokens, context window) - tokens sent, 0) / sample rate x rate"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.tokens, self.at_input, self.at_read, self.cached = 0.0, 0.0, 0.0, False
        self.windows: set[int] = set()

    def is_fed(self) -> bool:
        return self.context.feeds.searches is not None

    def add(self, part: Part) -> None:
        if not self.is_fed():
            return
        calls, rates = part.calls, part.rates
        tokens = calls.input_tokens * part.paid
        self.tokens += float(tokens.sum())
        self.at_input += float(tokens @ rates.input)
        self.at_read += float(tokens @ rates.read)
        self.cached |= bool((calls.cache_read + calls.cache_write)[part.paid].any())
        live = np.flatnonzero(part.live)
        for row in live[factorize(calls.provider.codes[live], calls.model.codes[live])[1]]:
            tariff = part.book.tariff(calls.provider.at(row), calls.model.at(row))
            self.windows.add(tariff.context_window or DEFAULT_CONTEXT_WINDOW)

    def ledger(self) -> Ledger:
        if not (feed := self.context.feeds.searches):
            self.coverage = Coverage(0, 0, "search")
            why = "No search is in the window." if self.is_fed() else "Give --searches FILE."
            return self.without_figure("no_data", why)
        scope = np.nan_to_num(feed.corpus_tokens_in_scope)
        self.coverage = Coverage(int((scope > 0).sum()), len(feed), "search")
        window = self.options.context_window or min(self.windows, default=DEFAULT_CONTEXT_WINDOW)
        avoided = np.maximum(np.minimum(scope, window) - feed.context_tokens_sent, 0)
        avoided /= feed.sample_rate
        tokens = round(float(avoided.sum()))
        if not self.tokens:
            why = "No priced traffic gives a rate for the tokens avoided."
            return self.without_figure("no_price_card", why, tokens_avoided=tokens)
        rate = (self.at_read if self.cached else self.at_input) / self.tokens
        kind = "cache-read rate, as the traffic used caching" if self.cached else "input rate"
        return self.with_figure(
            float(avoided.sum()) * rate,
            0.0,
            ci95=feed_interval(feed.time, avoided * rate, HOUR),
            tokens_avoided=tokens,
            notes=[
                f"Up to {window:,} tokens a search, at ${rate * 1e6:,.4g} a million: the {kind}."
            ],
        )
