"""thriftpy2 as a peer. It reads matrix.thrift itself."""

import sys
from pathlib import Path
from typing import Any

import thriftpy2
from thriftpy2.protocol import (
    TApacheJSONProtocolFactory,
    TBinaryProtocolFactory,
    TCompactProtocolFactory,
    TMultiplexedProtocolFactory,
)
from thriftpy2.rpc import make_client
from thriftpy2.server import TThreadedServer
from thriftpy2.thrift import TApplicationException, TMultiplexedProcessor, TProcessor
from thriftpy2.transport import TBufferedTransportFactory, TFramedTransportFactory, TServerSocket

from peers.python import contract

IDL = thriftpy2.load(str(Path(__file__).parent.parent / "matrix.thrift"), module_name="matrix_thrift")
# Its parser leaves the structs of this list as dictionaries.
CROWD = IDL.SAMPLE.crowds[1][IDL.Tide.FLOOD]
CROWD.flats = [IDL.Flat(**fields) for fields in CROWD.flats]
TRANSPORTS = {"framed": TFramedTransportFactory(), "buffered": TBufferedTransportFactory()}
PROTOCOLS = {
    "binary": TBinaryProtocolFactory(),
    "compact": TCompactProtocolFactory(),
    "json": TApacheJSONProtocolFactory(),
}


def serve(port: int, transports: Any, protocols: Any, multiplexed: bool) -> None:
    processor = TProcessor(IDL.Matrix, contract.Handler(IDL, TApplicationException(message="undeclared")))
    if multiplexed:
        inner, processor = processor, TMultiplexedProcessor()
        processor.register_processor("Matrix", inner)
    listener = TServerSocket("127.0.0.1", port, client_timeout=None)
    TThreadedServer(processor, listener, itrans_factory=transports, iprot_factory=protocols).serve()


def call(port: int, transports: Any, protocols: Any, multiplexed: bool) -> None:
    if multiplexed:
        protocols = TMultiplexedProtocolFactory(protocols, "Matrix")
    client = make_client(
        IDL.Matrix, "127.0.0.1", port, proto_factory=protocols, trans_factory=transports, timeout=60_000
    )
    contract.check(IDL, client, TApplicationException, " ".join(sys.argv))


if __name__ == "__main__":
    role, port, transport, protocol, *rest = sys.argv[1:]
    {"server": serve, "client": call}[role](int(port), TRANSPORTS[transport], PROTOCOLS[protocol], bool(rest))
