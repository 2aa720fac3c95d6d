use tideweir::Order;
use tideweir::client::{Backends, Connector, Endpoint, ErrorKind, Options, Watch};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::mock::*;

async fn next(watch: &mut Watch) -> String {
    match watch.next().await {
        Ok(endpoints) => endpoints.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_is_read_as_people_save_it() {
    let path = scratch("as-saved");
    let untidy = b"\xef\xbb\xbfa:1\r\n\r\n# caf\xe9\r\n\t[::1]:2  # rack 2\r\na:1\runix:/run/x";
    std::fs::write(&path, untidy).unwrap();
    let mut watch = Backends::file(&path).watch();
    assert_eq!(next(&mut watch).await, "a:1 [::1]:2 unix:/run/x");

    for (text, complaint) in
        [(&b"a:1\n\nb\n"[..], "line 3: \"b\" is not an address"), (b"\xff\xfea\0", "UTF-16"), (b"# none", "no backend")]
    {
        std::fs::write(&path, text).unwrap();
        assert!(next(&mut watch).await.contains(complaint));
    }
    std::fs::remove_file(&path).unwrap();
    assert!(next(&mut watch).await.starts_with("cannot read"));
}

#[tokio::test(start_paused = true)]
async fn a_client_follows_its_file_and_keeps_the_last_good_list() {
    let (servers, path) = (servers::<2>(), scratch("followed"));
    let client = connector(&servers, Options::new()).client(format!("file:{}", path.display())).unwrap();
    let missing = call(&client, "a").await.unwrap_err();
    assert!(missing.kind() == ErrorKind::Connect && missing.to_string().contains("cannot read"));

    for (text, calls) in [("s0:1", [1, 0]), ("oops", [2, 0]), ("", [3, 0]), ("s1:1", [3, 1])] {
        std::fs::write(&path, text).unwrap();
        sleep(ms(2000)).await;
        call(&client, "a").await.unwrap();
        assert_eq!(servers.each_ref().map(Server::calls), calls);
        assert_eq!(client.stats().discovery_error.is_none(), text.contains(':'));
    }
    std::fs::remove_file(&path).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_is_removed_finishes_its_calls() {
    let servers = servers::<2>();
    let (list, listed) = watch::channel(vec!["s0:1".parse().unwrap()]);
    let client = connector(&servers, Options::new()).client(Backends::channel(listed)).unwrap();
    let running = spawn(&client, "@100", &PLAIN);
    settle().await;
    list.send(vec!["s1:1".parse().unwrap()]).unwrap();
    settle().await;
    call(&client, "a").await.unwrap();
    running.await.unwrap().0.unwrap();
    settle().await;
    assert_eq!((servers[0].facts().open, servers[1].calls()), (0, 1));
}

#[tokio::test]
async fn a_name_is_resolved_and_reached_over_tcp() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let server = Server::new(Order::Serial);
        while let Ok((stream, _)) = listener.accept().await {
            server.accept(stream).unwrap();
        }
    });
    let client = Connector::new(Options::new(), |_| Line).client(format!("localhost:{port}")).unwrap();
    assert_eq!(call(&client, "a").await.unwrap(), "a");
    let backends = client.stats().backends;
    assert!(backends.iter().any(|backend| backend.endpoint.to_string() == format!("localhost at 127.0.0.1:{port}")));
}

#[test]
fn a_bad_list_is_refused_at_once() {
    let error = Connector::new(Options::new(), |_| Line).client("a:1, b").unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("\"b\" is not an address"));
}
