use std::sync::{Arc, Mutex};

use tideweir::client::{Error, ErrorKind};
use tideweir::codec::Lines;
use tideweir::{Bytes, Context, RequestOf, ResponseOf, Server, Service, service};

use crate::{PLAIN, client, exchange};

/// Middleware for any protocol.
async fn count<S: Service>(cx: &Context, request: RequestOf<S>, next: &S) -> ResponseOf<S> {
    *cx.connection().state::<Mutex<u32>>().lock().unwrap() += 1;
    next.call(cx, request).await
}

#[tokio::test(start_paused = true)]
async fn server_middleware_nests_and_may_answer_by_itself() {
    let inner = service(Lines::server, async |cx, line| {
        format!("{} {}", line.escape_ascii(), cx.connection().state::<Mutex<u32>>().lock().unwrap()).into()
    });
    let token = Arc::new("please ".to_owned());
    let guarded = inner.wrap(count).wrap(async move |cx, line, next| match line.strip_prefix(token.as_bytes()) {
        Some(rest) => next.call(cx, line.slice_ref(rest)).await,
        None => "no".into(),
    });
    assert_eq!(exchange(Server::new(guarded), "please a\nb\nplease c\n").await, "a 1\nno\nc 2\n");
}

#[tokio::test(start_paused = true)]
async fn client_middleware_sees_every_kind_of_call_and_session() {
    let echo = service(Lines::server, async |cx, line| {
        if line != "signed stream" {
            return line;
        }
        cx.send("1").await.unwrap();
        cx.send("2").await.unwrap();
        Bytes::new()
    });
    let log = Arc::new(Mutex::new(Vec::new()));
    let written = log.clone();
    let client = client(Server::new(echo), Lines::client)
        .wrap(async move |request, options, next| {
            let answer = next.call(request, options).await?;
            written.lock().unwrap().push(answer.response().cloned().unwrap_or_default());
            Ok(answer)
        })
        .wrap(async |request, options, next| match request.is_empty() {
            true => Err(Error::invalid("there is nothing to sign")),
            false => next.call(&[b"signed ", &**request].concat().into(), options).await,
        });

    assert_eq!(client.call(&"".into(), &PLAIN).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(client.each_backend().await.unwrap()[0].call(&"a".into(), &PLAIN).await.unwrap(), "signed a");
    let mut parts = client.stream(&"stream".into(), &PLAIN).await.unwrap();
    for expected in [Some("1"), Some("2"), None] {
        assert_eq!(parts.next().await.unwrap(), expected.map(Bytes::from));
    }
    let session = tokio::spawn(async move { client.session().await }).await.unwrap().unwrap();
    assert!(session.connection().is_some());
    session.send(&"oneway".into(), &PLAIN).await.unwrap();
    assert_eq!(*log.lock().unwrap(), ["signed a", "1", ""]);
}
