//! The programs' adapters keep the rules that every agent must.

use std::collections::HashMap;
use std::sync::Mutex;

use praetor_agents::{ClaudeCodeAgent, CodexAgent};
use praetor_turn::conformance::{Act, Kit, Model};
use praetor_turn::layers::Layered;

use crate::rig::{KEY, Mode, Rig, TOKEN};
use crate::server::{Server, Step, shell};

in_modes!(all: the_adapter_conforms);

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

fn the_adapter_conforms(mode: Mode) {
    let rig = Rig::new(mode);
    let agent = mode.pick(Layered::new(ClaudeCodeAgent::new()), Layered::new(CodexAgent::new()));
    let model = Scripts { server: &rig.server, names: Mutex::default() };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runtime = rig.runtime(&[]);
        let (executor, reviewer) =
            (runtime.executor().await.unwrap(), runtime.reviewer().await.unwrap());
        let kit = Kit::new(&agent, &model, executor.launcher(), reviewer.launcher());
        assert_eq!(kit.secret(if mode.login { TOKEN } else { KEY }).run().await, []);
    });
}
