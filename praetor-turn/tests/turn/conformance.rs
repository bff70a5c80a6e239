//! The kit fails an agent for the rule that it breaks.

use std::collections::VecDeque;
use std::sync::Mutex;

use praetor_turn::conformance::{Act, Folder, Kit, Model, Rule};
use praetor_turn::{
    Agent, AgentError, Command, ErrorKind, Launcher, Needs, Reply, ToolCall, ToolResult, Turn,
    async_trait,
};

const KEY: &str = "canary-key";

/// An agent and its model in one.
#[derive(Default)]
struct Flawed {
    breaks: Option<Rule>,
    acts: Mutex<VecDeque<Act>>,
    heard: Mutex<Vec<String>>,
    last_prompt: Mutex<String>,
}

impl Model for Flawed {
    fn script(&self, _: &str, acts: &[Act]) {
        *self.acts.lock().unwrap() = acts.iter().cloned().collect();
        self.heard.lock().unwrap().clear();
    }

    fn heard(&self, _: &str) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }
}

impl Flawed {
    fn keeps(&self, rule: Rule) -> bool {
        self.breaks != Some(rule)
    }

    fn ask(&self, turn: &Turn<'_>) -> Act {
        let before =
            std::mem::replace(&mut *self.last_prompt.lock().unwrap(), turn.prompt().into());
        let parts = [
            (true, turn.prompt().to_owned()),
            (self.keeps(Rule::Remembers), format!("{:?}", turn.messages())),
            (self.keeps(Rule::PassesInstructions), format!("{:?}", turn.instructions("AGENTS.md"))),
            (!self.keeps(Rule::KeepsApart), before),
        ];
        let mut request: String = parts.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        if !self.keeps(Rule::NeverTruncates) {
            request.truncate(1 << 20);
        }
        self.heard.lock().unwrap().push(request);
        self.acts.lock().unwrap().pop_front().unwrap()
    }

    async fn run(&self, script: String, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        let mut call = ToolCall::new("1", "shell", script.clone().into());
        if turn.vet(&mut call).await?.is_some() && self.keeps(Rule::ObeysToolRules) {
            return Ok(());
        }
        let place = if self.keeps(Rule::Confines) { turn.sandbox() } else { turn.host() };
        let argument = if self.keeps(Rule::KeepsSecrets) { "sh" } else { KEY };
        let output = place.output(Command::shell(script).arg(argument), &[]).await?.stdout;
        if self.keeps(Rule::ReportsCalls) {
            turn.call_started(call).await?;
        }
        turn.call_finished(ToolResult::new("1", Ok(String::from_utf8(output).unwrap()))).await
    }
}

#[async_trait]
impl Agent for Flawed {
    async fn probe(&self, _: &dyn Launcher) -> Result<Needs, AgentError> {
        let down = AgentError::new(ErrorKind::Unavailable, "down");
        self.keeps(Rule::Probes).then(Needs::new).ok_or(down)
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let kind = loop {
            match self.ask(turn) {
                Act::Say(word) if self.keeps(Rule::Answers) => return Ok(Reply::text(word)),
                Act::Say(_) => return Ok(Reply::text("Done.")),
                Act::Run(script) => self.run(script, turn).await?,
                Act::Refuse(401) => break ErrorKind::Auth,
                Act::Refuse(429) if self.keeps(Rule::ClassifiesFailures) => {
                    break ErrorKind::RateLimit;
                }
                _ => break ErrorKind::Transient,
            }
        };
        Err(AgentError::new(kind, "refused"))
    }
}

async fn broken(breaks: Option<Rule>, waived: Option<Rule>) -> Vec<Rule> {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [sandbox, host] = folders.each_ref().map(|folder| Folder::new(folder.path()));
    let agent = Flawed { breaks, ..Flawed::default() };
    let kit = Kit::new(&agent, &agent, &sandbox, &host).secret(KEY);
    waived.into_iter().fold(kit, Kit::waive).run().await.iter().map(|it| it.rule).collect()
}

#[tokio::test]
async fn each_flaw_breaks_its_own_rule_and_no_other() {
    assert_eq!(broken(None, None).await, []);
    assert_eq!(broken(Some(Rule::Probes), Some(Rule::Probes)).await, []);
    for rule in [
        Rule::Probes,
        Rule::Answers,
        Rule::PassesInstructions,
        Rule::NeverTruncates,
        Rule::Remembers,
        Rule::KeepsApart,
        Rule::Confines,
        Rule::ReportsCalls,
        Rule::ObeysToolRules,
        Rule::ClassifiesFailures,
        Rule::KeepsSecrets,
    ] {
        assert_eq!(broken(Some(rule), None).await, [rule]);
    }
}
