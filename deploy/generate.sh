#!/bin/sh
# Writes the two files in deploy/ that follow from others. Tests fail when either is out of step.
# Arguments go to `uv pip compile`: --upgrade moves every pin, and without it only those that must.
set -eu
cd "$(dirname "$0")/.."

.venv/bin/uv pip compile pyproject.toml --extra otel --universal --python-version 3.11 \
  --quiet --no-header --no-annotate --output-file deploy/requirements.txt "$@"

cat >deploy/kubernetes/components/rules/rules.yaml <<END
# Written by deploy/generate.sh from deploy/prometheus/rules.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: failsoft
spec:
$(sed 's/^./  &/' deploy/prometheus/rules.yml)
END
