"""What the suites share: installing, building and starting things."""

import contextlib
import functools
import importlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
WORK = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "interop"
DEMO_IDL = ROOT / "crates/tideweir-cli/demo.thrift"

Command = Sequence[str | int | Path]


def run(*command: str | int | Path, cwd: Path = ROOT, env: Mapping[str, str] = {}, timeout: float = 800) -> str:
    """Runs a command to its end, and returns its standard output. It is an error if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=cwd, env={**os.environ, **env}, stdout=subprocess.PIPE, text=True, timeout=timeout, check=False
    )
    if done.returncode != 0:
        raise AssertionError(f"{' '.join(words)} exited with {done.returncode}\n{done.stdout}")
    return done.stdout


@functools.cache
def apt(*packages: str) -> None:
    """Installs the Debian packages, unless they are all there."""
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    states = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    if states == ["installed"] * len(packages):
        return
    apt_update()
    apt_get("install", "--yes", "--no-install-recommends", *packages)


def unpack(package: str, program: str) -> Path:
    """Gives a program from a Debian package without installing it, which would start a service on its usual port."""
    folder = WORK / package
    if not (folder / "usr/bin" / program).exists():
        folder.mkdir(parents=True, exist_ok=True)
        apt_update()
        run("apt-get", "-qq", "download", package, cwd=folder)
        run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    return folder / "usr/bin" / program


@functools.cache
def apt_update() -> None:
    apt_get("update")


def apt_get(*arguments: str) -> None:
    sudo = ["sudo"] if os.geteuid() != 0 else []
    run(*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", *arguments)


@functools.cache
def cargo_build(name: str, *options: str) -> Path:
    """Builds with `cargo build OPTIONS`, and returns the path of the program called `name`."""
    for line in run("cargo", "build", "--locked", "--message-format=json-render-diagnostics", *options).splitlines():
        message = json.loads(line)
        if message.get("executable") and message["target"]["name"] == name:
            return Path(message["executable"])
    raise AssertionError(f"cargo build {' '.join(options)} made no program called {name}")


def program(name: str) -> Path:
    """A program or example of the workspace. It is built with the features of `cargo test`, to share its work."""
    return cargo_build(name, "--workspace", "--bins", "--examples", "--features=tideweir-interop/tls")


def tideweir() -> Path:
    """The `tideweir` command."""
    return program("tideweir")


@functools.cache
def generate(idl: Path, language: str) -> Path:
    """Runs Apache's compiler, and returns the folder of its output."""
    apt("thrift-compiler")
    out = WORK / "generated" / idl.stem / language.partition(":")[0]
    out.mkdir(parents=True, exist_ok=True)
    run("thrift", "--gen", language, "-out", out, idl)
    return out


def python_module(idl: Path, name: str) -> ModuleType:
    """Imports a module, such as `demo.Demo`, of the Python that Apache's compiler makes of `idl`."""
    folder = str(generate(idl, "py"))
    if folder not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serve(port: int, *command: str | int | Path, env: Mapping[str, str] = {}) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server, from when it accepts connections on `port` until the block ends."""
    with subprocess.Popen([str(word) for word in command], env={**os.environ, **env}) as server:
        try:
            deadline = time.monotonic() + 600
            while not accepts(port):
                assert server.poll() is None, f"{command[0]} exited with {server.returncode} before it listened"
                assert time.monotonic() < deadline, f"{command[0]} is not listening on port {port}"
                time.sleep(0.02)
            yield server
        finally:
            server.kill()


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def proxy(*options: str | Path) -> Iterator[int]:
    """Runs `tideweir proxy`, and gives its port."""
    command, port = tideweir(), free_port()
    with serve(port, command, "proxy", "--listen", f"127.0.0.1:{port}", *options):
        yield port


@contextlib.contextmanager
def demo(*options: str) -> Iterator[int]:
    """Runs `tideweir demo`, and gives its port."""
    command, port = tideweir(), free_port()
    with serve(port, command, "demo", "--listen", f"127.0.0.1:{port}", *options):
        yield port
