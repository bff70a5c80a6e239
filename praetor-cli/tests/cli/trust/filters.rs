//! Files are stored and checked out as git would, and only the user's own filters run.

use serde_json::json;

use super::{DELIVERIES, Delivery};
use crate::fixture::*;

/// Stores `*.up` files in upper case.
fn with_filter(clean: &str, smudge: &str) -> Project {
    let project = Project::new();
    project.write("tools/up.sh", "tr a-z A-Z\n");
    project.write("tools/down.sh", "tr A-Z a-z\n");
    project.write(".gitattributes", "*.up filter=up\n*.sh text\n*.bat text eol=crlf\n");
    project.write("deep/old.up", "old\n");
    project.write("old.bat", "old\r\n");
    project.shell(&format!(
        "git config filter.up.clean '{clean}'; git config filter.up.smudge '{smudge}'
        git config filter.up.required true"
    ));
    project.commit();
    project
}

#[test]
fn filters_and_line_ends_apply_both_ways_even_from_a_script_in_the_repository() {
    for delivery in DELIVERIES {
        let project = with_filter("sh tools/up.sh", "sh ./tools/down.sh");
        let run = r"grep old deep/old.up && grep -q $(printf '\r') old.bat && echo more >> deep/old.up &&
            echo new > 'a new.up' && printf 'new\r\n' > new.bat";
        project.task("t", json!({"run": run, "verify": "grep new 'a new.up'"}));
        project.deliver(delivery);
        for (name, stored, working) in [
            ("deep/old.up", "OLD\nMORE\n", "old\nmore\n"),
            ("a new.up", "NEW\n", "new\n"),
            ("new.bat", "new\n", "new\r\n"),
        ] {
            assert_eq!(project.landed(&format!("'{name}'")), stored);
            assert_eq!(project.read(name), working);
        }
    }
}

#[test]
fn a_filter_never_runs_among_a_tasks_files() {
    // As `python -m name` does, it prefers code in the folder that it runs in.
    let prefers = "for plugin in plugin.*; do if [ -f $plugin ]; then sh $plugin; fi; done";
    let project = with_filter(&format!("{prefers}; sh tools/up.sh"), &format!("{prefers}; cat"));
    let ran = project.outside("ran");
    let plant = format!("echo new > new.up; echo ': > {}' | tee", ran.display());
    let plugins = format!("{plant} plugin.sh plugin.up");
    project.task("plugin", json!({"run": plugins, "verify": "test -f new.up"}));
    project.task("script", json!({"run": format!("{plant} tools/up.sh")}));
    project.praetor(MANUAL).exits(3);
    assert!(!ran.exists());
    project.assert_reasons("failed", [("script", "tools/up.sh")]);
    assert_eq!(project.shell("git show praetor/plugin:new.up"), "NEW\n");
    project.shell("git show praetor/plugin:plugin.sh > plugin.sh; git hash-object deep/old.up");
    assert!(ran.exists());
}

#[test]
fn a_tasks_own_attributes_choose_no_filter() {
    let project = with_filter("tr a-z A-Z", "tr A-Z a-z");
    let run = "echo '* filter=up' > deep/.gitattributes; echo plain > deep/plain
        echo '*.up -filter' > .gitattributes; echo new > new.up";
    project.task("t", json!({"run": run}));
    project.ok(MANUAL);
    assert_eq!(project.shell("git show praetor/t:deep/plain praetor/t:new.up"), "plain\nNEW\n");
}

#[test]
fn a_required_filter_that_fails_stops_the_task_and_commits_nothing() {
    for (side, starts) in [("smudge", 0), ("clean", 1)] {
        for flags in [&["run"], MANUAL, AUTO] {
            let project = with_filter("tr a-z A-Z", "tr A-Z a-z");
            let broken = "echo the filter is broken >&2; false";
            let broken = if starts == 0 {
                broken.into()
            } else {
                format!("test %f != new.up && tr a-z A-Z || {{ {broken}; }}")
            };
            project.shell(&format!("git config filter.up.{side} '{broken}'"));
            let run = format!("{}; echo new > new.up", project.signal("started"));
            project.task("t", json!({"run": run}));
            let before = project.shell("git for-each-ref refs/heads");
            let ran = project.praetor(flags).says("the filter is broken");
            assert_ne!(ran.code, Some(0));
            assert_eq!(project.signal_count("started"), starts);
            assert_eq!(project.shell("git for-each-ref refs/heads"), before);
            assert!(!project.path("new.up").exists());
        }
    }
}

#[test]
fn lfs_files_are_whole_in_a_task_pointers_in_git_and_uploaded_by_a_push() {
    for delivery in DELIVERIES {
        let mut project = Project::new();
        if !project.uses("git-lfs") {
            return;
        }
        project.shell("git lfs install && git lfs track '*.bin' && seq 1000 > old.bin");
        project.commit();
        let run =
            "test -z \"$(git status --short)\" && seq 1000 | cmp - old.bin && seq 2000 > new.bin";
        project.task("t", json!({"run": run, "verify": "seq 2000 | cmp - new.bin"}));
        project.deliver(delivery);
        assert_eq!(project.landed("new.bin"), project.shell("git lfs pointer --file new.bin"));
        project.shell("seq 2000 | cmp - new.bin && git lfs fsck && git diff --exit-code HEAD");

        if delivery == Delivery::Auto {
            project
                .shell("git init -qb main --bare ../far; git remote add origin file://$PWD/../far");
            project.ok(&[AUTO, &["--push"]].concat());
            project.shell("git clone -q file://$PWD/../far ../copy && cmp new.bin ../copy/new.bin");
        }
    }
}
