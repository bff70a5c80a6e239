//! Keeps a runtime that cannot run the project's script from landing work past the script's hooks.

use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, ErrorKind, HookContext, Hooks, Point, Stage, async_trait};

use crate::agents::HookFactory;
use crate::base::{Error, Result};
use crate::config::Project;

/// Takes the place of the hooks in a runtime that was given none.
///
/// Commands call [`ScriptGuard::check`] before they start. As a [`HookFactory`], it also stops a
/// run that is under way when a script appears.
#[derive(Clone)]
pub(super) struct ScriptGuard(pub(super) Project);

impl ScriptGuard {
    pub(super) fn check(&self) -> Result<()> {
        self.0.script().map_or(Ok(()), |script| Err(refusal(&script)))
    }
}

fn refusal(script: &Path) -> Error {
    Error::unavailable("the project has a script, and this runtime cannot run its hooks")
        .at(script, (1, 1))
        .with_hint(
            "make the runtime with `praetor_cli::Praetor`, give it `RuntimeBuilder::hooks`, or \
             call `RuntimeBuilder::ignore_script` to land work without the script's vetoes",
        )
}

impl HookFactory for ScriptGuard {
    fn create(&self) -> Option<Box<dyn Hooks>> {
        Some(Box::new(UnsupportedScript(self.0.script()?)))
    }

    fn edition(&self) -> u64 {
        self.0.script().is_some().into()
    }
}

/// Holds tasks before they start, and fails merges. Neither costs an attempt or loses a result.
struct UnsupportedScript(PathBuf);

#[async_trait]
impl Hooks for UnsupportedScript {
    fn watches(&self, point: &Point) -> bool {
        matches!(point, Point::Before(Stage::Start | Stage::Merge))
    }

    async fn run(&self, context: &mut HookContext<'_>) -> Result<(), AgentError> {
        let reason = refusal(&self.0).brief();
        if context.point == Point::Before(Stage::Merge) {
            return Err(AgentError::new(ErrorKind::Unavailable, reason));
        }
        context.objection = Some(reason);
        Ok(())
    }
}
