"""Runs `failsoft` in this process."""

from typer.testing import CliRunner

from failsoft.cli import app


def run(*arguments, **env):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
