import time
from typing import Literal

from msgspec import Struct

from observer.model.observation import SECOND
from projections.result import SCHEMA_VERSION
from projections.words import counted

type Status = Literal["ok", "warn", "fail"]

UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


class Check(Struct):
    name: str
    status: Status
    says: str
    advice: str = ""  # empty when `says` holds it already


class Verdict(Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    ok: bool
    checks: list[Check]

    def count(self, status: Status) -> int:
        return sum(check.status == status for check in self.checks)


def seconds_since(microseconds: int) -> float:
    return time.time() - microseconds / SECOND


def ago(microseconds: int) -> str:
    seconds = seconds_since(microseconds)
    unit, size = next((each for each in UNITS if abs(seconds) >= 2 * each[1]), UNITS[-1])
    return f"{counted(int(abs(seconds) // size), unit)} {'ago' if seconds > -1 else 'from now'}"
