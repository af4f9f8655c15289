"""What a trial found. docs/trial.md explains the method."""

from msgspec import Struct


class Arm(Struct, kw_only=True):
    """Of the calls that were answered in every arm."""

    requests: int
    rdr: float | None
    projected_rdr: float | None
    list_usd: float
    input_usd: float
    input_tokens: int
    cache_read: int
    cache_write: int
    failed: int  # its calls that were refused or lost


class Agreement(Struct, kw_only=True):
    """Between one arm and the requests as sent."""

    with_tool_calls: int  # pairs in which either answer called a tool
    same_tools: int
    same_arguments: int
    with_text: int
    same_text: int
    text_similarity: float | None  # the mean share of words that match, in order


class WorkloadTrial(Struct):
    name: str
    as_sent: Arm
    edited: Arm


class Trial(Struct, kw_only=True):
    schema_version: int = 1
    budget_usd: float
    spent_usd: float
    unconfirmed_usd: float  # the most that calls with no usable answer can have cost besides
    as_sent: Arm
    edited: Arm
    control: Arm | None
    workloads: list[WorkloadTrial]
    agreement: dict[str, Agreement] | None  # "edited" and "control"
    skipped: dict[str, int]  # calls, by the reason
    stopped: str | None  # why it ended early
    notes: list[str]
