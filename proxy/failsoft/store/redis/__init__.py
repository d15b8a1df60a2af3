"""The store that replicas share. Redis must never become the outage, so each part has a way to go on without it.

address   the URL forms                       store     the `Store` itself: ask Redis, else answer from the mirror
layout    key names, and one `Op` per verb    copies    the same for copies, which are large and can be voided
ops.lua   what each `Op` does in Redis        health    whether Redis is in reach, and how long a call may wait
link      one batch, one round trip           mirror    local memory, kept in step with what Redis last said
outbox    batching and replaying
"""
