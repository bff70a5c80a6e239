//! Choosing a level, a host that lacks one, `sandbox check`, `sandbox run` and the caps.

use std::fs::File;

use praetor_core::sandbox::Level;
use serde_json::json;

use crate::fixture::*;

#[test]
fn without_user_namespaces_a_run_stops_with_the_ways_forward_and_the_demo_goes_on() {
    let project = Project::at_level(Level::Full);
    let source = include_str!("../../../../praetor-sandbox/tests/sandbox/pretend.c");
    project.write("../pretend.c", source);
    project.shell("cc -o ../pretend ../pretend.c");
    let lesser = |args: &[&str]| {
        let mut command = project.command(project.outside("pretend"));
        Ran::of(command.args(["no-userns", "0", PRAETOR]).args(args))
    };
    if lesser(&["--version"]).code != Some(0) {
        skip("this host cannot imitate one without user namespaces");
        return;
    }
    project.task("t", json!({"run": project.signal("started")}));
    for command in [&["run"], AUTO, &["sandbox", "check"], &["sandbox", "run", "true"]] {
        let ran = lesser(command).exits(1).says("`full` is not available on this host");
        let ran = ran.says(&format!("profile praetor \"{PRAETOR}\"")).says("userns,");
        ran.says("--sandbox landlock").says("--sandbox off");
    }
    assert_eq!((project.signal_count("started"), project.statuses()), (0, "t=pending".into()));
    if has_level(Level::Landlock) {
        lesser(&["demo"]).exits(0).says("at a weaker level").says("level landlock").says("5 done");
        lesser(&["run", "--sandbox", "landlock"]).exits(0).says("the sandbox level is landlock");
        assert_eq!(project.statuses(), "t=done");
    }
}

#[test]
fn a_weaker_level_names_its_gaps_whenever_it_is_used() {
    for level in super::every_level() {
        let project = Project::at_level(level);
        project.task("t", json!({"run": "true"}));
        for command in [&["run"][..], &["sandbox", "check"]] {
            let ran = project.ok(command).omits("BREACH");
            if level != Level::Full {
                level.gaps().iter().fold(ran, |ran, gap| ran.says(gap));
            }
        }
    }
}

#[test]
fn sandbox_check_reports_each_act_and_needs_no_project() {
    for level in super::every_level() {
        let project = Project::empty();
        let ran = project.ok(&["sandbox", "check", "--sandbox", &level.to_string()]);
        let word = |denied| if denied { "denied  " } else { "open    " };
        let ran = ran.says(&format!("{}read a hidden file", word(level != Level::Off)));
        ran.says(&format!("{}change the mode of a hidden file", word(level == Level::Full)));
        assert_eq!(project.shell("ls -A"), "");
    }
}

#[test]
fn sandbox_run_passes_streams_and_status_on_and_keeps_no_change() {
    for level in super::every_level() {
        let project = Project::at_level(level);
        project.write("README.md", "uncommitted\n");
        let script = "cat - README.md; rm README.md; echo err >&2; sleep 600 & exit 7";
        let mut command = project.praetor_command(&["sandbox", "run", "--", "sh", "-c", script]);
        let ran = Ran::of(command.stdin(File::open(project.path("README.md")).unwrap())).exits(7);
        assert_eq!((&*ran.stdout, &*ran.stderr), ("uncommitted\nuncommitted\n", "err\n"));
        assert_eq!(project.inside("cat README.md").stdout, "uncommitted\n");
        project.inside("kill -9 $$").exits(137);
        project.praetor(&["sandbox", "run", "absent"]).exits(1).says("cannot start `absent`");
    }
}

#[test]
fn the_caps_hold_wherever_sandbox_check_says_so() {
    for level in confining_levels() {
        let project = Project::of_ordinary_user();
        project.confine(level, "");
        let report = project.ok(&["sandbox", "check"]).says("max-memory-mib holds").stdout;
        let mut excesses =
            vec![("max-memory-mib = 32", "dd if=/dev/zero of=/dev/null bs=64M count=1")];
        if report.contains("max-processes holds") {
            excesses.push(("max-processes = 10", "for n in $(seq 30); do sleep 600 & done"));
        }
        excesses.iter().for_each(|(_, script)| drop(project.inside(script).exits(0)));
        for (cap, script) in excesses {
            project.confine(level, cap);
            assert_ne!(project.inside(script).code, Some(0), "{cap}");
        }
    }
}
