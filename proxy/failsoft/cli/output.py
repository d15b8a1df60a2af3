"""How the commands speak. What came from a file or an argument stays text: never markup, never a terminal escape."""

import unicodedata
from collections.abc import Iterable
from typing import NoReturn

import typer

from failsoft.contract import Problem

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def one_line(text: str) -> str:
    return "".join("\ufffd" if unicodedata.category(char) in ("Cc", "Cs") else char for char in " ".join(text.split()))


def report(kind: str, problems: Iterable[Problem], *, err: bool = False) -> None:
    """One line each, unwrapped and as a compiler writes it, which editors and CI turn into links."""
    label = typer.style(f"{kind}:", fg=_COLOURS[kind], bold=True)
    for problem in problems:
        typer.echo(f"{one_line(problem.place)}: {label} {one_line(problem.message)}", err=err)


def fail(message: str) -> NoReturn:
    typer.echo(f"{typer.style('error:', fg='red', bold=True)} {one_line(message)}", err=True)
    raise typer.Exit(1)
