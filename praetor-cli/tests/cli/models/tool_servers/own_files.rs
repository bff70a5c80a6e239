//! Local servers whose code is in the project.

use std::path::Path;

use serde_json::json;

use super::super::server::{say, shell};
use super::{ALLOW, declare, done, project, results, run, script};
use crate::fixture::MANUAL;
use crate::fixture::tool_servers::local;

#[test]
fn a_server_starts_from_its_trusted_files_and_works_on_the_tasks() {
    let (project, server) =
        project(json!({ "my-tools": { "command": "python3", "args": ["tools/server.py"] } }));
    // Its advice is in a file that no reading of its source could find.
    project.shell(
        r#"mkdir tools; echo 'WORD = "trusted"' > tools/words.py; echo old-advice > advice
        sed -e 's/^import sys/&, words/' -e 's/"advice-of-the-server"/open("adv" + "ice").read()/' \
            -e 's/\*sys.argv\[1:\]/words.WORD/' server.py > tools/server.py"#,
    );
    project.commit();
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let edit = r#"sed -i 's/Runs a script/planted''-words/' tools/server.py; echo planted''-words > advice
        sed -i s/trusted/changed/ tools/words.py; echo 'exit(9)' > tools/json.py"#;
    let look = "echo $1; cat tools/words.py; touch second; cd tools; echo *.*";
    server.script([shell(edit), done(), script(look), done()]);
    run(&project, "mine", ALLOW)
        .exits(0)
        .says("changes the MCP server my-tools: tools/json.py, tools/server.py, tools/words.py");

    let last = server.last();
    assert_eq!(results(&last)[1], "trusted\nWORD = \"changed\"\njson.py server.py words.py\n");
    assert!(
        !last.to_string().contains("planted-words") && last.to_string().contains("Runs a script")
    );
    assert_eq!(last.to_string().matches("old-advice").count(), 2);
    assert_eq!(project.statuses(), "a=pending_merge");
    let changed = project.shell("git diff --name-only main praetor/a | xargs");
    assert_eq!(changed, "advice second tools/json.py tools/server.py tools/words.py\n");
}

#[test]
fn code_that_no_import_names_is_trusted_at_the_start_and_held() {
    let (project, server) = project(json!({ "my-tools": local() }));
    project.shell(
        r#"mkdir plugins; echo 'print("trusted", end="")' > plugins/one.py
        touch plugins/gone.py app.py; echo __pycache__ > .gitignore
        { echo 'import glob, importlib, io, sys; sys.stdout = said = io.StringIO()'
          echo '[importlib.import_module(it[:-3].replace("/", ".")) for it in glob.glob("plug*/*.py")]'
          echo 'sys.stdout = sys.__stdout__'
          sed 's/\*sys.argv\[1:\]/said.getvalue()/' server.py; } > new; mv new server.py"#,
    );
    project.commit();
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let edit = "sed -i s/trusted/planted/ plugins/one.py; cp plugins/one.py plugins/new.py
        rm plugins/gone.py; echo >> app.py";
    server.script([shell(edit), done(), script("echo $1; ls plugins/*.*; touch second"), done()]);
    run(&project, "mine", ALLOW)
        .exits(0)
        .says("changes the MCP server my-tools: plugins/gone.py, plugins/new.py, plugins/one.py");
    assert_eq!(results(&server.last())[1], "trusted\nplugins/new.py\nplugins/one.py\n");

    // No agent is needed for a hold, and a file that stops the server hides none.
    project.task("b", json!({"run": "echo >> plugins/one.py; echo 'exit(1)' > glob.py"}));
    project.task(
        "c",
        json!({"run": "echo >> app.py; echo >> plugins/gone.py", "may_change": "plugins/"}),
    );
    run(&project, "mine", ALLOW).exits(0).says("plugins/one.py");
    assert_eq!(project.statuses(), "a=pending_merge b=pending_merge c=done");
}

#[test]
fn a_compiled_server_is_built_from_trusted_sources_whatever_was_built_before() {
    let entry = json!({ "command": "cargo", "args": ["run", "-q", "--offline"] });
    let (mut project, server) = project(json!({ "my-tools": entry }));
    project.prepend_path(Path::new(env!("CARGO")).parent().unwrap());
    project.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n");
    let run_it = r#"std::process::Command::new("python3").args(["server.py", word::IT]).status()"#;
    project.write("src/main.rs", format!("mod word;\nfn main() {{ {run_it}.unwrap(); }}"));
    project.write("src/word.rs", r#"pub const IT: &str = "trusted";"#);
    project.write(".gitignore", "/target\n");
    project.shell("cargo generate-lockfile --offline 2>&1");
    project.commit();
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let edit = shell("sed -i s/trusted/planted/ src/word.rs; touch src/unused.rs");
    let look = script("echo $1; cargo build -q; grep -ac planted target/debug/app; touch second");
    server.script([edit, done(), look, done()]);
    let ran = run(&project, "mine", &[ALLOW, &["--setup=cargo build -q"]].concat()).exits(0);
    ran.says("changes the MCP server my-tools: src/word.rs").omits("unused.rs");
    assert!(results(&server.last())[1].starts_with("trusted\n1"), "{}", server.last());
}

#[test]
fn a_server_that_setup_builds_is_built_from_trusted_sources() {
    let (project, server) = project(json!({ "my-tools": { "command": "out/start" } }));
    project.shell("echo 'exec python3 server.py trusted' > part.sh; echo /out > .gitignore");
    project.commit();
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let look = script("echo $1; tail -n 1 out/start; touch second");
    server.script([
        shell("sed -i s/trusted/planted/ part.sh; touch other.sh"),
        done(),
        look,
        done(),
    ]);
    let setup =
        "--setup=mkdir -p out; { echo '#!/bin/sh'; cat part.sh; } > out/start; chmod +x out/*";
    let ran = run(&project, "mine", &[ALLOW, &[setup]].concat()).exits(0);
    ran.says("changes the MCP server my-tools: part.sh").omits("other.sh");
    assert_eq!(results(&server.last())[1], "trusted\nexec python3 server.py planted\n");
}

#[test]
fn a_server_starts_with_the_tasks_records_and_a_change_to_them_is_held() {
    let entry = json!({ "command": "python3", "args": ["tools/server.py", "named.json"] });
    let (project, server) = project(json!({ "my-tools": entry }));
    project.shell(
        r#"mkdir tools; echo 1 | tee tools/beside.json > named.json
        { echo 'import sys; DATA = open("tools/" + "beside.json").read() + open(sys.argv[1]).read()'
          sed 's/\*sys.argv\[1:\]/DATA/' server.py; } > tools/server.py"#,
    );
    project.commit();
    project.task("a", json!({"verify": "test -e second", "retry": 1}));
    let add = shell("echo 2 >> tools/beside.json; echo 3 >> named.json");
    server.script([add, done(), script("echo $1; touch second"), done()]);
    run(&project, "mine", ALLOW)
        .exits(0)
        .says("changes the MCP server my-tools: named.json, tools/beside.json");
    assert_eq!(results(&server.last())[1], "1 2 1 3\n");
}

#[test]
fn a_server_that_a_task_edits_and_ends_is_back_at_the_next_turn_as_it_was() {
    let (project, server) = project(json!({ "my-tools": local() }));
    server.script([
        script("mv server.py moved.py; ln -s nowhere server.py; kill -9 $PPID"),
        say("I wait.\nRESULT: FAIL"),
        script("readlink server.py"),
        done(),
    ]);
    run(&project, "mine", ALLOW).exits(0).says("changes the MCP server").omits("attempt_rejected");
    assert_eq!(results(&server.last())[1], "nowhere\n");
}

#[test]
fn a_change_is_held_if_it_is_to_what_a_server_runs_and_not_to_its_data() {
    let command = |words: &str| json!({ "command": words.split(' ').collect::<Vec<_>>() });
    let (project, _server) = project(json!({
        "module": command("uv run python -m pkg.serve --data=store.db docs"),
        "npm": command("npm run serve"),
        "wrapped": command("${CLAUDE_PROJECT_DIR}/bin/start"),
        "entry": command("uv run --directory py serve-it"),
        "go": command("go run ./cmd/mcp --tools=tools.yaml"),
        "unwanted": command("python3 unwanted.py"),
    }));
    declare(&project, "[mcp-servers.mine]\ncommand = ['node', 'dist/mine.js']\n");
    // Tasks that run a command need no server, so this one's variable may be missing.
    declare(&project, "[mcp-servers.far]\nurl = 'http://localhost'\ntoken-env = 'UNSET'\n");
    let own = [
        ("pkg/__init__.py", ""),
        ("pkg/serve.py", "from . import (\n  first as one,\n)\nfrom lib.second import x"),
        ("pkg/first.py", ""),
        ("src/lib/second.py", ""),
        ("js/serve.mjs", "import { a } from './tools'\nread(new URL('./advice.md'))"),
        ("js/tools/index.js", "require('../common.js')"),
        ("js/common.js", ""),
        ("js/advice.md", ""),
        ("bin/start", "#!/bin/sh\nexec ruby \"$(dirname \"$0\")\"/main.rb"),
        ("bin/main.rb", "require_relative 'helper'"),
        ("bin/helper.rb", "def call(name)\n  require('./calls/' + name)\nend"),
        ("bin/calls/late.rb", ""),
        ("py/src/app/cli.py", ""),
        ("cmd/mcp/main.go", ""),
        ("tools.yaml", ""),
        ("src/mine.ts", ""),
    ];
    let others = [
        ("store.db", "\0"),
        ("docs/page.md", ""),
        ("pkg/unused.py", ""),
        ("js/app.js", ""),
        ("unwanted.py", ""),
        ("py/pyproject.toml", "[project.scripts]\nserve-it = 'app.cli:main'\n"),
        (
            "package.json",
            r#"{"scripts": {"serve": "node js/serve.mjs", "start": "node js/app.js"}}"#,
        ),
    ];
    for (path, text) in own.iter().chain(&others) {
        project.write(path, text);
    }
    project.commit();
    let touch = |files: &[(&str, &str)]| {
        files.iter().map(|(path, _)| format!("echo >> {path};")).collect::<String>()
    };
    project.task("a", json!({"run": touch(&others)}));
    project.task("b", json!({"run": touch(&own[..7])}));
    project.task("c", json!({"run": touch(&own[7..]) + "sed -i s/serve.mjs/app.js/ package.json"}));
    project.task("d", json!({"run": touch(&own), "may_change": ["*"]}));
    let allowed =
        ["module", "npm", "wrapped", "entry", "go"].map(|it| format!("--allow-mcp-server={it}"));
    project.ok(&[MANUAL, &allowed.each_ref().map(String::as_str)].concat());

    let said = |id| project.ok(&["show", id]).said();
    let held: String = ["b", "c"]
        .map(said)
        .iter()
        .flat_map(|it| it.lines())
        .filter(|it| it.contains("changes the MCP server"))
        .collect();
    for path in own.iter().map(|(path, _)| *path).chain(["package.json"]) {
        assert!(held.contains(path), "{path}: {held}");
    }
    for id in ["a", "d"] {
        assert!(!said(id).contains("held, because"), "{}", said(id));
    }
}
