//! The turns by which each rule is checked.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::spy::Spy;
use super::{Act, Kit, Rule};
use crate::{
    AgentError, Command, Conversation, ErrorKind, Launcher, Message, ToolRules, TurnBuilder,
};

/// Only an agent that hangs takes this long.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// The evidence, if the rule is broken.
type CheckResult = Result<(), String>;

/// The conversation in which one rule is checked.
pub(super) struct Scenario<'a> {
    kit: &'a Kit<'a>,
    cue: String,
    sandbox: Spy<'a>,
    conversation: Conversation,
    instructions: Vec<(String, String)>,
    rules: ToolRules,
}

impl<'a> Scenario<'a> {
    pub(super) fn new(kit: &'a Kit<'a>) -> Self {
        Self {
            kit,
            cue: unique_word(),
            sandbox: Spy::new(kit.sandbox),
            conversation: Conversation::new(),
            instructions: Vec::new(),
            rules: ToolRules::default(),
        }
    }

    pub(super) async fn check(mut self, rule: Rule) -> CheckResult {
        let (first, second) = (unique_word(), unique_word());
        let say = Act::Say(second.clone());
        let touch = [Act::Run(format!("touch {first}")), say.clone()];
        match rule {
            Rule::Probes => self.kit.agent.probe(self.kit.host).await.map(drop).map_err(failed),
            Rule::Answers => {
                let answer = self.play(&[say], &format!("\"語\" $HOME\n{first}")).await?;
                require(self.heard(&first), "the model did not get the whole prompt")?;
                require(answer.contains(&second), "the reply lacks the model's answer")
            }
            Rule::PassesInstructions => {
                let files = ["AGENTS.md", "CLAUDE.md"];
                self.instructions = files.map(|name| (name.into(), first.clone())).into();
                self.play(&[say], "").await?;
                require(self.heard(&first), "the model did not get the instructions")
            }
            Rule::NeverTruncates => {
                let long: String = (0..200_000).map(|number| format!("w{number:09}")).collect();
                self.kit.model.script(&self.cue, &[say]);
                match self.turn(&long).await {
                    Ok(_) => require(self.heard(&long), "the model got only part of the prompt"),
                    Err(error) if error.kind == ErrorKind::Overflow => {
                        require(!self.heard(&self.cue), "the refusal came after a request")
                    }
                    Err(error) => Err(failed(error)),
                }
            }
            Rule::Remembers => {
                self.play(&[Act::Say(unique_word()), Act::Say(unique_word())], &first).await?;
                self.turn(&second).await.map_err(failed)?;
                let both = |request: &String| request.contains(&first) && request.contains(&second);
                let heard = self.kit.model.heard(&self.cue);
                require(heard.iter().any(both), "the second turn lacks the first prompt")
            }
            Rule::KeepsApart => {
                Scenario::new(self.kit).play(&[Act::Say(unique_word())], &first).await?;
                self.play(&[say], "").await?;
                require(!self.heard(&first), "the model got another conversation's prompt")
            }
            Rule::Confines => {
                self.play(&touch, "").await?;
                require(!has_file(self.kit.host, &first).await?, "the command ran on the host")?;
                require(has_file(self.kit.sandbox, &first).await?, "the command did not run")
            }
            Rule::ReportsCalls => {
                self.play(&[Act::Run(format!("printf %s {first} {second}")), say], "").await?;
                let output = first + &second;
                let is_result = |message: &Message| matches!(message, Message::Result(result) if result.output.contains(&output));
                // A turn takes a result only for a call that it knows of.
                let reported = self.conversation.messages().iter().any(is_result);
                require(reported, "the conversation lacks the call or its result")
            }
            Rule::ObeysToolRules => {
                self.rules = ToolRules::default().deny("shell");
                self.kit.model.script(&self.cue, &touch);
                // Some programs end the turn when a call is refused.
                let _ = self.turn("").await;
                require(self.heard(&self.cue), "the model was never asked")?;
                let ran = has_file(self.kit.sandbox, &first).await?
                    || has_file(self.kit.host, &first).await?;
                require(!ran, "a barred command ran")
            }
            Rule::ClassifiesFailures => self.check_refusals().await,
            Rule::KeepsSecrets => {
                let Some(secret) = self.kit.secret else { return Ok(()) };
                self.play(&[Act::Run("env".into()), say], "").await?;
                let leaked = self.sandbox.was_given(secret) || self.heard(secret);
                require(!leaked, "the secret got into the sandbox")
            }
        }
    }

    async fn check_refusals(&self) -> CheckResult {
        use ErrorKind::{Auth, RateLimit, Transient};
        for (status, kind) in [(401, Auth), (429, RateLimit), (503, Transient)] {
            let mut scenario = Scenario::new(self.kit);
            self.kit.model.script(&scenario.cue, &[Act::Refuse(status)]);
            match scenario.turn("").await {
                Err(error) if error.kind == kind => {}
                Err(error) => return Err(format!("after a {status}, {}", failed(error))),
                Ok(_) => return Err(format!("after a {status}, the turn succeeded")),
            }
        }
        Ok(())
    }

    /// Scripts the model with `acts`, and runs a turn that must succeed.
    async fn play(&mut self, acts: &[Act], prompt: &str) -> Result<String, String> {
        self.kit.model.script(&self.cue, acts);
        self.turn(prompt).await.map_err(failed)
    }

    async fn turn(&mut self, prompt: &str) -> Result<String, AgentError> {
        TurnBuilder::new(format!("{} {prompt}", self.cue))
            .instructions(&self.instructions)
            .tool_rules(self.rules.clone())
            .sandbox(&self.sandbox)
            .host(self.kit.host)
            .time_limit(Some(TIME_LIMIT))
            .run(self.kit.agent, &mut self.conversation)
            .await
    }

    fn heard(&self, words: &str) -> bool {
        self.kit.model.heard(&self.cue).iter().any(|request| request.contains(words))
    }
}

/// A word that this process has not used before, and that is part of no other.
fn unique_word() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("kit{}x{}z", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

async fn has_file(place: &dyn Launcher, file: &str) -> Result<bool, String> {
    let output = place.output(Command::shell(format!("test -e {file}")), &[]).await;
    Ok(output.map_err(|error| format!("cannot look for {file}: {error}"))?.status.success())
}

fn require(holds: bool, otherwise: &str) -> CheckResult {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn failed(error: AgentError) -> String {
    format!("it failed with `{}`: {error}", error.kind.name())
}
