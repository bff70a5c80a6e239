//! A script as it was read from disk, and what it registers.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::engine::Engine;
use crate::error::Position;
use crate::modules::Modules;
use crate::tool::{self, Definition};
use crate::{Environment, ScriptError, bridge, nesting, typescript};

/// Room for the parser, and for dropping the longest chain of operators that fits in a file, which
/// recurses too. Stack that is not touched costs nothing.
const COMPILER_STACK: usize = 4 * nesting::PARSER_STACK;

/// What a script may use, in each session.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Limits {
    pub(crate) memory: usize,
    pub(crate) time: Duration,
}

impl Default for Limits {
    /// 64 MiB and 5 s.
    fn default() -> Self {
        Self { memory: 64 << 20, time: Duration::from_secs(5) }
    }
}

impl Limits {
    /// Sets the script's memory limit, in bytes.
    pub fn memory(self, memory: usize) -> Self {
        Self { memory, ..self }
    }

    /// Sets how long one call may compute. Waiting for an effect does not count.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }
}

/// A script that is known to load. Clones share it, and none reads the disk again.
#[derive(Clone, Debug)]
pub struct Script {
    pub(crate) source: Arc<Source>,
    pub(crate) registrations: Arc<[Registration]>,
    said: Arc<[String]>,
}

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) modules: Modules,
    pub(crate) prelude: String,
    pub(crate) limits: Limits,
}

/// A hook, prompt builder, tool, task or workflow rule of a [`Script`].
#[derive(Debug, Deserialize)]
pub struct Registration {
    point: String,
    pub(crate) tool: Option<Definition>,
    task: Option<Value>,
    #[serde(default)]
    stack: String,
    #[serde(skip)]
    place: Option<(PathBuf, Position)>,
}

impl Registration {
    /// The registration's name, such as `before turn.stream`, `prompt executor`, `tool git.diff` or
    /// `task lint`.
    pub fn name(&self) -> &str {
        &self.point
    }

    /// The file, line and column at which it was registered.
    pub fn place(&self) -> Option<(&Path, (usize, usize))> {
        self.place.as_ref().map(|(path, position)| (&**path, *position))
    }

    /// If it is a task, the object that was given to `workflow.task`.
    pub fn task(&self) -> Option<&Value> {
        self.task.as_ref()
    }

    /// Gives `error` this registration's position, unless it has one already.
    pub(crate) fn locate_error(&self, error: ScriptError) -> ScriptError {
        error.within(self.place.clone())
    }
}

impl Script {
    /// The types of a script's globals: the text of `praetor.d.ts`.
    pub const DECLARATIONS: &str = include_str!("praetor.d.ts");

    /// Reads a `.ts` or `.js` file and what it imports, and runs its top level, where no effect
    /// can fire.
    ///
    /// Types are removed, not checked. TypeScript that would have to generate code, such as
    /// `enum`, is an error.
    pub fn load(path: &Path, limits: Limits) -> Result<Self, ScriptError> {
        thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(COMPILER_STACK);
            let compiler = compiler.spawn_scoped(scope, || Self::compile(path, limits));
            let outcome = compiler.map_err(|error| ScriptError::new(path, error))?.join();
            outcome.unwrap_or_else(|_| Err(ScriptError::new(path, "the compiler failed")))
        })
    }

    fn compile(path: &Path, limits: Limits) -> Result<Self, ScriptError> {
        let prelude = typescript::strip_types(path, include_str!("prelude.ts").into())?;
        let source = Source { modules: Modules::read(path)?, prelude, limits };
        let said = Rc::new(RefCell::new(Vec::new()));
        let log_sink = said.clone();
        let host = move |request: String| {
            Some(bridge::answer_at_load(&request, &mut log_sink.borrow_mut()))
        };
        let mut registrations: Vec<Registration> =
            serde_json::from_str(&Engine::load(&source, host)?.registered)
                .map_err(|error| ScriptError::new(path, error))?;
        source.modules.seal();
        for registration in &mut registrations {
            registration.place = source.modules.location(&std::mem::take(&mut registration.stack));
        }
        tool::check_names(path, &registrations)?;
        let (registrations, said) = (registrations.into(), said.take().into());
        Ok(Self { source: Arc::new(source), registrations, said })
    }

    /// The file that the script was loaded from.
    pub fn path(&self) -> &Path {
        &self.source.modules.entry
    }

    /// The files that it was loaded from, as they were then: the entry first, and each by its path
    /// from the entry's folder.
    #[doc(hidden)]
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.source.modules.files()
    }

    /// Everything that the script registers, in order.
    pub fn registrations(&self) -> &[Registration] {
        &self.registrations
    }

    /// What the script wrote to `console` while it loaded.
    #[doc(hidden)]
    pub fn said(&self) -> &[String] {
        &self.said
    }

    /// A new instance for one session. It costs nothing until its first call.
    pub fn instantiate(&self) -> Environment {
        Environment::new(self.clone())
    }
}
