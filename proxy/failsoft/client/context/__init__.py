"""An agent's context, and the way back to a clean one."""
