use std::pin::Pin;

use compact_str::format_compact;
use tideweir::{Connection, Context, Service};

use super::{Method, Methods, Request, Response, ServerCodec};
use crate::{ApplicationException, ExceptionKind};

/// Several services on one port, each under a label, like Apache's `TMultiplexedProcessor`.
///
/// Clients call `Label:method`, or name the label in TTHeader's `isn` header. Settings and stats use `Label:method`.
///
/// ```
/// # use tideweir::Service;
/// # use tideweir_thrift::{Multiplexed, ServerCodec};
/// # fn example(calculator: impl Service<Codec = ServerCodec>, weather: impl Service<Codec = ServerCodec>) {
/// let service = Multiplexed::new().service("Calculator", calculator).service("Weather", weather);
/// # }
/// ```
#[derive(Default)]
pub struct Multiplexed {
    services: Vec<(Option<String>, Box<dyn Erased>)>,
    methods: Methods,
    /// For each of `methods`: its service, and its position there.
    routes: Vec<(usize, u32)>,
}

impl Multiplexed {
    /// No services yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a service under `label`.
    ///
    /// # Panics
    /// If the label is taken or has a colon, or if the service is a [`RequireSasl`](crate::RequireSasl), which belongs
    /// around the whole.
    #[must_use]
    pub fn service(self, label: &str, service: impl Service<Codec = ServerCodec>) -> Self {
        assert!(!label.contains(':'), "the label {label:?} has a colon, at which clients and servers split names");
        self.with(Some(label), service)
    }

    /// Adds the service for calls that have no label, from clients that do not multiplex.
    ///
    /// # Panics
    /// If there is one already, or if it is a [`RequireSasl`](crate::RequireSasl), which belongs around the whole.
    #[must_use]
    pub fn default_service(self, service: impl Service<Codec = ServerCodec>) -> Self {
        self.with(None, service)
    }

    fn with(mut self, label: Option<&str>, service: impl Service<Codec = ServerCodec>) -> Self {
        let taken = self.services.iter().any(|(other, _)| other.as_deref() == label);
        assert!(!taken, "there are two services for {}", label.unwrap_or("calls with no label"));
        let codec = service.codec(&Connection::detached());
        assert!(
            codec.detour.is_none(),
            "SASL covers a whole connection: put RequireSasl around Multiplexed, not in it"
        );

        let added = codec.methods.all().iter().map(|method| match label {
            Some(label) => Method { name: format_compact!("{label}:{}", method.name), ..method.clone() },
            None => method.clone(),
        });
        self.routes.extend((0..added.len() as u32).map(|position| (self.services.len(), position)));
        self.methods = Methods::new(self.methods.all().iter().cloned().chain(added));
        self.services.push((label.map(str::to_owned), Box::new(service)));
        self
    }

    #[cold]
    fn unknown(&self, request: &Request) -> Response {
        let label = request.name().split_once(':').map(|(label, _)| label);
        let message = match self.services.iter().any(|(known, _)| known.as_deref() == label) {
            true => format!("Invalid method name: '{}'", request.name().escape_debug()),
            false => {
                let labels: Vec<&str> = self.services.iter().filter_map(|(label, _)| label.as_deref()).collect();
                format!("'{}' names none of the multiplexed services {labels:?}", request.name().escape_debug())
            }
        };
        Response::exception(ApplicationException::new(ExceptionKind::UNKNOWN_METHOD, message))
    }
}

impl Service for Multiplexed {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        // A service may set up the connection's state when it is asked for a codec.
        self.services.iter().for_each(|(_, service)| service.connect(connection));
        ServerCodec::new(&self.methods, connection)
    }

    fn methods(&self) -> Vec<String> {
        self.methods.names()
    }

    async fn call(&self, cx: &Context, mut request: Request) -> Response {
        let Some(method) = request.method() else { return self.unknown(&request) };
        let (service, position) = self.routes[method as usize];
        request.subject.rename(self.methods.all()[method as usize].reply_name.clone());
        request.method = position;
        self.services[service].1.answer(cx, request).await
    }
}

trait Erased: Send + Sync {
    fn connect(&self, connection: &Connection);

    fn answer<'a>(&'a self, cx: &'a Context, request: Request) -> Pin<Box<dyn Future<Output = Response> + Send + 'a>>;
}

impl<S: Service<Codec = ServerCodec>> Erased for S {
    fn connect(&self, connection: &Connection) {
        self.codec(connection);
    }

    fn answer<'a>(&'a self, cx: &'a Context, request: Request) -> Pin<Box<dyn Future<Output = Response> + Send + 'a>> {
        Box::pin(self.call(cx, request))
    }
}
