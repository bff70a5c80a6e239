//! What all agent programs have in common: being found, signing in, printing one JSON event a
//! line, and keeping a conversation of their own that a later turn resumes.

mod agent;
mod event_stream;
mod install;
mod notice;
mod recipe;
mod resume;
pub(crate) mod tool_hook;
mod version;

use std::path::Path;
use std::time::Duration;

use praetor_turn::{AgentError, Command, ErrorKind, Reply, Turn, async_trait};
use serde_json::Value;

pub(crate) use self::agent::program_agent;
use self::event_stream::NO_RESULT;
pub(crate) use self::event_stream::{EventHandler, RunEnd, Step, follow};
pub(crate) use self::install::{Install, Program, Vendor, locate, var};
pub(crate) use self::notice::{limit_notice, try_again};
pub(crate) use self::recipe::Login;
pub use self::recipe::Recipe;
pub(crate) use self::resume::{RunRequest, SavedSession};
pub(crate) use self::version::Package;
use crate::failure::is_about_images;
use crate::guard::{Guard, UsageSource};

/// Starts one kind of program and follows it to its end.
#[async_trait]
pub(crate) trait Driver<Setup: Sync = Install>: Sync {
    /// Any route that this opens must be inspected by `guard`.
    async fn run(
        &self,
        setup: &Setup,
        guard: &Guard,
        run_request: RunRequest,
        turn: &mut Turn<'_>,
    ) -> Result<RunEnd, AgentError>;
}

impl Program {
    /// Answers the turn's prompt, signed in as the last probe found.
    pub(crate) async fn run_turn(
        &self,
        driver: &dyn Driver,
        turn: &mut Turn<'_>,
    ) -> Result<Reply, AgentError> {
        let host = turn.host();
        let install = self.install(host).await?;
        let outcome =
            run_turn(self.vendor.name, driver, &install, UsageSource::Provisional, turn).await;
        let last_text = match &outcome {
            Ok(reply) => Some(reply.text.as_str()),
            // For a program that ended without a result, the last line that it printed.
            Err(error) => error.message.lines().last().filter(|_| error.kind == ErrorKind::Failed),
        };
        match last_text.and_then(|last_text| limit_notice(last_text, jiff::Timestamp::now())) {
            Some(limit) => Err(limit),
            None => outcome.map_err(|error| install.add_auth_hint(error)),
        }
    }
}

/// Answers the turn's prompt, in the saved conversation if the program can resume it.
pub(crate) async fn run_turn<Setup: Sync>(
    name: &str,
    driver: &dyn Driver<Setup>,
    setup: &Setup,
    counts: UsageSource,
    turn: &mut Turn<'_>,
) -> Result<Reply, AgentError> {
    let run_request = RunRequest::resume_or_start(turn, name);
    let (has_images, messages) = (!run_request.images.is_empty(), turn.messages().len());
    let outcome = run_guarded(driver, setup, counts, run_request, turn).await;
    let made_calls = turn.messages().len() > messages;
    let may_be_images = |error: &AgentError| {
        // OpenCode gives no reason when it cannot decode an image of the prompt.
        let failed_at_prompt = has_images && !made_calls && error.kind == ErrorKind::Failed;
        // What a program printed before it died is no refusal.
        (failed_at_prompt || is_about_images(error)) && !error.message.contains(NO_RESULT)
    };
    match outcome {
        Err(error) if may_be_images(&error) && turn.go_on_without_images() => {
            turn.back_off(&error, Duration::ZERO).await?;
            turn.note("starting again without images");
            turn.set_state(Value::Null);
            run_guarded(driver, setup, counts, RunRequest::without_images(turn), turn).await
        }
        outcome => outcome,
    }
}

async fn run_guarded<Setup: Sync>(
    driver: &dyn Driver<Setup>,
    setup: &Setup,
    counts: UsageSource,
    run_request: RunRequest,
    turn: &mut Turn<'_>,
) -> Result<Reply, AgentError> {
    let guard = Guard::new(turn.meter(), counts);
    let work = async {
        let resumes = run_request.resumes.is_some();
        let mut end = driver.run(setup, &guard, run_request, turn).await?;
        if resumes && end.failed_to_start() {
            turn.note("the saved conversation cannot be resumed; starting a new one");
            end = driver.run(setup, &guard, RunRequest::fresh(turn), turn).await?;
        }
        end.outcome
    };
    let outcome = guard.watch(work).await;
    // Keep this run's estimates: the usage that a later run reports will not include them.
    turn.meter().settle();
    outcome
}

/// The folder in which a sandboxed program finds the settings that praetor writes, and keeps its
/// history.
///
/// That is the sandbox's home folder, unless a trusted turn has the host for its sandbox: the
/// user's own settings must not be overwritten.
pub(crate) fn private_home<'a>(turn: &Turn<'a>) -> Result<&'a Path, AgentError> {
    match turn.sandbox().var("HOME") {
        None => Err(AgentError::new(ErrorKind::Unavailable, "the sandbox has no HOME")),
        home if home == turn.host().var("HOME") => Ok(turn.host().workdir()),
        Some(home) => Ok(Path::new(home)),
    }
}

/// Tells the model where its tools run. A program on the host would otherwise name its own empty
/// folder as the working directory.
pub(crate) fn workdir_notice(turn: &Turn<'_>) -> String {
    format!(
        "Your tools run in a sandbox. Their working directory is {}, which holds the project, and \
         relative paths start there. Disregard any other working directory that you are told of.",
        turn.sandbox().workdir().display()
    )
}

/// The error that stops a program on the host which has a tool outside the sandbox.
pub(crate) fn unconfined_tool_error(program: &str, tool: &str) -> AgentError {
    let message = format!("stopped `{program}`: its tool `{tool}` does not run in the sandbox");
    AgentError::new(ErrorKind::Unavailable, message).with_hint(
        "a managed policy or an untested version may add tools; with an API key the whole program \
         is confined",
    )
}

/// Sets each of these variables on `command`.
pub(crate) fn with_env(command: Command, env: &[(&str, &str)]) -> Command {
    env.iter().fold(command, |command, (name, value)| command.env(name, value))
}

/// The arguments that select the turn's model, if it names one.
pub(crate) fn model_args<'a>(turn: &'a Turn<'_>) -> impl Iterator<Item = &'a str> {
    turn.model().into_iter().flat_map(|model| ["--model", model])
}
