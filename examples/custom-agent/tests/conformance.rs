//! The agent keeps the rules. Its model is a shell script that plays acts from files.
#![cfg(test)]

use std::fs;
use std::path::Path;

use praetor_custom_agent::Piped;
use praetor_turn::Command;
use praetor_turn::conformance::{Act, Folder, Kit, Model};

const PLAYER: &str = r#"n=$(ls heard.* 2>/dev/null | wc -l); n=$((n)); cat > heard.$n; . ./act.$n"#;

struct Files<'a>(&'a Path);

impl Model for Files<'_> {
    fn script(&self, _: &str, acts: &[Act]) {
        for entry in fs::read_dir(self.0).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
        for (number, act) in acts.iter().enumerate() {
            let script = match act {
                Act::Say(word) => format!("echo {word}"),
                Act::Run(command) => format!("echo '$ {command}'"),
                Act::Refuse(401) => "exit 77".into(),
                Act::Refuse(429) => "exit 75".into(),
                _ => "exit 1".into(),
            };
            fs::write(self.0.join(format!("act.{number}")), script).unwrap();
        }
    }

    fn heard(&self, _: &str) -> Vec<String> {
        (0..).map_while(|n| fs::read_to_string(self.0.join(format!("heard.{n}"))).ok()).collect()
    }
}

#[tokio::test]
async fn the_agent_conforms() {
    let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sandbox = Folder::new(inside.path());
    let host = Folder::new(outside.path()).with_var("MODEL_KEY", "canary-key");
    let (agent, model) = (Piped(Command::shell(PLAYER)), Files(outside.path()));
    assert_eq!(Kit::new(&agent, &model, &sandbox, &host).secret("canary-key").run().await, []);
}
