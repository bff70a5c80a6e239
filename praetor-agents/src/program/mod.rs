//! What all agent programs have in common: being found, signing in, printing one JSON event a
//! line, and keeping a conversation of their own that a later turn resumes.

mod agent;
mod event_stream;
mod install;
mod notice;
mod recipe;
mod resume;
pub(crate) mod tool_hook;

use std::path::Path;

use praetor_turn::{AgentError, Command, ErrorKind, Reply, Turn, async_trait};

pub(crate) use self::agent::program_agent;
pub(crate) use self::event_stream::{Dialect, Ending, Step, follow};
pub(crate) use self::install::{Install, Program, Vendor, install_hint, locate, var, version};
pub(crate) use self::notice::{limit_notice, try_again};
pub(crate) use self::recipe::Login;
pub use self::recipe::Recipe;
pub(crate) use self::resume::{Opening, Saved};
use crate::guard::{Counts, Guard};

/// Starts one kind of program and follows it to its end.
#[async_trait]
pub(crate) trait Driver<Setup: Sync = Install>: Sync {
    /// Any route that this opens must be inspected by `guard`.
    async fn run(
        &self,
        setup: &Setup,
        guard: &Guard,
        opening: Opening,
        turn: &mut Turn<'_>,
    ) -> Result<Ending, AgentError>;
}

impl Program {
    /// Answers the turn's prompt, signed in as the last probe found.
    pub(crate) async fn converse(
        &self,
        driver: &dyn Driver,
        turn: &mut Turn<'_>,
    ) -> Result<Reply, AgentError> {
        let host = turn.host();
        let install = self.install(host).await?;
        let outcome = converse(self.vendor.name, driver, &install, Counts::Provisional, turn).await;
        let said = match &outcome {
            Ok(reply) => Some(reply.text.as_str()),
            // The last words of a program that ended without a result.
            Err(error) => error.message.lines().last().filter(|_| error.kind == ErrorKind::Failed),
        };
        match said.and_then(|said| limit_notice(said, jiff::Timestamp::now())) {
            Some(limit) => Err(limit),
            None => outcome.map_err(|error| install.advise(error, host)),
        }
    }
}

/// Answers the turn's prompt, in the saved conversation if the program can resume it.
pub(crate) async fn converse<Setup: Sync>(
    name: &str,
    driver: &dyn Driver<Setup>,
    setup: &Setup,
    counts: Counts,
    turn: &mut Turn<'_>,
) -> Result<Reply, AgentError> {
    let guard = Guard::new(turn.meter(), counts);
    let work = async {
        let opening = Opening::of(turn, name);
        let resumes = opening.resumes.is_some();
        let mut ending = driver.run(setup, &guard, opening, turn).await?;
        if resumes && ending.is_false_start() {
            turn.note("the saved conversation cannot be resumed; starting a new one");
            ending = driver.run(setup, &guard, Opening::fresh(turn), turn).await?;
        }
        ending.outcome
    };
    let outcome = guard.watch(work).await;
    // The figure of a later run in this turn will not cover this one.
    turn.meter().settle();
    outcome
}

/// The folder below which a program in the sandbox gets its settings from us, and keeps its history.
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

/// The first of these instruction files that the project has, under a heading.
///
/// The programs are kept from loading such files themselves, since an executor can edit them.
pub(crate) fn instructions(turn: &Turn<'_>, names: [&str; 2]) -> Option<String> {
    names.into_iter().find_map(|name| {
        Some(format!("# The project's instructions, from {name}\n\n{}", turn.instructions(name)?))
    })
}

/// Corrects what a program on the host, in its empty folder, tells the model about its place.
pub(crate) fn whereabouts(turn: &Turn<'_>) -> String {
    format!(
        "Your tools run in a sandbox. Their working directory is {}, which holds the project, and \
         relative paths start there. Disregard any other working directory that you are told of.",
        turn.sandbox().workdir().display()
    )
}

/// The error that stops a program on the host which has a tool outside the sandbox.
pub(crate) fn unconfined(program: &str, tool: &str) -> AgentError {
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
