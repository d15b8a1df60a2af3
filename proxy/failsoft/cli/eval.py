"""`failsoft eval`."""


def evaluate() -> None:
    """Run an agent against faults."""
    raise NotImplementedError
