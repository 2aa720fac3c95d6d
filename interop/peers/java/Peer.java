import static matrix.matrixConstants.SAMPLE;

import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import javax.security.auth.callback.*;
import matrix.*;
import org.apache.thrift.*;
import org.apache.thrift.protocol.*;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.*;
import org.apache.thrift.transport.layered.TFramedTransport;

/** Apache's Java library as a peer. Run it with assertions on. */
public record Peer(int port, String transport, String protocol, boolean multiplexed) {
  public static void main(String[] args) throws Exception {
    Peer peer = new Peer(Integer.parseInt(args[1]), args[2], args[3], args.length > 4);
    if (args[0].equals("server")) peer.serve();
    else peer.call();
  }

  void serve() throws TException {
    TProcessor processor = new Matrix.Processor<>(new Handler());
    if (multiplexed) {
      TMultiplexedProcessor services = new TMultiplexedProcessor();
      services.registerProcessor("Matrix", processor);
      processor = services;
    }
    var settings = new TThreadPoolServer.Args(new TServerSocket(new InetSocketAddress("127.0.0.1", port)));
    new TThreadPoolServer(settings.processor(processor).transportFactory(transports()).protocolFactory(protocols()))
        .serve();
  }

  void call() throws Exception {
    TTransport stream = transports().getTransport(new TSocket("127.0.0.1", port));
    if (transport.equals("sasl")) {
      stream = new TSaslClientTransport("PLAIN", null, "matrix", "localhost", null, Peer::logIn, stream);
    }
    stream.open();
    TProtocol wire = protocols().getProtocol(stream);
    Matrix.Client client = new Matrix.Client(multiplexed ? new TMultiplexedProtocol(wire, "Matrix") : wire);

    assert client.exchange(SAMPLE).equals(SAMPLE);
    client.ping();
    for (int size = 0; size <= 1 << 17; size = Math.max(1, size * 2)) {
      ByteBuffer data = ByteBuffer.allocate(size);
      for (int n = 0; n < size; n++) data.put(n, (byte) n);
      assert client.reverse(data).equals(reversed(data));
    }
    assert client.subtract(4294967297L, -5) == 4294967302L;
    assert thrown(client, 1) instanceof Refusal refusal && refusal.code == 1001;
    assert thrown(client, 2) instanceof Detailed detailed && detailed.nested.equals(SAMPLE.nested);
    assert thrown(client, 3) instanceof TApplicationException;
    client.fail(0);
    client.note(toString());
    assert client.last_note().equals(toString());
  }

  TTransportFactory transports() {
    return transport.equals("framed") ? new TFramedTransport.Factory() : new TTransportFactory();
  }

  TProtocolFactory protocols() {
    return switch (protocol) {
      case "compact" -> new TCompactProtocol.Factory();
      case "json" -> new TJSONProtocol.Factory();
      default -> new TBinaryProtocol.Factory(false, !protocol.equals("old-binary"));
    };
  }

  static void logIn(Callback[] callbacks) {
    for (Callback callback : callbacks) {
      if (callback instanceof NameCallback name) name.setName("ada");
      if (callback instanceof PasswordCallback password) password.setPassword("tide".toCharArray());
    }
  }

  static TException thrown(Matrix.Client client, int how) {
    try {
      client.fail(how);
      return null;
    } catch (TException exception) {
      return exception;
    }
  }

  static ByteBuffer reversed(ByteBuffer data) {
    ByteBuffer result = ByteBuffer.allocate(data.remaining());
    for (int n = 0; n < result.limit(); n++) result.put(n, data.get(data.limit() - 1 - n));
    return result;
  }

  static class Handler implements Matrix.Iface {
    private volatile String text = "";

    public void ping() {}

    public Sample exchange(Sample sample) throws Refusal {
      if (!sample.equals(SAMPLE)) throw new Refusal(0, sample.toString());
      return SAMPLE;
    }

    public ByteBuffer reverse(ByteBuffer data) {
      return reversed(data);
    }

    public long subtract(long minuend, int subtrahend) {
      return minuend - subtrahend;
    }

    public void fail(int how) throws TException {
      if (how == 1) throw new Refusal(1001, "one");
      if (how == 2) throw new Detailed(SAMPLE.nested);
      if (how == 3) throw new TApplicationException("undeclared");
    }

    public void note(String text) {
      this.text = text;
    }

    public String last_note() {
      return text;
    }
  }
}
