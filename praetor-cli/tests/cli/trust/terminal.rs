//! Nothing that a task prints or names reaches a terminal as a control code.

use serde_json::json;

use crate::fixture::*;

/// A title, a clipboard write, a screen wipe, C1, a bidi override, NUL and invalid UTF-8.
const HOSTILE: &str =
    r"\033]0;title\007\033]52;c;eA==\007\033[2J\302\233\233\342\200\256\000\377\b\177";

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let is_code = |c: &char| c.is_control() && !"\n\t".contains(*c) || *c == '\u{202e}';
    assert_eq!(text.chars().find(is_code), None, "{what}: {text:.3000?}");
    assert!(!text.contains("panicked"), "{what}: {text:.3000}");
}

#[test]
fn output_file_names_and_contents_are_spelt_out_by_every_command() {
    let project = Project::new();
    let print = format!("printf 'before{HOSTILE}after\\n'");
    let name = format!("\"$(printf '{}')\"", HOSTILE.replace(r"\000", ""));
    project.task("run", json!({"run": format!("{print}; exit 1"), "retry": 1}));
    project.task("check", json!({"run": format!("{print} > f"), "verify": "cat f; exit 1"}));
    project.task("refused", json!({"run": format!("mkdir -p {name}/.git")}));
    let held = format!("mkdir {name}; {print} | tr -d '\\000' > {name}/.envrc");
    project.task("held", json!({"run": held}));
    assert_clean("run", &project.praetor(AUTO).exits(3).says(r"\x1b]0;title\x07").said());
    assert_clean("status", &project.ok(&["status"]).says(r"\x1b]0;title\x07").said());
    assert_clean("json", &project.ok(&["status", "--json"]).said());
    for id in ["run", "check", "refused", "held"] {
        for command in
            [&["show", id][..], &["show", id, "--feedback"], &["logs", id], &["diff", id]]
        {
            assert_clean(&command.join(" "), &project.ok(command).said());
        }
    }
    project.ok(&["logs", "run"]).says(r"before\x1b]0;title\x07").says("after");
    project.ok(&["diff", "held"]).says(r"+before\x1b]0;title\x07");
    assert_clean("merge", &project.praetor(&["merge", "held"]).said());
}

#[test]
fn wide_characters_are_cut_at_any_offset_without_a_panic() {
    let project = Project::new();
    // The padding shifts each cut through every byte of a three-byte and a four-byte character.
    for padding in 0..7 {
        let pad = "x".repeat(padding);
        let text = format!("{pad}{}", "語🦀".repeat(30));
        let flood =
            format!("printf '{pad}'; yes 語🦀 | head -n 20000 | tr -d '\\n'; printf '{pad}'");
        let verify = format!(": {text}; {flood}; exit 1");
        let run = format!("echo > {text}");
        project.task(
            &format!("c{padding}"),
            json!({"title": text.repeat(9), "run": run, "verify": verify}),
        );
        project.task(
            &format!("n{padding}"),
            json!({"run": format!("mkdir -p {text}/{text}/{text}/.git")}),
        );
    }
    assert_clean("run", &project.praetor(AUTO).exits(3).says("14 failed").said());
    assert_clean("status", &project.ok(&["status"]).says("語🦀").said());
    for padding in 0..7 {
        for command in ["show", "logs"] {
            assert_clean(
                command,
                &project.ok(&[command, &format!("c{padding}")]).says("語🦀").said(),
            );
        }
    }
}

#[test]
fn sandbox_run_cleans_for_a_terminal_and_leaves_a_pipe_exact() {
    let mut project = Project::new();
    project.write("noise.sh", format!("printf '語{HOSTILE}'; printf '{HOSTILE}' >&2"));
    let command = format!("{PRAETOR} sandbox run -- sh noise.sh");
    assert_eq!(project.shell(&format!("{command} | cksum")), project.shell("sh noise.sh | cksum"));
    if project.uses("script") {
        let shown = project.shell(&format!("script -qec '{command}' /dev/null"));
        assert!(shown.contains(r"語\x1b]0;title\x07"), "{shown:?}");
        assert_clean("sandbox run", &shown);
    }
}
