//! What a workspace keeps from one check to the next: Cargo's own files, and nothing else.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::fixture::*;

/// Copies each file of `data` into `OUT_DIR`, and makes a constant of the names that it finds there.
const SCRIPT: &str = r#"use std::fs::*;
fn main() {
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
    create_dir_all(out.join("copies")).unwrap();
    for file in read_dir("data").unwrap().flatten() {
        copy(file.path(), out.join("copies").join(file.file_name())).unwrap();
    }
    let copies = read_dir(out.join("copies")).unwrap().flatten();
    let mut names: Vec<_> = copies.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    write(out.join("names"), names.join("+")).unwrap();
    // MORE
}
"#;

/// A program that prints a word of its own, and the constant of a library with a build script.
fn cargo_project() -> Project {
    let mut project = Project::new();
    let (cargo, path) = (Path::new(env!("CARGO")), project.shell("printf %s \"$PATH\""));
    project.set("PATH", format!("{}:{path}", cargo.parent().unwrap().display()));
    let manifest = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    project.write("Cargo.toml", manifest("app") + "[dependencies]\nnames.path = 'names'\n");
    project
        .write("src/main.rs", "mod word;\nfn main() { println!(\"{} {}\", word::IT, names::ALL) }");
    project.write("src/word.rs", "pub const IT: &str = \"old\";\n");
    project.write("names/Cargo.toml", manifest("names"));
    project.write("names/build.rs", SCRIPT);
    let constant = "pub const ALL: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/names\"));\n";
    project.write("names/src/lib.rs", constant);
    project.write("names/data/a", "");
    project.write("names/data/b", "");
    project.write(".gitignore", "target\n");
    project.shell("cargo generate-lockfile -q");
    project.commit();
    project
}

fn add_to_script(project: &Project, code: &str) {
    project.write("names/build.rs", SCRIPT.replace("// MORE", code));
    project.commit();
}

/// What `script` prints as the check of a task that runs `edit`, and then does not land.
#[track_caller]
fn check(project: &Project, edit: &str, script: &str) -> String {
    let id = format!("t{}", fs::read_dir(project.outside("signals")).unwrap().count());
    let output = project.signal_path(&id);
    let verify = format!("test -e {0} || ({script}) > {0} 2>&1; exit 1", output.display());
    project.task(&id, json!({"run": edit, "verify": verify}));
    project.praetor(&["run"]).exits(3);
    fs::read_to_string(output).unwrap()
}

/// The packages that a command of Cargo's had to build for a task that runs `edit`.
#[track_caller]
fn compiled(project: &Project, edit: &str, command: &str) -> String {
    let output = check(project, edit, command);
    assert!(output.contains("Finished"), "{output}");
    let names = output.lines().filter_map(|line| line.trim().strip_prefix("Compiling "));
    names.filter_map(|rest| rest.split(' ').next()).collect::<Vec<_>>().join(" ")
}

const RUN: &str = "cargo run -q";
const EDIT: &str = "sed -i s/old/new/ src/word.rs";

#[test]
fn cargo_builds_only_what_has_changed() {
    let project = cargo_project();
    project.write(
        "names/Cargo.toml",
        project.read("names/Cargo.toml") + "[lib]\ncrate-type = ['lib', 'cdylib']",
    );
    project.commit();
    let host = project.shell("rustc --print host-tuple");
    for build in ["cargo build".into(), format!("cargo test --release --target {}", host.trim())] {
        assert_eq!(compiled(&project, "true", &build), "names app");
        assert_eq!(compiled(&project, "echo > notes", &format!("{build}; touch target/ok")), "");
        assert_eq!(compiled(&project, EDIT, &build), "app");
        assert_eq!(compiled(&project, EDIT, &build), "");
    }
    assert_eq!(check(&project, "true", "cargo build -q; target/debug/app"), "old a+b\n");
    assert_ne!(check(&project, "true", "find target/debug/incremental -name '*.bin'"), "");
}

#[test]
fn a_build_script_that_declares_its_inputs_does_not_run_again_for_other_code() {
    let project = cargo_project();
    let runs = project.outside("home/runs");
    project.write("../home/runs", "");
    project.settings(&format!("allow-write = {:?}", [project.outside("signals"), runs.clone()]));
    let count = format!("write({runs:?}, read_to_string({runs:?}).unwrap() + \"x\").unwrap();");
    add_to_script(&project, &format!("println!(\"cargo::rerun-if-changed=data\"); {count}"));
    assert_eq!(check(&project, "true", RUN), "old a+b\n");
    assert_eq!(compiled(&project, "echo >> names/src/lib.rs", "cargo build"), "names app");
    assert_eq!(project.read("../home/runs"), "x");
}

#[test]
fn a_gate_finds_what_the_gate_before_it_built() {
    let project = cargo_project();
    let warm =
        "cargo test > ~/log 2>&1 && grep 'Compiling app' ~/log && ! grep 'Compiling names' ~/log";
    // The first gate edits a file, so the second cannot share its sandbox.
    let gates = format!("[gates]\na = 'cargo build && echo >> README.md'\nb = \"{warm}\"\n");
    project.write(".praetor/config.toml", gates);
    project.task("t", json!({"run": EDIT}));
    project.ok(AUTO);
    project.ok(&["logs", "t"]).says("praetor: b:");
}

#[test]
fn every_change_to_a_source_is_noticed() {
    let project = cargo_project();
    project.write("src/other.txt", "pub const IT: &str = \"other\";\n");
    project.commit();
    let build_new = format!("{EDIT}; {RUN}");
    for (edit, script, expected) in [
        ("true", RUN.into(), "old a+b"),
        (EDIT, RUN.into(), "new a+b"),
        ("true", RUN.into(), "old a+b"),
        ("rm src/word.rs", RUN.into(), "E0583"),
        ("true", RUN.into(), "old a+b"),
        ("mkdir src/word; cp src/word.rs src/word/mod.rs", RUN.into(), "E0761"),
        ("true", RUN.into(), "old a+b"),
        ("ln -sf other.txt src/word.rs", RUN.into(), "other a+b"),
        // In each of the following, a check builds something else and covers its tracks.
        ("true", format!("cp -p src/word.rs ~; {build_new}; cp -p ~/word.rs src"), "new a+b"),
        ("true", RUN.into(), "old a+b"),
        ("true", format!("mv src was; cp -r was src; {build_new}; rm -r src; mv was src"), "new"),
        ("true", RUN.into(), "old a+b"),
        ("true", format!("{build_new}; find target -exec touch -d tomorrow {{}} +"), "new a+b"),
        ("true", RUN.into(), "old a+b"),
    ] {
        let output = check(&project, edit, &script);
        assert!(output.contains(expected), "`{edit}`, then `{script}`: {output}");
    }
}

#[test]
fn a_build_script_never_builds_on_what_it_made_from_another_tree() {
    for declared in ["", "data", "build.rs"] {
        let project = cargo_project();
        if !declared.is_empty() {
            add_to_script(&project, &format!("println!(\"cargo:rerun-if-changed={declared}\");"));
        }
        let forge =
            format!("{RUN}; for f in target/debug/build/*/out/names; do printf x > $f; done");
        for (edit, script, expected) in [
            ("true", RUN, "old a+b\n"),
            ("touch names/data/c", RUN, "old a+b+c\n"),
            ("true", RUN, "old a+b\n"),
            ("rm names/data/a", RUN, "old b\n"),
            ("true", &forge, "old a+b\n"),
            ("true", RUN, "old a+b\n"),
        ] {
            assert_eq!(check(&project, edit, script), expected, "`{edit}`, with `{declared}`");
        }
    }
}

#[test]
fn what_a_build_script_writes_outside_its_folder_is_written_again() {
    for place in ["target/made", "names/made"] {
        let project = cargo_project();
        let code = format!(
            "println!(\"cargo:rerun-if-changed=data\"); write(\"../{place}\", \"made\").unwrap();"
        );
        add_to_script(&project, &code);
        for _ in 0..2 {
            assert_eq!(check(&project, "true", &format!("cargo build -q; cat {place}")), "made");
        }
    }
}

#[test]
fn a_file_that_a_macro_reads_is_read_again() {
    let project = cargo_project();
    project.write(
        "reader/Cargo.toml",
        "[package]\nname = 'reader'\nedition = '2021'\n[lib]\nproc-macro = true",
    );
    project.write(
        "reader/src/lib.rs",
        "use proc_macro::TokenStream as T;
        #[proc_macro] pub fn read(_: T) -> T { std::fs::read_to_string(\"word\").unwrap().parse().unwrap() }",
    );
    project.write("Cargo.toml", project.read("Cargo.toml") + "reader.path = 'reader'\n");
    project.write("src/word.rs", "pub const IT: &str = reader::read!();");
    project.write("word", "\"old\"");
    project.shell("cargo generate-lockfile -q");
    project.commit();
    assert_eq!(check(&project, "true", RUN), "old a+b\n");
    assert_eq!(compiled(&project, "true", "cargo build"), "");
    assert_eq!(check(&project, "sed -i s/old/new/ word", RUN), "new a+b\n");
}

#[test]
fn nothing_else_stays_in_target() {
    let project = cargo_project();
    let extra = "mkdir src/bin; echo 'fn main() {}' > src/bin/extra.rs";
    let litter = "cargo build -q; cd target; mkdir doc tmp; ln -s / ok-link
        for d in $(find . -type d); do touch $d/ok $d/ok.txt; mkdir $d/ok-empty; done; ls debug";
    assert!(check(&project, extra, litter).contains("extra\n"));
    let find =
        "find target -name 'ok*' -o -name doc -o -name tmp -o -name 'extra*' -type f; ls target";
    assert_eq!(check(&project, "true", find), "CACHEDIR.TAG\ndebug\n");

    // The program at the top is a hard link to the one that stays.
    for damage in ["cat /bin/false > target/debug/app", "chmod -x target/debug/app"] {
        assert_eq!(check(&project, "true", &format!("{RUN}; {damage}")), "old a+b\n");
        assert_eq!(check(&project, "true", RUN), "old a+b\n", "{damage}");
    }
}

#[test]
fn a_gate_cannot_pass_on_what_another_tool_left_in_target() {
    for project in [Project::new(), cargo_project()] {
        project.write(".gitignore", "target\n");
        project.write("needed.c", "");
        project.commit();
        // As with `make`, an object that exists needs no source.
        let gate = "test -e target/needed.o || { mkdir -p target; cp needed.c target/needed.o; }";
        project.write(".praetor/config.toml", format!("[gates]\nmake = '{gate}'\n"));
        project.task("a", json!({"run": "echo > a"}));
        project.task("b", json!({"run": "rm needed.c", "depends_on": "a"}));
        project.praetor(AUTO).exits(3);
        assert_eq!(project.statuses(), "a=done b=failed");
    }
}

#[test]
fn the_setting_keeps_a_named_folder_whole_or_nothing_at_all() {
    let project = cargo_project();
    project.write(".gitignore", "target\nout\ncargo\n");
    project.commit();
    let fill = "cargo build -q; mkdir -p out cargo; touch out/ok cargo/ok target/ok";
    for (setting, expected) in [
        ("", "target/debug\n"),
        ("build-folders = ['out', 'target']", "out/ok\ntarget/debug\ntarget/ok\n"),
        ("build-folders = []", ""),
    ] {
        project.write(".praetor/config.toml", setting);
        assert_eq!(check(&project, "true", fill), "");
        let list = "ls -d */ok target/debug 2>/dev/null";
        assert_eq!(check(&project, "true", list), expected, "{setting}");
    }
}

#[test]
fn a_check_sees_no_trace_of_a_task_that_did_not_land() {
    let project = Project::of_ordinary_user();
    project.shell(
        "git init -q ../origin; cd ../origin; mkdir inner; echo > inner/file; git add .; git commit -qm one
        cd ../repo; for m in used unused; do git -c protocol.file.allow=always submodule -q add ../origin $m; done
        mkdir -p a/b c d e; touch a/b/file c/file d/file e/file",
    );
    project.commit();
    project.shell("git submodule -q deinit unused");
    let describe = "find . -path ./.git -prune -o -printf '%p %y %m\\n' \\
        \\( -mtime +1 -o -newermt '1 hour' \\) -printf '%p has an odd time\\n' | sort";
    let clean = check(&project, "true", describe);
    assert!(clean.contains("./used/inner/file f") && !clean.contains("odd"), "{clean}");
    for litter in [
        "mkdir -p empty a/empty used/empty unused/empty; mkfifo a/pipe; touch used/.git unused/new",
        "chmod 700 . a used/inner unused; chmod +t c; touch c/new; chmod 600 d/file; chmod 500 e",
        "touch -d 2001-01-01 . a/b d/file used used/inner unused; touch -d tomorrow c",
        "touch unused/new used/new a/new; chmod 0 unused used a",
    ] {
        assert_eq!(check(&project, "true", litter), "");
        assert_eq!(check(&project, "true", describe), clean, "{litter}");
    }
}
