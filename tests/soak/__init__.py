"""The soak test. docs/figures.md says what it runs and what it checks."""
