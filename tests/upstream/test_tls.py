"""`upstream.tls`, against tools that speak real TLS."""

import re
import ssl

import pytest
import trustme

from tests.support import ROOT, until
from tests.support.tool import reply

OURS, THEIRS = trustme.CA(), trustme.CA()


def server(name="localhost", *, clients=None, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = newest
    OURS.issue_cert(name).configure_cert(context)
    if clients:
        clients.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


@pytest.fixture
def pem(tmp_path):
    """The paths of PEM files, by what they hold."""
    client = OURS.issue_cert("sidecar.test")
    blobs = {
        "ca": OURS.cert_pem,
        "other_ca": THEIRS.cert_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "both": client.private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / f"{name}.pem")
    return {name: str(tmp_path / f"{name}.pem") for name in blobs}


def contract(tool, name="stock", upstream=(), **tls):
    return {"tool": name, "upstream": {"url": tool.url, "tls": tls, **dict(upstream)}, "retry": {"backoff": "1ms"}}


async def test_a_private_ca_is_trusted_by_its_own_contract_alone(serve, new_tool, pem):
    tool = await new_tool(tls=server())
    sidecar = await serve(contract(tool, ca=pem["ca"]), contract(tool, "other"))
    assert (await sidecar.call("stock"))["data"] == {"qty": 7}
    assert (await sidecar.call("other"))["failure"]["reason"] == "unavailable"


@pytest.mark.parametrize(("name", "ca"), [("localhost", "other_ca"), ("elsewhere.test", "ca")])
async def test_a_wrong_ca_or_name_is_unavailable_and_leaves_no_write_in_doubt(serve, new_tool, pem, name, ca):
    tool = await new_tool(tls=server(name))
    envelope = await (await serve(contract(tool, ca=pem[ca]))).call("stock", "POST", json={"amount": 5})
    assert (envelope["status"], envelope["failure"]["reason"]) == ("refused", "unavailable")
    assert "write" not in envelope["failure"]
    assert "TLS handshake" in envelope["notice"]
    assert not tool.seen


async def test_a_client_certificate_is_shown_for_its_own_contract_alone(serve, new_tool, pem):
    async def whoami(seen, writer):
        await reply({"name": writer.get_extra_info("peercert")["subjectAltName"][0][1]})(seen, writer)

    tool = await new_tool(whoami, tls=server(clients=OURS))
    sidecar = await serve(
        contract(tool, ca=pem["ca"], cert=pem["cert"], key=pem["key"]),
        contract(tool, "one_file", ca=pem["ca"], cert=pem["both"]),
        contract(tool, "anonymous", ca=pem["ca"]),
    )
    assert (await sidecar.call("stock"))["data"] == (await sidecar.call("one_file"))["data"] == {"name": "sidecar.test"}
    assert (await sidecar.call("anonymous"))["status"] == "refused"
    assert len(tool.seen) == 2


@pytest.mark.parametrize(("version", "write"), [(ssl.TLSVersion.TLSv1_2, None), (ssl.TLSVersion.TLSv1_3, "unknown")])
async def test_a_refused_client_certificate_fails_a_write(serve, new_tool, pem, version, write):
    """In TLS 1.3 the request leaves before the tool has judged the certificate, so a hang-up proves nothing."""
    tool = await new_tool(tls=server(clients=THEIRS, newest=version))
    envelope = await (await serve(contract(tool, ca=pem["ca"], cert=pem["both"]))).call("stock", "POST")
    assert (envelope["status"], envelope["failure"].get("write"), tool.seen) == ("refused", write, [])


async def test_a_redirect_to_another_origin_does_not_take_the_contracts_tls_along(serve, new_tool, pem):
    other = await new_tool(tls=server(clients=OURS))
    tool = await new_tool(reply(status=307, headers={"location": other.url}), tls=server())
    sidecar = await serve(contract(tool, upstream={"follow_to": [other.url]}, ca=pem["ca"], cert=pem["both"]))
    assert (await sidecar.call("stock"))["status"] == "refused"
    assert tool.seen
    assert not other.seen


async def test_a_renewed_certificate_is_taken_up_unasked(serve, new_tool, pem):
    sidecar = await serve(contract(await new_tool(tls=server()), ca=pem["other_ca"]))
    assert (await sidecar.call("stock"))["status"] == "refused"
    OURS.cert_pem.write_to_path(pem["other_ca"])
    await until(lambda: sidecar.metric("failsoft_reloads_total", result="ok"))
    assert (await sidecar.call("stock"))["status"] == "ok"


async def test_the_contract_in_the_docs_works(serve, new_tool, pem):
    tool = await new_tool(tls=server(clients=OURS))
    (text,) = re.findall(r"```yaml\n(tool: ledger.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL)
    for name, path in {"ca.crt": pem["ca"], "tls.crt": pem["cert"], "tls.key": pem["key"]}.items():
        text = text.replace(f"/etc/failsoft/tls/{name}", path)
    assert (await (await serve(text.replace("https://ledger.internal", tool.url))).call("ledger"))["status"] == "ok"


async def test_a_reload_that_reads_the_certificates_again_leaves_an_open_circuit_open(serve, new_tool, pem):
    tool = await new_tool(reply(status=503), tls=server())
    sidecar = await serve(contract(tool, ca=pem["ca"]) | {"breaker": {"failures": 1}})
    await sidecar.call("stock")
    sidecar.sidecar.reloader.ask()
    await until(lambda: sidecar.metric("failsoft_reloads_total", result="ok"))
    assert (await sidecar.call("stock"))["failure"]["reason"] == "circuit_open"
