//! Ordinary uses of git and of installed programs, which pass inside as they do outside.

use std::path::Path;

use praetor_core::sandbox::Level;

use crate::fixture::*;

#[test]
fn git_knows_its_tree_and_its_remote_whoever_the_user_is() {
    if !has_level(Level::Full) {
        return;
    }
    for project in [Project::new(), Project::of_ordinary_user()] {
        project.shell(
            "mkdir -p a/b; echo > a/b/c; git add -A; git commit -qm deep
            git remote add origin https://me:canary@forge.invalid/team/app.git
            git config --global init.defaultBranch trunk",
        );
        let script = "set -e; git diff-index --quiet HEAD
            test $(git write-tree) = $(git rev-parse HEAD^{tree})
            test $(git rev-parse @{upstream}) = $(git rev-parse main)
            (cd $(mktemp -d); git init -q; test $(git branch --show-current) = trunk)
            git rm -q --cached a/b/c; git diff --cached --name-status; git remote get-url origin";
        project.inside(script).exits(0).says("D\ta/b/c\nhttps://forge.invalid/team/app.git\n");
    }
}

#[test]
fn postgresql_runs_inside_with_its_defaults_whoever_the_user_is() {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let Some(bin) = versions.map(|it| it.path().join("bin")).find(|it| it.join("initdb").exists())
    else {
        skip("PostgreSQL is not installed");
        return;
    };
    let script = format!(
        "set -e; PATH={}:$PATH; export PGDATA=/tmp/data; initdb --no-sync; pg_ctl -l /tmp/log start
        psql -Atc \"select 'sum ' || 2 + 3\" postgres",
        bin.display()
    );
    if has_level(Level::Full) {
        for project in [Project::new(), Project::of_ordinary_user()] {
            project.inside(&script).exits(0).says("sum 5");
        }
    }
}

#[test]
fn debians_chromium_starts() {
    if !Path::new("/etc/chromium.d").exists() {
        skip("Debian's Chromium is not installed");
    } else if has_level(Level::Full) {
        let page = "data:text/html,<script>document.write(6*7,navigator.onLine)</script>";
        let browse = format!("/usr/bin/chromium --headless --no-sandbox --dump-dom '{page}'");
        Project::new().inside(&browse).exits(0).says("42true");
    }
}
