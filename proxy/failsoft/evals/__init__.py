"""`failsoft eval`: a real agent, a real sidecar, and one fault after another.

`scenarios` say what to try, `runner` tries it on a `stage` with the user's code behind `agents`, `judging` says how it
went, and `reports` tell; `session` wires them. Nothing is imported here: the agent's own process imports `worker`.
"""
