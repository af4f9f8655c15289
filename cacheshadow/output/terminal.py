"""Printing."""

import os

import click
import msgspec


def print_json(document: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(document)))


def print_lines(lines: list[str], stderr: bool = False) -> None:
    click.echo("\n".join(lines), err=stderr, color=False if os.environ.get("NO_COLOR") else None)


def bold(lines: list[str]) -> list[str]:
    return [click.style(line, bold=True) for line in lines]
