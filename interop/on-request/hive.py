"""Real Hive servers. The first run downloads 435 MB. It needs Java 17, and root or unprivileged user namespaces."""

import os
import subprocess
import sys

import pytest

import harness
from command import Target

SERVER = harness.HERE / "hive-server"
HIVE_DIR = os.environ.get("HIVE_DIR", str(harness.WORK / "hive"))
IDL = harness.HERE / "peers/tideweir/hive.thrift"
PORT = 9083


def call(mode: str, *arguments: str, protection: str = "authentication") -> None:
    """Runs a server and its clients in a network of their own, since the metastore listens on every interface."""
    harness.apt("iproute2", "krb5-kdc", "krb5-admin-server", "libkrb5-dev", "libclang-dev", "pkg-config")
    client = harness.cargo_build("hive", "--package=tideweir-interop", "--bin=hive", "--features=kerberos")
    tideweir = harness.cargo_build("tideweir", "--package=tideweir-cli", "--features=kerberos")
    env = {"HIVE_DIR": HIVE_DIR, "HIVE_QOP": protection, "PYTHONPATH": str(harness.HERE)}
    harness.run(SERVER, "install", env=env)
    isolated = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    harness.run(*isolated, sys.executable, "-P", __file__, mode, client, tideweir, *arguments, env=env)


def test_metastore() -> None:
    call("metastore")


@pytest.mark.parametrize("protection", ["authentication", "integrity", "privacy"])
def test_metastore_with_kerberos(protection: str) -> None:
    call("metastore-kerberos", protection, protection=protection)


def test_hiveserver2() -> None:
    call("server2")


def test_hiveserver2_over_http() -> None:
    call("server2-http")


def within_the_network(mode: str, client: str, tideweir: str, *arguments: str) -> None:
    harness.run("ip", "link", "set", "lo", "up")
    kerberos = f"{HIVE_DIR}/kerberos-{PORT}"
    env = {"KRB5_CONFIG": f"{kerberos}/krb5.conf", "KRB5CCNAME": f"{kerberos}/ticket"}
    os.environ.update(env, TIDEWEIR_PASSWORD="tide")

    def failure(protection: str, **changes: str) -> str:
        command = [client, mode, str(PORT), protection]
        done = subprocess.run(command, env={**env, **changes}, capture_output=True, text=True, check=False)
        assert done.returncode != 0
        return done.stderr

    with harness.serve(PORT, SERVER, mode, PORT):
        harness.run(client, mode, PORT, *arguments)
        if mode.startswith("metastore"):
            use_the_metastore(tideweir, "--kerberos=hive" if arguments else "--transport=buffered")
        else:
            use_hiveserver2(tideweir, f"http://localhost:{PORT}/cliservice" if "http" in mode else f"localhost:{PORT}")
            harness.run(sys.executable, harness.HERE / "peers/python/impyla_session.py", mode, PORT, tideweir)
        if arguments == ("integrity",):
            assert "the server offers at most integrity, and privacy is required" in failure("privacy")
            assert "No Kerberos credentials" in failure("integrity", KRB5CCNAME=f"{kerberos}/no-ticket")


def use_the_metastore(tideweir: str, flag: str) -> None:
    metastore = Target(tideweir, f"localhost:{PORT}", IDL, [flag])
    assert metastore.call("get_all_databases") == ["default", "tides"]
    assert metastore.call("create_database", database={"name": "tides"})["exception"] == "AlreadyExists"
    metastore.bench(50, "get_database", name="tides")
    assert metastore.probe()["reason"] == "status ALIVE"


def use_hiveserver2(tideweir: str, address: str) -> None:
    hive = Target(tideweir, address, IDL, ["--user=ada"])
    with hive.session() as call:
        session = call("OpenSession", request={"protocol_version": 7})["session"]
        operation = call("ExecuteStatement", request={"session": session, "statement": "SELECT 1"})["operation"]
        fetched = call("FetchResults", request={"operation": operation, "orientation": 0, "max_rows": 10})
        assert fetched["rows"]["columns"] == [{"numbers": {"values": [1]}}]
    hive.bench(4, "OpenSession", request={"protocol_version": 7})


if __name__ == "__main__":
    within_the_network(*sys.argv[1:])
