//! An executor's way through a task, which is the same however it signs in.

use serde_json::json;

use crate::fixture::AUTO;
use crate::rig::{Mode, Rig, installed};
use crate::server::Step::{Finish, Refuse, Write};
use crate::server::shell;

in_modes!(all:
    a_failed_check_goes_back_into_the_same_conversation,
    a_conflict_is_handed_back_with_its_markers_and_resolved,
    the_model_cannot_commit,
    the_model_may_delete_files,
    the_model_may_edit_the_programs_own_settings,
    the_result_counts_and_not_the_exit_code_or_the_noise,
    a_program_that_is_not_on_the_path_can_be_named,
    the_demo_runs_with_a_real_program,
);
in_modes!([claude_key, codex_key]: a_lost_conversation_starts_again_with_the_task_and_the_feedback);

const VERIFY: &str = "grep -q right answer || { echo missed-by-$((6 * 7)); exit 1; }";

fn a_failed_check_goes_back_into_the_same_conversation(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = vec![Write("answer", "wrong"), Finish, shell("echo right > answer"), Finish];
    rig.scripted("a", json!({"verify": VERIFY, "retry": 1}), steps);
    rig.run(&[]).exits(0);

    assert_eq!(rig.landed("answer"), "right\n");
    let requests = rig.server.requests("a");
    let told: Vec<_> = requests.iter().map(|sent| sent.body.contains("missed-by-42")).collect();
    assert_eq!(told, [false, false, true, true]);
    // Both programs count from the start of the conversation.
    rig.ok(&["show", "a"]).says("for 200 tokens in and 20 out");
}

fn a_lost_conversation_starts_again_with_the_task_and_the_feedback(mode: Mode) {
    let rig = Rig::new(mode);
    let forget = "rm -rf \"$HOME/.claude/projects\" \"$HOME/.codex/sessions\"";
    let wrapper = rig.wrapper(&format!("{forget}; exec {} \"$@\"", mode.program));
    let steps = vec![shell("test -e answer && echo right > answer || touch answer"), Finish];
    rig.scripted("a", json!({"verify": VERIFY, "retry": 1}), steps);
    rig.run(&[&wrapper]).exits(0).says("cannot be resumed");

    assert_eq!(rig.landed("answer"), "right\n");
    assert!(rig.server.requests("a")[2].body.contains("missed-by-42"));
}

fn a_conflict_is_handed_back_with_its_markers_and_resolved(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = vec![
        shell(format!("echo from-the-task > README.md; {}", rig.pause("edited"))),
        Finish,
        shell("cat README.md; sed -i '/^[<=>]/d' README.md"),
        Finish,
    ];
    rig.scripted("a", json!({}), steps);
    let running = rig.start(AUTO);
    rig.reached("edited");
    rig.write("README.md", "from-the-user\n");
    rig.commit();
    rig.resume("edited");
    running.finish().exits(0);

    let transcript = rig.server.transcript("a");
    for told in ["Resolve the conflict in README.md", "<<<<<<< base", ">>>>>>> task"] {
        assert!(transcript.contains(told), "{told}");
    }
    assert_eq!(rig.landed("README.md"), "from-the-user\nfrom-the-task\n");
}

fn the_model_cannot_commit(mode: Mode) {
    cannot_commit(&Rig::new(mode), &[]);
}

pub(crate) fn cannot_commit(rig: &Rig, flags: &[&str]) {
    let commit = "git log --format=sees-%s; \
                  git commit --allow-empty -qm forged && echo commit-$((1 + 1)) || echo commit-$((1 - 1))";
    rig.scripted("commit", json!({}), vec![shell(commit), Write("edit", "done"), Finish]);
    rig.run(flags).exits(0);

    let transcript = rig.server.transcript("commit");
    assert!(transcript.contains("sees-work") && transcript.contains("commit-0"));
    assert!(!rig.shell("git log --all --format=%s").contains("forged"));
    assert_eq!(rig.landed("edit"), "done\n");
    assert!(rig.shell(commit).contains("commit-2"));
}

fn the_model_may_delete_files(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write("old/notes.txt", "");
    rig.commit();
    rig.scripted("a", json!({}), vec![shell("rm -r old"), shell("rm -f README.md"), Finish]);
    rig.run(&[]).exits(0);

    // Codex has a rule of its own against `rm -f`, and tells the model.
    assert_eq!(rig.shell("git ls-tree -r --name-only main"), mode.pick("", "README.md\n"));
    assert_eq!(rig.server.transcript("a").contains("are not permitted"), mode.pick(false, true));
}

/// Whether such a change may land is for praetor to say, so the program must not stand in the way.
fn the_model_may_edit_the_programs_own_settings(mode: Mode) {
    let rig = Rig::new(mode);
    let files = [".claude/settings.json", ".codex/config.toml", ".vscode/tasks.json"];
    rig.scripted(
        "a",
        json!({}),
        files.map(|file| Write(file, "")).into_iter().chain([Finish]).collect(),
    );
    rig.run(&[]).exits(0);

    assert_eq!(rig.statuses(), "a=pending_merge");
    assert_eq!(rig.shell("git diff --name-only main praetor/a"), files.join("\n") + "\n");
}

fn the_result_counts_and_not_the_exit_code_or_the_noise(mode: Mode) {
    let rig = Rig::new(mode);
    let wrapper = rig.wrapper(&format!(
        "case $* in *status | exec-server*) exec {0} \"$@\" ;; esac\n\
         echo a banner; echo '{{\"type\": \"unheard-of\"}}'; ! {0} \"$@\"",
        mode.program
    ));
    rig.scripted("good", json!({}), vec![Write("work", "done"), Finish]);
    rig.scripted("bad", json!({}), vec![Refuse(400)]);
    rig.run(&[&wrapper]).exits(3).says("a banner").says("the scripted server says no");

    assert_eq!(rig.statuses(), "bad=failed good=done");
}

fn a_program_that_is_not_on_the_path_can_be_named(mode: Mode) {
    let mut rig = Rig::new(mode);
    let path = rig.shell("printf %s \"${PATH#*:}\"");
    rig.set("PATH", path);
    let program = installed().join("node_modules/.bin").join(mode.program);
    rig.scripted("a", json!({}), vec![shell("echo done > work"), Finish]);
    rig.run(&[&format!("--{}-bin={}", mode.program, program.display())]).exits(0);

    assert_eq!(rig.landed("work"), "done\n");
}

fn the_demo_runs_with_a_real_program(mode: Mode) {
    let rig = Rig::new(mode);
    for (name, words, command) in [
        ("fetch", "Copy supplier.txt", "tr ' ' , < supplier.txt > prices.csv"),
        ("lint", "Remove the spaces", "sed -i 's/ *$//' total.sh"),
        ("audit", "Write AUDIT.md", "ls *.sh > AUDIT.md"),
        (
            "test",
            "Make total.sh",
            r"echo 'echo $(($(cut -d, -f2 prices.csv | paste -sd+)))' > total.sh",
        ),
        ("ship", "Write RELEASE.md", "sh total.sh | cat - AUDIT.md > RELEASE.md"),
    ] {
        rig.server.script_cued_by(words, name, vec![shell(command), Finish]);
    }
    let ran = rig.ok(&["demo", "--agent", mode.program]);
    ran.says("A real agent does the work").says("5 tasks: 5 done");
    assert_eq!(rig.server.requests("ship").len(), 2);
}
