//! A server of `shop.thrift`, for commands to call.

use std::sync::atomic::{AtomicI64, Ordering};

use tideweir::buffer::WriteBuf;
use tideweir::{Connection, Context, Running, Server, Service};
use tideweir_thrift::dynamic::{self, Codec, Schema, Type, Value};
use tideweir_thrift::{ApplicationException, ExceptionKind, Method, Methods, Request, Response, ServerCodec};
use tokio::runtime::Runtime;

pub const IDL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/shop.thrift");

/// The structs that replies are written as.
const RESULTS: &str = "include 'shop.thrift'
    struct Result { 0: list<shop.Item> items, 1: shop.SoldOut soldOut } struct Count { 0: i64 n } struct Text { 0: string s }";

pub struct Shop {
    schema: Schema,
    methods: Methods,
    calls: AtomicI64,
}

impl Shop {
    pub fn new() -> Self {
        let loader = dynamic::Loader::new().allow_negative_ids(true).source("shop.thrift", include_str!("shop.thrift"));
        let schema = loader.source("results.thrift", RESULTS).load().unwrap();
        let methods = ["echo", "buy", "count", "crash", "token", "hang"].map(Method::new);
        let methods = Methods::new(methods.into_iter().chain([Method::new("note").oneway()]));
        Self { schema, methods, calls: AtomicI64::new(0) }
    }
}

impl Service for Shop {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(&self.methods, connection)
    }

    fn methods(&self) -> Vec<String> {
        self.methods.names()
    }

    async fn call(&self, cx: &Context, request: Request) -> Response {
        let earlier = self.calls.fetch_add(1, Ordering::Relaxed);
        let Some(index) = request.method() else { return Response::unknown_method(&request) };
        let method = dynamic::Method::find(self.schema.clone(), &self.methods()[index as usize]).unwrap();
        let Ok(Value::Struct(arguments)) = method.arguments().decode(request.protocol(), request.arguments()) else {
            panic!("the arguments do not match the IDL")
        };
        let token = cx.headers().get("token").map(|token| token.to_vec()).unwrap_or_default();
        let (result, fields) = match (method.name(), &arguments[..]) {
            ("echo", _) => ("Result", arguments),
            ("buy", _) => ("Result", vec![(1, Value::Struct(arguments))]),
            ("count", _) => ("Count", vec![(0, Value::Int(earlier))]),
            ("token", _) => ("Text", vec![(0, Value::Binary(token))]),
            ("crash", [(_, Value::String(message))]) => {
                return Response::exception(ApplicationException::new(ExceptionKind::INTERNAL_ERROR, message.clone()));
            }
            ("hang", [(_, Value::Bool(true))]) => std::future::pending().await,
            _ => ("Result", Vec::new()),
        };
        let ty = Type::Struct(self.schema.structs().find(|(_, found)| found.name == result).unwrap().0);
        let body = Codec::new(&self.schema, &ty).encode(request.protocol(), &Value::Struct(fields)).unwrap();
        let token = cx.headers().get("token").map(|token| ("token", token.clone()));
        Response::reply(WriteBuf::from(body)).with_headers(token.into_iter().collect())
    }
}

/// A server on a port of its own, which stops when this is dropped.
pub struct Serving {
    pub address: String,
    _running: Running,
    _runtime: Runtime,
}

pub fn serve<S: Service>(server: Server<S>) -> Serving {
    serve_at("127.0.0.1:0", server)
}

pub fn serve_at<S: Service>(address: &str, server: Server<S>) -> Serving {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let running = runtime.block_on(async { server.bind(address) }).unwrap();
    Serving { address: running.address().to_string(), _running: running, _runtime: runtime }
}
