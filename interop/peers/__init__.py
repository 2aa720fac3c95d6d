"""Builds the peers. Each is a command that takes: server|client PORT TRANSPORT PROTOCOL [multiplexed]"""

import contextlib
import functools
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import harness

HERE = Path(__file__).resolve().parent
IDL = HERE / "matrix.thrift"


@dataclass(frozen=True)
class Peer:
    """An implementation of matrix.thrift. `settings` is the end of its command line, such as "framed binary"."""

    command: harness.Command

    @contextlib.contextmanager
    def serve(self, settings: str) -> Iterator[int]:
        port = harness.free_port()
        with harness.serve(port, *self.command, "server", port, *settings.split()):
            yield port

    def call(self, port: int, settings: str) -> None:
        harness.run(*self.command, "client", port, *settings.split(), timeout=120)


@functools.cache
def tideweir() -> Peer:
    return Peer([harness.program("peer")])


@functools.cache
def python() -> Peer:
    path = f"PYTHONPATH={harness.HERE}:{harness.generate(IDL, 'py')}"
    return Peer(["env", path, sys.executable, HERE / "python/apache.py"])


@functools.cache
def thriftpy2() -> Peer:
    return Peer(["env", f"PYTHONPATH={harness.HERE}", sys.executable, HERE / "python/thriftpy.py"])


@functools.cache
def cpp() -> Peer:
    harness.apt("g++", "libthrift-dev", "libboost-dev", "libevent-dev", "zlib1g-dev")
    generated, source = harness.generate(IDL, "cpp:no_skeleton"), HERE / "cpp/peer.cpp"
    program = generated / "peer"
    if is_stale(program, source):
        libraries = ["-lthriftnb", "-lthriftz", "-lthrift", "-levent", "-lz", "-pthread"]
        harness.run("g++", "-std=c++17", "-w", f"-I{generated}", source, *libraries, "-o", program)
    return Peer([program])


@functools.cache
def java() -> Peer:
    harness.apt("libthrift-java", "libslf4j-java", *([] if shutil.which("javac") else ["default-jdk-headless"]))
    generated, source = harness.generate(IDL, "java:generated_annotations=suppress"), HERE / "java/Peer.java"
    path = ":".join([str(generated), *(f"/usr/share/java/{jar}.jar" for jar in ["thrift", "slf4j-api", "slf4j-nop"])])
    if is_stale(generated / "Peer.class", source):
        sources = [source, *generated.glob("matrix/*.java")]
        harness.run("javac", "-nowarn", "-encoding", "UTF-8", "-cp", path, "-d", generated, *sources)
    return Peer(["java", "-ea", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path, "Peer"])


@functools.cache
def node() -> Peer:
    if not shutil.which("npm"):
        harness.apt("npm")
    generated, manifest = harness.generate(IDL, "js:node,es6"), HERE / "node/package.json"
    if is_stale(generated / "package-lock.json", manifest):
        shutil.copy(manifest, generated)
        harness.run("npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund", cwd=generated)
    return Peer(["env", f"NODE_PATH={generated}:{generated}/node_modules", "node", HERE / "node/peer.js"])


@functools.cache
def volo() -> Peer:
    options = [f"--manifest-path={HERE}/volo/Cargo.toml", f"--target-dir={harness.WORK}/volo"]
    return Peer([harness.cargo_build("volo-peer", *options)])


def is_stale(product: Path, source: Path) -> bool:
    return not product.exists() or product.stat().st_mtime < max(source.stat().st_mtime, IDL.stat().st_mtime)
