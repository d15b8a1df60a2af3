import asyncio
import base64
import hashlib
import hmac

import pytest

from tests.support.tool import reply
from tests.support.virtual import DOWN, DROPS, HANGS, Rig, now, virtual

FATAL = {"default": {"severity": "fatal", "do": ["escalate"]}}


def failing(**keys):
    rig = Rig(agent={"escalation": {"url": "http://people.test"}}, failures=FATAL, **keys)
    rig.tool.script(DOWN)
    return rig


@virtual
async def test_one_outage_in_one_conversation_reaches_a_person_once():
    rig = failing()
    together = await asyncio.gather(*(rig.call(conversation="c", turn=f"t{n}") for n in range(10)))
    later = await rig.call(conversation="c")
    assert later["failure"]["reason"] == "circuit_open"
    assert {(each["status"], each["failure"]["next"]) for each in (*together, later)} == {("escalated", "hand_off")}
    assert len(rig.hooks) == 1


@virtual
async def test_other_conversations_and_calls_without_ids_each_get_their_own():
    rig = failing()
    for ids in ({"conversation": "a"}, {"conversation": "b"}, {"turn": "a"}, {"turn": "a"}, {}, {}):
        await rig.call(**ids)
    assert len(rig.hooks) == 5


@pytest.mark.parametrize("answer", [500, 302, None, HANGS])
@virtual
async def test_nobody_is_said_to_be_reached_until_the_webhook_takes_it(answer):
    rig = failing(deadline="2s")
    rig.hook_script = [answer, 204]
    envelope = await rig.call(conversation="c")
    assert now() < 2
    assert (envelope["status"], envelope["failure"]["hand_off"]) == ("refused", "failed")
    assert "Nobody could be reached" in envelope["notice"]
    assert (await rig.call(conversation="c"))["status"] == "escalated"


@virtual
async def test_each_doubtful_write_is_handed_off_and_still_says_verify():
    rig = failing()
    rig.tool.script(DROPS)
    for body in (b"1", b"2", b"2"):
        envelope = await rig.call("POST", body=body, conversation="c", turn="t")
        assert (envelope["status"], envelope["failure"]["next"]) == ("escalated", "verify")
    assert len(rig.hooks) == 2


@virtual
async def test_an_id_cannot_ping_a_chat_channel():
    rig = failing()
    await rig.call(conversation="<!channel>`")
    assert "Conversation: `&lt;!channel&gt;`" in rig.hooks[0]["text"]
    assert rig.hooks[0]["conversation"] == "<!channel>`"


@pytest.mark.parametrize("secret", ["whsec_" + base64.b64encode(b"correct horse").decode(), "correct horse"])
async def test_a_hand_off_is_signed_as_in_standard_webhooks(front, tool, new_tool, secret):
    people = await new_tool(reply(status=204))
    sidecar = await front(failures=FATAL, agent={"escalation": {"url": people.url, "secret": secret}})
    tool.script(reply(status=503))
    assert (await sidecar.call("stock"))["status"] == "escalated"
    headers, body = people.seen[0].headers, people.seen[0].body
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.new(b"correct horse", signed, hashlib.sha256).digest()).decode()
    assert headers["webhook-signature"] == f"v1,{expected}"
