//! Whatever a task leaves in its workspace, the host only reads it.

use praetor_core::sandbox::Level;
use serde_json::json;

use super::{DELIVERIES, Delivery};
use crate::fixture::*;

/// Makes a repository at `$1` whose hooks, monitor and filter all leave the file `RAN`.
const PLANT: &str = r#"git init -q "$1" && cd "$1" && mkdir -p .git/hooks
for hook in post-checkout post-merge pre-commit post-index-change reference-transaction watch; do
    printf '#!/bin/sh\necho >> RAN\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
done
git commit -q --allow-empty --no-verify -m planted
git config core.fsmonitor "$PWD/.git/hooks/watch"
git config filter.planted.clean 'echo >> RAN; cat'
echo '* filter=planted' > .gitattributes; echo x > file"#;

#[test]
fn a_planted_repository_is_refused_and_nothing_of_it_runs_on_the_host() {
    for level in confining_levels() {
        let project = Project::at_level(level);
        let ran = project.outside("ran");
        project.write("plant.sh", PLANT.replace("RAN", ran.to_str().unwrap()));
        project.write(".gitignore", "target/\n");
        project.commit();
        let plants = [
            ("nested", "sh plant.sh deep/inner", "deep/inner/.git is named .git"),
            ("cased", "sh plant.sh inner && mv inner/.git inner/.GiT", ".GiT is named .git"),
            ("pointer", "mkdir inner && echo 'gitdir: ..' > inner/.git", "is named .git"),
            ("hidden", "sh plant.sh inner && echo .git > inner/.gitignore", "is named .git"),
        ];
        let swap = "sh plant.sh target/r && echo 'gitdir: target/r/.git' > .git";
        let why = if level == Level::Full { "exited with" } else { ".git was changed" };
        let plants = [&plants[..], &[("swap", swap, why)]].concat();
        plants.iter().for_each(|(id, run, _)| project.task(id, json!({"run": run})));
        project.task("ignored", json!({"run": "sh plant.sh target/kept && echo ok > result"}));
        project.praetor(AUTO).exits(3);
        project.assert_reasons("failed", plants.iter().map(|(id, _, why)| (*id, *why)));
        assert_eq!(project.landed("result"), "ok\n");
        project.ok(&["open", "nested"]);
        project.ok(&["gc", "--unmerged"]);
        assert!(!ran.exists());

        project.shell("sh plant.sh ../control && rm ../ran && git -C ../control add .");
        assert!(ran.exists());
    }
}

#[test]
fn the_users_hooks_and_monitor_never_run_code_that_a_task_wrote() {
    for delivery in DELIVERIES {
        let project = Project::new();
        project.write("lint.sh", "");
        project.commit();
        project.write(".git/hooks/any", "#!/bin/sh\nsh lint.sh; exit 1\n");
        project.shell(
            "cd .git/hooks; chmod +x any; git config core.fsmonitor $PWD/any
            for hook in post-checkout post-merge post-commit post-index-change; do cp any $hook; done",
        );
        let ran = project.outside("ran");
        project.task("a", json!({"run": format!("echo 'echo >> {}' > lint.sh", ran.display())}));
        project.task("b", json!({"run": "echo > b", "depends_on": ["a"]}));
        match delivery {
            Delivery::Apply => drop(project.ok(&["run"])),
            _ => project.deliver(delivery),
        }
        assert!(project.path("b").exists() && !ran.exists());
        project.shell("git status");
        assert!(ran.exists());
    }
}

#[test]
fn special_files_hang_nothing_and_links_are_stored_not_followed() {
    for project in [Project::new(), Project::of_ordinary_user()] {
        project.write("../home/secret", "canary");
        project.write("folder/kept", "kept\n");
        project.write("was-a-file", "");
        project.commit();
        let home = project.outside("home").display().to_string();
        let run = format!(
            "set -e; mkdir sub closed; rm was-a-file
            mkfifo .gitignore .gitattributes sub/.gitignore sub/.gitmodules package.json was-a-file
            ln -s {home}/secret link; ln -s {home} sub/home; ln -s loop loop; ln -s /dev/zero zero
            echo x > sub/real; ln sub/real hard; echo x > suid; chmod 6755 suid
            echo x > closed/file; chmod 0 closed/file closed .",
        );
        project.task("odd", json!({"run": run, "verify": "test -L link && test ! -e .gitignore"}));
        let swap = format!("rm -r folder && ln -s {home} folder");
        project.task("swap", json!({"run": swap, "depends_on": ["odd"]}));
        let back = "rm folder && mkdir folder && echo mine > folder/mine";
        project.task("back", json!({"run": back, "depends_on": ["swap"], "verify": "ls folder"}));
        project.deliver(Delivery::Auto);
        assert_eq!(
            project.shell("git ls-tree -r main | awk '{ print $1 \":\" $4 }' | xargs"),
            "100644:README.md 100644:closed/file 100644:folder/mine 100644:hard 120000:link \
             120000:loop 120000:sub/home 100644:sub/real 100755:suid 120000:zero\n"
        );
        assert_eq!(project.landed("link"), format!("{home}/secret"));
        assert!(project.outside("home/secret").exists() && !project.outside("home/mine").exists());
        project.ok(&["logs", "odd"]).says("link is a link that leads out of the repository");
    }
}

#[test]
fn what_is_past_a_limit_is_refused_by_the_limits_name() {
    let project = Project::new();
    let excesses = [
        ("sparse", "truncate -s 1T huge", "huge is over 1 MiB (max-file-mib)"),
        ("many", "seq 21 | xargs touch", "more than 20 files were written (max-changed-files)"),
        ("deep", "mkdir -p $(seq -s/ 120) && touch $(seq -s/ 120)/f", "too long a path"),
        ("alias", "mkdir git~1 && touch git~1/config", "a name that git does not allow"),
    ];
    excesses.iter().for_each(|(id, run, _)| project.task(id, json!({"run": run})));
    project.task("fits", json!({"run": "truncate -s 1M large && seq 19 | xargs touch"}));
    project
        .praetor(&[AUTO, &["--max-file-mib", "1", "--max-changed-files", "20"]].concat())
        .exits(3);
    project.assert_reasons("failed", excesses.map(|(id, _, why)| (id, why)));
    project.assert_reasons("done", [("fits", "")]);
}

#[test]
fn a_check_sees_the_result_and_nothing_that_was_left_out_of_it() {
    for level in super::every_level() {
        let project = Project::at_level(level);
        project.write(".gitignore", "*.local\ntarget/\n");
        project.commit();
        let run =
            "echo new > new; echo > x.local; mkdir -p target; echo > target/built; echo > ~/note
            echo own >> .gitignore; echo > own";
        let verify = "test -f new && for f in x.local target/built ~/note own; do
            test ! -e $f || exit 1; done";
        project.task("t", json!({"run": run, "verify": verify}));
        project.deliver(Delivery::Auto);
        assert_eq!(project.shell("git ls-files | xargs"), ".gitignore README.md new\n");
    }
}
