"""The agent's side. It imports httpx and `failsoft.model` alone; a hook adds its own framework."""
