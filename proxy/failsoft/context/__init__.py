"""Keeping a model's context clean: what is wrong with one, and the checkpoints to go back to."""

from failsoft.context.checkpoints import Checkpoint, Checkpoints, Rollback
from failsoft.context.health import Health
from failsoft.context.inspection import Finding, Kind, inspect

__all__ = ["Checkpoint", "Checkpoints", "Finding", "Health", "Kind", "Rollback", "inspect"]
