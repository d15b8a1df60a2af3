"""Replies in the shapes that real APIs use. The labels are model-labelled."""

import pytest

from failsoft.contract import presets
from tests.classify.support import cases, judge_case

CASES = cases("replies.jsonl") + cases("more_replies.jsonl")
PRESETS = {"Google Maps": "google", "AWS DynamoDB": "dynamodb", "Thanos": "prometheus"}
RULES = {"fastly-200-age-over-max-age": {"freshness": "30s"}}


def each(chosen):
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def preset_of(case):
    name = PRESETS.get(case["service"], case["service"].lower().replace(" ", ""))
    return {"preset": name} if name in presets.names() else {}


def assert_labelled(case, **keys):
    verdict = judge_case(case, **keys)
    assert (verdict.reason or "none", verdict.retry_after) == (case["reason"], case.get("retry_after_s"))


@each([case for case in CASES if case["generic"] or case["id"].startswith("ok-")])
def test_a_generic_or_healthy_reply_needs_no_configuration(case):
    assert_labelled(case)


@each([case for case in CASES if not case["generic"] or preset_of(case)])
def test_a_vendors_reply_is_expressed_by_its_preset_or_a_rule(case):
    assert_labelled(case, **preset_of(case), **RULES.get(case["id"], {}))


@pytest.mark.parametrize("name", presets.names())
def test_no_preset_flags_a_healthy_reply(name):
    healthy = [case for case in cases("replies.jsonl") if case["reason"] == "none"]
    assert [case["id"] for case in healthy if judge_case(case, preset=name).reason] == []
