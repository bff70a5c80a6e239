//! The way in for a new user: the guide, and the help.

use std::path::Path;

use crate::fixture::*;

#[test]
fn the_guides_commands_run_as_written_and_land_its_three_tasks() {
    let Some(make) = has_program("make") else { return };
    let mut project = Project::empty();
    project.write("Makefile", "test:\n\ttest ! -e broken\n");
    project.shell("git init -q -b main; git add Makefile; git commit -qm start");
    let agent = "grep -o 'Give an example' >> ${PRAETOR_TASK%%-*}; echo Done";
    project.settings(&format!("agent = 'mine'\nprograms.mine.command = ['sh', '-c', {agent:?}]"));
    let (path, own) = (project.shell("printf %s \"$PATH\""), Path::new(PRAETOR).parent().unwrap());
    project.set("PATH", format!("{}:{path}:{}", own.display(), make.display()));

    let blocks = include_str!("../../../docs/guide.md").split("```sh\n").skip(1);
    let script: String = blocks.map(|block| block.split("```").next().unwrap()).collect();
    project.shell(&format!("set -ex\n{script}"));
    assert_eq!(project.statuses().matches("=done").count(), 3);
    assert_eq!(project.landed("document"), "Give an example\n");
    assert_eq!(project.shell("git log --merges --format=%B | grep -c 'Checks: tests'"), "2\n");
    assert_eq!(project.shell("git log --merges --format=%B | grep -c Checked-With"), "1\n");
}

#[test]
fn the_short_help_has_the_everyday_flags_and_the_long_one_has_all() {
    let project = Project::empty();
    project.ok(&["--help"]).says("Review and land:\n").says("  merge ");
    let short = project.ok(&["run", "-h"]).says("--max-parallel").omits("--stall-window");
    assert!(short.stdout.matches("\n      --").count() <= 16, "{}", short.stdout);
    project.ok(&["run", "--help"]).says("--stall-window");
}
