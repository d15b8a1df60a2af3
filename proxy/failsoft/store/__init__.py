"""State that outlives a call. A store holds strings and bytes, and knows no domain type."""

from failsoft.store.base import Entered, Journal, Store
from failsoft.store.codec import Codec
from failsoft.store.memory import Bounds, MemoryStore

__all__ = ["Bounds", "Codec", "Entered", "Journal", "MemoryStore", "Store", "open_store"]


def open_store(url: str, *, namespace: str, bounds: Bounds) -> Store:
    """The store that `--store` names. Raises `ValueError`, which says why, if it names none."""
    if url == "memory":
        return MemoryStore(bounds)
    raise ValueError("must be `memory`")
