"""The agent's side. It imports httpx, `failsoft.model` and `failsoft.chat` alone; a hook adds its own framework."""
