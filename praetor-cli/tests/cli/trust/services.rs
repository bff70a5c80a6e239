//! `[services]`: servers that start in each sandbox and end with it.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use crate::fixture::*;

/// Serves the project's folder, after a pause that a readiness check must outlast.
const WEB: &str = "sleep 0.3; exec python3 -m http.server 8080 --bind 127.0.0.1";

fn project(command: &str, more: &str) -> Option<Project> {
    let mut project = Project::new();
    if !has_level(Level::Full) || !project.uses("python3") || !project.uses("curl") {
        return None;
    }
    let service = format!(
        "setup = 'curl -fs $WEB'\n[services.web]\ncommand = {}\nready = 'curl -fsS $WEB'
        env = {{ WEB = 'http://localhost:8080' }}\n{more}",
        json!(command)
    );
    project.write(".praetor/config.toml", service);
    project.commit();
    Some(project)
}

#[test]
fn each_sandbox_has_its_own_server_on_the_same_port() {
    let Some(project) = project(WEB, "") else { return };
    for (id, other) in [("a", "b"), ("b", "a")] {
        let meet = format!("{}; {}", project.signal(id), project.await_signal(other));
        let own = format!("curl -fs $WEB/{id} | grep {id}");
        let run = format!("echo {id} > {id}; {meet}; {own} && ! curl -fs $WEB/{other}");
        project.task(id, json!({"run": run, "verify": own}));
    }
    project.deliver(Delivery::Auto);
}

#[test]
fn a_server_may_go_to_the_background_print_much_and_wait_for_an_earlier_one() {
    let second = "[services.second]\nready = 'test -e /tmp/up'
        command = 'curl -fs $WEB && head -c 1000000 /dev/zero && touch /tmp/up && sleep 1000'";
    let Some(project) = project(&format!("({WEB}) &"), second) else { return };
    project.inside("curl -fs $WEB; test -e /tmp/up").exits(0);
}

#[test]
fn a_service_gets_no_chance_to_save_into_the_result() {
    let command = format!("trap 'touch saved' TERM; ({WEB}) & wait");
    let Some(project) = project(&command, "") else { return };
    project.task("a", json!({"run": "touch made"}));
    project.deliver(Delivery::Auto);
    assert!(project.path("made").exists() && !project.path("saved").exists());
}

#[test]
fn a_service_that_does_not_come_up_fails_no_task_and_shows_its_log() {
    for (command, more, words) in [
        ("echo no disk; exit 7", "", "the service web exited with 7"),
        (
            "echo no disk; sleep 1000",
            "timeout = '500ms'",
            "the service web was not ready within 500ms",
        ),
    ] {
        let Some(project) = project(command, more) else { return };
        project.task("a", json!({"run": project.signal("worked")}));
        project.praetor(AUTO).exits(3).says(words).says("no disk");
        assert_eq!((project.statuses(), project.signal_count("worked")), ("a=pending".into(), 0));
        project.ok(&["status"]).says(words);
        project.praetor(&["check"]).exits(3).says(words);
        project.praetor(&["sandbox", "run", "--", "true"]).exits(1).says(words).says("no disk");
    }
}

#[test]
fn work_is_kept_when_a_service_goes_down_before_its_checks() {
    let Some(project) = project(&format!("test ! -e \"$DOWN\" || exit 1; {WEB}"), "") else {
        return;
    };
    let down = format!("--services=web.env.DOWN={}", project.signal_path("worked").display());
    let run = format!("touch made; {}", project.signal("worked"));
    project.task("a", json!({"run": run, "verify": "test -e made"}));
    project.praetor(&[AUTO, &[&down]].concat()).exits(3).says("the service web exited with 1");
    project.deliver(Delivery::Auto);
    assert_eq!(project.signal_count("worked"), 1);
}

#[test]
fn a_loop_waits_for_a_service_and_goes_on_by_itself() {
    let Some(project) = project(&format!("test -e \"$UP\" || exit 1; {WEB}"), "") else { return };
    let up = project.signal_path("up");
    for id in ["a", "b", "c"] {
        project.task(id, json!({"run": format!("curl -fs $WEB > {id}"), "verify": "true"}));
    }
    let flag = format!("--services=web.env.UP={}", up.display());
    let run = project.start(&["loop", "--merge-strategy=auto", "--isolation=worktree", &flag]);
    let waiting = || project.ok(&["status"]).said().matches("the service web exited").count();
    eventually("three tasks that wait", || waiting() >= 3);
    std::fs::write(up, "").unwrap();
    eventually("their landing", || project.statuses() == "a=done b=done c=done");
    assert_eq!(waiting(), 0);
    drop(run);
}

#[test]
fn a_service_that_fails_once_is_started_again() {
    let Some(project) = project(&format!("mkdir \"$ONCE\" && exit 1; {WEB}"), "") else { return };
    let once = format!("--services=web.env.ONCE={}", project.signal_path("once").display());
    project.task("a", json!({"run": "curl -fs $WEB > made"}));
    project.ok(&[AUTO, &[&once]].concat());
    assert!(project.signal_path("once").exists());
}

#[test]
fn a_task_that_breaks_a_service_is_told_so_and_can_mend_it() {
    let Some(project) = project(&format!("! cat broken || exit 1; {WEB}"), "") else { return };
    project
        .write(".praetor/config.toml", project.read(".praetor/config.toml").replace("setup", "#"));
    project.commit();
    let run = "rm broken || echo bad syntax > broken; touch made";
    project.task("a", json!({"run": run, "verify": "curl -fs $WEB", "retry": 1}));
    project.deliver(Delivery::Auto);
    project.ok(&["show", "a"]).says("the service web exited with 1 on the result");
}

#[test]
fn the_bases_services_start_whatever_is_checked_out() {
    let Some(project) = project(WEB, "[gates]\nweb = 'curl -fs $WEB'") else { return };
    project.shell(
        "git add -f .praetor/config.toml; git commit -qm services; git checkout -qb old HEAD~",
    );
    project.task("a", json!({"run": "touch made"}));
    project.deliver(Delivery::Auto);
    project.ok(&["logs", "a"]).says("praetor: service web").says("praetor: web: curl");
}

#[test]
fn a_faulty_table_or_a_level_without_its_own_network_is_refused() {
    let project = Project::new();
    project.task("a", json!({"run": "touch made"}));
    for (table, place, words) in [
        ("[services.db]\nready = 'true'", ":2:1", "has no command"),
        ("[services.db]\ncommand = 'true'\nredy = 'true'", ":3:1", "did you mean `ready`"),
        ("[services.db]\ncommand = ['a', 'b']", ":2:1", "takes a single value"),
        ("[services.db]\ncommand = 'true'\nenv = ['A=b']", ":3:1", "must be a table"),
        ("[services.db]\ncommand = 'true'\ntimeout = 5", ":3:1", "give a unit"),
        ("[services]\ncommand = 'true'", ":2:1", "belongs to no service"),
    ] {
        project.write(".praetor/config.toml", table);
        project.praetor(&["run"]).exits(1).says(&format!("config.toml{place}")).says(words);
    }
    project.write(".praetor/config.toml", "[services.db]\ncommand = 'true'");
    project.praetor(&["run", "--sandbox=off"]).exits(1).says("needs a network of its own");
    assert_eq!(project.statuses(), "a=pending");
}
