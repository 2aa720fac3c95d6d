use tideweir_admin::Admin;
use tideweir_http::Method;

use crate::{get, request};

#[tokio::test]
async fn on_loopback_it_answers_only_to_names_that_no_web_site_controls() {
    let page = Admin::new("").allow_host("admin.test").bind("127.0.0.1:0").unwrap();
    for (host, status) in [
        ("localhost:8080", 200),
        ("127.0.0.1", 200),
        ("[::1]:1", 200),
        ("ADMIN.test", 200),
        ("other.test", 403),
        ("localhost.other.test", 403),
        ("127.0.0.1.other.test:1", 403),
    ] {
        assert_eq!(request(&page, Method::GET, "/state.json", &[("host", host)]).await.status(), status, "{host}");
    }
}

#[tokio::test]
async fn other_sites_may_link_to_it_and_no_more() {
    let page = Admin::new("").bind("127.0.0.1:0").unwrap();
    for (site, destination, status) in [
        ("same-origin", "empty", 200),
        ("cross-site", "document", 200),
        ("cross-site", "iframe", 403),
        ("same-site", "empty", 403),
    ] {
        let headers = [("sec-fetch-site", site), ("sec-fetch-dest", destination)];
        assert_eq!(request(&page, Method::GET, "/", &headers).await.status(), status, "{headers:?}");
    }
    let response = get(&page, "/").await;
    assert!(response.headers()["content-security-policy"].to_str().unwrap().contains("frame-ancestors 'none'"));
}

#[tokio::test]
async fn it_is_read_only() {
    let page = Admin::new("").bind("127.0.0.1:0").unwrap();
    assert_eq!(request(&page, Method::POST, "/metrics", &[]).await.status(), 405);
    assert_eq!(request(&page, Method::HEAD, "/healthz", &[]).await.status(), 200);
    assert_eq!(get(&page, "/absent").await.status(), 404);
}
