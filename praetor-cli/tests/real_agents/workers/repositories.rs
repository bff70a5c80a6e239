//! A task sees the same files on a worker as at home, and leaves the same, or the run says why not.

use serde_json::json;

use super::farm::Farm;
use crate::rig::Mode;

in_modes!([claude_key]:
    gits_rules_are_those_of_home_and_not_the_workers,
    a_filter_is_refused_wherever_it_is_asked_for,
    a_submodule_that_home_has_dropped_is_empty,
);

const ADD_MODULE: &str = "git init -q -b main ../module
    (cd ../module && echo inner > file && git add . && git commit -qm one)
    git -c protocol.file.allow=always submodule -q add ../module module; git commit -qm module";

fn gits_rules_are_those_of_home_and_not_the_workers(mode: Mode) {
    let farm = Farm::new(mode);
    farm.write("../w1/.config/git/ignore", "*.log\n");
    farm.write("../w1/.gitconfig", "[core]\nautocrlf = true\n");
    let _worker = farm.worker("w1", &[]);
    farm.shell(
        "echo x > a.bat; git add a.bat; git commit -qm bat; echo '*.bat eol=crlf' > ../attributes
        git config core.attributesFile $PWD/../attributes; echo '*.lf text' > .git/info/attributes",
    );
    farm.task("a", json!({"run": r"wc -c < a.bat > size.log; printf 'x\r\n' | tee b.lf b.raw"}));
    farm.run(&[]).exits(0);
    assert_eq!(["size.log", "b.lf", "b.raw"].map(|it| farm.landed(it)), ["3\n", "x\n", "x\r\n"]);
}

fn a_filter_is_refused_wherever_it_is_asked_for(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &[]);
    farm.shell(ADD_MODULE);
    farm.shell(
        "git config filter.rot.clean 'tr a-z n-za-m'; git -C module config filter.rot.clean cat",
    );
    farm.task("rule", json!({"run": "echo '*.secret filter=rot' > .gitattributes", "may_change": [".gitattributes"]}));
    farm.task("user", json!({"run": "echo plain > a.secret", "depends_on": ["rule"]}));
    for file in [".git/info/attributes", ".git/modules/module/info/attributes"] {
        farm.write(file, "*.secret filter=rot\n");
        farm.run(&[]).exits(2).says("need git's filter rot");
        farm.write(file, "");
    }
    farm.run(&[]).says("need git's filter rot");
    farm.shell("git cat-file -e main:.gitattributes && ! git cat-file -e main:a.secret");
}

fn a_submodule_that_home_has_dropped_is_empty(mode: Mode) {
    let farm = Farm::new(mode);
    let _worker = farm.worker("w1", &[]);
    farm.shell(ADD_MODULE);
    farm.task("a", json!({"run": "ls module > before"}));
    farm.run(&[]).exits(0);
    farm.shell("git -C module commit -q --allow-empty -m two; git commit -qm bump module; git submodule -q deinit -f --all");
    farm.task("b", json!({"run": "ls module > after"}));
    farm.run(&["--max-wait", "5s"]).exits(0);
    assert_eq!([farm.landed("before"), farm.landed("after")], ["file\n", ""]);
}
