"""The manifests, put to a real kube-apiserver in a namespace that enforces the Restricted profile."""

import json
import re
import secrets
import shutil
import ssl
from pathlib import Path

import pytest
import trustme

from deploy.checks.support import get, run, wait_for
from tests.deploy.files import KUBERNETES, documents
from tests.support import ROOT, free_port

HERE = Path(__file__).parent
OPTIONS = ("redis", "pod-monitor", "rules")


@pytest.fixture(scope="module")
def kubectl(program, start, tmp_path_factory):
    """Knows only the API server that is started here, on loopback: never a cluster of the user's."""
    folder, token, authority = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), trustme.CA()
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},check,1,system:masters\n")
    (folder / "kubeconfig").touch()
    start(
        *(program("etcd"), "--log-level=error", "--unsafe-no-fsync", f"--listen-peer-urls={peer}"),
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
        cwd=folder,
    )
    start(
        *(program("kube-apiserver"), f"--etcd-servers={etcd}", "--service-cluster-ip-range=10.96.0.0/24"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--tls-cert-file=server.pem", "--tls-private-key-file=server.pem", "--token-auth-file=tokens.csv"),
        *("--service-account-key-file=server.pem", "--service-account-signing-key-file=server.pem"),
        *("--service-account-issuer=check", "--authorization-mode=RBAC", "--endpoint-reconciler-type=none"),
        cwd=folder,
    )
    server, trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=folder / "ca.pem")
    wait_for(lambda: get(f"{server}/readyz", verify=trust).is_success)

    def kubectl(*arguments, **options):
        login = ("--server", server, "--token", token, "--certificate-authority=ca.pem", "--kubeconfig=kubeconfig")
        common = ("--cache-dir=cache", "--namespace=agents", "--warnings-as-errors")
        return run(program("kubectl"), *login, *common, *arguments, cwd=folder, **options)

    kubectl("create", "namespace", "agents")
    kubectl("label", "namespace", "agents", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "serviceaccount", "default")  # no controller runs to make it
    kubectl("create", "--filename", HERE / "crds.yaml")
    kubectl("wait", "--for=condition=Established", "--filename", HERE / "crds.yaml")
    return kubectl


@pytest.fixture
def build(kubectl, tmp_path):
    """`build(*options, kind=...)`: the user's own workloads, under the kustomization that the docs give."""

    def build(*options, kind="Deployment"):
        (example,) = re.findall(r"```yaml\n(# kustomization.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
        (kustomization,) = documents(example)
        kustomization["components"] += [f"failsoft/components/{option}" for option in options]
        (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))
        (tmp_path / "deployment.yaml").write_text(as_list(theirs(kind)))
        shutil.copytree(KUBERNETES, tmp_path / "failsoft")
        shutil.copytree(KUBERNETES / "example/contracts", tmp_path / "contracts")
        return documents(kubectl("kustomize", tmp_path))

    return build


def theirs(kind):
    agent, site = documents((HERE / "theirs.yaml").read_text())
    if kind == "Job":
        del agent["spec"]["selector"]
        agent["apiVersion"], agent["spec"]["template"]["spec"]["restartPolicy"] = "batch/v1", "Never"
    return agent | {"kind": kind}, site


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def dry_run(kubectl, objects):
    """The profile is enforced on pods alone, so each template is also offered as one."""
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": template["metadata"] | {"name": "a"}}
        for item in objects
        if (template := item.get("spec", {}).get("template"))
    ]
    accepted = kubectl("apply", "--dry-run=server", "--validate=strict", "--filename=-", input=as_list(objects + pods))
    assert len(accepted.splitlines()) == len(objects + pods)


def named(objects, name, kind="Deployment"):
    (found,) = [item for item in objects if (item["kind"], item["metadata"]["name"]) == (kind, name)]
    return found


def sidecar(objects):
    return named(objects, "my-agent")["spec"]["template"]["spec"]["initContainers"][0]


def test_the_example_is_accepted_and_its_contracts_keep_their_name(kubectl):
    objects = documents(kubectl("kustomize", KUBERNETES / "example"))
    dry_run(kubectl, objects)
    contracts = named(objects, "failsoft-contracts", "ConfigMap")["data"]
    assert set(contracts) == {file.name for file in (KUBERNETES / "example/contracts").iterdir()}
    assert named(objects, "shop-agent")["spec"]["template"]["spec"]["initContainers"][0]["restartPolicy"] == "Always"


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
def test_the_component_goes_first_in_a_labelled_workload_and_changes_nothing_else(kubectl, build, kind):
    objects, (agent, site) = build(kind=kind), theirs(kind)
    dry_run(kubectl, objects)
    before, after = (item["spec"]["template"]["spec"] for item in (agent, named(objects, "my-agent", kind)))
    assert after["initContainers"].pop(0)["name"] == "failsoft"
    after["volumes"] = [volume for volume in after["volumes"] if not volume["name"].startswith("failsoft-")]
    assert (after, named(objects, "my-site")) == (before, site)


@pytest.mark.parametrize("option", OPTIONS)
def test_each_option_is_accepted(kubectl, build, option):
    dry_run(kubectl, build(option))


def test_the_options_together_find_the_sidecar(kubectl, build):
    objects = build(*OPTIONS)
    dry_run(kubectl, objects)
    labels = named(objects, "my-agent")["spec"]["template"]["metadata"]["labels"]
    monitor = named(objects, "failsoft", "PodMonitor")["spec"]
    allowed = named(objects, "failsoft-redis", "NetworkPolicy")["spec"]["ingress"][0]["from"][0]["podSelector"]
    assert monitor["selector"]["matchLabels"].items() | allowed["matchLabels"].items() <= labels.items()
    assert monitor["podMetricsEndpoints"][0]["port"] == sidecar(objects)["ports"][0]["name"]
    variables = [variable["name"] for variable in sidecar(objects)["env"]]
    assert variables.index("REDIS_PASSWORD") < variables.index("FAILSOFT_STORE")  # or $(...) would stay as it is
    assert "FAILSOFT_LISTEN" in variables


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"securityContext": {"runAsUser": 0}}, "violates PodSecurity"),
        ({"restartPolicy": None}, "restartPolicy=Always"),
        ({"startupProbes": {}}, "unknown field"),
        ({"volumeMounts": [{"name": "missing", "mountPath": "/etc/failsoft"}]}, "Not found"),
    ],
)
def test_a_bad_manifest_is_caught(kubectl, build, mistake, complaint):
    objects = build()
    sidecar(objects).update(mistake)
    with pytest.raises(AssertionError, match=complaint):
        dry_run(kubectl, objects)
