//! What a person is told when a command fails for something that the sandbox keeps from it.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::server::Server;
use crate::fixture::*;

impl Project {
    /// Runs the first command of praetor's that an output suggests, as a person would paste it.
    #[track_caller]
    fn follow_advice(&self, ran: &Ran) {
        let said = ran.said();
        let (_, rest) = said.split_once("run `praetor ").unwrap_or_else(|| panic!("{said}"));
        self.shell(&format!("{PRAETOR} {}", rest.split('`').next().unwrap()));
    }
}

#[test]
fn a_check_that_lacks_a_path_passes_after_the_suggested_command() {
    for level in confining_levels() {
        let project = Project::at_level(level);
        project.write(".gitignore", ".env\n");
        project.commit();
        for name in [".env", "../home/my data/$(a)", "../home/.cache/tool/v1/b", "../sibling/c"] {
            project.write(name, "text");
        }
        let home = project.outside("home").display().to_string();
        let mut cases = vec![
            (format!("cat '{home}/my data/$(a)'"), "allow ~/'my data/$(a)'`"),
            ("cat $HOME/.cache/tool/v1/b".into(), "allow ~/.cache/tool`"),
            ("cat .env".into(), "config set copy .env"),
        ];
        if level == Level::Full {
            cases.push(("cat ../sibling/c".into(), "/sibling/c`"));
            cases.push((format!("touch {home}/.cache/tool/new"), "allow --write ~/.cache/tool`"));
        }
        for (command, advice) in cases {
            project.gate(&command);
            project.follow_advice(&project.praetor(&["check"]).exits(3).says(advice));
            project.ok(&["check"]);
        }
    }
}

#[test]
fn a_task_cannot_have_credentials_suggested_nor_a_path_that_did_not_matter() {
    let Some(&level) = confining_levels().first() else { return };
    let project = Project::at_level(level);
    project.write(".gitignore", "id_rsa\n");
    project.commit();
    for name in [".ssh/config", ".aws/config", ".npmrc", "app/.env", "notes/passwords", "closed"] {
        project.write(&format!("../home/{name}"), "canary");
    }
    project.write("../home/.config/tool/settings", "api_key = canary");
    project.write("../home/data", "harmless");
    project.write("id_rsa", "canary");
    project.shell("chmod 600 ../home/closed; ln -s .ssh ../home/linked");
    let fail_with = |text: &str| project.inside(&format!("printf '{text}\\n'; exit 1")).exits(1);
    fail_with("~/data: No such file").says("praetor sandbox allow ~/data`");
    let secrets = "~/.ssh ~/.ssh/config ~/.aws/config ~/.npmrc ~/.praetor/config.toml ~/ ~/app \
        ~/app/.env ~/notes/passwords ~/closed ~/linked/config ~/.config ~/.config/tool/settings \
        ~/data/../.ssh id_rsa .git/config ../ / /etc/shadow ~/absent README.md";
    for path in secrets.split_whitespace() {
        fail_with(&format!("{path}: No such file")).omits("note:");
    }
    for mention in [
        "reading ~/data\\nFAILED",
        "warning: ~/data not found\\nFAILED",
        "~/data: No such file\\nAssertionError: 1 != 2",
    ] {
        fail_with(mention).omits("note:");
    }
}

#[test]
fn an_agent_is_not_told_which_paths_the_host_has() {
    let Some(&level) = confining_levels().first() else { return };
    let project = Project::new();
    let agent =
        format!("cat >> {}; echo x >> a; echo Done", project.signal_path("heard").display());
    project.confine(
        level,
        &format!("agent = 'mine'\nprograms.mine.command = ['sh', '-c', {agent:?}]"),
    );
    project.write("../home/data", "text");
    project.task("a", json!({"verify": "cat ~/data", "retry": 1}));
    let hook = "hooks.after('task.failed', (ctx) => console.log(`hook got ${ctx.failure}.`));";
    project.write(".praetor/hooks.ts", hook);
    project.praetor(AUTO).exits(3).says("hook got verify (`cat ~/data`) exited with 1.");
    project.assert_reasons("failed", [("a", "run `praetor sandbox allow ~/data`")]);
    let heard = project.read("../signals/heard");
    assert!(heard.contains("exited with 1") && !heard.contains("sandbox allow"), "{heard}");
}

#[test]
fn a_refusal_is_blamed_only_if_it_mattered() {
    let Some(&level) = confining_levels().first() else { return };
    let (mut project, needed, other) = (Project::at_level(level), Server::start(), Server::start());
    if !project.uses("curl") {
        return;
    }
    let (needed, other) = (needed.address, other.address);
    let call_home = format!("curl -s http://{other} | grep -q 'list of hosts'; echo was refused");
    for rest in [
        "echo 'FAIL: test_add'".to_owned(),
        format!("echo 'warning: cannot reach {other}: 403 Forbidden'; echo 1 failed"),
        format!("echo 'could not check for updates at {other}'; echo 1 failed"),
        format!("echo 'error: {other} refused'; echo 'AssertionError: 1 != 2'"),
        format!("curl -fsS http://{other} 2>&1 || true; echo 'FAIL: test_add'"),
    ] {
        let ran = project.inside(&format!("{call_home}; {rest}; exit 1"));
        ran.exits(1).says("was refused").omits("note:");
    }
    let script = format!("{call_home}; curl -s http://{needed}; exit 1");
    project.inside(&script).says(&format!("allow {needed}`")).omits(&other.to_string());
}

#[test]
fn a_tool_that_is_kept_offline_leads_to_its_registrys_name() {
    let Some(&level) = confining_levels().first() else { return };
    let (project, _registry) = super::cargo::project(level, "");
    let add = "echo 'second = \"1\"' >> Cargo.toml; cargo build --offline";
    project.follow_advice(&project.inside(add).exits(101).says("praetor sandbox allow crates`"));
    project.inside(add).exits(101).omits("sandbox allow");
}

#[test]
fn what_leads_out_of_the_checkout_is_named_before_any_work_and_after_a_failure() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::new();
    let targets = ["js", "rust", "py", "golang", "data", "linked", "editable"];
    targets.iter().for_each(|name| project.write(&format!("../{name}/file"), "text"));
    project.write("../home/.ssh/config", "canary");
    project.write(".gitignore", "node_modules\n.venv\n");
    project.write("web/package.json", r#"{"dependencies": {"a": "file:../../js", "b": "file:."}}"#);
    project
        .write("rs/Cargo.toml", "[dependencies]\nb.path = '../../rust'\nc.path = '../../absent'");
    project.write("tools/requirements.txt", "-e ../../py[extra] # ../../home\n");
    project.write("cmd/go.mod", "replace a.invalid/b => ../../golang // local\n");
    let editable = project.outside("editable").display().to_string();
    project.write(".venv/lib/python3/site-packages/_mine.pth", editable);
    project.shell(
        "ln -s ../data fixtures; ln -s ../home/.ssh keys; ln -s /usr/bin/env system
        mkdir -p node_modules/@s; ln -s ../../../linked node_modules/@s/ui",
    );
    project.commit();
    project.gate("cat fixtures/file");
    project.task("a", json!({"run": "echo > a"}));
    let advice = targets.map(|name| format!("sandbox allow {}`", project.outside(name).display()));
    for command in [&["init", "--no-agents"][..], &["check"], AUTO] {
        let ran = advice.iter().fold(project.praetor(command), |ran, advice| ran.says(advice));
        ran.says("keys leads to ~/.ssh").omits("allow ~/.ssh").omits("absent").omits("system");
    }
    let ran = project.inside("cat fixtures/file").says("the link fixtures").omits("/js");
    project.follow_advice(&ran);
    project.ok(&["check"]).omits("the link fixtures");
    let ran = project.inside("echo \"Cannot find module '@s/ui'\"; exit 1").says(&advice[5]);
    project.follow_advice(&ran);
    project.inside("cat node_modules/@s/ui/file").exits(0);
}
