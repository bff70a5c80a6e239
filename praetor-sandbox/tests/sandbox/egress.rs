//! The egress proxy. Every address here leads to the test's own servers, and none needs DNS.

use std::io::{Read, Write};

use praetor_sandbox::{Error, Level, Policy, Sandbox, Upstream, valid_host};
use tokio::io::AsyncWriteExt;

use crate::fixture::*;
use crate::server::*;

async fn proxied(sandbox: &Sandbox, line: &str) -> String {
    exchange(sandbox, &run(sandbox, "echo $http_proxy").await, &request(line, &[], "")).await
}

/// Opens a tunnel, sends `bytes` through it, and returns all that comes back.
async fn tunnelled(sandbox: &Sandbox, target: &str, bytes: &str) -> String {
    let proxy = run(sandbox, "echo $HTTPS_PROXY").await;
    let mut client = dial(sandbox, &proxy, &format!("CONNECT {target} HTTP/1.1\r\n\r\n")).await;
    assert_status(&next_line(&mut client).await, 200);
    while next_line(&mut client).await != "\r" {}
    client.stdin.as_mut().unwrap().write_all(bytes.as_bytes()).await.unwrap();
    finish(client).await.1
}

#[tokio::test]
async fn a_listed_host_is_reached_by_plain_http_and_by_tunnel() {
    let project = Project::new().with_probe();
    for level in every_level().await {
        let registry = Server::replying(OK);
        let host = format!("localhost:{}", registry.port);
        let sandbox = start(project.policy(level).egress().allow_host(&host)).await;

        assert!(proxied(&sandbox, &format!("GET http://{host}/index?q")).await.ends_with("hello"));
        assert_eq!(tunnelled(&sandbox, &host, "opaque\r\n\r\n").await, OK);
        let seen = registry.requests();
        assert!(seen[0].starts_with("GET /index?q HTTP/1.1\r\n"), "{seen:?}");
        assert!(seen[0].contains(&format!("host: {host}\r\n")), "{seen:?}");
        assert_eq!(seen[1], "opaque\r\n\r\n");
        assert!(sandbox.refused_hosts().is_empty());
        assert!(run(&sandbox, "echo $NO_PROXY").await.starts_with("localhost,127.0.0.1,::1"));
    }
}

#[tokio::test]
async fn a_refused_host_is_reported_as_the_entry_that_allows_it() {
    let project = Project::new().with_probe();
    let (level, registry) = (every_level().await[0], Server::replying(OK));
    let (get, host) = (format!("GET {}/", registry.url()), format!("127.0.0.1:{}", registry.port));
    let sandbox = start(project.policy(level).egress()).await;
    assert_status(&proxied(&sandbox, &get).await, 403);
    assert_status(&proxied(&sandbox, &format!("CONNECT {host}")).await, 403);
    assert_status(&proxied(&sandbox, "GET /no-host").await, 400);
    sandbox.stop(FOREVER).await.unwrap();
    assert_eq!(sandbox.refused_hosts(), [host]);
    assert!(registry.requests().is_empty());

    let allowed = start(project.policy(level).allow_host(&sandbox.refused_hosts()[0])).await;
    assert_status(&proxied(&allowed, &get).await, 200);
}

#[tokio::test]
async fn a_request_for_a_commands_own_server_goes_back_inside() {
    let project = Project::new().with_probe();
    for level in full().await {
        let (sandbox, outside) =
            (start(project.policy(level).egress()).await, Server::replying(OK));
        let serve = shell(&format!("exec ./probe serve {} inside", outside.port));
        let mut server = sandbox.spawn(serve).await.unwrap();
        let target = format!("127.0.0.1:{}", next_line(&mut server).await);
        assert_eq!(tunnelled(&sandbox, &target, "").await, "inside");
        assert!(sandbox.refused_hosts().is_empty() && outside.requests().is_empty());
    }
}

#[tokio::test]
async fn the_record_of_refusals_is_bounded() {
    let project = Project::new().with_probe();
    let (sandbox, own) = (start(project.policy(Level::Off).egress()).await, Server::replying(OK));
    let many: String = (1..100)
        .map(|n| format!("GET http://127.0.0.{n}:{}/ HTTP/1.1\r\n\r\n", own.port))
        .collect();
    let proxy = run(&sandbox, "echo $http_proxy").await;
    exchange(&sandbox, &proxy, &(many + &request("GET /", &[], ""))).await;
    assert_eq!(sandbox.refused_hosts().len(), 32);
    assert!(sandbox.refused_hosts().iter().all(|host| valid_host(host)));
}

#[tokio::test]
async fn a_listed_name_that_leads_to_loopback_is_refused() {
    let project = Project::new().with_probe();
    let service = Server::replying(OK);
    // To the allow-list this is a name, which the C library then resolves to 127.0.0.1.
    let name = format!("127.1:{}", service.port);
    let policy = project.policy(every_level().await[0]).allow_host(&name);

    let sandbox = start(policy.clone()).await;
    for line in [format!("GET http://{name}/"), format!("CONNECT {name}")] {
        let response = proxied(&sandbox, &line).await;
        assert_status(&response, 403);
        assert!(response.contains("leads to 127.0.0.1"), "{response}");
    }
    assert!(service.requests().is_empty());

    let sandbox = start(policy.allow_host(format!("127.0.0.1:{}", service.port))).await;
    assert_status(&proxied(&sandbox, &format!("GET http://{name}/")).await, 200);
}

#[tokio::test]
async fn the_users_own_proxy_is_chained_unless_no_proxy_says_otherwise() {
    let project = Project::new().with_probe();
    let direct = Server::replying(OK);
    let corporate = Server::scripted(Ok, |stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        let mut word = [0; 4];
        if stream.read_exact(&mut word).is_ok() {
            stream.write_all(&word).unwrap();
        }
    });
    // Not loopback by name, so it is proxied, and yet still our own server if it were not.
    let host = format!("0.0.0.0:{}", direct.port);
    let behind = async |no_proxy: &str| {
        let settings = Upstream::from_vars(|name| match name {
            "ALL_PROXY" => Some(format!("http://user:pass@127.0.0.1:{}", corporate.port)),
            "no_proxy" => Some(no_proxy.to_owned()),
            _ => None,
        });
        start(project.policy(Level::Off).allow_host(&host).upstream(settings)).await
    };

    let sandbox = behind("other.test").await;
    assert_eq!(tunnelled(&sandbox, &host, "echo").await, "echo");
    assert_status(&proxied(&sandbox, &format!("GET http://{host}/a")).await, 200);
    assert!(!run(&sandbox, "env").await.contains("pass"));
    let seen = corporate.requests();
    assert!(seen[0].starts_with(&format!("CONNECT {host} ")), "{seen:?}");
    assert!(seen[1].starts_with(&format!("GET http://{host}/a ")), "{seen:?}");
    assert!(seen.iter().all(|seen| seen.contains("proxy-authorization: Basic dXNlcjpwYXNz")));
    assert!(direct.requests().is_empty());

    assert!(
        proxied(&behind("0.0.0.0").await, &format!("GET http://{host}/")).await.ends_with("hello")
    );
    assert_eq!(corporate.requests().len(), 2);
}

#[tokio::test]
async fn the_users_authorities_are_offered_inside() {
    for level in confining().await {
        let project = Project::new();
        let file = project.file("company/root.pem", "authority").display().to_string();
        let settings = Upstream::from_vars(|name| (name == "SSL_CERT_FILE").then(|| file.clone()));
        let sandbox = start(project.policy(level).egress().upstream(settings)).await;
        assert_eq!(run(&sandbox, "cat \"$SSL_CERT_FILE\"").await, "authority");
    }
}

#[tokio::test]
async fn an_invalid_entry_fails_the_start() {
    let refused = Sandbox::start(Policy::new(Level::Off).allow_host("https://a.test")).await;
    assert!(matches!(refused, Err(Error::Invalid(why)) if why.contains("https://a.test")));
}
