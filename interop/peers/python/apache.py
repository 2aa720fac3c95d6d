"""Apache's Python library as a peer. The code generated from matrix.thrift must be on PYTHONPATH.

It uses mutual TLS if PEER_TLS names a folder of certificates.
"""

import importlib
import os
import ssl
import sys
from types import SimpleNamespace
from typing import Any

from thrift.protocol import TBinaryProtocol, TCompactProtocol, THeaderProtocol, TJSONProtocol, TMultiplexedProtocol
from thrift.server import TServer
from thrift.Thrift import TApplicationException
from thrift.TMultiplexedProcessor import TMultiplexedProcessor
from thrift.transport import THeaderTransport, TSocket, TSSLSocket, TTransport

from peers.python import contract

IDL = SimpleNamespace(**vars(importlib.import_module("matrix.constants")))
MATRIX = importlib.import_module("matrix.Matrix")


def protocols(transport: str, protocol: str) -> Any:
    if transport in ("header", "zlib"):
        inner = getattr(THeaderTransport.THeaderSubprotocolID, protocol.upper())
        return THeaderProtocol.THeaderProtocolFactory(default_protocol=inner)
    return {
        "binary": TBinaryProtocol.TBinaryProtocolAcceleratedFactory(),
        "old-binary": TBinaryProtocol.TBinaryProtocolFactory(strictWrite=False),
        "compact": TCompactProtocol.TCompactProtocolAcceleratedFactory(),
        "json": TJSONProtocol.TJSONProtocolFactory(),
    }[protocol]


def transports(transport: str) -> Any:
    return TTransport.TFramedTransportFactory() if transport == "framed" else TTransport.TBufferedTransportFactory()


def tls(role: str, purpose: ssl.Purpose) -> ssl.SSLContext | None:
    if not (folder := os.environ.get("PEER_TLS")):
        return None
    context = ssl.create_default_context(purpose, cafile=f"{folder}/authority.pem")
    context.load_cert_chain(f"{folder}/{role}.pem", f"{folder}/{role}.key")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def serve(port: int, transport: str, protocol: str, multiplexed: bool) -> None:
    processor = MATRIX.Processor(contract.Handler(IDL, TApplicationException(message="undeclared")))
    if multiplexed:
        inner, processor = processor, TMultiplexedProcessor()
        processor.registerProcessor("Matrix", inner)
    listener = TSocket.TServerSocket("127.0.0.1", port)
    if context := tls("server", ssl.Purpose.CLIENT_AUTH):
        listener = TSSLSocket.TSSLServerSocket("127.0.0.1", port, ssl_context=context)
    TServer.TThreadedServer(processor, listener, transports(transport), protocols(transport, protocol)).serve()


def call(port: int, transport: str, protocol: str, multiplexed: bool) -> None:
    socket = TSocket.TSocket("127.0.0.1", port)
    if context := tls("client", ssl.Purpose.SERVER_AUTH):
        socket = TSSLSocket.TSSLSocket("127.0.0.1", port, ssl_context=context)
    if transport == "sasl":
        stream = TTransport.TSaslClientTransport(
            socket, "localhost", "matrix", "PLAIN", username="ada", password="tide"
        )
    else:
        stream = transports(transport).getTransport(socket)
    stream.open()
    wire = protocols(transport, protocol).getProtocol(stream)
    if transport == "zlib":
        wire.add_transform(THeaderTransport.THeaderTransformID.ZLIB)
    if multiplexed:
        wire = TMultiplexedProtocol.TMultiplexedProtocol(wire, "Matrix")
    contract.check(IDL, MATRIX.Client(wire), TApplicationException, f"python {transport} {protocol}")


if __name__ == "__main__":
    role, port, transport, protocol, *rest = sys.argv[1:]
    {"server": serve, "client": call}[role](int(port), transport, protocol, rest == ["multiplexed"])
