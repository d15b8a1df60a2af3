"""What is done about a failure. Each policy wraps a function of `failsoft.flight`, or is one action of a row."""
