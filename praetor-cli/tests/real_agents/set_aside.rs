//! Unmerged changes to the files that a program loads by itself.

use serde_json::json;

use crate::fixture::MANUAL;
use crate::rig::{Mode, Rig};
use crate::server::Step::Finish;
use crate::server::{Step, shell};

in_modes!([codex_key]:
    whatever_an_agent_does_to_a_file_or_its_copy_nothing_returns_and_nothing_is_lost,
    an_agent_is_asked_at_no_cost_where_its_meaning_is_in_doubt,
    git_does_to_an_earlier_edit_what_it_does_to_any_other,
    a_rejected_change_is_undone_to_where_the_task_started,
);

const FOLDER: &str = ".agents/skills/k";

fn within(script: &str) -> Step {
    shell(format!("cd {FOLDER}; {script}"))
}

fn with_files(mode: Mode, script: &str) -> Rig {
    let rig = Rig::new(mode);
    rig.shell(&format!("mkdir -p {FOLDER}; cd {FOLDER}; {script}"));
    rig.commit();
    rig
}

fn whatever_an_agent_does_to_a_file_or_its_copy_nothing_returns_and_nothing_is_lost(mode: Mode) {
    const ADD: &str = "echo first >> $f";
    // A file that holds 1 to 5, what two attempts do to it and to its copy `$c`, and the outcome.
    let cases = [
        ("left.md", ADD, ":", "1 2 3 4 5 first"),
        ("checkout.md", ADD, "git checkout HEAD -- $f", ""),
        ("wrapped.md", ADD, "fold -s -w 30 $f > x; mv x $f", "1 2 3 4 5 first"),
        ("wrapped.sh", ADD, "sed -i 's/ are / are\\n# /; s/1/one/' $f", "one 2 3 4 5 first"),
        ("joined.md", ADD, "sed -i '/^5/{N;s/\\n/ /}' $f", "1 2 3 4 5 first"),
        ("spaced.md", ADD, "sed -i 's/^<!/\\n&/' $f", "1 2 3 4 5 first"),
        ("restore.py", ADD, "git restore --source=HEAD --staged --worktree $f", ""),
        ("shown", ADD, "git show main:./$f > $f; rm $c", ""),
        ("rewritten.toml", ADD, "seq 5 > $f", ""),
        ("copy-old.md", ADD, "cp $f $c", ""),
        ("copy-edited.md", ADD, "echo second >> $c", "1 2 3 4 5 first second"),
        ("edited.md", ADD, "sed -i s/1/one/ $f", "one 2 3 4 5 first"),
        ("both.md", ADD, "sed -i s/1/one/ $f; sed -i s/first/x/ $c", "one 2 3 4 5 x"),
        ("instead.md", ADD, "rm $c; echo second >> $f", "1 2 3 4 5 second"),
        ("moved-over.md", ADD, "mv $c $f; sed -i s/first/x/ $f", "1 2 3 4 5 x"),
        ("copied-over.md", ADD, "cp $c $f; sed -i s/1/one/ $f", "one 2 3 4 5 first"),
        ("deleted.md", ADD, "rm $f", "absent"),
        ("renamed.md", ADD, "mv $f tmp.md", "absent"),
        ("sub/x.md", ADD, "mv sub bus", "absent"),
        ("gone.md", "rm $f", ":", "absent"),
        ("back.md", "rm $f", "git checkout HEAD -- $f", ""),
        ("revived.md", "rm $f", "echo second >> $c", "1 2 3 4 5 second"),
    ];
    let names = cases.map(|(name, ..)| name).join(" ");
    let more = "printf x > unended.md; printf 'x\\0' > binary; ln -s left.md link.md";
    let rig = with_files(mode, &format!("mkdir sub; seq 5 | tee {names}; {more}"));
    let first = cases.map(|(name, act, ..)| format!("f={name}; {act}\n")).concat();
    let second =
        cases.map(|(name, _, act, _)| format!("f={name}; c=$(echo $f.*); {act}\n")).concat();
    let steps = vec![
        within(
            &(first + "rm link.md; echo first | tee -a link.md unended.md binary new.md unwanted"),
        ),
        Finish,
        within(
            &(second
                + "git checkout HEAD link.md unended.md binary; rm unwanted; touch ../../../work"),
        ),
        Finish,
    ];
    rig.scripted(
        "a",
        json!({"verify": "test -e work", "retry": 1, "may_change": ".agents/"}),
        steps,
    );
    rig.run(&[]).exits(0).says("has undone its change to");

    let moved = [("tmp.md", "1 2 3 4 5 first"), ("bus/x.md", "1 2 3 4 5 first")];
    let added = [("new.md", "first"), ("unwanted", "absent")];
    for (name, outcome) in cases.map(|it| (it.0, it.3)).into_iter().chain(moved).chain(added) {
        let found = rig.shell(&format!("cd {FOLDER}; (cat {name} 2>/dev/null || echo absent)"));
        let outcome = if outcome.is_empty() { "1 2 3 4 5" } else { outcome };
        assert_eq!(found, outcome.replace(' ', "\n") + "\n", "{name}");
    }
    let rest = "readlink link.md; cat unended.md binary; find . -name '*praetor*'";
    assert_eq!(rig.shell(&format!("cd {FOLDER}; {rest}")), "left.md\nxx\0");
}

fn an_agent_is_asked_at_no_cost_where_its_meaning_is_in_doubt(mode: Mode) {
    let rig = with_files(mode, "seq 9 | tee both.md redone.md trimmed.txt cleaned.md dropped.md");
    let steps = vec![
        within("echo first | tee -a *"),
        Finish,
        within(
            "echo second >> both.md; git checkout HEAD redone.md; sed -i s/1/one/ redone.md
            sed -i '/^[[:space:]]*$/d' trimmed.txt; rm cleaned.md.* dropped.md.*",
        ),
        Finish,
        // Markers that stay are refused.
        within(
            "sed -i '/^[<=>|]/d' both.md.* trimmed.txt.* cleaned.md.*; rm dropped.md.*; touch ../../../work",
        ),
        Finish,
        within("sed -i '/^[<=>|]/d; /^1/d; /first/d' redone.md.*"),
        Finish,
    ];
    rig.scripted(
        "a",
        json!({"verify": "test -e work", "retry": 2, "may_change": ".agents/"}),
        steps,
    );
    rig.run(&[]).exits(0).says("so it gets another turn").says("refused: your edit of");

    assert!(
        rig.server.transcript("a").contains("redone.md.praetor-unmerged now has both versions")
    );
    let each = "for f in *; do echo $f $(grep -v '^[2-8]' $f); done";
    assert_eq!(
        rig.shell(&format!("cd {FOLDER}; {each}")),
        "both.md 1 9 second first\ncleaned.md 1 9 first\ndropped.md 1 9\nredone.md one 9\n\
         trimmed.txt 1 9 first\n"
    );
}

fn git_does_to_an_earlier_edit_what_it_does_to_any_other(mode: Mode) {
    // Each folder has a twin that is not set aside.
    let cases = [
        ("reset", "git reset -q --hard", "old old"),
        ("checkout", "git checkout -- .; git clean -qfd", "first new"),
        ("stash", "git stash; git stash pop; git restore .", "first new"),
    ];
    let rig = with_files(mode, "echo old | tee edited.md deleted.md; cp -r . ../../../plain");
    for (id, act, _) in cases {
        let edit = "echo first > edited.md; echo new > new.md; rm deleted.md";
        let steps = vec![
            shell(format!("for it in plain {FOLDER}; do (cd $it; {edit}); done")),
            Finish,
            shell(format!("{act}; touch work")),
            Finish,
        ];
        rig.scripted(id, json!({"verify": "test -e work", "retry": 1}), steps);
    }
    rig.ok(MANUAL);
    for (id, _, outcome) in cases {
        for folder in ["plain", FOLDER] {
            let texts = format!("git grep -h . praetor/{id} -- {folder} | xargs");
            assert_eq!(rig.shell(&texts).trim(), outcome, "{id}: {folder}");
        }
    }
}

fn a_rejected_change_is_undone_to_where_the_task_started(mode: Mode) {
    let rig = with_files(mode, "echo base | tee one.md two.md");
    let add = format!("cd {FOLDER}; echo parent | tee -a one.md two.md");
    rig.task("parent", json!({"run": add, "may_change": ".agents/"}));
    let steps = vec![
        within("echo unwanted | tee -a one.md.* two.md.*"),
        Finish,
        within("git checkout HEAD one.md two.md; rm two.md.*; touch ../../../work"),
        Finish,
    ];
    rig.scripted("a", json!({"depends_on": "parent"}), steps);
    let show = || {
        rig.shell(&format!("git show praetor/a:{FOLDER}/one.md praetor/a:{FOLDER}/two.md | xargs"))
    };
    rig.ok(&[MANUAL, &["--stack"]].concat());
    assert_eq!(show(), "base parent unwanted base parent unwanted\n");
    rig.ok(&["reject", "a", "-m", "Undo that."]);
    rig.ok(&[MANUAL, &["--stack"]].concat());
    assert_eq!(show(), "base parent base parent\n");
}
