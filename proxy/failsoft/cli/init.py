"""`failsoft init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from failsoft.cli.output import fail
from failsoft.contract.draft import Draft, draft_http

_FOLDER = Path("contracts")


def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the agent calls the tool.")],
    url: Annotated[str, typer.Argument(metavar="URL", help="Where the tool is.")],
    preset: Annotated[str | None, typer.Option(help="A vendor whose failures are known, such as github.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A file, a folder, or - to print.", show_default="contracts/ if it exists"),
    ] = None,
) -> None:
    """Draft a commented contract for a tool."""
    try:
        draft = draft_http(name, url, preset)
    except ValueError as error:
        fail(str(error))
    deliver(draft, name, output, try_it=f"curl http://127.0.0.1:8700/tools/{name}")


def deliver(draft: Draft, name: str, output: Path | None, try_it: str) -> None:
    """Prints the draft, or saves it and says what to do next."""
    export = [f"export {draft.variable}=...   # the URL: it has a credential, so it is not in the file"]
    steps = export if draft.variable else []
    if output == Path("-"):
        typer.echo(draft.text, nl=False)
        typer.echo("".join(f"{step}\n" for step in steps), nl=False, err=True)
        return
    file = _save(draft, name, output or (_FOLDER if _FOLDER.is_dir() else Path()))
    path = shlex.quote(str(file.parent if file.parent.name == _FOLDER.name else file))
    steps += [f"failsoft check {path}", f"failsoft show {shlex.quote(str(file))}", f"failsoft serve {path}", try_it]
    typer.echo(f"Wrote {file}. Next:\n")
    typer.echo("\n".join(f"  {step}" for step in steps))


def _save(draft: Draft, name: str, target: Path) -> Path:
    try:
        file = target / f"{name}.yaml" if target.is_dir() or not target.suffix else target
        if taken := next((each for each in (file, file.with_suffix(".yml")) if each.exists()), None):
            fail(f"{taken} already exists: edit it, or choose another place with --output")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(draft.text)
    except OSError as error:
        fail(f"{error.filename or target} can't be written: {error.strerror}")
    return file
