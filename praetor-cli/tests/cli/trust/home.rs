//! The task's home folder: allowed paths and tool caches appear in it, and nothing else does.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::Delivery;
use crate::fixture::*;

const CACHES: &[&str] = &[
    ".cargo/registry",
    ".npm/_cacache",
    ".local/share/pnpm/store",
    ".local/share/pnpm/.tools",
    ".cache/yarn",
    ".yarn/berry/cache",
    ".bun/install/cache",
    ".cache/uv",
    ".cache/pre-commit",
    ".cache/ms-playwright",
    ".cache/go-build",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches/modules-2",
];

#[test]
fn an_allowed_path_appears_below_the_tasks_home_with_its_rights() {
    for level in confining_levels() {
        let project = Project::new();
        for name in [".cache/browsers/one", "data/set", ".cache/other/canary", ".toolrc"] {
            project.write(&format!("../home/{name}"), name);
        }
        let allowed = "allow-read = ['~/.cache/browsers', '~/.toolrc']\nallow-write = ['~/data']";
        project.confine(level, allowed);
        let script =
            "cat ~/.cache/browsers/one ~/.toolrc; echo new > ~/data/made; mkdir ~/.cache/mine
            if touch ~/.cache/browsers/two || cat ~/.cache/other/canary; then exit 1; fi";
        assert_eq!(project.inside(script).exits(0).stdout, ".cache/browsers/one.toolrc");
        assert_eq!(project.read("../home/data/made"), "new\n");
        assert!(!project.outside("home/.cache/mine").exists());
    }
}

#[test]
fn an_allowed_folder_that_all_tools_write_in_stays_writable_and_an_agents_is_not_linked() {
    for level in confining_levels() {
        let project = Project::new();
        for name in [".cache/models/one", ".codex/config.toml", ".config/opencode/auth.json"] {
            project.write(&format!("../home/{name}"), "users");
        }
        project
            .confine(level, "allow-read = ['~/.cache', '~/.config']\nallow-write = ['~/.codex']");
        let script =
            "cat ~/.cache/models/one; mkdir ~/.cache/mine ~/.codex; test ! -e ~/.config/opencode
            echo tasks > ~/.codex/config.toml";
        assert_eq!(project.inside(script).exits(0).stdout, "users");
        assert_eq!(project.read("../home/.codex/config.toml"), "users");
    }
}

#[test]
fn caches_are_shown_copy_on_write_and_what_lies_beside_them_is_not() {
    if !has_level(Level::Full) {
        return;
    }
    let project = Project::of_ordinary_user();
    let private = [
        ".m2/settings.xml",
        ".gradle/gradle.properties",
        ".gradle/caches/8.0/executionHistory",
        ".yarnrc.yml",
        ".bunfig.toml",
        ".local/share/uv/credentials/credentials.toml",
        ".cache/pre-commit/patch1700000000-42",
        ".cache/ms-playwright/mcp-chrome/Cookies",
    ];
    let caches = CACHES.join(" ");
    project.shell(&format!(
        "cd ~; for c in {caches}; do mkdir -p $c; echo cached > $c/file; done
        for f in {}; do mkdir -p $(dirname $f); echo canary > $f; done",
        private.join(" ")
    ));
    let script = format!(
        "cd ~; for c in {caches}; do grep cached $c/file; echo wrecked > $c/file; touch $c/new; done
        touch .m2/mine .gradle/mine; ! grep -Rs canary ."
    );
    for _ in 0..2 {
        assert_eq!(project.inside(&script).exits(0).stdout.lines().count(), CACHES.len());
    }
    assert_eq!(
        project.shell("cd ~; rm -rf .praetor; grep -rl wrecked .; find . -name new -o -name mine"),
        ""
    );
    for name in private {
        let read = format!("grep canary {}", project.outside("home").join(name).display());
        assert_eq!(project.shell(&read), "canary\n");
        assert_eq!(project.inside(&read).stdout, "", "{name}");
    }
}

#[test]
fn a_cache_that_a_variable_has_moved_is_found_unless_it_would_show_too_much() {
    if !has_level(Level::Full) {
        return;
    }
    let mut project = Project::new();
    project.write("pyproject.toml", "");
    project.commit();
    project.write("../elsewhere/uv/file", "uv\n");
    project.write("../home/secret", "canary");
    project.set("XDG_CACHE_HOME", project.outside("elsewhere"));
    project.set("PIP_CACHE_DIR", project.outside("home"));
    let script =
        "cat $UV_CACHE_DIR/file ~/.cache/uv/file; mkdir -p $PIP_CACHE_DIR; ls $PIP_CACHE_DIR";
    assert_eq!(project.inside(script).exits(0).stdout, "uv\nuv\n");
    project.assert_hidden(&["secret"]);
}

#[test]
fn a_link_that_an_earlier_attempt_left_in_its_home_leads_no_write_outside() {
    let project = Project::new();
    project.write("../home/.cargo/config.toml", "[source.a]\ndirectory = 'b'\n");
    project.write("../home/.cargo/registry/file", "");
    project.write("../victim/config.toml", "users");
    let run = format!(
        "echo $PRAETOR_ATTEMPT > made; test -L ~/.cargo || {{ mv ~/.cargo ~/old; ln -s {} ~/.cargo; }}",
        project.outside("victim").display()
    );
    project.task("a", json!({"run": run, "verify": "grep 2 made", "retry": 1}));
    project.deliver(Delivery::Auto);
    assert_eq!(project.shell("ls ../victim; cat ../victim/*"), "config.toml\nusers");
}
