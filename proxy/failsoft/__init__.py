"""failsoft: a sidecar between an LLM agent and its tools."""
