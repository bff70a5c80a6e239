//! Reading results in a terminal: `diff`, `show`, `reject` and `review`.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;

use crate::fixture::*;

const SESSIONS: &[(&str, &str)] = &[("max-parallel", "2")];
const STACKING: &[(&str, &str)] = &[("max-parallel", "2"), ("stack", "true")];
const STACK: &[&str] = &["run", "--max-parallel", "4", "--stack"];

/// The lines that a diff adds and removes.
#[track_caller]
fn changed(project: &Project, args: &[&str]) -> String {
    let diff = project.ok(&[&["diff"], args].concat()).stdout;
    let is_change =
        |it: &&str| it.starts_with(['+', '-']) && !it.starts_with("+++") && !it.starts_with("---");
    diff.lines().filter(is_change).collect::<Vec<_>>().join(" ")
}

/// What a command prints on a terminal, and then its exit code. Each answer is typed once a further
/// question has appeared.
#[track_caller]
fn on_terminal(project: &Project, command: &str, answers: &[&str]) -> String {
    let mut script = project.command("script");
    script.args(["-qec", &format!("{PRAETOR} {command}"), "/dev/null"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (mut said, mut byte, mut answers) = (Vec::new(), [0], answers.iter());
    while screen.read(&mut byte).unwrap() == 1 {
        said.extend(byte);
        if ["q quit? ", "y/n ", "with Ctrl-D."].iter().any(|it| said.ends_with(it.as_bytes())) {
            keys.write_all(answers.next().unwrap_or(&"q\n").as_bytes()).unwrap();
        }
    }
    let said = String::from_utf8_lossy(&said);
    assert!(answers.next().is_none(), "{said}");
    format!("{said}exit {}", child.wait().unwrap().code().unwrap())
}

#[tokio::test]
async fn attempts_are_compared_without_what_the_base_gained_and_survive_gc() {
    let Some(_) = has_program("script") else { return };
    let mut project = Project::new();
    project.set("PAGER", "sed s/^/paged:/");
    project.set("TERM", "xterm");
    project.write("colour", "grey\n");
    project.write("dos", "one\r\n");
    project.commit();
    project.task("a", json!({}));
    let agent = Scripted::new(|asked| match asked.turn {
        1 => r"seq 240 > list; echo red > colour; printf 'two\r\n' >> dos; echo Painted.",
        2 => "echo 241 >> list; echo Painted and counted.",
        _ => "echo purple > colour",
    });
    project.run_with(&agent, SESSIONS).await;
    project.ok(&["diff", "a", "--since-review"]).says("this is all of it").says("+240");
    project.praetor(&["reject", "a"]).exits(2).says("says nothing");
    project.praetor(&["reject", "a", "-c", "list:One more."]).exits(2).says("write it like");
    project.praetor(&["reject", "a", "-c", "lost:1:Why?"]).exits(1).says("there is no file lost");
    project.praetor(&["reject", "a@0000000", "-m", "No."]).exits(1).says("nothing was rejected");
    project.ok(&["reject", "a", "-c", "list:240: One more.", "-c", "colour:-1:It was: fine."]);
    project.run_with(&agent, SESSIONS).await;
    let prompt = &agent.turns("a")[1].prompt;
    assert!(prompt.contains("list:240\n> 240\nOne more."), "{prompt}");
    assert!(prompt.contains("colour:1 (before the change)\n> grey\nIt was: fine."), "{prompt}");
    assert_eq!(changed(&project, &["a", "--since-review"]), "+241");
    project.ok(&["diff", "a", "--since-review"]).says("One more.").omits("paged:").omits("\x1b");
    let shown = project.ok(&["show", "a"]).says("Painted and counted.").says("A list    +241 -0");
    shown.says("3 files changed, +243 -1").says("One more.");

    let paged = on_terminal(&project, "diff a", &[]);
    assert!(paged.contains("paged:\x1b[32m+two\x1b[0m") && !paged.contains(r"\x0d"), "{paged}");
    project.write("colour", "blue\n");
    project.write("other", "theirs\n");
    project.commit();
    let runtime = project.runtime_of(&[("scripted", &agent)], SESSIONS);
    runtime.merge(&praetor_core::Source::queue(), praetor_core::Merge::all()).await.unwrap();
    project.ok(&["gc", "--unmerged"]);
    project.shell("git reflog expire --expire=now --all; git gc -q --prune=now");
    let since = project.ok(&["diff", "a", "--since-review"]).says("since attempt 2 was read");
    since.says("conflicts with that base in colour").says("+purple").omits("theirs").omits("list");
    assert!(changed(&project, &["a", "--since-attempt", "1"]).ends_with("+purple +241"));
    assert_eq!(changed(&project, &["a", "--since-attempt", "2", "--attempt", "1"]), "-241");
    project.ok(&["diff", "a", "--attempt", "1", "--stat"]).says("+242 -1").omits("praetor merge");
    project.praetor(&["diff", "a", "--attempt", "9"]).exits(1).says("these have: 1, 2, 3");
}

#[test]
fn a_done_task_shows_what_landed_however_it_was_merged() {
    let project = Project::new();
    let ways = [
        (
            "queue",
            "cd .praetor/worktrees/queue; git merge main; echo mended > queue; git commit -qam Mend",
        ),
        ("hand", "git merge praetor/hand; echo mended > hand; git commit -qam Mend"),
        (
            "forward",
            "(cd .praetor/worktrees/forward; git merge main; echo mended > forward; git commit -qam Mend); git merge --ff-only praetor/forward",
        ),
    ];
    for (id, _) in ways {
        project.task(id, json!({"run": format!("echo task > {id}")}));
    }
    project.ok(MANUAL);
    project.shell("for name in queue hand forward other; do echo theirs > $name; done");
    project.commit();
    for (id, mend) in ways {
        project.ok(&["open", id]);
        project.shell(mend);
        project.ok(&["merge", id]);
    }
    for (id, _) in ways {
        assert_eq!(changed(&project, &[id]), "-theirs +mended", "{id}");
    }
}

#[test]
fn several_tasks_are_one_diff_without_what_others_did_between_them() {
    let project = Project::new();
    project.shell("seq 30 > list");
    project.commit();
    let edit = |from, to| format!("sed -i.old s/^{from}$/{to}/ list; rm list.old");
    project.task("first", json!({"run": edit("1", "one"), "labels": ["x"]}));
    project.ok(AUTO);
    project.shell(&edit("15", "theirs"));
    project.commit();
    project.task(
        "child",
        json!({"run": edit("draft", "thirty"), "labels": ["x"], "depends_on": ["parent"]}),
    );
    project.task("parent", json!({"run": edit("30", "draft"), "labels": ["x"]}));
    project.task("rival", json!({"run": edit("30", "rival")}));
    project.task("broken", json!({"run": "echo no > list; false", "labels": ["x"]}));
    project.praetor(STACK).exits(3);
    assert_eq!(changed(&project, &["--label", "x"]), "-1 +one -30 +thirty");
    project.ok(&["diff", "--label", "x"]).says("no result: broken (failed)").says("merge parent@");
    for args in [["child", "parent"], ["child", "--stack"], ["parent", "--stack"]] {
        assert_eq!(changed(&project, &args), "-30 +thirty");
    }
    project
        .ok(&["diff", "parent", "rival"])
        .says("shown apart: list")
        .says("+draft")
        .says("+rival");
    project.praetor(&["diff", "parent", "rival", "--attempt", "1"]).exits(2).says("one task");
    project.task("undo", json!({"run": edit("rival", "30"), "depends_on": ["rival"]}));
    project.praetor(STACK);
    project.ok(&["diff", "rival", "undo"]).says("puts them back, so they are not shown: list.");
}

#[test]
fn review_goes_through_parents_first_and_merges_only_what_was_shown() {
    let Some(_) = has_program("script") else { return };
    let mut project = Project::new();
    project.set("PAGER", "cat");
    project.settings("programs.mine.command = ['sh', '-c', 'cat > asked; echo Done it.']");
    project.task("top", json!({"run": "echo top > top", "verify": "test -s top", "labels": ["x"]}));
    project.task("held", json!({"run": "echo > .envrc", "depends_on": ["top"], "labels": ["x"]}));
    project.task("agent", json!({"agent": "mine", "depends_on": ["held"], "labels": ["x"]}));
    project.task("child", json!({"run": "echo > child", "depends_on": ["agent"], "labels": ["x"]}));
    project.task("twice", json!({"run": "echo line >> README.md", "labels": ["y"]}));
    project.ok(STACK);
    project.praetor(&["review"]).exits(2).says("needs a terminal").says("praetor diff ID");

    let said = on_terminal(&project, "review --label x", &["s\n", "m\n", "q\n"]);
    assert!(
        said.contains("held cannot be merged before top") && project.merges().is_empty(),
        "{said}"
    );
    // Two keys come before their questions, and the pasted text has paragraphs.
    let pasted = "Shorter.\n\nasked:1: Not this.\n\nAnd plainer.\n.\n";
    let said =
        on_terminal(&project, "review --label x", &["m\ns\n", "m\n", "h\nm\n", "r\n", pasted]);
    for text in [
        "[1 of 4] top",
        "test -s top",
        "+top",
        "Done it.",
        "starts again too: child",
        "Skipping child",
    ] {
        assert!(said.contains(text), "{text}: {said}");
    }
    assert_eq!(project.merges(), "top held");
    let feedback = project.ok(&["show", "agent", "--feedback"]).says("Shorter.");
    feedback.says(r#""text":"Not this.""#).says("And plainer.");

    let said = on_terminal(&project, "review --label y", &["r\n", "y\n"]);
    assert!(said.contains("starts its command afresh"), "{said}");
    project.ok(&["run", "twice", "--max-parallel", "2"]);
    assert_eq!(changed(&project, &["twice"]), "+line");

    // The branch gains a commit while its diff is in the pager.
    project.ok(&["open", "twice"]);
    project.set("PAGER", "cat; git -C .praetor/worktrees/twice commit -q --allow-empty -m More");
    let said = on_terminal(&project, "review --label y", &["m\n"]);
    assert!(said.contains("has changed since you read it") && said.ends_with("exit 1"), "{said}");
    assert_eq!(project.merges(), "top held");

    project.ok(&["run", "agent", "--max-parallel", "2"]);
    project.ok(&["open", "agent"]);
    project.set("PAGER", "cat; git -C .praetor/worktrees/agent commit -q --allow-empty -m More");
    let said = on_terminal(&project, "review --label x", &["r\n", "It's long.\n.\n"]);
    let kept = r"praetor reject agent --message='It'\''s long.'";
    assert!(said.contains(kept) && said.ends_with("exit 1"), "{said}");
}

#[tokio::test]
async fn only_a_whole_result_that_was_shown_counts_as_read() {
    let Some(_) = has_program("script") else { return };
    let mut project = Project::new();
    project.task("parent", json!({"run": "echo first > parent", "labels": ["x"]}));
    project.task("child", json!({"depends_on": ["parent"], "retry": 1, "verify": "test -e ok"}));
    let agent = Scripted::new(|asked| match asked.turn {
        1 => "echo unseen > big",
        _ => "echo > ok",
    });
    project.run_with(&agent, STACKING).await;
    let readings = |project: &Project| {
        let history = project.runtime(&[]).history(&praetor_core::Source::queue(), "child");
        let events = history.unwrap().events;
        events.iter().filter(|it| matches!(it.kind, praetor_core::EventKind::Read { .. })).count()
    };
    project.set("PAGER", "cat");
    assert!(on_terminal(&project, "diff child --since-attempt 1", &[]).contains("b/ok"));
    assert!(on_terminal(&project, "diff child --stack", &[]).contains("+unseen"));
    project.set("PAGER", "exit 130");
    assert!(!on_terminal(&project, "diff child", &[]).contains("+unseen"));
    let said = on_terminal(&project, "review --label x", &["m\n", "q\n"]);
    assert!(!said.contains("m merge") && project.merges().is_empty(), "{said}");
    assert_eq!(readings(&project), 0);

    project.set("PAGER", "cat --no-such-option");
    let said = on_terminal(&project, "diff child", &[]);
    assert!(said.contains("the pager `cat") && said.contains("+unseen"), "{said}");
    assert_eq!(readings(&project), 1);
}

#[tokio::test]
async fn a_persons_words_outlast_the_restart_of_a_stacked_task() {
    let project = Project::new();
    project.task("parent", json!({"run": "echo $$ > parent"}));
    project.task("child", json!({"depends_on": ["parent"]}));
    let agent = Scripted::new(|_| "echo line >> child");
    let heard_after = async |commands: &[&[&str]]| {
        for command in commands {
            project.ok(command);
        }
        let before = agent.turns("child").len();
        project.run_with(&agent, STACKING).await;
        assert_eq!(changed(&project, &["child"]), "+line");
        agent.turns("child")[before..].iter().map(|it| it.prompt.clone()).collect::<String>()
    };
    heard_after(&[]).await;
    let heard = heard_after(&[
        &["reject", "child", "-m", "Too plain.", "-c", "child:1: Rhyme."],
        &["tell", "child", "In French."],
        &["reject", "parent"],
    ])
    .await;
    for words in ["Too plain.", "child:1\n> line\nRhyme.", "In French."] {
        assert_eq!(heard.matches(words).count(), 1, "{words}: {heard}");
    }

    // The work that answered a rejection is lost with the parent's, so the rejection counts again.
    project.ok(&["reject", "child", "-m", "Too short."]);
    project.run_with(&agent, STACKING).await;
    let heard = heard_after(&[&["reset", "parent"]]).await;
    assert!(heard.contains("Too plain.") && heard.contains("Too short."), "{heard}");
    let heard = heard_after(&[&["reset", "child"]]).await;
    assert!(!heard.is_empty() && !heard.contains("Too "), "{heard}");
}

#[test]
fn a_raw_diff_makes_exactly_the_result() {
    let project = Project::new();
    project.shell(
        r"printf 'caf\351\nold\n' > latin; for name in edited moved gone tool; do printf '%s\0' $name > $name; done",
    );
    project.commit();
    let binary = r"printf 'a\0b' > 'new one'; printf '\377' >> edited; mv moved there; rm gone; chmod +x tool";
    project.task("binary", json!({"run": binary}));
    let text = r"printf 'caf\351\nna\357ve\r\nend' > latin; : > empty";
    project.task("text", json!({"run": text}));
    project.ok(MANUAL);
    let tree_after = |command: &str| {
        project.shell(&format!("{command} && git write-tree && git read-tree --reset HEAD"))
    };
    let applied = |ids| tree_after(&format!("{PRAETOR} diff {ids} --raw | git apply --cached"));
    for id in ["binary", "text"] {
        assert_eq!(applied(id), tree_after(&format!("git read-tree praetor/{id}")), "{id}");
    }
    let both = "git read-tree $(git merge-tree --write-tree praetor/binary praetor/text)";
    assert_eq!(applied("binary text"), tree_after(both));
}
