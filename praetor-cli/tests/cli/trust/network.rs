//! A task's own loopback, and the hosts that the user allows.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::server::Server;
use crate::fixture::*;

/// Listens on a fixed port, waits for its argument to succeed, and says who answers there.
const LISTENER: &str = "import os, socket, subprocess, sys
server = socket.create_server(('127.0.0.1', 8080))
subprocess.run(sys.argv[1], shell=True, check=True)
client = socket.create_connection(('127.0.0.1', 8080))
server.accept()[0].sendall(os.environ['PRAETOR_TASK'].encode())
print(client.recv(9).decode())
";

#[test]
fn two_tasks_listen_on_one_port_at_once_and_each_reaches_its_own_server() {
    let mut project = Project::new();
    if !has_level(Level::Full) || !project.uses("python3") {
        return;
    }
    project.write("listen.py", LISTENER);
    project.commit();
    for (id, other) in [("a", "b"), ("b", "a")] {
        let meet = format!("{}; {}", project.signal(id), project.await_signal(other));
        project.task(id, json!({"run": format!("python3 listen.py '{meet}' > {id}")}));
    }
    project.ok(AUTO);
    assert_eq!([project.landed("a"), project.landed("b")], ["a\n", "b\n"]);
}

#[test]
fn a_refused_host_is_named_with_the_command_that_then_allows_it() {
    for level in confining_levels() {
        let (mut project, server, other) =
            (Project::at_level(level), Server::start(), Server::start());
        if !project.uses("curl") {
            return;
        }
        server.publish("file", "served\n");
        let fetch = format!("curl -fsS {}/file", server.url());
        let advice = format!("run `praetor sandbox allow {}`", server.address);
        project.task("check", json!({"run": "echo > a", "verify": fetch}));
        project.task("work", json!({"run": format!("{fetch} > b")}));
        project.praetor(AUTO).exits(3).says(&advice);
        project.assert_reasons("failed", [("check", &*advice), ("work", &advice)]);
        project.inside(&fetch).exits(22).says(&advice);
        project.praetor(&["sandbox", "run", "--setup", &fetch, "true"]).exits(1).says(&advice);
        project.inside(&format!("{fetch} --noproxy '*'")).exits(7);
        assert_eq!(server.take_requests(), [""; 0]);

        project.ok(&["sandbox", "allow", &server.address.to_string()]);
        project.ok(&["reset", "check", "work"]);
        project.ok(AUTO);
        assert_eq!(project.landed("b"), "served\n");
        project.inside(&format!("curl -fsS {}", other.url())).exits(22);
        assert_eq!(other.take_requests(), [""; 0]);
    }
}

#[test]
fn sandbox_allow_writes_each_host_once_for_this_project_alone() {
    let project = Project::new();
    project.settings("# My own note.\n");
    project.ok(&["sandbox", "allow", "a.invalid", "*.b.invalid:8443", "a.invalid"]);
    let written = project.read("../home/.praetor/config.toml");
    let (general, own) = written.split_once(project.outside("repo").to_str().unwrap()).unwrap();
    assert!(written.contains("# My own note.") && !general.contains("invalid"), "{written}");
    assert!(own.contains(r#"["a.invalid", "*.b.invalid:8443"]"#), "{written}");
    for bad in ["https://c.invalid", "*", "", "c.invalid:0x", "c d"] {
        project.praetor(&["sandbox", "allow", bad]).exits(1).says("is not a host");
    }
    assert_eq!(project.read("../home/.praetor/config.toml"), written);
}

#[test]
fn the_users_proxy_and_certificates_are_used_and_its_password_stays_outside() {
    for level in confining_levels() {
        let (mut project, proxy) = (Project::new(), Server::start());
        if !project.uses("curl") {
            return;
        }
        project.confine(level, "allow-host = ['registry.invalid']");
        project.set("HTTP_PROXY", format!("http://user:canary@{}", proxy.address));
        project.set("CURL_CA_BUNDLE", project.outside("home/certs/company.pem"));
        project.write("../home/certs/company.pem", "authority\n");
        project.write("../home/certs/company.key", "canary\n");
        proxy.publish("registry.invalid/file", "served\n");
        let script = "curl -fsS http://registry.invalid/file; cat $CURL_CA_BUNDLE; env";
        project.inside(script).exits(0).says("served\nauthority\n").omits("canary");
        assert!(proxy.take_requests()[0].contains("Basic dXNlcjpjYW5hcnk="));
        project.assert_hidden(&["certs/company.key"]);
    }
}

#[test]
fn a_script_fetches_only_from_hosts_that_the_sandbox_allows() {
    for level in confining_levels() {
        let (mut project, server) = (Project::at_level(level), Server::start());
        if !project.uses("curl") {
            return;
        }
        server.publish("file", "served");
        let fetch = format!("await effects.fetch('{}/file').catch(String)", server.url());
        let script = format!("hooks.after('task.done', async () => console.log('got', {fetch}));");
        project.write(".praetor/hooks.ts", script);
        project.task("a", json!({"run": "true"}));
        project.ok(AUTO).says("hooks: got").says("403").omits("served");
        project.ok(&["reset", "a"]);
        project.ok(&["sandbox", "allow", &server.address.to_string()]);
        project.ok(AUTO).says(r#""body":"served""#).says(r#""status":200"#);
    }
}

#[test]
fn an_allowed_port_serves_plain_tcp_at_full_and_otherwise_says_why_not() {
    for level in confining_levels() {
        let (mut project, server) = (Project::at_level(level), Server::start());
        if !project.uses("curl") || !project.uses("python3") {
            return;
        }
        server.publish("file", "served\n");
        let (entry, port) = (server.address.to_string(), server.address.port());
        project.ok(&["sandbox", "allow", &entry]);
        let dial = |port| {
            format!("python3 -c \"import socket; socket.create_connection(('127.0.0.2', {port}))\"")
        };
        if level != Level::Full {
            project.inside(&dial(port)).exits(1).says(&entry).says("plain TCP needs level full");
            project.inside("echo x: Permission denied; exit 1").exits(1).omits("plain TCP");
            continue;
        }
        let fetch = format!("curl -fsS --noproxy '*' {}/file", server.url());
        project.inside(&fetch).exits(0).says("served");
        let taken = format!("`allow-host` lists {entry}");
        project.inside(&format!("python3 -m http.server {port}")).exits(1).says(&taken);
        project.inside("echo EADDRINUSE 127.0.0.1:8080; exit 1").exits(1).omits(&taken);

        let service = format!("[services.web]\ncommand = 'sleep 1000'\nready = {}", json!(fetch));
        project.write(".praetor/config.toml", service);
        project.commit();
        let ran = project.praetor(&["sandbox", "run", "--", "sh", "-c", "echo $((6 * 7))th"]);
        ran.says("seems ready before it has started").says(&taken).omits("42th");
    }
}
