"""The soak test. docs/soak.md says what it runs and what it checks."""
