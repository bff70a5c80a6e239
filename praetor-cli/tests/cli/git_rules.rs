//! Ignore rules, merges and new files, as git has them.

use serde_json::json;

use crate::fixture::*;

/// The files of a commit, apart from the one that every project starts with.
fn files(project: &Project, commit: &str) -> String {
    let listed = project.shell(&format!("git ls-tree -r --name-only {commit}"));
    listed.lines().filter(|name| *name != "README.md").collect::<Vec<_>>().join(" ")
}

/// Shell code that makes these files, and their folders.
fn touch(paths: &str) -> String {
    format!("for f in {paths}; do mkdir -p \"$(dirname \"$f\")\"; echo \"$f\" > \"$f\"; done")
}

/// Has a task do `theirs` while the user commits `ours`, and lets the result land if it can.
fn race(project: &Project, ours: &str, theirs: &str) -> Ran {
    project.task("t", json!({"run": format!("{theirs}; {}", project.pause("written"))}));
    let running = project.start(AUTO);
    project.reached("written");
    project.shell(ours);
    project.commit();
    project.resume("written");
    running.finish()
}

fn with_attributes(attributes: &str) -> Project {
    let project = Project::new();
    project.write(".gitattributes", attributes);
    project.shell("seq 20 > list");
    project.commit();
    project
}

#[test]
fn a_file_added_to_a_folder_that_the_base_renamed_is_a_conflict() {
    let project = Project::new();
    project.shell(&touch("tests/a tests/b"));
    project.commit();
    race(&project, "git mv tests spec", "echo > tests/c").says("spec/c");
    assert_eq!(files(&project, "main"), "spec/a spec/b");
}

#[test]
fn distant_edits_to_a_file_that_may_not_be_merged_are_a_conflict() {
    for attributes in ["list -merge", "list binary"] {
        let project = with_attributes(attributes);
        race(&project, "sed -i 1d list", "sed -i 20d list").says("conflicts with main");
        assert_eq!(project.landed("list"), project.shell("seq 2 20"));
    }
}

#[test]
fn a_union_merge_keeps_both_sides_lines() {
    let project = with_attributes("list merge=union");
    race(&project, "echo base >> list", "echo task >> list").exits(0);
    assert!(project.landed("list").ends_with("20\nbase\ntask\n"));
    // After a conflict the command would run again, and give the same lines.
    assert_eq!(project.signal_count("written"), 1);
}

#[test]
fn neither_a_tasks_attributes_nor_the_checkouts_decide_a_merge() {
    let project = with_attributes("");
    let union = "echo 'list merge=union' > .gitattributes";
    project.task("t", json!({"run": format!("{union}; echo task >> list")}));
    project.ok(MANUAL);
    project
        .shell(&format!("echo base >> list; git commit -qam base; git switch -qc side; {union}"));
    project.praetor(&["merge", "t", "--accept-held", "--base-branch", "main"]).says("conflicts");
    assert!(project.landed("list").ends_with("20\nbase\n"));
}

#[test]
fn a_custom_merge_driver_never_runs_and_its_file_is_a_conflict() {
    for (attributes, setting) in [("list merge=own", "merge.own.name"), ("", "merge.default")] {
        let mut project = with_attributes(attributes);
        let ran = project.outside("ran");
        let driver = format!("touch {}", ran.display());
        project.shell(&format!("git branch side; git config --global {setting} own"));
        project.shell(&format!("git config --global merge.own.driver '{driver}'"));
        project.set("GIT_CONFIG_PARAMETERS", format!("'merge.own.driver={driver}'"));
        race(&project, "sed -i 1d list", "sed -i 20d list").says("conflicts with main");
        assert!(!ran.exists());
        project.shell("git switch -q side; sed -i 20d list; git commit -qam s; git merge main");
        assert!(ran.exists());
    }
}

/// The same race with an agent, whose answer to the conflict is to run `then`. Gives that answer.
fn race_with_agent(project: &Project, ours: &str, theirs: &str, then: &'static str) -> String {
    project.task("t", json!({}));
    let first = format!("{theirs}; {}", project.pause("written"));
    let agent =
        Scripted::new(move |asked| if asked.turn == 1 { first.clone() } else { then.into() });
    std::thread::scope(|scope| {
        scope.spawn(|| {
            project.reached("written");
            project.shell(ours);
            project.commit();
            project.resume("written");
        });
        tokio::runtime::Runtime::new().unwrap().block_on(project.run_with(&agent, LANDING));
    });
    agent.turns("t")[1].answer.clone()
}

#[test]
fn a_binary_conflict_keeps_the_tasks_side_and_is_held_if_left_so() {
    let project = Project::new();
    let [ours, theirs] = ["base", "task"].map(|side| format!(r"printf '{side}\0' > image"));
    assert_eq!(race_with_agent(&project, &ours, &theirs, r"tr -d '\0' < image"), "task");
    project.ok(&["status"]).says("pending_merge").says("binary file image");
}

#[test]
fn a_file_in_a_folders_way_is_moved_aside_and_is_held_if_left_so() {
    let project = Project::new();
    let seen = race_with_agent(&project, &touch("doc/a"), "echo task > doc", "cat doc/a doc~task");
    assert_eq!(seen, "doc/a\ntask\n");
    project.ok(&["status"]).says("pending_merge").says("moved aside: doc~task");
}

#[test]
fn shallow_and_partial_clones_merge_what_both_sides_edited() {
    for kind in ["--depth 1", "--filter=blob:none", "--filter=tree:0"] {
        let project = with_attributes("list merge=union");
        project.shell(&format!(
            "git clone -q --bare . ../far; git -C ../far config uploadpack.allowFilter true
            git clone -q {kind} file://$PWD/../far ../near; rm -rf .git; mv ../near/.git ."
        ));
        race(&project, "echo base >> list", "echo task >> list").exits(0);
        assert!(project.landed("list").ends_with("20\nbase\ntask\n"), "{kind}");
        assert_eq!(project.signal_count("written"), 1, "{kind}");
    }
}

/// Applies a task's edit to the end of a file, after the user has edited its start.
fn edit_both_ends(project: &Project) -> Ran {
    project.write("list", "1\n2\n3\n4\n5\n");
    project.ok(&["init", "--no-agents"]);
    project.task("t", json!({"run": format!("echo task >> list; {}", project.pause("written"))}));
    let running = project.start(&["run"]);
    project.reached("written");
    project.write("list", "user\n2\n3\n4\n5\n");
    project.resume("written");
    running.finish()
}

#[test]
fn a_folder_without_git_merges_a_result_with_the_users_edits() {
    let project = Project::empty();
    edit_both_ends(&project).exits(0);
    assert_eq!(project.read("list"), "user\n2\n3\n4\n5\ntask\n");
}

#[test]
fn without_the_git_program_a_result_that_meets_the_users_edits_waits() {
    let mut project = Project::empty();
    project.shell("mkdir ../bin; ln -s $(command -v sh) $(command -v sleep) ../bin");
    project.set("PATH", project.outside("bin"));
    edit_both_ends(&project).says("your own edits overlap it in list");
    assert_eq!(project.read("list"), "user\n2\n3\n4\n5\n");
}

/// A few random lines of an ignore file.
fn random_rules(random: &mut fastrand::Rng) -> String {
    const PARTS: &[&str] = &[
        "a",
        "b",
        "A",
        "*",
        "**",
        "?",
        "*.js",
        "*.JS",
        "*.{js,map}",
        "{a,b}",
        "[ab]",
        "[!a]",
        "[a-",
        "[[:upper:]]",
        "a*",
        "w.*",
        r"\#c",
        "#c",
        r"\!d",
        "e f",
        r"e\ f",
        "$g",
        "é",
        "??",
        r"\*",
    ];
    let mut line = |_| {
        let count = random.usize(1..=2) + usize::from(random.u8(..6) == 0);
        let parts: Vec<_> = (0..count).map(|_| *random.choice(PARTS).unwrap()).collect();
        let start = random.choice(["", "", "", "!", "/", "!/", "**/"]).unwrap();
        let end = random.choice(["", "", "", "/", " ", "\r", "\t", "/**"]).unwrap();
        format!("{start}{}{end}\n", parts.join("/"))
    };
    (0..4).map(&mut line).collect()
}

#[test]
fn an_import_takes_what_git_add_takes() {
    const NAMES: &str = "w.js w.map 'w.{js,map}' V.JS B '#c' '!d' 'e f' '$g' é '*' '[a-'";
    let count = std::env::var("PROPTEST_CASES").map_or(25, |count| count.parse().unwrap());
    for ignore_case in [false, true] {
        let mut random = fastrand::Rng::with_seed(u64::from(ignore_case));
        let project = Project::new();
        project.shell(&touch("b/a/tracked"));
        project.write("b/.gitignore", "*.map\n");
        project.commit();
        project.shell(&format!("git config core.ignoreCase {ignore_case}"));
        project.write(".git/info/exclude", "/a/b/\nv.js\n!é\n");
        project.write("../home/.config/git/ignore", "é\n\\#c\n");
        let script = |number| {
            let mut script = format!(
                "for d in . a a/a a/b b b/a '{{a,b}}'; do mkdir -p \"$d\"
                for f in {NAMES}; do : > \"$d/$f\"; done; done; echo {number} > README.md"
            );
            // Where case is ignored, git takes these two for one name.
            if ignore_case {
                script = script.replace(" B ", " C ");
            }
            for folder in [".", "a", "b"] {
                script +=
                    &format!("\nprintf %s '{}' > {folder}/.gitignore", random_rules(&mut random));
            }
            project.task(&format!("t{number}"), json!({"run": script}));
            script
        };
        let scripts: Vec<_> = (0..count).map(script).collect();
        project.ok(MANUAL);
        project.shell("git worktree add -q --detach ../control");
        for (number, script) in scripts.iter().enumerate() {
            let differing = project.shell(&format!(
                "cd ../control; git reset -q --hard; git clean -qfdx; {script}
                git add -A; git diff --cached --name-status praetor/t{number}"
            ));
            assert_eq!(differing, "", "ignoreCase={ignore_case}\n{script}");
        }
    }
}

#[test]
fn braces_in_an_ignore_file_are_plain_characters_and_in_protect_are_alternatives() {
    let project = Project::new();
    project.write(".gitignore", "*.{js,map}\n");
    project.commit();
    project.task("ignore", json!({"run": "touch widget.js"}));
    project.task("protect", json!({"run": "touch a.lock", "protect": ["*.{lock,sum}"]}));
    project.praetor(AUTO).says("changes a protected path: a.lock");
    assert_eq!(files(&project, "main"), ".gitignore widget.js");
}

#[test]
fn a_file_that_a_task_stops_ignoring_is_kept_and_held() {
    for unignore in ["echo '!web/lib/' >> .gitignore", "rm .gitignore"] {
        let project = Project::new();
        project.write(".gitignore", "lib/\nout/\n__pycache__/\n.env\n");
        project.commit();
        project.write(".env", "the user's own\n");
        project.settings("copy = ['.env']\nbuild-folders = ['out']");
        let written = touch("web/lib/client.js out/built __pycache__/a.pyc");
        project.task("t", json!({"run": format!("test -f .env && {unignore} && {written}")}));
        project.ok(AUTO);
        project.ok(&["status"]).says("ignored until now: web/lib/client.js");
        project.ok(&["logs", "t"]).says("__pycache__, out");
        assert_eq!(files(&project, "main"), ".gitignore");
        project.ok(&["merge", "t", "--accept-held"]);
        assert_eq!(files(&project, "main").replace(".gitignore ", ""), "web/lib/client.js");
    }
}

#[test]
fn litter_is_left_out_and_named_though_no_rule_ignores_it() {
    let project = Project::new();
    let litter = "app/__pycache__/a.pyc b.pyc node_modules/x/i.js .pytest_cache/v .venv/bin/python \
                  venv/pyvenv.cfg target/debug/app web/.DS_Store";
    let work = "Cargo.toml app/a.py env/settings.py src/target/mod.rs";
    project.task("t", json!({"run": format!("{}; {}; mkfifo pipe", touch(litter), touch(work))}));
    project.ok(AUTO);
    assert_eq!(files(&project, "main"), work);
    project.ok(&["logs", "t"]).says(
        ".pytest_cache, .venv, app/__pycache__, b.pyc, node_modules, pipe, target, venv, web/.DS_Store",
    );
}

#[test]
fn what_a_project_tracks_or_takes_back_is_no_litter() {
    let project = Project::new();
    project.write(".gitignore", "!/wanted/node_modules/\n/some/node_modules/*\n!keep.js\n");
    project.shell(&touch("data/old.pyc fixtures/node_modules/x/i.js tool/node_modules/x/j.js"));
    project.commit();
    let written = touch(
        "data/new.pyc tool/node_modules/y/node_modules/z.js wanted/node_modules/w.js \
         some/node_modules/keep.js some/node_modules/other.js node_modules/x/k.js",
    );
    project.task("t", json!({"run": format!("mv fixtures cases; {written}")}));
    project.ok(AUTO);
    assert_eq!(
        files(&project, "main"),
        ".gitignore cases/node_modules/x/i.js data/new.pyc data/old.pyc some/node_modules/keep.js \
         tool/node_modules/x/j.js tool/node_modules/y/node_modules/z.js wanted/node_modules/w.js"
    );
}

#[test]
fn in_a_folder_without_git_the_users_files_are_never_litter() {
    let project = Project::empty();
    project.shell(&touch("old/only-copy.pyc .DS_Store .env"));
    project.ok(&["init", "--no-agents"]);
    project.task("a", json!({"run": "test -f old/only-copy.pyc && touch new.pyc work"}));
    project.ok(&["run"]);
    assert!(project.path("work").exists() && !project.path("new.pyc").exists());
    project.task("b", json!({"run": "echo '!.env' > .gitignore; echo task > .env"}));
    project.ok(&["run"]);
    project.praetor(&["merge", "b", "--accept-held"]).says("your own edits overlap it in .env");
    for name in ["old/only-copy.pyc", ".DS_Store", ".env"] {
        assert_eq!(project.read(name), format!("{name}\n"));
    }
}

#[test]
fn a_likely_secret_is_held_by_its_files_name_and_never_printed() {
    // Each secret is put together in the sandbox, so that no task's text holds it.
    let canary = "$(printf 'Canary%s' 1 2 3 4 5 6 7)";
    let token = |last| format!("echo \"token = 'ghp_{canary}{last}'\"");
    let key = format!("printf -- '-----%s EC PRIVATE KEY-----\\n%s\\n' BEGIN {canary} END ''");
    let project = Project::new();
    project.shell(&format!("{} | tee old.py moved.py; echo A=1 > .env.ci", token("old")));
    project.commit();
    let held = [
        ("env", format!("echo KEY={canary} > .env"), "(an environment file): .env"),
        ("named", "echo > id_rsa".into(), "(a private key): id_rsa"),
        ("header", format!("{key} >> README.md"), "(a private key): README.md"),
        ("token", format!("{} >> old.py", token("new")), "(a GitHub token): old.py"),
    ];
    held.iter().for_each(|(id, run, _)| project.task(id, json!({"run": run})));
    let plain = "echo KEY= > .env.example; echo B=2 >> .env.ci; echo >> old.py; mv moved.py new.py";
    project.task("plain", json!({"run": plain}));
    project.ok(AUTO).omits("Canary1");
    for (id, _, why) in held {
        project.ok(&["show", id]).says(&format!("adds a likely secret {why}")).omits("Canary1");
    }
    assert_eq!(
        project.statuses(),
        "env=pending_merge header=pending_merge named=pending_merge plain=done token=pending_merge"
    );
}
