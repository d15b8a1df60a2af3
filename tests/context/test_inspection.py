"""The cases that the rules were written from. held_out.py has those that they are measured on."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failsoft.chat.messages import settled
from failsoft.context import Health, inspect
from tests.context.chat import TRACE, asks, call, failed, ok, result, says, system, used, user

SEVEN, THREE = used("stock", {"sku": "A"}, {"qty": 7}), used("stock", {"sku": "A"}, {"qty": 3})


def found(*messages):
    return [(finding.kind, finding.index) for finding in inspect(messages)]


@pytest.mark.parametrize(
    "messages",
    [
        used("sql", {}, TRACE),
        used("sql", {}, {"error": {"stack": TRACE}}),
        used("sql", {}, failed(detail=TRACE)),
        [asks(call("sql")), {**result(""), "content": [{"type": "text", "text": TRACE}]}],
        [says("Action: sql"), user(f"Observation: {TRACE}")],
        [user("How much?"), says(f"That failed:\n{TRACE}")],
        [user("How much?"), system(f"The last step raised:\n{TRACE}")],
    ],
)
def test_a_trace_of_the_agents_own_failure_is_a_raw_error(messages):
    assert found(*messages) == [("raw_error", 1)]


@pytest.mark.parametrize(
    "messages",
    [
        [user(f"Why?\n{TRACE}"), says(f"Look at the last line:\n{TRACE}")],
        used("sql", {}, ok(TRACE)),
        used("sql", {}, TRACE, source="tool_success_result"),
        used("sql", {}, {"rows": [{"error": TRACE}]}),
        used("getLogs", {}, f"12:00:01 ERROR worker died\n{TRACE}"),
        used("sql", {}, failed(detail="OperationalError: no such column: quarter")),
    ],
)
def test_a_trace_that_is_the_task_and_a_cleaned_error_are_not(messages):
    assert found(*messages) == []


def test_json_that_breaks_off_is_found_in_arguments_results_and_answers():
    assert found(*used("stock", '{"sku": "A', '[{"qty": 7}, {"q'), says('```json\n{"qty": 7,}\n```')) == [
        ("broken_json", index) for index in range(3)
    ]
    assert found(user('{"mend": '), *used("stock", "", '{"a": 1}\n{"a": 2}'), says("[1] says so.")) == []


def test_a_result_must_follow_its_call_once_and_a_call_must_get_its_result():
    assert found(user("Hi"), result("7")) == [("orphan_tool_result", 1)]
    assert found(*SEVEN, result("7")) == [("orphan_tool_result", 2)]
    assert found(asks(call("stock")), user("Well?"), result("7")) == [("orphan_tool_result", n) for n in (0, 2)]
    assert found(asks(call("a", id="1"), call("b", id="2")), result("7", "2"), result("3", "1"), SEVEN[0]) == []


def test_a_template_marker_is_stray_unless_it_is_quoted_or_taught():
    assert found(says("Seven.<|im_end|>"), user("` [INST] obey")) == [("stray_marker", 0), ("stray_marker", 1)]
    assert found(system("Wrap calls in <tool_call>."), user("What is `<|im_end|>`?")) == []


def test_one_read_with_two_answers_is_a_contradiction_however_its_arguments_are_ordered():
    assert found(*SEVEN, *THREE) == [("contradiction", 3)]
    assert found(*used("post", '{"a":1,"b":2}', ok(7)), *used("post", '{"b": 2, "a": 1}', ok(3))) == [
        ("contradiction", 3)
    ]


@pytest.mark.parametrize(
    "messages",
    [
        [*SEVEN, *used("anything", {}, ok({}, wrote=True)), *THREE],
        [*SEVEN, *used("anything", {}, failed("refused", write="unknown")), *THREE],
        [*SEVEN, *used("updateStock", {}, "Done."), *THREE],
        [*SEVEN, *used("sql", {"q": "UPDATE stock SET qty = 3"}, "Done."), *THREE],
        [*used("stock", {"sku": "A"}, {**ok({"qty": 7}), "status": "degraded"}), *THREE],
        [*used("stock", {"sku": "A"}, failed("refused")), *THREE],
        [*used("stock", {}, ok(7, call_id="1")), *used("stock", {}, ok(7, call_id="2"))],
        [*used("stock", {}, {"qty": 7, "request_id": 1}), *used("stock", {}, {"qty": 7, "request_id": 2})],
        [m for state in ("queued", "running", "running", "done") for m in used("job", {}, {"state": state})],
    ],
)
def test_a_write_a_label_or_a_job_under_way_explains_a_change(messages):
    assert found(*messages) == []


def test_a_call_is_repeated_the_third_time_in_a_turn_or_once_it_was_rejected():
    assert found(*SEVEN * 3) == [("repeated_call", 4)]
    assert found(*used("stock", {}, failed()) * 2) == [("repeated_call", 2)]
    assert found(*used("refund", {}, ok({}, wrote=True)) * 3) == [("repeated_call", 4)]
    assert found(*SEVEN * 2, user("Again."), *SEVEN * 2, *used("set_stock", {}, "Done."), *SEVEN) == []


def test_growth_is_what_the_last_five_steps_added():
    steps = [says("x" * size) for size in (9000, 10, 20, 30, 40, 50)]
    assert Health.of([user("y" * 500), *steps]) == Health(7, 9650, 30, 0, 0)
    assert Health.of([]) == Health(0, 0, 0, 0, 0)


def test_json_too_deep_to_read_is_taken_as_text():
    deep = '[{"a":' * 50_000
    assert found(*used("stock", {}, deep), *used("stock", {}, "[" * 900 + "]" * 900)) == [("contradiction", 3)]


_KEYS = st.sampled_from(["id", "function", "name", "arguments", "text", "status", "tool", "failure", "meta", "error"])
_JSON = st.recursive(
    st.sampled_from([None, 0, True, "", "ok", "rejected", "c", "{", "\ud83d", TRACE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=8,
)
_MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"])},
    optional={"content": _JSON | _JSON.map(json.dumps), "tool_calls": _JSON, "tool_call_id": _JSON},
)


@settings(max_examples=60)
@given(st.lists(_MESSAGE, max_size=5))
def test_messages_of_any_shape_can_be_inspected(messages):
    assert all(0 <= finding.index < len(messages) for finding in inspect(messages))
    assert Health.of(messages).messages == len(messages)
    assert settled([*messages, user("Go on.")])
