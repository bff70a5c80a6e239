//! `praetor mcp`, with real clients.

use std::path::Path;

use serde_json::json;

use crate::fixture::isolation::offline;
use crate::fixture::{PRAETOR, Ran};
use crate::rig::{Mode, Rig, installed};
use crate::server::Step::{Call, Finish};
use crate::server::cue;

/// A rig with praetor on its `PATH`.
fn rig() -> Rig {
    let mut rig = Rig::new(Mode::named("claude_key"));
    let path = rig.shell(&format!("mkdir ../bin; ln -s {PRAETOR} ../bin/praetor; echo $PATH"));
    let path = format!("{}:{}", rig.outside("bin").display(), path.trim_end());
    rig.set("PATH", path);
    // Otherwise a model has to search for a server's tools before it is offered them.
    rig.set("ENABLE_TOOL_SEARCH", "false");
    rig
}

const SDK_CLIENT: &str = r#"
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
for (const mode of ["legacy", "auto"]) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command: "praetor", args: ["mcp"] }));
  const { tools } = await client.listTools();
  const { resources } = await client.listResources();
  await client.readResource({ uri: "praetor://config" });
  await client.callTool({ name: "add_task", arguments: { title: mode, agent: "mock" } });
  let reports = 0;
  const ran = await client.callTool({ name: "start_drain" }, { onprogress: () => reports++ });
  const { status } = JSON.parse(ran.content[0].text);
  console.log(client.getNegotiatedProtocolVersion(), tools.length, resources.length, status, reports > 0);
  await client.close();
}
"#;

#[test]
fn the_official_sdk_adds_a_task_and_runs_it() {
    offline(|| {
        let rig = rig();
        rig.write("../sdk/client.mjs", SDK_CLIENT);
        let modules = installed().join("node_modules");
        let said =
            rig.shell(&format!("ln -s {} ../sdk; node ../sdk/client.mjs", modules.display()));
        assert_eq!(said, "2025-11-25 31 3 completed true\n2026-07-28 31 3 completed true\n");
        assert_eq!(rig.statuses().matches("=done").count(), 2);
    });
}

#[test]
fn claude_code_adds_a_task_through_the_plugin_or_what_init_wrote() {
    offline(|| {
        let plugin = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("plugin");
        let with_plugin = ["--plugin-dir", plugin.to_str().unwrap()];
        for (flags, server, offered) in [
            (
                &with_plugin[..],
                "mcp__plugin_praetor_praetor",
                ["task-authoring", "plan-decomposition"],
            ),
            (&[], "mcp__praetor", ["praetor-workflow", "praetor-plan-run"]),
        ] {
            let rig = rig();
            if flags.is_empty() {
                rig.ok(&["init"]);
            }
            let add = Call("add_task", json!({"title": "From the editor", "verify": "true"}));
            rig.server.script("add", vec![add, Finish]);
            let mut claude = rig.command("claude");
            claude.args(["-p", &cue("add"), "--allowedTools", server]).args(flags);
            let ran = Ran::of(&mut claude).exits(0);
            assert!(rig.statuses().starts_with("from-the-editor-"), "{}", ran.said());
            let sent = rig.server.transcript("add");
            assert!(offered.iter().all(|name| sent.contains(name)), "{offered:?}");
        }
    });
}
