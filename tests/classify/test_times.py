import pytest

from tests.classify.support import JSON, NOW, judge

AS_OF = {"as_of": "body.at", "rows": "body.items"}


@pytest.mark.parametrize(
    "written",
    [
        "2027-01-15T07:00:00Z",
        "2027-01-15T15:00:00.000000000+08:00",
        "2027-01-15 07:00:00",
        "2027-01-15 07:00:00 UTC",
        "Fri, 15 Jan 2027 07:00:00 GMT",
        NOW - 3600,
        str(int(NOW - 3600)),
        int(NOW - 3600) * 1000,
        int(NOW - 3600) * 10**9,
    ],
)
def test_age_counts_from_the_time_that_the_reply_declares(written):
    verdict = judge({"at": written, "items": [1]}, headers={**JSON, "age": "5"}, reply=AS_OF, freshness="15m")
    assert (verdict.reason, verdict.as_of) == ("stale", pytest.approx(NOW - 3600, abs=0.001))


@pytest.mark.parametrize("written", [None, "yesterday", "", True, -5, [1]])
def test_a_declared_time_that_is_missing_is_malformed(written):
    verdict = judge({"at": written, "items": [1]}, reply=AS_OF)
    assert (verdict.reason, verdict.caveat) == ("malformed", "It gives no believable time at body.at.")


def test_a_time_in_the_future_counts_as_now():
    assert judge({"at": NOW + 14 * 3600, "items": [1]}, reply=AS_OF).as_of == NOW


def test_no_rows_need_no_time():
    assert judge({"items": []}, reply=AS_OF).reason == "empty"


@pytest.mark.parametrize(("age", "seconds", "reason"), [("60", 60, None), ("61, 3", 61, "stale"), ("soon", 0, None)])
def test_otherwise_age_counts_from_the_age_header(age, seconds, reason):
    verdict = judge([1], headers={**JSON, "age": age}, freshness="1m")
    assert (verdict.reason, verdict.as_of) == (reason, NOW - seconds)


def test_finding_nothing_in_old_data_is_stale():
    assert judge([], headers={**JSON, "age": "90"}, freshness="1m").reason == "stale"


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("2", 2),
        ("0.5", 0.5),
        ("3, 3", 3),
        ("Fri, 15 Jan 2027 08:00:02 GMT", 2),
        ("Friday, 15-Jan-27 09:00:00 GMT", 3600),
        ("Fri Jan 15 08:00:09 2027", 9),
        ("Fri, 15 Jan 2027 07:00:00 GMT", 0),
        ("2027-01-15T08:01:00Z", 60),
        ("nan", None),
        ("-1", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert judge("", 503, {"retry-after": value}).retry_after == seconds


def test_a_reset_header_says_nothing_about_an_outage():
    assert judge("", 502, {"x-ratelimit-reset": "900"}).retry_after is None


def test_a_wait_in_the_body_never_undercuts_the_header_by_more_than_its_rounding():
    assert judge({"retry_after": 1}, 429, {**JSON, "retry-after": "30"}).retry_after == 30
