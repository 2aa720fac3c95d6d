// Apache's C++ library as a peer. The transport `nonblocking` is the framed one on TNonblockingServer.

#include <thrift/processor/TMultiplexedProcessor.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/protocol/TCompactProtocol.h>
#include <thrift/protocol/THeaderProtocol.h>
#include <thrift/protocol/TJSONProtocol.h>
#include <thrift/protocol/TMultiplexedProtocol.h>
#include <thrift/server/TNonblockingServer.h>
#include <thrift/server/TThreadedServer.h>
#include <thrift/transport/TNonblockingServerSocket.h>
#include <thrift/transport/TServerSocket.h>
#include <thrift/transport/TSocket.h>

#include <cassert>
#include <mutex>

// As one unit, Thrift's headers are compiled once.
#include "Base.cpp"
#include "Matrix.cpp"
#include "matrix_constants.cpp"
#include "matrix_types.cpp"

using namespace apache::thrift;
using namespace apache::thrift::protocol;
using namespace apache::thrift::server;
using namespace apache::thrift::transport;
using namespace matrix;
using std::make_shared, std::shared_ptr, std::string;

const Sample& SAMPLE = g_matrix_constants.SAMPLE;

class Handler : public MatrixIf {
 public:
  void ping() override {}

  void exchange(Sample& result, const Sample& sample) override {
    if (sample != SAMPLE) {
      Refusal refusal;
      refusal.reason = to_string(sample);
      throw refusal;
    }
    result = SAMPLE;
  }

  void reverse(string& result, const string& data) override { result.assign(data.rbegin(), data.rend()); }

  int64_t subtract(int64_t minuend, int32_t subtrahend) override { return minuend - subtrahend; }

  void fail(int32_t how) override {
    Refusal refusal;
    refusal.code = 1001;
    Detailed detailed;
    detailed.nested = SAMPLE.nested;
    if (how == 1) throw refusal;
    if (how == 2) throw detailed;
    if (how == 3) throw std::runtime_error("undeclared");
  }

  void note(const string& text) override {
    std::lock_guard guard(mutex_);
    text_ = text;
  }

  void last_note(string& result) override {
    std::lock_guard guard(mutex_);
    result = text_;
  }

 private:
  std::mutex mutex_;
  string text_;
};

struct Settings {
  int port;
  string transport, protocol;
  bool multiplexed;

  bool header() const { return transport == "header" || transport == "zlib"; }

  shared_ptr<TTransportFactory> transports() const {
    if (transport == "framed") return make_shared<TFramedTransportFactory>();
    return make_shared<TBufferedTransportFactory>();
  }

  shared_ptr<TProtocolFactory> protocols() const {
    if (header()) return make_shared<THeaderProtocolFactory>();
    if (protocol == "compact") return make_shared<TCompactProtocolFactory>();
    if (protocol == "json") return make_shared<TJSONProtocolFactory>();
    return make_shared<TBinaryProtocolFactory>(0, 0, false, protocol != "old-binary");
  }
};

void serve(const Settings& settings) {
  shared_ptr<TProcessor> processor = make_shared<MatrixProcessor>(make_shared<Handler>());
  if (settings.multiplexed) {
    auto services = make_shared<TMultiplexedProcessor>();
    services->registerProcessor("Matrix", processor);
    processor = services;
  }
  if (settings.transport == "nonblocking") {
    auto listener = make_shared<TNonblockingServerSocket>("127.0.0.1", settings.port);
    return TNonblockingServer(processor, settings.protocols(), listener).serve();
  }
  auto listener = make_shared<TServerSocket>("127.0.0.1", settings.port);
  TThreadedServer server(processor, listener, settings.transports(), settings.protocols());
  // With no factory for output, a reply goes through the object that read its call's header.
  if (settings.header()) server.setOutputProtocolFactory(nullptr);
  server.serve();
}

template <typename Exception>
Exception thrown(MatrixClient& client, int how) {
  try {
    client.fail(how);
  } catch (const Exception& exception) {
    return exception;
  }
  throw std::runtime_error("nothing was thrown");
}

void call(const Settings& settings) {
  auto stream = settings.transports()->getTransport(make_shared<TSocket>("127.0.0.1", settings.port));
  stream->open();
  auto wire = settings.protocols()->getProtocol(stream);
  if (settings.header()) {
    wire = make_shared<THeaderProtocol>(stream, settings.protocol == "compact" ? T_COMPACT_PROTOCOL : T_BINARY_PROTOCOL);
    auto header = std::dynamic_pointer_cast<THeaderTransport>(wire->getTransport());
    if (settings.transport == "zlib") header->setTransform(THeaderTransport::ZLIB_TRANSFORM);
  }
  if (settings.multiplexed) wire = make_shared<TMultiplexedProtocol>(wire, "Matrix");
  MatrixClient client(wire);

  Sample sample;
  client.exchange(sample, SAMPLE);
  assert(sample == SAMPLE);
  client.ping();
  for (int size = 0; size <= 1 << 17; size = std::max(1, size * 2)) {
    string data, reversed;
    for (int n = 0; n < size; n++) data += char(n);
    client.reverse(reversed, data);
    assert(reversed == string(data.rbegin(), data.rend()));
  }
  assert(client.subtract(4294967297, -5) == 4294967302);
  assert(thrown<Refusal>(client, 1).code == 1001);
  assert(thrown<Detailed>(client, 2).nested == SAMPLE.nested);
  thrown<TApplicationException>(client, 3);
  client.fail(0);
  string text = "c++ " + settings.transport + " " + settings.protocol, noted;
  client.note(text);
  client.last_note(noted);
  assert(noted == text);
}

int main(int argc, char** argv) {
  Settings settings{std::stoi(argv[2]), argv[3], argv[4], argc > 5};
  string(argv[1]) == "server" ? serve(settings) : call(settings);
}
