//! Each example runs, in a scratch folder.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::process::Command;

use praetor_core::sandbox::{Level, probe};
use tempfile::TempDir;

/// Whether the program succeeded, and what it printed.
fn run(program: &str, args: &[&str], folder: &Path, home: &Path) -> (bool, String) {
    let mut example = Command::new(program);
    example.args(args).env_clear().env("PRAETOR_HOME", home).current_dir(folder);
    let output = example.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn printed(program: &str, args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (succeeded, output) = run(program, args, folder.path(), folder.path());
    assert!(succeeded, "{output}");
    output
}

/// Runs a program that embeds the runtime, in a folder that is returned.
async fn in_project(program: &str) -> (TempDir, String) {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    if probe(Level::default()).await.is_err() {
        fs::write(home.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    let (_, output) = run(program, &[], folder.path(), home.path());
    (folder, output)
}

#[test]
fn each_library_has_a_program_that_needs_only_it_and_the_traits_below() {
    for (program, wanted) in [
        ("scheduling", &["graph"][..]),
        ("conversing", &["turn"]),
        ("confining", &["sandbox"]),
        ("scripting", &["script", "turn"]),
        ("prompting", &["agents", "turn"]),
        ("pipeline", &["core"]),
        ("delivering", &["core"]),
        ("importing", &["core"]),
        ("dispatching", &["core"]),
    ] {
        let path = format!("{}/src/bin/{program}.rs", env!("CARGO_MANIFEST_DIR"));
        let source = fs::read_to_string(path).unwrap();
        let mut used = vec!["agents", "core", "graph", "sandbox", "script", "turn"];
        used.retain(|name| source.contains(&format!("praetor_{name}")));
        assert_eq!(used, wanted, "{program}");
    }
}

#[test]
fn scheduling_starts_the_longest_chain_first_and_shows_what_a_failure_blocks() {
    let output = printed(env!("CARGO_BIN_EXE_scheduling"), &[]);
    assert!(
        output.starts_with("0: build starts\n") && output.contains("9: ship starts"),
        "{output}"
    );
    let output = printed(env!("CARGO_BIN_EXE_scheduling"), &["build"]);
    assert!(output.contains("3: ship is blocked") && !output.contains("test starts"), "{output}");
}

#[test]
fn conversing_remembers_the_first_turn() {
    let output = printed(env!("CARGO_BIN_EXE_conversing"), &[]);
    assert!(output.starts_with("Accept > ") && output.ends_with("the sum is 42\n"), "{output}");
}

#[tokio::test]
async fn confining_lets_a_script_write_here_and_read_nothing_above() {
    let outer = tempfile::tempdir().unwrap();
    let here = outer.path().join("here");
    fs::create_dir(&here).unwrap();
    fs::write(outer.path().join("secret"), "canary").unwrap();
    let script = "echo started | tee note; cat ../secret";
    let (succeeded, output) = run(env!("CARGO_BIN_EXE_confining"), &[script], &here, &here);
    assert!(!succeeded && !output.contains("canary"), "{output}");
    match probe(Level::default()).await {
        Ok(()) => {
            assert!(output.starts_with("started\n") && here.join("note").exists(), "{output}")
        }
        Err(_) => assert!(output.contains("--sandbox off"), "{output}"),
    }
    assert_eq!(run("/bin/sh", &["-c", script], &here, &here), (true, "started\ncanary".into()));
}

#[test]
fn prompting_returns_what_the_program_prints() {
    let output = printed(env!("CARGO_BIN_EXE_prompting"), &["say this", "tr", "a-z", "A-Z"]);
    assert_eq!(output.trim(), "SAY THIS");
}

#[tokio::test]
async fn pipeline_joins_what_two_tasks_wrote() {
    let (folder, output) = in_project(env!("CARGO_BIN_EXE_pipeline")).await;
    assert_eq!(output.matches(" is done").count(), 3, "{output}");
    assert_eq!(fs::read_to_string(folder.path().join("both")).unwrap(), "hello\nworld\n");
}

#[tokio::test]
async fn sessions_leaves_a_checked_greeting() {
    let (folder, output) = in_project(env!("CARGO_BIN_EXE_sessions")).await;
    assert!(output.starts_with("greet is done"), "{output}");
    assert_eq!(fs::read_to_string(folder.path().join("greeting.txt")).unwrap(), "hello\n");
}

#[test]
fn scripting_runs_a_hook_and_a_tool_and_replays_its_chance() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/scripting.ts");
    let output = Command::new(env!("CARGO_BIN_EXE_scripting")).arg(script).output().unwrap();
    let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert!(matches!(lines[..], [a, b] if a == b && a.starts_with("HELLO, GUEST ")), "{output:?}");
}

#[tokio::test]
async fn delivering_pushes_a_request_and_starts_its_dependent_once_that_is_merged() {
    let (folder, path) = (tempfile::tempdir().unwrap(), std::env::var_os("PATH").unwrap());
    if probe(Level::default()).await.is_err() {
        fs::write(folder.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .env_clear()
            .env("PATH", &path)
            .env("PRAETOR_HOME", folder.path());
        let output = shell
            .env("EXAMPLE", env!("CARGO_BIN_EXE_delivering"))
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let run = "cd clone; $EXAMPLE ../requests";
    shell(
        "git init -q -b main clone; cd clone
         git -c user.name=Test -c user.email=test@example.invalid commit -q --allow-empty -m first
         git clone -q --bare . ../remote; git remote add origin ../remote",
    );
    let first = shell(run);
    let branch = first.lines().next().unwrap().strip_prefix("greet is pending_merge ").unwrap();
    assert!(first.contains("shout is pending \n"), "{first}");

    shell(&format!(
        "git -C remote branch -f main {branch}; git -C remote rev-parse main > requests/{branch}/merged"
    ));
    let second = shell(run);
    assert!(
        second.starts_with("greet is done") && second.contains("shout is pending_merge"),
        "{second}"
    );
    assert_eq!(
        shell(&format!("git -C remote show {}:shout", branch.replace("greet", "shout"))),
        "HELLO\n"
    );
}

#[tokio::test]
async fn importing_runs_each_wish_once_and_marks_it() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    if probe(Level::default()).await.is_err() {
        fs::write(home.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    let wishes = home.path().join("wishes");
    fs::create_dir(&wishes).unwrap();
    fs::write(wishes.join("A pony.todo"), "A pony").unwrap();
    fs::write(wishes.join("old.done"), "A kite").unwrap();
    let args = [wishes.to_str().unwrap(), "echo $PRAETOR_TASK >> granted"];
    let import = || run(env!("CARGO_BIN_EXE_importing"), &args, folder.path(), home.path()).1;
    assert_eq!(import(), "A pony: Added\nold: Finished\na-pony is done\n");
    assert_eq!(import(), "A pony: Unchanged\nold: Finished\na-pony is done\n");
    assert!(wishes.join("A pony.done").exists());
    assert_eq!(fs::read_to_string(folder.path().join("granted")).unwrap(), "a-pony\n");
}

#[tokio::test]
async fn dispatching_runs_each_step_as_a_job_of_its_own_queue() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    if probe(Level::default()).await.is_err() {
        fs::write(home.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    assert!(
        Command::new("git").args(["init", "-q"]).arg(folder.path()).status().unwrap().success()
    );
    let mut example = Command::new(env!("CARGO_BIN_EXE_dispatching"));
    example.env_clear().env("PRAETOR_HOME", home.path()).env("PRAETOR_REMOTE_SECRET", "canary");
    let output = example.current_dir(folder.path()).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    for words in ["attempt of greet", "checks of greet", "greet is done"] {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("greeting")).unwrap(), "hello\n");
}
