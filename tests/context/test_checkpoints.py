from failsoft.context import Checkpoints
from failsoft.context.checkpoints import TTL
from failsoft.store import Bounds, MemoryStore
from failsoft.timing import Clock
from tests.context.chat import user


async def test_a_checkpoint_expires_though_its_conversation_goes_on():
    now = 0
    checkpoints = Checkpoints(MemoryStore(now=lambda: now), Clock(lambda: now))
    old = await checkpoints.save("c", [user("old")])
    checkpoints.note_rollback("c", old, "hint")
    now = TTL - 1
    new = await checkpoints.save("c", [user("new")])
    assert [rollback.to for rollback in await checkpoints.rollbacks("c")] == [old.id]
    now = TTL + 1
    assert await checkpoints.list("c") == [new]
    assert await checkpoints.read("c", old) is None
    assert await checkpoints.rollbacks("c") == []


async def test_messages_that_had_to_make_room_are_gone_and_never_someone_elses():
    checkpoints = Checkpoints(MemoryStore(Bounds(list_bytes=30_000)), Clock())
    first, _, last = [await checkpoints.save("c", [user(letter * 10_000)]) for letter in "abc"]
    assert await checkpoints.read("c", first) is None
    assert await checkpoints.read("c", last) == [user("c" * 10_000)]
    checkpoints.forget("c")
    await checkpoints.save("c", [user("later")])
    assert await checkpoints.read("c", last) is None
