"""The files of deploy/, read for the tests here and the checks in deploy/checks."""

import json

from ruamel.yaml import YAML

from tests.support import ROOT

DEPLOY = ROOT / "deploy"
KUBERNETES = DEPLOY / "kubernetes"
RULES = DEPLOY / "prometheus/rules.yml"


def documents(text):
    return list(YAML(typ="safe").load_all(text))


def read(path):
    (document,) = documents(path.read_text())
    return document


def rules():
    return [rule for group in read(RULES)["groups"] for rule in group["rules"]]


def panels():
    return json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]


def queries():
    return [target["expr"] for panel in panels() for target in panel["targets"]]


def instructions():
    """The Dockerfile's lines, each as its instruction and the rest."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]
