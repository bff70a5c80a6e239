//! A script as it was read from disk.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use crate::{Environment, ScriptError, engine, typescript};

const SIZE_LIMIT: u64 = 1 << 20;
/// The TypeScript compiler recurses without a limit. Stack that it does not touch costs nothing.
const COMPILER_STACK: usize = 256 << 20;

/// A script whose syntax is known to be right. Clones share it.
#[derive(Clone, Debug)]
pub struct Script {
    pub(crate) source: Arc<Source>,
}

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) javascript: String,
}

impl Script {
    /// Reads a `.ts` or `.js` file and checks its syntax. None of it runs yet.
    ///
    /// Types are removed, not checked. TypeScript that would have to generate code, such as
    /// `enum`, is an error.
    pub fn load(path: &Path) -> Result<Self, ScriptError> {
        let text = read(path)?;
        let compile = || {
            let javascript = match path.extension().and_then(|extension| extension.to_str()) {
                Some("ts" | "mts") => typescript::strip_types(path, text)?,
                _ => text,
            };
            let source = Source { path: path.to_owned(), javascript };
            engine::check_syntax(&source)?;
            Ok(Self { source: Arc::new(source) })
        };
        thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(COMPILER_STACK);
            let compiler = compiler.spawn_scoped(scope, compile);
            let outcome = compiler.map_err(|error| ScriptError::new(path, error))?.join();
            outcome.unwrap_or_else(|_| Err(ScriptError::new(path, "the compiler failed")))
        })
    }

    /// Runs the script's top level in a new environment, where it registers its hooks.
    pub async fn instantiate(&self) -> Result<Environment, ScriptError> {
        Environment::start(self.source.clone()).await
    }
}

fn read(path: &Path) -> Result<String, ScriptError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| ScriptError::new(path, format!("cannot read it: {error}")))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(ScriptError::new(path, "a script may be 1 MiB at most"));
    }
    let text = str::from_utf8(&bytes).map_err(|_| ScriptError::new(path, "it is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
