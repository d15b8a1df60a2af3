"""Runs the commands that work on contracts."""

import typer
from typer.testing import CliRunner

from failsoft.cli.check import check
from failsoft.cli.init import init
from failsoft.cli.schema import schema
from failsoft.cli.show import show

app = typer.Typer()
for command in (check, init, schema, show):
    app.command()(command)


def run(*arguments, **env):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
