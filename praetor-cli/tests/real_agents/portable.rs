//! What must work on every system. These are the tests that `.ci/agents/macos` runs.

use praetor_core::sandbox::Level;
use serde_json::json;

use crate::rig::{KEY, Mode, Rig, TOKEN};
use crate::server::Step::{Finish, Write};
use crate::server::shell;

in_modes!(all: a_task_uses_temporary_files_git_and_a_server_of_its_own);
in_modes!([claude_key]: without_a_private_tmp_the_program_is_given_the_sandboxs_folder);

/// Some shells keep a here-document in a temporary file.
const WORK: &str = r#"set -e; folder=$(mktemp -d)
cat > "$folder/serve.js" <<'END'
const server = require("http").createServer((_, answer) => answer.end("served"));
server.listen(0, "127.0.0.1", () => fetch(`http://127.0.0.1:${server.address().port}`)
    .then((answer) => answer.text()).then((text) => { console.log(text); process.exit(); }));
END
node "$folder/serve.js" > answer; git status --short > status; env > variables"#;

fn a_task_uses_temporary_files_git_and_a_server_of_its_own(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = vec![Write("note", "written"), shell(WORK), Finish];
    rig.scripted("a", json!({"verify": "cp answer \"$(mktemp)\""}), steps);
    rig.run(&[]).exits(0);

    assert_eq!(rig.landed("answer"), "served\n");
    assert!(rig.landed("status").contains("?? note"));
    let variables = rig.landed("variables");
    assert!(variables.contains("HOME=") && !variables.contains(KEY) && !variables.contains(TOKEN));
}

fn without_a_private_tmp_the_program_is_given_the_sandboxs_folder(mode: Mode) {
    let rig = Rig::new(mode);
    let level = if Level::Landlock.is_native() { Level::Landlock } else { Level::default() };
    let script =
        r#"ls -d "${CLAUDE_CODE_TMPDIR:?}"/claude-* "${TMPPREFIX%/zsh}"/claude-* > folders"#;
    rig.scripted("a", json!({}), vec![shell(script), Finish]);
    rig.run(&["--sandbox", &level.to_string()]).exits(0);

    let folders = rig.landed("folders");
    let mut folders: Vec<_> = folders.lines().collect();
    assert!(!folders.is_empty());
    folders.sort_unstable();
    assert!(folders.chunks(2).all(|pair| pair.len() == 2 && pair[0] == pair[1]), "{folders:?}");
}
