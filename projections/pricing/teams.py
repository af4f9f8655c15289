"""Whose spend a call is, from a small file that the user writes."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from observer.errors import UserError
from observer.model.arrays import names
from observer.model.traffic import Calls, Flags, Names
from observer.toml_files import KNOWN_KEYS_ONLY, read_toml, validated


@dataclass(frozen=True)
class Team:
    """What belongs to one team. Each is a name or a list of them."""

    __pydantic_config__ = KNOWN_KEYS_ONLY

    labels: str | tuple[str, ...] = ()
    projects: str | tuple[str, ...] = ()
    keys: str | tuple[str, ...] = ()  # a key's name, a workspace's id, or "$VARIABLE" with the key


@dataclass(frozen=True)
class Teams:
    """The first team that claims a call has it. Unclaimed calls keep the team of their log."""

    teams: dict[str, Team] = field(default_factory=dict)
    fingerprints: dict[str, list[int]] = field(default_factory=dict)  # of each team's keys
    stored: tuple[int, ...] = ()  # those of them that a store can hold

    def identity(self) -> str:
        """For a store. The fingerprints for files differ in each process."""
        return repr((self.teams, self.stored))

    def of_calls(self, calls: Calls) -> Names:
        codes, values = calls.team.codes, [*calls.team.values, *self.teams]
        for code, (name, team) in reversed(
            list(enumerate(self.teams.items(), len(calls.team.values)))
        ):
            prints = np.array(self.fingerprints[name], np.uint64)
            claimed = np.isin(calls.key, prints) | np.isin(calls.account, prints)
            # A gateway's log gives a key's name as the call's label or project.
            claimed |= matching(calls.label, [*_each(team.labels), *_each(team.keys)])
            claimed |= matching(calls.project, [*_each(team.projects), *_each(team.keys)])
            codes = np.where(claimed, code, codes)
        distinct = names(values)
        return Names(distinct.codes[codes], distinct.values)

    def of_names(self, key: str = "", project: str = "") -> str:
        """The team of a row in a usage export, or ""."""
        for name, team in self.teams.items():
            keys = _each(team.keys)
            if _fits(key, keys) or _fits(project, [*_each(team.projects), *keys]):
                return name
        return ""


def read_teams(path: Path, fingerprints_of: Callable[[str], list[int]]) -> Teams:
    """A key is kept only as its fingerprints, of which the last is the store's."""
    teams = {
        name: validated(table, Team, f"{path}, [{name}]") for name, table in read_toml(path).items()
    }
    if not any(team != Team() for team in teams.values()):
        raise UserError(
            f'{path} names no team. Write [search], and under it labels = ["search-*"].'
        )

    def spelt_out(key: str) -> str:
        if not key.startswith("$"):
            return key
        if not (secret := os.environ.get(key.strip("${}"), "").strip()):
            raise UserError(f"{path} names the key in {key}, which is not set.")
        return secret

    prints = {
        name: [fingerprints_of(spelt_out(key)) for key in _each(team.keys)]
        for name, team in teams.items()
    }
    return Teams(
        teams,
        {name: [each for key in keys for each in key] for name, keys in prints.items()},
        tuple(each for keys in prints.values() for key in keys for each in key[-1:]),
    )


def matching(column: Names, patterns: Iterable[str]) -> Flags:
    chosen: Flags = np.array([_fits(value, patterns) for value in column.values], bool)
    return chosen[column.codes]


def _fits(name: str, patterns: Iterable[str]) -> bool:
    name = name.lower()
    wanted = (pattern.strip().lower() for pattern in patterns)
    return bool(name) and any(name == each or fnmatchcase(name, each) for each in wanted)


def _each(given: str | tuple[str, ...]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given
