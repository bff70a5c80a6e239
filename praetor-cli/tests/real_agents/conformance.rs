//! The programs' adapters keep the rules that every agent must.

use std::collections::HashMap;
use std::sync::Mutex;

use praetor_agents::{CommandAgent, Recipe, Wire};
use praetor_turn::conformance::{Act, Kit, Model, Rule};
use praetor_turn::layers::Layered;

use crate::library::Bench;
use crate::rig::{KEY, Mode, Rig, TOKEN};
use crate::server::{Server, Step, shell};

in_modes!(
    [
        claude_key, codex_key, claude_login, codex_login,
        gemini_key, copilot_key, kimi_key, opencode_key
    ]: the_adapter_conforms
);
in_modes!([claude_key]: a_plain_command_conforms_but_shows_no_calls);

/// A script's last words hold its name, so it is named after what it is to say.
struct Scripts<'a> {
    server: &'a Server,
    names: Mutex<HashMap<String, String>>,
}

impl Model for Scripts<'_> {
    fn script(&self, cue: &str, acts: &[Act]) {
        let mut name = cue.to_owned();
        let steps = acts.iter().map(|act| match act {
            Act::Say(word) => {
                name += word;
                Step::Finish
            }
            Act::Run(command) => shell(command),
            Act::Refuse(status) => Step::Refuse(*status),
            _ => panic!("cannot play {act:?}"),
        });
        let steps = steps.collect();
        self.server.script_cued_by(cue, &name, steps);
        self.names.lock().unwrap().insert(cue.into(), name);
    }

    fn heard(&self, cue: &str) -> Vec<String> {
        let requests = self.server.requests(&self.names.lock().unwrap()[cue]);
        requests.into_iter().map(|request| request.body).collect()
    }
}

fn check(rig: &Rig, bench: &Bench<'_>, waived: &[Rule]) {
    let model = Scripts { server: &rig.server, names: Mutex::default() };
    let kit = Kit::new(&bench.agent, &model, bench.executor.launcher(), bench.reviewer.launcher());
    let kit = waived.iter().copied().fold(kit, Kit::waive);
    assert_eq!(
        bench.tokio.block_on(kit.secret(if rig.mode.login { TOKEN } else { KEY }).run()),
        []
    );
}

fn the_adapter_conforms(mode: Mode) {
    let rig = Rig::new(mode);
    check(&rig, &Bench::new(&rig), &[]);
}

fn a_plain_command_conforms_but_shows_no_calls(mode: Mode) {
    let rig = Rig::new(mode);
    let recipe = Recipe::new(rig.programs.join("claude"))
        .args(["-p", "--tools=Bash", "--allowedTools=Bash"])
        .env("CLAUDE_CODE_MAX_RETRIES", "0")
        .env("ANTHROPIC_BASE_URL", "{url}")
        .env("ANTHROPIC_API_KEY", "{key}")
        .provider(Wire::Anthropic, rig.server.url(), Some("ANTHROPIC_API_KEY"));
    let mut bench = Bench::new(&rig);
    bench.agent = Layered::new(CommandAgent::new(recipe));
    check(&rig, &bench, &[Rule::ReportsCalls, Rule::ObeysToolRules]);
}
