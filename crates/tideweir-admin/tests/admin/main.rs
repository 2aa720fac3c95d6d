//! The admin page, over HTTP.

mod guard;
mod state;

use tideweir::Bytes;
use tideweir_admin::Page;
use tideweir_http::{Client, Method, Response};

async fn request(page: &Page, method: Method, path: &str, headers: &[(&str, &str)]) -> Response<String> {
    let builder = headers.iter().fold(Client::builder(), |builder, (name, value)| builder.header(name, value));
    let client = builder.build(page.address()).unwrap();
    let response = client.send(&client.request(method, path, Bytes::new()).unwrap()).await.unwrap();
    response.map(|body| String::from_utf8(body.into()).unwrap())
}

async fn get(page: &Page, path: &str) -> Response<String> {
    request(page, Method::GET, path, &[]).await
}
