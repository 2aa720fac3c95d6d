use std::mem;
use std::time::Instant;

use prometheus_client::encoding::prometheus_text;
use tideweir::Bytes;
use tideweir::net::Address;
use tideweir_http::header::{ALLOW, HeaderValue};
use tideweir_http::{Body, Method, Request, Response, StatusCode, content, status, text};

use crate::guard::Guard;
use crate::snapshot::Snapshot;
use crate::{Admin, json, metrics};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file of the live page, with its path and media type.
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/chart.js", SCRIPT, include_str!("../page/chart.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/fleet.js", SCRIPT, include_str!("../page/fleet.js")),
    ("/map.js", SCRIPT, include_str!("../page/map.js")),
    ("/numbers.js", SCRIPT, include_str!("../page/numbers.js")),
    ("/service.js", SCRIPT, include_str!("../page/service.js")),
];

pub(crate) struct Routes {
    admin: Admin,
    guard: Guard,
    started: Instant,
}

impl Routes {
    pub(crate) fn new(mut admin: Admin, address: &Address) -> Self {
        Self { guard: Guard::new(address, mem::take(&mut admin.hosts)), admin, started: Instant::now() }
    }

    pub(crate) fn answer(&self, request: &Request<Bytes>) -> Response<Body> {
        let mut response = match self.guard.objection(request) {
            Some(objection) => failure(StatusCode::FORBIDDEN, objection),
            None if [Method::GET, Method::HEAD].contains(request.method()) => self.get(request),
            None => {
                let mut response = status(StatusCode::METHOD_NOT_ALLOWED);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
                response
            }
        };
        Guard::protect(&mut response);
        response
    }

    fn get(&self, request: &Request<Bytes>) -> Response<Body> {
        let snapshot = || Snapshot::take(&self.admin, self.started.elapsed());
        match request.uri().path() {
            "/healthz" => text("ok\n"),
            "/readyz" if self.admin.is_ready() => text("ready\n"),
            "/readyz" => failure(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            "/metrics" => content(prometheus_text::CONTENT_TYPE, metrics::encode(snapshot())),
            "/state.json" => content("application/json", json::encode(&snapshot(), request.uri().query())),
            path => match FILES.iter().find(|(known, ..)| *known == path) {
                Some(&(_, media_type, body)) => content(media_type, body),
                None => status(StatusCode::NOT_FOUND),
            },
        }
    }
}

fn failure(status: StatusCode, message: &'static str) -> Response<Body> {
    let mut response = text(message);
    *response.status_mut() = status;
    response
}
