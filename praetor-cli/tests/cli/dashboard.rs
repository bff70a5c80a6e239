//! The dashboard's server and the report. `.ci/browser/` has the page in a browser.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::plans;

mod reading;

/// Every route, with a body for those that take one. Each succeeds on [`with_a_result`].
const ROUTES: [(&str, &str); 8] = [
    ("GET /api/changes?", ""),
    ("GET /api/status?", ""),
    ("GET /api/timeline?", ""),
    ("GET /api/task?id=a", ""),
    ("GET /api/log?id=a", ""),
    ("GET /api/diff?id=a", ""),
    ("POST /api/act?", r#"{"action": "cancel", "id": "b"}"#),
    ("POST /api/merge?", r#"{"seen": {"a": 1}}"#),
];

struct Dashboard {
    process: Running,
    host: String,
    token: String,
}

struct Reply {
    code: u16,
    headers: HashMap<String, String>,
    body: BufReader<TcpStream>,
}

impl Reply {
    fn text(self) -> String {
        io::read_to_string(self.body).unwrap()
    }
}

impl Dashboard {
    fn of(project: &Project) -> Self {
        Self::start(project, &["ui", "--no-open"])
    }

    fn start(project: &Project, args: &[&str]) -> Self {
        let process = project.start(args);
        process.reached("Ctrl-C ends");
        let stdout = process.so_far().stdout;
        let address = stdout.lines().next().unwrap().strip_prefix("http://").unwrap();
        let (host, token) = address.split_once("/?token=").unwrap();
        Self { process, host: host.into(), token: token.into() }
    }

    /// Sends just these headers, and those that describe the body.
    fn raw(&self, request: &str, headers: &[String], body: &str) -> Reply {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let of_body = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        let whole = format!("{request} HTTP/1.0\r\n{headers}{of_body}\r\n\r\n{body}");
        stream.write_all(whole.as_bytes()).unwrap();
        let mut body = BufReader::new(stream);
        let mut lines = (&mut body).lines().map(Result::unwrap);
        let code = lines.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let pair = |line: String| line.split_once(": ").map(|(a, b)| (a.into(), b.into()));
        Reply { code, headers: lines.map_while(pair).collect(), body }
    }

    /// The `Host` and the token, as the page sends them.
    fn own(&self) -> [String; 2] {
        [format!("Host: {}", self.host), format!("Authorization: Bearer {}", self.token)]
    }

    #[track_caller]
    fn json(&self, request: &str, body: &Value, code: u16) -> Value {
        let reply = self.raw(request, &self.own(), &body.to_string());
        let (got, text) = (reply.code, reply.text());
        assert_eq!(got, code, "{request}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.json(&format!("GET /api/{path}"), &Value::Null, 200)
    }

    /// Waits for the merge, and gives what the page would say of it.
    #[track_caller]
    fn merge(&self, query: &str, order: Value) -> String {
        self.json(&format!("POST /api/merge?{query}"), &order, 202);
        let merges = || self.get(&format!("status?{query}"))["merges"].take();
        eventually("the merge's end", || merges()["open"] == json!([]));
        merges()["endings"].as_array().unwrap().last().unwrap().to_string()
    }
}

/// The result of `a` waits for a merge, and `b` waits for that.
fn with_a_result() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo printed; echo written > a"}));
    project.task("b", json!({"run": "echo > b", "depends_on": ["a"]}));
    project.ok(MANUAL);
    project
}

#[test]
fn it_prints_a_loopback_address_with_a_fresh_token_and_ends_at_ctrl_c() {
    let project = Project::new();
    let (first, second) = (Dashboard::of(&project), Dashboard::of(&project));
    assert!(first.token.len() >= 32 && first.token != second.token);
    let port = first.host.strip_prefix("127.0.0.1:").unwrap();
    if cfg!(target_os = "linux") {
        let sockets = project.shell("cat /proc/net/tcp /proc/net/tcp6 || true");
        let rows = sockets.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let end = format!(":{:04X}", port.parse::<u16>().unwrap());
        let listeners = rows.filter(|row| row[3] == "0A" && row[1].ends_with(&end));
        let loopback = format!("{:08X}{end}", u32::from_ne_bytes([127, 0, 0, 1]));
        assert_eq!(listeners.map(|row| row[1]).collect::<Vec<_>>(), [loopback]);
    }
    project.praetor(&["ui", "--no-open", "--port", port]).exits(1).says("choose another --port");

    // An open page does not keep it up.
    let _page = first.raw("GET /api/changes", &first.own(), "");
    first.process.interrupt();
    assert_eq!(first.process.finish().exits(0).stdout.lines().count(), 1);
}

#[test]
fn every_route_refuses_a_request_without_the_token_or_from_elsewhere() {
    let project = with_a_result();
    let ui = Dashboard::of(&project);
    let ([host, token], port) = (ui.own(), ui.host.split_once(':').unwrap().1);
    let with = |header: String| vec![host.clone(), token.clone(), header];
    let refused = [
        (401, vec![host.clone()]),
        (401, vec![host.clone(), "Authorization: Bearer ".into()]),
        (401, vec![host.clone(), token[..token.len() - 1].into()]),
        (401, vec![host.clone(), format!("Cookie: token={}", ui.token)]),
        (403, vec![token.clone()]),
        (403, vec![token.clone(), format!("Host: site.invalid:{port}")]),
        (403, vec![token.clone(), format!("Host: 127.0.0.1.site.invalid:{port}")]),
        (403, vec![token.clone(), "Host: 127.0.0.1:1".into()]),
        (403, with("Host: site.invalid".into())),
        (403, with("Origin: http://site.invalid".into())),
        (403, with("Origin: http://127.0.0.1:1".into())),
        (403, with(format!("Origin: http://{}.site.invalid", ui.host))),
        (403, with("Origin: null".into())),
    ];
    let others =
        ["GET /api/unknown?", "GET /api/lines?", "GET /api/image?", "GET /api/prompt?id=a"];
    for (code, headers) in &refused {
        for (route, body) in ROUTES.into_iter().chain(others.map(|route| (route, ""))) {
            assert_eq!(ui.raw(route, headers, body).code, *code, "{route} {headers:?}");
        }
        // The page itself needs no token.
        let code = if *code == 401 { 200 } else { *code };
        assert_eq!(ui.raw("GET /", headers, "").code, code, "{headers:?}");
    }
    assert_eq!(project.statuses(), "a=pending_merge b=pending");

    let by_query = |token| ui.raw(&format!("GET /api/status?token={token}"), &ui.own()[..1], "");
    assert_eq!([by_query("").code, by_query("wrong").code], [401, 401]);
    assert_eq!(by_query(&ui.token).code, 200);
    for (route, body) in ROUTES {
        let reply = ui.raw(route, &with(format!("Origin: http://{}", ui.host)), body);
        assert_eq!(reply.code / 100, 2, "{route}: {}", reply.text());
    }
    eventually("the merge", || project.statuses() == "a=done b=cancelled");
}

#[test]
fn every_answer_has_a_strict_policy_and_the_page_holds_no_secret() {
    let project = Project::new();
    project.task("canary", json!({}));
    let ui = Dashboard::of(&project);
    let own = ui.own();
    for (route, headers) in [("/", &own[..]), ("/api/status", &own), ("/api/status", &own[..1])] {
        let reply = ui.raw(&format!("GET {route}"), headers, "");
        let policy = &reply.headers["content-security-policy"];
        for rule in ["default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for"] {
            assert!(policy.contains(rule), "{policy}");
        }
        assert!(["unsafe", "*", "http"].iter().all(|word| !policy.contains(word)), "{policy}");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }
    let page = ui.raw("GET /", &own[..1], "").text();
    assert!(page.contains("<title>") && !page.contains("canary") && !page.contains(&ui.token));
}

#[test]
fn the_browser_gets_an_address_that_works_once() {
    let mut project = Project::new();
    project.write("../browser", "#!/bin/sh\necho \"$1\" > ../new && mv ../new ../opened\n");
    project.shell("chmod +x ../browser");
    project.set("BROWSER", project.outside("browser"));
    let ui = Dashboard::start(&project, &["ui"]);
    eventually("the browser", || project.outside("opened").exists());
    let address = project.read("../opened");
    assert!(!address.contains(&ui.token));
    let path = address.trim().strip_prefix(&format!("http://{}", ui.host)).unwrap();
    let visit =
        |path| ui.raw(&format!("GET {path}"), &ui.own()[..1], "").headers.remove("location");
    assert_eq!(visit("/?ticket=wrong"), None);
    assert!(visit(path).unwrap().ends_with(&ui.token));
    assert_eq!(visit(path), None);
}

#[test]
fn a_sandboxed_task_cannot_reach_it_even_with_the_token() {
    for level in confining_levels() {
        let project = Project::new();
        if has_program("curl").is_none() {
            return;
        }
        project.settings(&format!("sandbox = '{level}'"));
        let ui = Dashboard::of(&project);
        let fetch =
            format!("curl -fso /dev/null 'http://{}/api/status?token={}'", ui.host, ui.token);
        let script = format!("{fetch} --noproxy '*'; echo $?; {fetch} --noproxy ''; echo $?");
        assert_eq!(project.shell(&script), "0\n0\n");
        project.task("a", json!({"run": format!("({script}) > codes")}));
        project.ok(AUTO);
        // No connection; then the proxy's refusal.
        assert_eq!(project.landed("codes"), "7\n22\n", "at level {level}");
    }
}

#[test]
fn only_the_result_that_was_read_is_merged_and_a_held_one_only_when_released() {
    let project = Project::new();
    project.task("a", json!({"run": "echo more >> a"}));
    project.task("held", json!({"run": "echo > .envrc"}));
    project.ok(MANUAL);
    let ui = Dashboard::of(&project);
    ui.json("POST /api/act", &json!({"action": "reject", "id": "a", "text": "Again."}), 200);
    project.ok(MANUAL);
    assert!(ui.merge("", json!({"seen": {"a": 1}})).contains("has had another attempt"));
    assert!(ui.merge("", json!({"seen": {"held": 1}})).contains("held was not merged"));
    assert_eq!(project.statuses(), "a=pending_merge held=pending_merge");

    assert!(ui.merge("", json!({"seen": {"a": 2}})).contains("Merged a"));
    ui.merge("", json!({"seen": {"held": 1}, "accept_held": true}));
    assert_eq!(project.merges(), "a held");
}

#[test]
fn bad_requests_are_refused_and_a_broken_task_file_is_shown_until_it_is_mended() {
    let project = with_a_result();
    let ui = Dashboard::of(&project);
    for query in ["task?id=c", "log?id=../../README", "timeline?run=x", "status?plan=README.md"] {
        assert!(ui.json(&format!("GET /api/{query}"), &Value::Null, 400)["error"].is_string());
    }
    for body in ["", "{", r#"{"action": "push"}"#, r#"{"action": "cancel"}"#] {
        assert_eq!(ui.raw("POST /api/act", &ui.own(), body).code / 100, 4, "{body}");
    }
    let changes = ui.raw("GET /api/changes", &ui.own(), "").body.lines();
    let mut changes = changes.map(Result::unwrap).filter(|line| line.starts_with("data:"));
    changes.next().unwrap();
    project.task("c", json!({"priority": "never"}));
    changes.next().unwrap();
    let status = ui.get("status");
    assert_eq!(status["faults"][0]["place"], ".praetor/tasks/c.md:2:11");
    assert_eq!(
        [&status["tasks"][2]["title"], &status["tasks"][2]["status"]],
        ["Task c", "pending"]
    );
    assert_eq!(ui.get("task?id=a")["run"], "echo printed; echo written > a");
    project.task("c", json!({}));
    assert_eq!(ui.get("status")["tasks"][2]["status"], "ready");
}

#[test]
fn a_plan_is_shown_and_merged_in_a_repository_without_a_queue() {
    let project = plans::project();
    plans::think(&project, "echo > .envrc");
    plans::save(&project, "p", &plans::plan(&[&["a"]]));
    project.ok(&["plan", "run", "p"]);
    let ui = Dashboard::of(&project);
    let status = ui.get("status");
    assert_eq!((&status["plan"], &status["has_queue"]), (&json!("p"), &json!(false)));
    assert!(status["tasks"][0]["held"][0].as_str().unwrap().contains(".envrc"), "{status}");
    assert_eq!(ui.get("task?id=a")["acceptance"], json!(["It is done"]));
    assert_eq!(ui.get("timeline")["spent"]["cost_micros"], 250_000);
    ui.merge("plan=p", json!({"seen": {"a": 1}, "accept_held": true}));
    assert_eq!(project.shell("git show trunk:a.txt"), "a\n");
    let report = written_in(&project.ok(&["report", "--plan", "p", "-o", "-"]).stdout);
    assert_eq!(report["status"]["tasks"][0]["status"], "done");
    project.praetor(&["ui", "--no-open", "--plan", "q"]).exits(2).omits("token");
}

fn written_in(report: &str) -> Value {
    let (_, rest) = report.split_once(r#"id="report">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_report_holds_the_run_as_data_and_no_variable_of_a_task() {
    let project = Project::new();
    let (run, env) = ("echo '</script><!--' | tee a", json!({"SECRET": "canary"}));
    project.task("a", json!({"run": run, "env": env}));
    assert_eq!(written_in(&project.ok(&["report", "-o", "-"]).stdout)["timeline"], Value::Null);
    project.ok(MANUAL);
    project.ok(&["report"]).says("Wrote praetor-report.html");
    let page = project.read("praetor-report.html");
    assert!(page.contains("connect-src 'none'") && !page.contains("canary"));
    let report = written_in(&page);
    let task = &report["tasks"]["a"];
    for text in [&task["log"]["text"], &task["diff"]["files"][0]["patch"]] {
        assert!(text.as_str().unwrap().contains("</script><!--"));
    }
    assert_eq!(report["timeline"]["sessions"], json!(["session-01"]));
    project.praetor(&["report", "--run-id", "x"]).exits(2).says("there is no run `x`");
    project.praetor(&["report", "-o", "none/r.html"]).exits(1).says("name another file");
}

#[test]
fn a_merge_is_refused_once_the_branch_has_moved_on_from_the_diff() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(MANUAL);
    let dashboard = Dashboard::of(&project);
    let read = dashboard.get("diff?id=a")["commit"].clone();
    project.ok(&["open", "a"]);
    project.shell("cd .praetor/worktrees/a; echo > .envrc; git add .envrc; git commit -qm more");
    for order in [
        json!({"seen": {"a": 1}}),
        json!({"seen": {"a": 1}, "commits": {"a": read}, "accept_held": true}),
    ] {
        assert!(dashboard.merge("", order).contains("nothing was merged"));
    }
    let (row, diff) = (&dashboard.get("status")["tasks"][0], dashboard.get("diff?id=a"));
    assert!(diff["text"].as_str().unwrap().contains(".envrc") && row["unchecked"] == true);
    assert!(diff["files"][0]["path"] == ".envrc" && diff["left_out"] == 0);
    assert_eq!((project.merges(), &row["commit"]), (String::new(), &diff["commit"]));
    dashboard.merge("", json!({"seen": {"a": 1}, "commits": {"a": diff["commit"]}}));
    assert_eq!(project.merges(), "a");
}
