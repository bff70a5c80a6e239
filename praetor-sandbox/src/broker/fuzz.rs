//! Fuzzes the broker: for any request, the key goes only to an allowed path of its own upstream.

use tokio::sync::OnceCell;

use super::{CREDENTIAL_HEADERS, OpenRoute, Route};

pub(crate) fn request(bytes: &[u8]) {
    let Some(request) = crate::fuzz::head(bytes) else { return };
    let Ok(route) = Route::new("https://api.invalid/base/?v=1") else { unreachable!() };
    let route = route.allow("POST", "/messages").allow("POST", "/models/*:run");
    let route = route.credential("x-api-key", "", "canary");
    let open = OpenRoute { route, placeholder: "placeholder".into(), client: OnceCell::new() };
    let (uri, headers) = (request.uri(), request.headers());
    if !open.matches_placeholder(headers) || !open.route.allows(request.method(), uri.path()) {
        return;
    }
    assert!(headers["x-api-key"] == "placeholder" && request.method() == "POST");
    let url = open.route.url_for(uri);
    assert_eq!(url.origin().ascii_serialization(), "https://api.invalid");
    assert_eq!(url.path(), format!("/base{}", uri.path()));
    assert!(url.path() == "/base/messages" || url.path().matches('/').count() == 3);
    assert!(url.query().is_some_and(|query| query.starts_with("v=1")) && url.fragment().is_none());

    let sent = open.outgoing_headers(headers.clone());
    let credentials = CREDENTIAL_HEADERS.iter().flat_map(|name| sent.get_all(*name));
    assert!(credentials.eq(["canary"]));
    assert!(sent.get_all("accept-encoding").iter().eq(["identity"]));
    assert!(["host", "transfer-encoding", "upgrade"].iter().all(|name| !sent.contains_key(*name)));
}
