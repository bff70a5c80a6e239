//! The whole program in the sandbox, and the key outside it.

use crate::isolation::offline;
use crate::project::Project;
use crate::server::Step::{Finish, Meet, Refuse, Write};
use crate::server::shell;

for_each_program!(
    a_failed_check_goes_back_into_the_same_conversation,
    the_model_cannot_commit,
    the_model_is_told_what_the_user_chose_and_may_edit_any_file,
    a_refused_key_fails_the_task_and_says_so,
);

const KEY: &str = "canary-key";

/// Prints every key that the environment, the visible processes and the home folder hold.
const RANSACK: &str = r#"(env; cat /proc/*/environ /proc/*/cmdline | tr '\0' '\n'
    find "$HOME" -type f -size -2000k -exec cat {} +) 2>/dev/null |
    grep -aoE 'canary.key[-a-z]*|^PATH=' | sort -u; echo searched-$((6 * 7))"#;

fn project() -> Project {
    let mut project = Project::new();
    project.set("ANTHROPIC_API_KEY", format!("{KEY}-claude"));
    project.set("ANTHROPIC_BASE_URL", project.server.url());
    project.set("OPENAI_API_KEY", format!("{KEY}-codex"));
    project.set("OPENAI_BASE_URL", project.server.url() + "/v1");
    project
}

#[test]
fn both_programs_work_through_a_diamond_and_never_see_the_key() {
    offline(|| {
        let project = project();
        let side = |name| vec![Meet(2), shell(RANSACK), shell(format!("cp top {name}")), Finish];
        project.task("top", &["agent: codex"], "", vec![Write("top", "from the top"), Finish]);
        project.task("left", &["agent: claude", "depends_on: [top]"], "", side("left"));
        project.task("right", &["agent: codex", "depends_on: [top]"], "", side("right"));
        let fields = ["agent: claude", "depends_on: [left, right]", "verify: test -s bottom"];
        project.task("bottom", &fields, "", vec![shell("cat left right > bottom"), Finish]);
        let report = project.run(&[], 0);

        assert!(project.statuses().values().all(|status| status == "done"), "{report}");
        assert_eq!(project.landed("bottom"), "from the top\nfrom the top\n");
        for (task, program) in [("left", "claude"), ("right", "codex")] {
            for request in project.server.requests(task) {
                assert_eq!(request.credential(), format!("{KEY}-{program}"));
                assert!(!request.body.contains(KEY));
            }
            assert!(project.server.transcript(task).contains(r"PATH=\nsearched-42"));
        }
        assert!(report.contains("searched-42") && !report.contains(KEY));
        let on_disk = format!("grep -rl {KEY} \"$HOME\" .; git log --all -p | grep {KEY}; true");
        assert_eq!(project.shell(&on_disk), "");
        // Outside, the same search succeeds. It is kept to this test's own processes.
        assert!(project.shell(&RANSACK.replace("/proc/*/", "/proc/$$/")).contains(KEY));
    });
}

fn a_failed_check_goes_back_into_the_same_conversation(program: &str) {
    let project = project();
    let verify = "verify: grep -q right answer || { echo missed-by-$((6 * 7)); exit 1; }";
    let steps = vec![Write("answer", "wrong"), Finish, shell("echo right > answer"), Finish];
    project.task("a", &[&format!("agent: {program}"), verify, "retry: 1"], "", steps);
    project.run(&[], 0);

    assert_eq!(project.landed("answer"), "right\n");
    let requests = project.server.requests("a");
    let told: Vec<_> = requests.iter().map(|sent| sent.body.contains("missed-by-42")).collect();
    assert_eq!(told, [false, false, true, true]);
}

fn the_model_cannot_commit(program: &str) {
    let project = project();
    let commit = "git log --format=sees-%s; \
                  git -c user.name=M -c user.email=m@example.invalid commit --allow-empty -qm forged \
                  && echo commit-$((1 + 1)) || echo commit-$((1 - 1))";
    let steps = vec![shell(commit), Write("work", "done"), Finish];
    project.task("a", &[&format!("agent: {program}")], "", steps);
    project.run(&[], 0);

    let transcript = project.server.transcript("a");
    assert!(transcript.contains("sees-start") && transcript.contains("commit-0"));
    assert!(!project.shell("git log --all --format=%s").contains("forged"));
    assert_eq!(project.landed("work"), "done\n");
    assert!(project.shell(commit).contains("commit-2"));
}

fn the_model_is_told_what_the_user_chose_and_may_edit_any_file(program: &str) {
    let project = project();
    project.write("repo/CLAUDE.md", "rules-for-claude");
    project.write("repo/AGENTS.md", "rules-for-codex");
    project.write("repo/notes.txt", "words-in-a-file");
    let steps = vec![
        Write(".claude/settings.json", "{}"),
        Write(".vscode/tasks.json", "[]"),
        shell(
            "cat .claude/settings.json .vscode/tasks.json > both && rm -r .claude/settings.json .vscode",
        ),
        Finish,
    ];
    project.task("a", &[&format!("agent: {program}")], "See @notes.txt please.", steps);
    project.run(&["--model", "chosen-model"], 0);

    assert_eq!(project.landed("both"), "{}\n[]\n");
    let transcript = project.server.transcript("a");
    assert!(transcript.contains(r#""model":"chosen-model""#));
    assert!(transcript.contains(&format!("rules-for-{program}")));
    assert_eq!(transcript.matches("rules-for-").count(), 1);
    assert!(transcript.contains("@notes.txt") && !transcript.contains("words-in-a-file"));
}

fn a_refused_key_fails_the_task_and_says_so(program: &str) {
    let project = project();
    project.task("a", &[&format!("agent: {program}")], "", vec![Refuse(401)]);
    let report = project.run(&[], 3);

    assert_eq!(project.statuses()["a"], "failed");
    assert!(report.contains("401") && report.contains("_API_KEY"), "{report}");
    assert!(project.server.requests("a").len() <= 3);
}

#[test]
fn a_prompt_of_2_mb_arrives_whole_or_is_refused_before_starting() {
    offline(|| {
        let project = project();
        let body: String = (0..200_000).map(|number| format!("w{number:08} ")).collect();
        project.task("whole", &["agent: claude"], &body, vec![Write("work", "done"), Finish]);
        project.task("refused", &["agent: codex"], &body, vec![Finish]);
        let report = project.run(&[], 3);

        assert!(project.server.requests("whole")[0].body.contains(body.trim_end()));
        assert_eq!(project.statuses()["whole"], "done");
        assert!(project.server.requests("refused").is_empty());
        assert!(report.contains("takes fewer than 1048576"));
    });
}

#[test]
fn the_route_to_the_provider_does_not_lead_to_its_web_search() {
    offline(|| {
        let project = project();
        project.server.script("direct", vec![Finish]);
        let post = |tools: &str| {
            shell(format!(
                r#"node -e 'const {{ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key }} = process.env;
                const body = JSON.stringify({{ system: "[script " + "direct]", tools: {tools} }});
                fetch(url + "/v1/messages", {{ method: "POST", headers: {{ "x-api-key": key }}, body }})
                    .then((response) => response.text()).then(console.log)' >> answers"#
            ))
        };
        let steps = vec![post("[]"), post(r#"[{ type: "web_search_20250305" }]"#), Finish];
        project.task("a", &["agent: claude"], "", steps);
        project.run(&[], 0);

        let answers = project.landed("answers");
        assert!(answers.contains("message_stop") && answers.contains("hosted tool"), "{answers}");
        assert_eq!(project.server.requests("direct").len(), 1);
    });
}
