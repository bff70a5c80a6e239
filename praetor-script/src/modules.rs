//! A script's files: read once, from its own folder, and the same for every session.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Exception, Module};

use crate::error::Position;
use crate::{ScriptError, nesting, typescript};

const SIZE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Modules {
    pub(crate) entry: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// Each file's JavaScript, by its path.
    code: BTreeMap<String, String>,
    /// Each file as it was read, in that order.
    sources: Vec<(PathBuf, String)>,
    /// The file that each import of each file leads to.
    links: BTreeMap<(String, String), String>,
    /// Once set, the disk is not read again.
    sealed: bool,
    /// Why an import could not be read. The engine can carry only a message.
    import_error: Option<ScriptError>,
}

impl Modules {
    pub(crate) fn read(entry: &Path) -> Result<Self, ScriptError> {
        let modules = Self { entry: entry.to_owned(), state: Arc::default() };
        modules.add(entry).map(|_| modules)
    }

    pub(crate) fn seal(&self) {
        self.state().sealed = true;
    }

    /// Every file, with the entry first, by its path from the entry's folder.
    pub(crate) fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let (folder, state) = (self.entry.parent().unwrap_or(Path::new("")), self.state());
        let file = |(path, source): &(PathBuf, String)| {
            (path.strip_prefix(folder).unwrap_or(path).into(), source.clone().into())
        };
        state.sources.iter().map(file).collect()
    }

    pub(crate) fn take_import_error(&self) -> Option<ScriptError> {
        self.state().import_error.take()
    }

    pub(crate) fn declare<'js>(&self, ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Module<'js>> {
        let code = self.state().code.get(name).cloned().unwrap_or_default();
        Module::declare(ctx.clone(), name, code)
    }

    /// The innermost frame of a stack trace that lies in the script.
    pub(crate) fn location(&self, stack: &str) -> Option<(PathBuf, Position)> {
        let state = self.state();
        stack.lines().find_map(|frame| {
            let (rest, column) = frame.trim_end_matches(')').rsplit_once(':')?;
            let (rest, line) = rest.rsplit_once(':')?;
            let files = state.code.keys().filter(|file| rest.ends_with(*file));
            let file = files.max_by_key(|file| file.len())?;
            Some((file.into(), (line.parse().ok()?, column.parse().ok()?)))
        })
    }

    fn add(&self, path: &Path) -> Result<String, ScriptError> {
        let name = path.to_string_lossy().into_owned();
        if !self.state().code.contains_key(&name) {
            let is_typed = path.extension().is_some_and(|end| end == "ts" || end == "mts");
            let source = read(path)?;
            self.state().sources.push((path.to_owned(), source.clone()));
            let compile = || {
                nesting::check(path, &source, is_typed)?;
                if is_typed { typescript::strip_types(path, source) } else { Ok(source) }
            };
            // An import is compiled inside a call from the engine, where a panic would abort.
            let code = std::panic::catch_unwind(compile)
                .unwrap_or_else(|_| Err(ScriptError::new(path, "the compiler failed")))?;
            self.state().code.insert(name.clone(), code);
        }
        Ok(name)
    }

    fn link(&self, base: &str, name: &str) -> Result<String, ScriptError> {
        let key = (base.to_owned(), name.to_owned());
        if let Some(known) = self.state().links.get(&key) {
            return Ok(known.clone());
        }
        let base = Path::new(base);
        let refuse = |why: &str| {
            let position = self.position_of(&key.0, name);
            ScriptError::new(base, format!("cannot import `{name}`: {why}")).at(position)
        };
        if self.state().sealed {
            return Err(refuse("files can be imported only while the script loads"));
        }
        if !name.starts_with("./") && !name.starts_with("../") {
            return Err(refuse("only relative paths work, as there is no Node and no package"));
        }
        let stem = name.strip_suffix(".js").unwrap_or(name);
        let spellings = [".ts", ".js", "/index.ts", "/index.js"].map(|end| format!("{stem}{end}"));
        let found = ([name.to_owned()].into_iter().chain(spellings))
            .filter_map(|spelling| base.parent()?.join(spelling).canonicalize().ok())
            .find(|path| path.is_file())
            .ok_or_else(|| refuse("there is no such file"))?;
        // Imports must stay in the script's folder. Tasks may change any other file, and could thus
        // change the script.
        let folder = self.entry.parent().unwrap_or(Path::new(""));
        let real = folder.join(".").canonicalize().ok();
        let inside = real.and_then(|real| found.strip_prefix(real).ok());
        let inside = inside.ok_or_else(|| refuse("it lies outside the script's own folder"))?;
        let file = self.add(&folder.join(inside))?;
        self.state().links.insert(key, file.clone());
        Ok(file)
    }

    /// The engine does not say where an import stands, so this finds its quoted path.
    fn position_of(&self, file: &str, name: &str) -> Option<Position> {
        self.state().code.get(file)?.lines().zip(1..).find_map(|(line, number)| {
            let at =
                ['"', '\''].iter().find_map(|quote| line.find(&format!("{quote}{name}{quote}")));
            Some((number, line[..at?].chars().count() + 1))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        self.link(base, name).map_err(|import_error| {
            let thrown = Exception::throw_message(ctx, import_error.message());
            let mut state = self.state();
            state.import_error = Some(import_error).filter(|_| !state.sealed);
            thrown
        })
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js>> {
        self.declare(ctx, name)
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
