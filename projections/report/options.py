from dataclasses import dataclass


@dataclass(frozen=True)
class ReportOptions:
    subscription_usd: float | None = None  # a vendor's price a month
    fee_share_percent: float | None = None  # a vendor's share of the saving
    anonymize: bool = False
    made_up: bool = False  # the demo's traffic
