"""Records, turned into metrics, log lines and spans. None of them ever holds a body, a header or a URL."""
