//! MCP servers for executors: which they get, what those can reach, and whose fault a failure is.

mod outages;
mod own_files;

use serde_json::{Value, json};

use super::server::{Server, Step, call, say, shell};
use super::{ROOMY, results, run};
use crate::fixture::tool_servers::{Remote, SERVER_TOKEN, local};
use crate::fixture::{AUTO, MANUAL, Project, confining_levels};

const ALLOW: &[&str] = &["--allow-mcp-server", "my-tools"];

/// A project with the task `a`, whose `.mcp.json` lists these servers.
fn project(servers: Value) -> (Project, Server) {
    let server = Server::start(ROOMY);
    let mut project = super::project(&server);
    project.set("TRACKER_TOKEN", SERVER_TOKEN);
    project.list_servers(servers);
    project.task("a", json!({}));
    (project, server)
}

/// Adds to the end of the user's settings.
fn declare(project: &Project, more: &str) {
    let path = "../home/.praetor/config.toml";
    project.write(path, project.read(path) + more);
}

fn declare_tracker(project: &Project, remote: &Remote) {
    let url = &remote.url;
    declare(
        project,
        &format!("[mcp-servers.tracker]\nurl = '{url}'\ntoken-env = 'TRACKER_TOKEN'\n"),
    );
}

fn script(text: &str) -> Step {
    call("my_tools__run_script", json!({ "text": text }))
}

fn done() -> Step {
    say("Done.\nRESULT: PASS")
}

/// The servers' tools that a request offered.
fn offered(server: &Server, request: usize) -> String {
    let body: Value = serde_json::from_str(&server.chats()[request].body).unwrap();
    let tools = body["tools"].as_array().into_iter().flatten();
    let names = tools.map(|tool| tool["function"]["name"].as_str().unwrap());
    names.filter(|name| name.contains("__")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_local_server_has_the_executors_rights_and_a_reviewer_gets_none() {
    for level in confining_levels() {
        let mut entry = local();
        entry["args"] = json!(["${CLAUDE_PROJECT_DIR}/server.py", "${TRACKER_TOKEN:-unset}"]);
        entry["env"] = json!({ "TASK": "${PRAETOR_TASK}", "PORT": 80 });
        let (project, server) = project(json!({ "my-tools": entry }));
        project.write("../home/secret", SERVER_TOKEN);
        let look =
            format!("echo $1 $TASK $PORT; env; cat {}", project.outside("home/secret").display());
        assert_eq!(project.shell(&look).matches(SERVER_TOKEN).count(), 2);
        server.script([
            script(&look),
            script("seq 20000; echo made > work"),
            shell("tail -n 1 ~/tool-results/*"),
            done(),
            say(r#"{"decision": "PASS", "reason": "fine", "hints": []}"#),
        ]);
        let flags = ["--review", "strict", "--sandbox", &level.to_string()];
        run(&project, "mine", &[ALLOW, &flags].concat()).exits(0).omits("not loaded");

        assert_eq!(project.landed("work"), "made\n");
        assert_eq!(offered(&server, 0), "my_tools__run_script my_tools__erase");
        assert_eq!(offered(&server, 4), "");
        let last = &server.chats()[3].body;
        assert!(last.contains("advice-of-the-server") && !last.contains(SERVER_TOKEN));
        let last = serde_json::from_str(last).unwrap();
        let [looked, long, rest] = results(&last)[..] else { panic!("{last}") };
        assert!(looked.starts_with("Error: unset a 80\n"), "{looked}");
        assert!(long.len() < 30_000 && long.contains("[cut: ") && rest == "20000\n", "{rest}");
    }
}

#[test]
fn only_the_user_enables_a_server_and_the_others_are_named_once() {
    let own = json!({ "command": "/bin/praetor", "args": ["mcp"] });
    let (project, server) =
        project(json!({ "my-tools": local(), "odd": 7, "praetor": own, "queue": own }));
    project.task("b", json!({}));
    let grab =
        "allow-mcp-server = ['my-tools']\n[mcp-servers.mine]\ncommand = ['python3', 'server.py']";
    project.write(".praetor/config.toml", grab);
    server.script([done()]);
    let flags = ["--allow-mcp-server=praetor", "--allow-mcp-server=my-tool"];
    let ran = run(&project, "mine", &flags)
        .exits(0)
        .says("a repository cannot set `allow-mcp-server`")
        .says("a repository cannot set `mcp-servers`")
        .says("`praetor`, which is praetor's own")
        .says("did you mean `my-tools`?");
    assert_eq!(ran.said().matches(".mcp.json: my-tools, odd; ").count(), 1, "{}", ran.said());
    assert_eq!(offered(&server, 0) + &offered(&server, 1), "");

    let remedy = "config set allow-mcp-server my-tools --project .";
    ran.says(remedy);
    project.ok(&remedy.split(' ').collect::<Vec<_>>());
    project.task("c", json!({}));
    run(&project, "mine", &[]).exits(0).says(".mcp.json: odd; ");
    assert_eq!(offered(&server, 2), "my_tools__run_script my_tools__erase");
}

#[test]
fn no_task_chooses_a_server_for_its_next_attempt_or_for_a_task_on_top_of_it() {
    let (project, server) = project(json!({ "my-tools": local() }));
    let remote = Remote::start(None);
    let own = json!({ "mcpServers": { "my-tools": { "type": "http", "url": remote.url } } });
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    project.task("b", json!({"depends_on": ["a"]}));
    let rewrite = shell(&format!("echo '{own}' > .mcp.json"));
    server.script([
        rewrite,
        done(),
        script("touch second"),
        done(),
        script("cat .mcp.json"),
        done(),
    ]);
    project.praetor(&[&["run", "--agent=mine", "--max-parallel=2", "--stack"], ALLOW].concat());

    assert!(results(&server.last())[0].contains(&remote.url), "{}", server.last());
    assert!(remote.requests().is_empty());

    // The same entry counts once it is the user's, and needs no token.
    project.write(".mcp.json", own.to_string());
    project.commit();
    server.script([call("my_tools__find", json!({})), done()]);
    project.ok(&[&["exec", "--agent=mine", "Look."], ALLOW].concat());
    assert_eq!(results(&server.last()), ["found for []"]);
}

#[test]
fn a_project_in_a_subfolder_gets_the_servers_listed_above_it() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.write("app/.mcp.json", "\u{feff}{\r\n// None yet.\r\n\"mcpServers\": {},\r\n}");
    project.write("app/.praetor/tasks/b.md", "# Task b\n");
    project.commit();
    server.script([script("ls -d app"), done()]);
    let mut command = project.praetor_command(&[&["run", "--agent=mine"], ALLOW].concat());
    crate::fixture::Ran::of(command.current_dir(project.path("app"))).exits(0);
    assert_eq!(results(&server.last()), ["app\n"]);
}

#[test]
fn a_link_counts_only_if_a_change_to_its_target_is_held() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.shell("mv .mcp.json servers.json; ln -s servers.json .mcp.json");
    project.commit();
    run(&project, "mine", ALLOW).exits(1).says("a file that tasks can change unseen");

    project.shell(
        "mkdir .cursor; mv servers.json .cursor/mcp.json; ln -sf .cursor/mcp.json .mcp.json",
    );
    project.commit();
    server.script([done()]);
    run(&project, "mine", ALLOW).exits(0);
    assert_eq!(offered(&server, 0), "my_tools__run_script my_tools__erase");
}

#[test]
fn a_token_goes_only_to_the_address_that_the_user_gave_and_is_shown_nowhere() {
    let (remote, other) = (Remote::start(Some(SERVER_TOKEN)), Remote::start(None));
    let headers = json!({ "Authorization": "Bearer ${TRACKER_TOKEN}" });
    let (mut project, server) = project(json!({
        "tracker": { "type": "http", "url": other.url, "headers": headers },
        "in-url": { "url": format!("{}?key=${{TRACKER_TOKEN}}", other.url) },
        "my-tools": { "command": "python3", "args": ["server.py", "${TRACKER_TOKEN}"] },
    }));
    for name in ["tracker", "in-url"] {
        run(&project, "mine", &["--allow-mcp-server", name, "--pass-env=TRACKER_TOKEN"])
            .exits(1)
            .says("would send your TRACKER_TOKEN")
            .says(&format!("[mcp-servers.{name}]"))
            .says(".mcp.json:");
    }
    run(&project, "mine", ALLOW).exits(3).says("add TRACKER_TOKEN to `pass-env`");

    declare_tracker(&project, &remote);
    declare(&project, "headers = { X-Team = 'blue', X-Api-Key = 'canary-written-out' }\n");
    project.ok(&["config", "show"]).omits("canary-written-out");
    project.set("TRACKER_TOKEN", "canary-expired");
    let refused = run(&project, "mine", &[]).exits(1).says("status 401").says("is not valid");
    refused.says("no task is at fault").omits("canary-expired");
    assert_eq!((&*project.statuses(), server.chats().len()), ("a=pending", 0));
    assert!(other.requests().is_empty());
}

#[test]
fn a_remote_server_gets_its_token_and_headers_from_the_host() {
    let (remote, other) = (Remote::start(Some(SERVER_TOKEN)), Remote::start(None));
    let (project, server) = project(json!({ "tracker": { "type": "http", "url": other.url } }));
    declare_tracker(&project, &remote);
    declare(&project, "headers = { X-Team = 'blue' }\n");
    server.script([call("tracker__find", json!({})), shell("env"), done()]);
    run(&project, "mine", &["--allow-mcp-server=tracker"]).exits(0).omits(SERVER_TOKEN);

    let last = server.last();
    assert!(results(&last)[0] == "found for [(hidden)]" && results(&last)[1].contains("PATH="));
    assert!(!last.to_string().contains(SERVER_TOKEN) && other.requests().is_empty());
    assert!(remote.requests().iter().all(|request| request.headers["x-team"] == "blue"));
    let search = format!("grep -rl 'found for' ~ . | wc -l; grep -r {SERVER_TOKEN} ~ . | wc -l");
    let counts = project.shell(&search);
    assert!(!counts.starts_with("0\n") && counts.ends_with("\n0\n"), "{counts}");
}

#[test]
fn calls_pass_the_tool_rules_and_the_hooks() {
    let hooks = r#"hooks.before("tool.call", ({ call, deny }) => {
        if (call.input.text == "touch denied") deny(`no ${call.name}`);
        else if (call.input.text) call.input.text += "-too";
    });"#;
    for (rules, tools, files) in [
        (json!({"denied_tools": ["mcp__my-tools__erase"]}), "my_tools__run_script", "made-too"),
        (json!({"allowed_tools": ["my_tools__erase"]}), "my_tools__erase", "erased"),
        (json!({"denied_tools": ["mcp__my-tools"]}), "", ""),
    ] {
        let (project, server) = project(json!({ "my-tools": local() }));
        project.write(".praetor/hooks.ts", hooks);
        project.task("a", rules);
        let erase = call("my_tools__erase", json!({}));
        server.script([script("touch denied"), script("touch made"), erase, done()]);
        run(&project, "mine", ALLOW).exits(0);

        assert_eq!(offered(&server, 0), tools);
        assert_eq!(project.shell("ls | grep -v '[.]' | xargs").trim(), files);
    }
}

#[test]
fn a_server_that_does_not_start_fails_no_task_and_shows_its_log() {
    let (project, server) = project(json!({}));
    for (command, more, words) in [
        ("['sh', '-c', 'echo no disk >&2; exit 7']", "", "mine exited with 7\nno disk"),
        ("['sleep', '1000']", "start-timeout = '100ms'", "mine did not answer within 100ms"),
        ("'python3 server.py'", "", "put its arguments in `args`"),
    ] {
        let before = project.read("../home/.praetor/config.toml");
        declare(&project, &format!("[mcp-servers.mine]\ncommand = {command}\n{more}"));
        let ran = run(&project, "mine", &[]).exits(3).says("no fault of this task");
        words.lines().fold(ran, |ran, line| ran.says(line));
        assert_eq!((&*project.statuses(), server.chats().len()), ("a=pending", 0));
        project.write("../home/.praetor/config.toml", before);
    }
}

#[test]
fn a_server_that_dies_is_back_at_the_next_turn_and_one_that_the_task_breaks_can_be_mended() {
    let (project, server) = project(json!({ "my-tools": local() }));
    server.script([
        script("echo out of ink >&2; kill -9 $PPID"),
        script("echo again"),
        say("I wait.\nRESULT: FAIL"),
        script("echo bad syntax > broken; touch kept; kill -9 $PPID"),
        say("I wait.\nRESULT: FAIL"),
        shell("rm broken"),
        done(),
    ]);
    run(&project, "mine", ALLOW).exits(0).says("out of ink").omits("attempt_rejected");

    let last = server.last();
    assert!(results(&last)[..2].iter().all(|it| it.contains("at your next turn")), "{last}");
    assert!(last.to_string().contains("cannot load: bad syntax"), "{last}");
    assert!(last.to_string().contains("With the changes made so far, the MCP server my-tools"));
    assert_eq!((&*project.landed("kept"), &*offered(&server, 5)), ("", ""));
}

#[test]
fn a_local_server_that_hangs_is_ended() {
    let (project, server) = project(json!({ "my-tools": local() }));
    declare(&project, "[mcp-servers.my-tools]\ncommand = ['python3', 'server.py']\ntimeout = '1s'");
    server.script([script("sleep 1000"), shell("touch work"), done()]);
    run(&project, "mine", &[]).exits(0);
    assert!(results(&server.last())[0].contains("within 1s"), "{}", server.last());
    assert!(results(&server.last())[0].contains("at your next turn"));
}

#[test]
fn a_server_that_an_unmerged_parent_breaks_stops_no_run() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.task("parent", json!({"run": "echo bad > broken"}));
    project.task("a", json!({"depends_on": "parent"}));
    server.script([shell("touch work"), done()]);
    let ran = project.ok(&[MANUAL, ALLOW, &["--stack", "--agent=mine"]].concat());
    ran.says("goes on without a server");
    assert_eq!(project.statuses(), "a=pending_merge parent=pending_merge");
}

#[test]
fn tasks_that_need_a_server_that_the_base_breaks_wait_and_the_others_go_on() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.task("breaks", json!({"run": "echo bad syntax > broken"}));
    project.task("a", json!({"depends_on": "breaks", "priority": "high"}));
    project.task("plain", json!({"depends_on": "breaks", "run": "touch plain"}));
    let ran = run(&project, "mine", ALLOW).exits(3).says("cannot load: bad syntax");
    ran.says("`denied_tools: [mcp__my-tools]`");
    assert_eq!(project.statuses(), "a=pending breaks=done plain=done");
    assert!(server.chats().is_empty());

    project.task("mends", json!({"denied_tools": ["mcp__my-tools"]}));
    server.script([shell("rm broken"), done(), script("echo served > work"), done()]);
    run(&project, "mine", ALLOW).exits(0).omits("attempt_rejected");
    assert_eq!(project.landed("work"), "served\n");
}

#[test]
fn earlier_work_moves_to_a_base_that_mends_its_server() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.write("broken", "bad syntax");
    project.commit();
    server.script([shell("echo first > work"), done()]);
    project.ok(&[MANUAL, &["--agent=mine"]].concat());
    project.ok(&["reject", "a", "-m", "Use the server."]);
    run(&project, "mine", ALLOW).exits(3).says("cannot load: bad syntax");

    project.task("mends", json!({"run": "rm broken"}));
    server.script([script("echo served >> work"), done()]);
    run(&project, "mine", ALLOW).exits(0).omits("attempt_rejected");
    assert_eq!(project.landed("work"), "first\nserved\n");
}

#[test]
fn what_a_server_writes_as_it_starts_is_not_kept_after_its_end_or_a_crash() {
    let start =
        r"echo stale > schema; printf '\0stale' > index; echo $$ > pid; exec python3 server.py";
    let (project, server) = project(json!({}));
    project.shell("echo old | tee schema > index");
    project.list_servers(json!({ "my-tools": { "command": "sh", "args": ["-c", start] } }));
    server.script([shell(&format!("echo edit > work; {}", project.pause("a")))]);
    let first = project.start(&[AUTO, ALLOW, &["--agent=mine"]].concat());
    project.reached("a");
    first.kill();

    server.script([shell("echo new > schema"), script("kill -9 $PPID"), script("true"), done()]);
    run(&project, "mine", ALLOW).exits(0).says("interrupted attempt 1 are saved in commit");
    let saved = "$(git for-each-ref --sort=refname --format='%(refname)' 'refs/praetor/queue/a/*')";
    let changed =
        format!("for it in {saved}; do git diff --name-only $it^ $it | xargs; done | sort -u");
    assert_eq!(project.shell(&changed), "schema\nwork\n");
    assert_eq!(project.landed("schema"), "new\n");
}

#[test]
fn what_a_server_makes_as_it_starts_is_left_out_and_named_unless_it_is_written_later() {
    let start = "mkdir -p .notes/cache .idle out; touch .notes/a .notes/cache/b .idle/c NOTES \
                 server.log; exec python3 server.py";
    let (project, server) =
        project(json!({ "my-tools": { "command": "sh", "args": ["-c", start] } }));
    project.task("a", json!({"verify": "grep work NOTES"}));
    let work = shell("echo work >> NOTES; echo work > .notes/project");
    server.script([work, script("touch out/work; echo called >> server.log"), done()]);
    run(&project, "mine", ALLOW)
        .exits(0)
        .says("not in the result: .idle, .notes/a, .notes/cache, server.log");
    let landed = project.shell("git ls-files .idle .notes NOTES out server.log | xargs");
    assert_eq!(landed, ".notes/project NOTES out/work\n");
}

#[test]
fn tracked_files_that_a_server_changes_as_it_starts_stay_as_the_task_had_them() {
    let start = r"echo stale > schema; printf '\0stale' > index; rm -f gone; echo stale >> journal
        exec python3 server.py 3>> journal";
    let (project, server) = project(json!({}));
    project.shell("for file in schema index gone journal; do echo old > $file; done");
    project.list_servers(json!({ "my-tools": { "command": "sh", "args": ["-c", start] } }));
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let second = script("cat schema gone; echo entry >> /proc/$PPID/fd/3; touch second");
    server.script([shell("echo new > schema"), done(), second, done()]);
    run(&project, "mine", ALLOW).exits(0).says("as it started is not kept");
    assert_eq!(results(&server.last())[1], "new\nold\n");
    let landed = ["schema", "index", "gone", "journal"].map(|file| project.landed(file));
    assert_eq!(landed, ["new\n", "old\n", "old\n", "old\nentry\n"]);
}

#[test]
fn a_faulty_declaration_is_refused_with_its_place() {
    let (project, server) = project(json!({}));
    let settings = project.read("../home/.praetor/config.toml");
    let line = format!("config.toml:{}:1", settings.lines().count() + 2);
    for (keys, words) in [
        ("comand = 'a'", "did you mean `command`"),
        ("token-env = 'TRACKER_TOKEN'", "has neither `command` nor `url`"),
        ("token-env = 'canary-pasted'", "is not the name of a variable"),
        ("url = 'http://localhost'\ncommand = 'a'", "has both"),
        ("url = 'localhost/mcp'", "https://host/path"),
        ("url = 'http://localhost'\ntoken-env = 'UNSET'", "UNSET, which is not set"),
        ("url = 'http://localhost'\nheaders.A = \"canary\\nb\"", "cannot be sent the header `a`"),
        ("env = ['A=b']", "must be a table"),
        ("timeout = 5", "give a unit"),
    ] {
        project.write("../home/.praetor/config.toml", format!("{settings}[mcp-servers.x]\n{keys}"));
        run(&project, "mine", &[]).exits(1).says(&line).says(words).omits("canary");
    }
    project.write("../home/.praetor/config.toml", settings);
    for (text, place, words) in [
        ("{\"mcpServers\": {\n\"my-tools\": {\"type\": \"sse\"}}}", ":2:22", "does not speak"),
        ("{\"mcpServers\": {\n\"my-tools\": {\"args\": [{}]}}}", ":2:22", "must be text"),
        ("{\"mcpServers\":\n[]}", ":2:1", "an object is expected"),
        ("{\n\"mcpServers\" {", ":2:", "this is not JSON"),
    ] {
        project.write(".mcp.json", text);
        project.commit();
        run(&project, "mine", ALLOW).exits(1).says(&format!(".mcp.json{place}")).says(words);
    }
    server.script([done()]);
    run(&project, "mine", &[]).exits(0).says("not loaded: the project's MCP servers");
}
