// shop.thrift on Apache Thrift's C++ server with a thread for each connection.
// usage: apache-cpp PORT framed|buffered|header|http binary|compact|json CATALOGUE

#include <fcntl.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/protocol/THeaderProtocol.h>
#include <thrift/protocol/TJSONProtocol.h>
#include <thrift/server/TThreadedServer.h>
#include <thrift/transport/TFDTransport.h>
#include <thrift/transport/THttpServer.h>
#include <thrift/transport/TServerSocket.h>

#include <csignal>

// One translation unit lets the compiler inline the generated code.
#include "Shop.cpp"
#include "shop_types.cpp"

using namespace apache::thrift;
using namespace protocol;
using namespace transport;
using std::make_shared;

struct Handler : ShopIf {
  Page catalogue;

  void search(Page& page, const Query& query) override {
    page.products.reserve(query.limit);
    for (int i = 0; i < query.limit; i++) page.products.push_back(catalogue.products[i % catalogue.products.size()]);
    page.total = catalogue.total;
  }
  int64_t store(const std::vector<Product>& products) override {
    int64_t offers = 0;
    for (auto& product : products) offers += product.offers.size();
    return offers;
  }
  void mirror(std::string& reply, const std::string& data) override { reply = data; }
  void quote(std::string& reply, const std::string& text) override { reply = text; }
};

// Without a buffer beneath them, the other transports make two system calls or more for each message.
struct Transports : TTransportFactory {
  std::string name;

  std::shared_ptr<TTransport> getTransport(std::shared_ptr<TTransport> socket) override {
    auto buffered = make_shared<TBufferedTransport>(socket, 16384);
    if (name == "framed") return make_shared<TFramedTransport>(buffered);
    if (name == "http") return make_shared<THttpServer>(buffered);
    return buffered;
  }
};

int main(int, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  auto handler = make_shared<Handler>();
  TBinaryProtocol file(make_shared<TBufferedTransport>(make_shared<TFDTransport>(open(argv[4], O_RDONLY))));
  handler->catalogue.read(&file);

  auto transports = make_shared<Transports>();
  transports->name = argv[2];
  std::shared_ptr<TProtocolFactory> protocols = make_shared<TBinaryProtocolFactory>();
  if (std::string(argv[3]) == "json") protocols = make_shared<TJSONProtocolFactory>();
  if (transports->name == "header") protocols = make_shared<THeaderProtocolFactory>();

  server::TThreadedServer server(make_shared<ShopProcessor>(handler),
                                 make_shared<TServerSocket>("127.0.0.1", std::stoi(argv[1])), transports, protocols);
  // One header protocol must both read and write, to answer in kind.
  if (transports->name == "header") server.setOutputProtocolFactory(nullptr);
  server.serve();
}
