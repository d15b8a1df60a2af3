"""`make check-deploy`: all that can be tried of a deployment without a Docker engine or a cluster's nodes.

A check whose program can't be had is skipped, and the summary names the program.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "failsoft"
PACKAGES = {"kube-apiserver": "kubernetes-server", "kubectl": "kubernetes-client", "promtool": "prometheus"}
"""conda-forge's names, where they differ from the program's."""


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(900))  # the first run installs programs


@cache
def _find(name):
    package = PACKAGES.get(name, name)
    folders = os.pathsep.join([os.environ["PATH"], str(CACHE / package / "bin")])
    if not shutil.which(name, path=folders) and shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", CACHE / package, package], check=False)
    return shutil.which(name, path=folders)


@pytest.fixture(scope="session")
def program():
    """`program(name)`: its path, from PATH or else from conda-forge."""
    return lambda name: _find(name) or pytest.skip(f"NOT RUN: {name} is not on PATH, and micromamba could not get it")


@pytest.fixture(scope="module")
def start():
    """`start(*command, **options)`: a process that is killed at the end of the module."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        yield start
