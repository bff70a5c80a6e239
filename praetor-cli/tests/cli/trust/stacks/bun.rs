//! Bun, which before version 1.4 lists every folder above the one that it starts in.

use super::*;

#[test]
fn bun_runs_scripts_at_every_level_and_reads_nothing_more() {
    let programs = installed("node_modules/@oven/bun-linux-x64-baseline/bin");
    if !(programs.exists() || skip("`.ci/stacks/install` has not installed Bun")) {
        return;
    }
    with_tools(&[], |mut project| {
        project.write("package.json", r#"{"scripts": {"test": "bun build main.js"}}"#);
        project.write("main.js", "console.log('bundled');");
        project.write("../home/secret", "canary");
        project.commit();
        assert!(project.shell("ls ../home").contains("secret"));
        let list = format!("ls {}", project.outside("home").display());
        for level in confining_levels() {
            project.confine(level, "");
            project.inside(&list).exits(2).omits("secret");
        }

        project.prepend_path(programs);
        for level in confining_levels() {
            project.confine(level, "");
            project.inside("bun run test").exits(0).says("bundled");
            project.assert_hidden(&["secret"]);
        }
    });
}
