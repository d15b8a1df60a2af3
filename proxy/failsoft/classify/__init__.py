"""Reply -> Verdict: what a tool's answer comes to. Everything here is pure, and linear in the size of its input."""

from failsoft.classify.cleaning import clean, looks_like_raw_error
from failsoft.classify.request import check_request, request_view
from failsoft.classify.rules import ends_in_error
from failsoft.classify.screening import stray_marker
from failsoft.classify.shaping import is_stale
from failsoft.classify.verdict import classify

__all__ = [
    "check_request",
    "classify",
    "clean",
    "ends_in_error",
    "is_stale",
    "looks_like_raw_error",
    "request_view",
    "stray_marker",
]
