"""What tells a workload's owner that it is theirs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from observer.model.observation import Api, Kind
from observer.model.traffic import Calls, Floats
from projections.frameworks.catalog import recognised
from projections.pricing.cache_rules import CacheRules
from projections.prompts.workloads import Workloads
from projections.replay.layout import Layout


@dataclass(frozen=True)
class Profile:
    code: int  # equal for workloads that the same code built
    api: str
    provider: str
    model: str
    server: str
    label: str
    client: str
    framework: str
    tools: list[str]
    head_tokens: int
    subscription: bool
    has_prompts: bool
    ignored_marker: str  # a style of marker that it sends and its API doesn't act on
    rules: CacheRules
    has_long: bool
    takes_markers: bool
    is_cleared: bool  # the server clears old parts of its history
    is_untimed: bool  # Anthropic's batch results don't say when each request ran

    @property
    def user_can_change(self) -> Literal["anything", "ttl", "nothing"]:
        """A finished program builds its requests itself."""
        program = recognised(self.client, self.framework)
        if not (program and program.closed):
            return "anything"
        return "ttl" if program.sets_ttl else "nothing"


def tool_names(layout: Layout, call: int) -> list[str]:
    prompts, names = layout.prompts, layout.blocks.name
    visits = slice(prompts.first[call], prompts.system_at[call])
    blocks = prompts.block[visits][prompts.kind[visits] == Kind.TOOL]
    return [names.values[code] for code in names.codes[blocks].tolist()]


def profiles_of(calls: Calls, sent: Layout, workloads: Workloads, head: Floats) -> list[Profile]:
    """`head` is the tokens of each call's head."""
    rules = sent.rules
    ignored = ~rules.markers_honoured & rules.takes_markers
    is_cleared = np.bincount(workloads.of_call, calls.cleared_tokens) > 0
    is_timed = ~(calls.service_tier.among("batch") & calls.api.among(Api.ANTHROPIC_MESSAGES))
    untimed = np.bincount(workloads.of_call, is_timed) == 0
    return [
        Profile(
            code=int(workloads.code[workload]),
            api=calls.api.at(call),
            provider=calls.provider.at(call),
            model=calls.model.at(call) or calls.requested_model.at(call),
            server=calls.server.at(call),
            label=calls.label.at(call),
            client=calls.client.at(call),
            framework=calls.framework.at(call),
            tools=tool_names(sent, call),
            head_tokens=int(head[call]),
            subscription=bool(calls.subscription[call]),
            has_prompts=bool(calls.shape.at(call)),
            ignored_marker=calls.marker_style.at(call) if ignored[call] else "",
            rules=rules.distinct[rules.row[call]],
            has_long=bool(rules.has_long[call]),
            takes_markers=bool(rules.takes_markers[call]),
            is_cleared=bool(is_cleared[workload]),
            is_untimed=bool(untimed[workload]),
        )
        for workload, call in enumerate(workloads.first_call.tolist())
    ]
