"""The advice in the result: each workload's plan, its edits, and the findings."""

from typing import Any, Literal

from msgspec import Struct

from projections.compute import Computed, TimeSaved
from projections.spend import Interval, Totals

type Status = Literal["counted", "not_enough_evidence", "diagnosis", "what_if", "fixed"]


class Gate(Struct):
    """The evidence for adding or removing one marker."""

    marker: Literal["head", "moving", "removed"]
    hits: int
    trials: int
    lower_bound: float
    upper_bound: float
    break_even: float
    passed: bool


class Span(Struct):
    """Changing text within a block. Lines count from 1; negative ones from the end, -1 the last."""

    first_line: int
    last_line: int
    whole_lines: bool  # else it starts or ends within a line, and the character counts apply
    chars_before: int  # from the block's start, in the example request
    chars_after: int  # to the block's end
    looks: Literal["text", "time", "id", "number"]
    to: Literal["after_head", "end"]
    block: int = 0  # spans with the same `to` and number go into one block


class _Step(Struct, kw_only=True, omit_defaults=True, tag_field="op"):
    """One step of a plan. Steps apply in order; docs/edits.md defines each."""

    says: str  # the step in words
    path: str = ""  # in the request as it is sent today

    @property
    def op(self) -> str:
        return str(self.__struct_config__.tag)


class SortKeys(_Step, tag="sort_keys", kw_only=True):
    role: str = ""  # whose block is at `path`: "system", "user" or "assistant"


class OrderTools(_Step, tag="order_tools", kw_only=True):
    order: list[str]


class MoveText(_Step, tag="move_text", kw_only=True):
    role: str = ""
    tool: str = ""  # the tool whose description holds the text
    spans: list[Span] | None = None  # None moves the whole block
    example: str = ""  # the id of the request in which the characters were counted
    chars: int = 0  # the block's length there
    to: Literal["", "after_head", "end"] = ""  # of a whole block
    looks: Literal["", "text", "time", "id", "number"] = ""  # the same
    after: str = ""  # "after_head" is just behind this block
    after_role: str = ""


class Mark(_Step, tag="mark", kw_only=True):
    role: str = ""
    of_moved_text: bool = False  # what was moved out of `path`, not what stayed
    moved_block: int = 0  # which of the blocks that it became
    value: dict[str, Any]  # the keys to add to the block


class MarkMoving(_Step, tag="mark_moving", kw_only=True):
    skip_last: int = 0  # trailing blocks that the next turn doesn't keep
    also_previous_turn: bool = False  # and where it stood in the previous request
    value: dict[str, Any]


class RemoveMarkers(_Step, tag="remove_markers", kw_only=True):
    seen: list[Mark | MarkMoving] | None = None  # some of today's, as steps that set them


class Set(_Step, tag="set", kw_only=True):
    value: str


class Rework(_Step, tag="rework", kw_only=True):
    """A change to how requests are built. `cacheshadow rewrite` shows it on real ones."""

    repair: str


Edit = RemoveMarkers | SortKeys | OrderTools | MoveText | Mark | MarkMoving | Set | Rework


class Recipe(Struct, kw_only=True):
    """A plan in one framework's own API. It holds no text or name from the traffic."""

    framework: str  # as --framework names it
    title: str
    language: str
    code: str  # empty where the framework can't send what the plan needs
    notes: list[str]


class RepairName(Struct):
    name: str
    title: str
    changes_content: bool  # it shows the model something else, so it is a what-if


class PlanPrice(Struct, kw_only=True):
    """One plan that was replayed."""

    name: str
    restructured: bool
    repairs: list[str] = []
    head_ttl: str | None
    moving_ttl: str | None
    shared_key: bool
    input_usd: float
    passed: bool  # its gates
    chosen: bool


class Gaps(Struct):
    """Time since the reusable prefix was last sent, were the prompts in their best order.

    The last count has no upper edge.
    """

    upper_edges_s: list[int]
    counts: list[int]


class SourceLine(Struct):
    path: str  # from the folder that was searched, with forward slashes
    line: int


class QuotedLine(Struct):
    line: int
    text: str


class Workload(Struct, kw_only=True):
    name: str  # unique
    api: str
    provider: str
    model: str
    label: str
    team: str = ""  # of most of its calls, as is the project
    project: str = ""
    client: str
    framework: str = ""  # the names appended to its User-Agent
    tools: list[str]
    group: int  # workloads with the same number share a prefix, and one plan for it
    subscription: bool  # on a flat rate, so its totals are not in the headline
    totals: Totals
    plan: str  # in words; such as "leave it as it is" when `edits` is empty
    edits: list[Edit]
    repairs: list[str] = []  # those that apply to it, whether or not they pay
    gates: list[Gate]
    alternatives: list[PlanPrice]
    ttls_s: dict[str, int]  # on offer
    reuse_gaps: Gaps
    source: list[SourceLine] = []  # where its prompt is written, with --source
    harm_usd: float  # what the default marker on every request would lose against list, else 0
    server: str = ""  # "vllm", "sglang" or "llama.cpp", if it is self-hosted
    computed: Computed | None = None  # only where it has no price
    time_saved: TimeSaved | None = None  # by its plan; None where the fit is poor
    monthly_factor: float | None = None  # a dollar of its saving, in a month; 0 if it has stopped


class Finding(Struct, kw_only=True):
    workload: str
    also_in: list[str] = []  # the same code under other accounts or models; the figures are for all
    cause: str
    status: Status
    saving_usd: float  # above zero only when counted
    where: str  # a JSON path
    fix: str
    why: str
    action: str = ""  # the fix in one plain sentence, for a person who decides
    needs: Literal["setting", "prompt_change"] = "prompt_change"
    saving_tokens: int = 0  # input tokens that would be read instead of computed
    line: int | None = None
    looks: str | None = None  # what kind of text changes there
    requests: int = 0
    examples: list[str] = []  # receipt ids
    saving_ci95: Interval | None = None
    potential_usd: float | None = None  # when not counted; never in the headline
    what_if: str | None = None
    repairs: list[str] = []  # those whose saving this is
    requests_needed: int | None = None
    gates: list[Gate] = []
    api: str = ""
    edits: list[Edit] = []  # the workload's whole plan, since its steps pay only together
    recipe: Recipe | None = None
    before: dict[str, Any] | None = None  # a request fragment
    after: dict[str, Any] | None = None
    diff: str | None = None  # of two real requests, with --keep-text
    source: list[SourceLine] = []  # with --source, the likeliest first
    source_lines: list[QuotedLine] = []  # around the first of those, read from its file
    steps_applied: list[int] = []  # those of `edits` that the latest requests have, from 1
    first_seen: str | None = None
    last_seen: str | None = None
    # Once it is fixed: the requests since, and what the fix should have saved on them and did.
    later_requests: int = 0
    promised_usd: float | None = None
    delivered_usd: float | None = None
    # If earlier requests lacked it and cost less: since when, and what that has added to the bill.
    regressed_at: str | None = None
    regression_usd: float | None = None
    regression_usd_per_day: float | None = None  # it takes an hour of traffic

    @property
    def workloads(self) -> list[str]:
        return [self.workload, *self.also_in]
