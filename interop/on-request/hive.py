"""Real Hive servers. The first run downloads 435 MB. It needs Java 17, and root or unprivileged user namespaces."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import harness

SERVER = harness.HERE / "hive-server"
HIVE_DIR = os.environ.get("HIVE_DIR", str(harness.WORK / "hive"))
PORT = 9083


def call(mode: str, *arguments: str, protection: str = "authentication") -> None:
    """Runs a server and our client in a network of their own, since the metastore listens on every interface."""
    harness.apt("krb5-kdc", "krb5-admin-server", "libkrb5-dev", "libclang-dev", "pkg-config")
    client = harness.cargo_build("hive", "--package=tideweir-interop", "--bin=hive", "--features=kerberos")
    isolate(__file__, mode, client, *arguments, protection=protection)


def isolate(script: str | Path, *arguments: str | Path, protection: str = "authentication") -> None:
    harness.apt("iproute2")
    env = {"HIVE_DIR": HIVE_DIR, "HIVE_QOP": protection, "PYTHONPATH": str(harness.HERE)}
    harness.run(SERVER, "install", env=env)
    isolated = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    harness.run(*isolated, sys.executable, "-P", script, *arguments, env=env)


def test_metastore() -> None:
    call("metastore")


@pytest.mark.parametrize("protection", ["authentication", "integrity", "privacy"])
def test_metastore_with_kerberos(protection: str) -> None:
    call("metastore-kerberos", protection, protection=protection)


def test_hiveserver2() -> None:
    call("server2")


def test_hiveserver2_over_http() -> None:
    call("server2-http")


@pytest.mark.parametrize("mode", ["server2", "server2-http"])
def test_impyla_through_the_proxy(mode: str) -> None:
    isolate(harness.HERE / "peers/python/impyla_session.py", mode, harness.tideweir())


def within_the_network(mode: str, client: str, *arguments: str) -> None:
    harness.run("ip", "link", "set", "lo", "up")
    kerberos = f"{HIVE_DIR}/kerberos-{PORT}"
    env = {"KRB5_CONFIG": f"{kerberos}/krb5.conf", "KRB5CCNAME": f"{kerberos}/ticket"}

    def failure(protection: str, **changes: str) -> str:
        command = [client, mode, str(PORT), protection]
        done = subprocess.run(command, env={**env, **changes}, capture_output=True, text=True, check=False)
        assert done.returncode != 0
        return done.stderr

    with harness.serve(PORT, SERVER, mode, PORT):
        harness.run(client, mode, PORT, *arguments, env=env)
        if arguments == ("integrity",):
            assert "the server offers at most integrity, and privacy is required" in failure("privacy")
            assert "No Kerberos credentials" in failure("integrity", KRB5CCNAME=f"{kerberos}/no-ticket")


if __name__ == "__main__":
    within_the_network(*sys.argv[1:])
