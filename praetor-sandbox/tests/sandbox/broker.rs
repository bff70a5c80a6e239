//! The broker, between a client inside and a scripted upstream.

use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};

use praetor_sandbox::{Endpoint, Error, Inspector, Level, Observer, Route, Sandbox, Upstream};

use crate::fixture::*;
use crate::server::*;

const SECRET: &str = "canary-real-key";

fn route(url: &str) -> Route {
    Route::new(url).unwrap().allow("POST", "/v1/chat").credential("x-api-key", "", SECRET)
}

fn keyed(endpoint: &Endpoint, line: &str, headers: &[&str], body: &str) -> String {
    let key = format!("x-api-key: {}", endpoint.placeholder());
    request(line, &[&[&*key], headers].concat(), body)
}

async fn chat(sandbox: &Sandbox, endpoint: &Endpoint, body: &str) -> String {
    exchange(sandbox, endpoint.url(), &keyed(endpoint, "POST /v1/chat", &[], body)).await
}

/// Logs what it is shown, and refuses the body "refuse".
#[derive(Clone, Default)]
struct Meter(Arc<Mutex<String>>);
struct Watch(Meter);

impl Meter {
    fn note(&self, text: &str) {
        self.0.lock().unwrap().push_str(text);
    }

    fn log(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

impl Inspector for Meter {
    fn request(&self, path: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String> {
        if body == b"refuse" {
            return Err("over budget".to_owned());
        }
        self.note(&format!("[{path} {}]", body.len()));
        Ok(Some(Box::new(Watch(self.clone()))))
    }
}

impl Observer for Watch {
    fn status(&mut self, status: u16, headers: &[(String, String)]) {
        self.0.note(&format!("[{status} {headers:?}]"));
    }

    fn chunk(&mut self, bytes: &[u8]) {
        self.0.note(str::from_utf8(bytes).unwrap());
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.note("[end]");
    }
}

#[tokio::test]
async fn the_upstream_gets_the_real_key_and_no_other() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let (sandbox, upstream) = (project.sandbox(level).await, Server::replying(OK));
        let endpoint = sandbox.route(route(&format!("{}/prefix/", upstream.url()))).await.unwrap();
        let dropped =
            ["authorization: Bearer own", "cookie: own", "connection: x-hop", "x-hop: own"];
        let headers = [&dropped[..], &["x-version: 7", "accept-encoding: gzip"]].concat();
        let sent = keyed(&endpoint, "POST /v1/chat?beta=true", &headers, "question");
        let response = exchange(&sandbox, endpoint.url(), &sent).await;

        assert_status(&response, 200);
        assert!(response.ends_with("hello") && !response.contains(SECRET), "{response}");
        let seen = &upstream.requests()[0];
        assert!(seen.starts_with("POST /prefix/v1/chat?beta=true HTTP/1.1\r\n"), "{seen}");
        let (key, host) =
            (format!("x-api-key: {SECRET}"), format!("host: 127.0.0.1:{}", upstream.port));
        for line in [&key, &host, "x-version: 7", "accept-encoding: identity", "question"] {
            assert!(seen.lines().any(|seen| seen == line), "{line} is not in {seen}");
        }
        assert!(!seen.contains("own") && !seen.contains(endpoint.placeholder()), "{seen}");
    }
}

#[tokio::test]
async fn only_listed_requests_with_the_placeholder_leave() {
    let project = Project::new().with_probe();
    let (sandbox, upstream) = (project.sandbox(every_level().await[0]).await, Server::replying(OK));
    let meter = Meter::default();
    let endpoint =
        sandbox.route(route(&upstream.url()).inspect(Arc::new(meter.clone()))).await.unwrap();
    let send = async |bytes: String| exchange(&sandbox, endpoint.url(), &bytes).await;

    for key in [&[][..], &["x-api-key: wrong"], &["x-api-key:"]] {
        assert_status(&send(request("POST /v1/chat", key, "")).await, 401);
    }
    for line in [
        "GET /v1/chat",
        "POST /v1/chat/",
        "POST /v1/chat/../files",
        "POST //v1/chat",
        "CONNECT a:1",
    ] {
        assert_status(&send(keyed(&endpoint, line, &[], "")).await, 403);
    }
    assert_status(
        &send(keyed(&endpoint, "POST /v1/chat", &["content-encoding: zstd"], "")).await,
        415,
    );
    let huge = keyed(&endpoint, "POST /v1/chat", &[], "").replace("length: 0", "length: 67108865");
    assert_status(&send(huge).await, 413);
    assert_status(&send("\0garbage\r\n\r\n".to_owned()).await, 400);
    let refused = chat(&sandbox, &endpoint, "refuse").await;
    assert_status(&refused, 403);
    assert!(refused.contains("over budget"));
    assert_eq!((upstream.requests().len(), &*meter.log()), (0, ""));

    assert_status(&chat(&sandbox, &endpoint, &"x".repeat(3 << 20)).await, 200);
    assert_eq!(meter.log(), r#"[/v1/chat 3145728][200 [("content-length", "5")]]hello[end]"#);
}

#[tokio::test]
async fn each_placeholder_leads_to_its_own_upstream() {
    let project = Project::new().with_probe();
    let sandbox = project.sandbox(every_level().await[0]).await;
    let (first, second) = (Server::replying(OK), Server::replying(OK));
    let _unused = sandbox.route(route(&first.url())).await.unwrap();
    let bearer = route(&second.url()).credential("Authorization", "Bearer ", "canary-other");
    let endpoint = sandbox.route(bearer).await.unwrap();

    assert_status(&chat(&sandbox, &endpoint, "").await, 401);
    let key = format!("authorization: Bearer {}", endpoint.placeholder());
    assert_status(
        &exchange(&sandbox, endpoint.url(), &request("POST /v1/chat", &[&key], "")).await,
        200,
    );
    assert!(first.requests().is_empty());
    assert!(second.requests()[0].contains("authorization: Bearer canary-other\r\n"));
}

#[tokio::test]
async fn a_response_streams_and_a_cut_one_stays_cut() {
    let project = Project::new().with_probe();
    let sandbox = project.sandbox(every_level().await[0]).await;
    for ending in ["0\r\n\r\n", ""] {
        let (go_on, gate) = mpsc::channel();
        let upstream = Server::scripted(Ok, move |stream| {
            write!(stream, "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n")
                .unwrap();
            gate.recv().unwrap();
            write!(stream, "3\r\ntwo\r\n{ending}").unwrap();
        });
        let meter = Meter::default();
        let endpoint =
            sandbox.route(route(&upstream.url()).inspect(Arc::new(meter.clone()))).await.unwrap();
        let mut client =
            dial(&sandbox, endpoint.url(), &keyed(&endpoint, "POST /v1/chat", &[], "")).await;
        while next_line(&mut client).await != "one\r" {}
        go_on.send(()).unwrap();

        assert_eq!(finish(client).await.1, format!("3\r\ntwo\r\n{ending}"));
        assert_eq!(meter.log(), "[/v1/chat 0][200 []]onetwo[end]");
    }
}

#[tokio::test]
async fn a_redirect_is_passed_back_and_not_followed() {
    let project = Project::new().with_probe();
    let (sandbox, elsewhere) = (project.sandbox(Level::Off).await, Server::replying(OK));
    let redirect =
        format!("HTTP/1.1 307 Go\r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", elsewhere.url());
    let endpoint = sandbox.route(route(&Server::replying(redirect).url())).await.unwrap();
    assert_status(&chat(&sandbox, &endpoint, "").await, 307);
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn an_unreachable_upstream_is_a_502_with_the_cause() {
    let project = Project::new().with_probe();
    let sandbox = project.sandbox(Level::Off).await;
    // Bound but not listening: the port is ours, and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint =
        sandbox.route(route(&format!("http://{}", closed.local_addr().unwrap()))).await.unwrap();
    let response = chat(&sandbox, &endpoint, "").await;
    assert_status(&response, 502);
    assert!(response.contains("Connection refused") && !response.contains(SECRET), "{response}");
}

#[tokio::test]
async fn tls_is_verified_against_the_users_authorities() {
    let project = Project::new().with_probe();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let authority = project.file("authority.pem", &issued.cert.pem()).display().to_string();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![issued.cert.der().clone()], key).unwrap());
    let upstream = Server::scripted(
        move |tcp| {
            Ok(rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                tcp,
            ))
        },
        |stream| stream.write_all(OK.as_bytes()).unwrap(),
    );

    for (variable, status) in
        [("UNRELATED", 502), ("SSL_CERT_FILE", 200), ("NODE_EXTRA_CA_CERTS", 200)]
    {
        let settings = Upstream::from_vars(|name| (name == variable).then(|| authority.clone()));
        let sandbox = start(project.policy(Level::Off).upstream(settings)).await;
        let endpoint =
            sandbox.route(route(&upstream.url().replace("http", "https"))).await.unwrap();
        assert_status(&chat(&sandbox, &endpoint, "").await, status);
    }
    assert_eq!(upstream.requests().len(), 2);
}

#[tokio::test]
async fn the_users_proxy_carries_brokered_requests() {
    let project = Project::new().with_probe();
    let proxy = Server::replying(OK);
    let address = format!("http://user:pass@127.0.0.1:{}", proxy.port);
    let settings = Upstream::from_vars(|name| (name == "HTTP_PROXY").then(|| address.clone()));
    let sandbox = start(project.policy(Level::Off).upstream(settings)).await;
    // Not loopback by name, so it is proxied, and yet still our own server if it were not.
    let origin = format!("http://0.0.0.0:{}", proxy.port);
    let endpoint = sandbox.route(route(&origin)).await.unwrap();

    assert_status(&chat(&sandbox, &endpoint, "").await, 200);
    let seen = &proxy.requests()[0];
    assert!(seen.starts_with(&format!("POST {origin}/v1/chat ")), "{seen}");
    assert!(seen.contains("proxy-authorization: Basic dXNlcjpwYXNz"), "{seen}");
}

#[tokio::test]
async fn secrets_stay_out_of_errors_and_debug_output() {
    let settings =
        Upstream::from_vars(|name| name.ends_with("proxy").then(|| format!("u:{SECRET}@p.test")));
    let policy = Project::new().policy(Level::Off).env("TOKEN", SECRET).upstream(settings);
    let sandbox = start(praetor_sandbox::Policy::new(Level::Off)).await;
    let broken = route("http://a.test").credential("x-api-key", "", format!("{SECRET}\nx"));
    let errors = [
        sandbox.route(broken).await.unwrap_err(),
        sandbox.route(route("http://a.test").allow("GET", "relative")).await.unwrap_err(),
        Route::new(&format!("http://user:{SECRET}@a.test")).unwrap_err(),
        Route::new(SECRET).unwrap_err(),
        Route::new("ftp://a.test").unwrap_err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Error::Invalid(_))));
    let printed =
        format!("{errors:?} {policy:?} {:?}", route(&format!("http://a.test/?key={SECRET}")));
    assert!(!printed.contains(SECRET), "{printed}");
}
