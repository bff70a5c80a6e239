//! Settings files.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Document, DocumentMut, Item, TableLike};

use super::key::{self, Value};
use super::{Field, Key, Kind, Service, Settings, keys};
use crate::base::{Error, Result, text};
use crate::config::Project;
use crate::model::{Gate, Layer, View};

/// The table in the user's file that holds a section for each project.
pub(super) const PROJECTS: &str = "projects";

pub(super) struct File {
    path: PathBuf,
    pub(super) document: Document<String>,
}

pub(super) fn read_all(project: &Project, settings: &mut Settings) -> Result<()> {
    let user = File::open(project.user_config())?;
    // If the project is the home folder, the two files are one, and it counts as the user's.
    let repository =
        Some(project.file("config.toml")).filter(|path| *path != project.user_config());
    let repository = repository.map(File::open).transpose()?.flatten();
    let mut errors = Vec::new();
    for (file, layer) in [(&user, Layer::User), (&repository, Layer::Repository)] {
        if let Some(file) = file {
            errors.extend(file.apply(file.document.as_table(), layer, settings));
        }
    }
    if let Some(user) = &user {
        let sections = user.document.get(PROJECTS).and_then(Item::as_table_like);
        for (path, section) in sections.iter().flat_map(|sections| sections.iter()) {
            if let (true, Some(section)) = (names(project, path), section.as_table_like()) {
                errors.extend(user.apply(section, Layer::UserProject, settings));
            } else if !project.environment().expand(path, project.home()).exists() {
                let stale = Error::invalid(format!("there is no project at `{path}`")).with_hint(
                    "this section has no effect; if the project has moved, change the path",
                );
                let span = sections.and_then(|all| all.key(path)?.span());
                settings.warnings.push(user.at(stale, span));
            }
        }
    }
    Error::gather(errors)
}

/// The gates and the `setup` command in a version of the repository's file. Its other keys may be
/// a front end's, and are not read.
pub(crate) fn checks_in(bytes: &[u8], path: &Path) -> Result<(Vec<Gate>, Option<String>)> {
    let file = File::decode(bytes, path)?;
    let read = |key: Key| file.setting(key);
    let gates = if let Some(Value::Gates(gates)) = read(keys::GATES)? { gates } else { Vec::new() };
    let setup = if let Some(Value::Text(text)) = read(keys::SETUP)? { Some(text) } else { None };
    Ok((gates, setup.filter(|command| !command.is_empty())))
}

/// The services in a version of the repository's file.
pub(crate) fn services_in(bytes: &[u8], path: &Path) -> Result<Vec<Service>> {
    match File::decode(bytes, path)?.setting(keys::SERVICES)? {
        Some(Value::Table(fields)) => Service::all_of(&fields),
        _ => Ok(Vec::new()),
    }
}

/// Whether a section's heading names this project.
pub(super) fn names(project: &Project, heading: &str) -> bool {
    let path = project.environment().expand(heading, project.home());
    fs::canonicalize(path).is_ok_and(|path| path == project.root())
}

/// A file's text in a form that can be changed, comments and all. It is empty if there is no file.
pub(super) fn editable(path: &Path) -> Result<DocumentMut> {
    Ok(File::open(path.into())?.map_or_else(DocumentMut::new, |file| file.document.into_mut()))
}

impl File {
    fn open(path: PathBuf) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        Self::parse(text::read(&path)?, path).map(Some)
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let (source, _) = text::decode(bytes, path)?;
        Self::parse(text::plain(&source).into_owned(), path.into())
    }

    fn setting(&self, key: Key) -> Result<Option<Value>> {
        let item = self.document.iter().find(|(name, _)| key.is_spelt(name));
        item.map(|(_, item)| self.value(&key, item)).transpose()
    }

    pub(super) fn parse(source: String, path: PathBuf) -> Result<Self> {
        let parsed = Document::parse(source.clone())
            .or_else(|error| Document::parse(quote_bare_values(&source)).map_err(|_| error));
        match parsed {
            Ok(document) => Ok(Self { path, document }),
            Err(error) => {
                Err(locate(Error::invalid(error.message()), &path, &source, error.span())
                    .with_hint("settings are TOML, as in `agent = \"codex\"`"))
            }
        }
    }

    pub(super) fn apply(
        &self,
        table: &dyn TableLike,
        layer: Layer,
        settings: &mut Settings,
    ) -> Vec<Error> {
        let (mut errors, mut spellings) = (Vec::new(), std::collections::HashMap::new());
        for (name, item) in
            table.iter().filter(|(name, _)| (*name, layer) != (PROJECTS, Layer::User))
        {
            let at_key = |error| self.at(error, table.key(name).and_then(toml_edit::Key::span));
            let Some(key) = settings.key(name) else {
                let unknown = at_key(Error::invalid(format!("unknown setting `{name}`")));
                match text::nearest(name, settings.defaults.keys().copied()) {
                    Some(known) => {
                        errors.push(unknown.with_hint(format!("did you mean `{known}`?")))
                    }
                    None => settings.warnings.push(unknown.with_hint("it has no effect")),
                }
                continue;
            };
            if let Some(first) = spellings.insert(key.name, name) {
                let twice = Error::invalid(format!("`{name}` and `{first}` are one setting"));
                errors.push(at_key(twice).with_hint("keep one of them"));
            }
            if key.user_only && layer == Layer::Repository {
                let barred = Error::invalid(format!("a repository cannot set `{name}`"));
                let hint = format!("set it in your own config.toml, or pass --{}", key.name);
                settings.warnings.push(at_key(barred).with_hint(hint));
                continue;
            }
            match self.value(&key, item) {
                Ok(value) => settings.assign(key, value, layer),
                Err(error) if error.place().is_some() => errors.push(error),
                Err(error) if item.is_value() => errors.push(self.at(error, item.span())),
                Err(error) => errors.push(at_key(error)),
            }
        }
        errors
    }

    fn value(&self, key: &Key, item: &Item) -> Result<Value> {
        match (key.kind, item.as_array(), item.as_table_like()) {
            (Kind::List, Some(array), _) => {
                let items = array.iter().map(|value| scalar(key.name, Some(value)));
                items.collect::<Result<_>>().map(Value::List)
            }
            (Kind::Gates, _, Some(table)) => {
                let gates = table.iter().map(|(name, item)| {
                    let span = table.key(name).and_then(toml_edit::Key::span);
                    gate(name, item).map_err(|error| self.at(error, span))
                });
                gates.collect::<Result<_>>().map(Value::Gates)
            }
            (Kind::Table, _, Some(table)) => self.fields("", table).map(Value::Table),
            _ => key.parse(&scalar(key.name, item.as_value())?),
        }
    }

    fn fields(&self, prefix: &str, table: &dyn TableLike) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (name, item) in table.iter() {
            let at = |error| self.at(error, table.key(name).and_then(toml_edit::Key::span));
            let name = format!("{prefix}{name}");
            if let Some(inner) = item.as_table_like() {
                fields.extend(self.fields(&format!("{name}."), inner)?);
                continue;
            }
            let values = scalars(&name, item);
            let place = at(Error::invalid("")).place().cloned();
            fields.push(Field::new(&name, values.map_err(at)?, place));
        }
        Ok(fields)
    }

    fn at(&self, error: Error, span: Option<Range<usize>>) -> Error {
        locate(error, &self.path, self.document.raw(), span)
    }
}

fn locate(error: Error, path: &Path, source: &str, span: Option<Range<usize>>) -> Error {
    error.at(path, text::position(source, span.map_or(0, |span| span.start)))
}

/// A single value as it would be typed in a flag.
fn scalar(name: &str, value: Option<&toml_edit::Value>) -> Result<String> {
    match value {
        Some(toml_edit::Value::String(text)) => Ok(text.value().clone()),
        Some(toml_edit::Value::Integer(number)) => Ok(number.value().to_string()),
        Some(toml_edit::Value::Float(number)) => Ok(number.value().to_string()),
        Some(toml_edit::Value::Boolean(switch)) => Ok(switch.value().to_string()),
        _ => Err(Error::invalid(format!("`{name}` takes a single value here"))
            .with_hint("write it as text in quotes, a number, true or false")),
    }
}

/// A list of single values, or one on its own.
fn scalars(name: &str, item: &Item) -> Result<Vec<String>> {
    match item.as_array() {
        Some(items) => items.iter().map(|value| scalar(name, Some(value))).collect(),
        None => scalar(name, item.as_value()).map(|value| vec![value]),
    }
}

/// The remedy for a pattern that would switch its gate off without a word.
fn pattern_fault(line: &str) -> Option<&'static str> {
    let is_open = |open, close| {
        line.rsplit_once(open)
            .is_some_and(|(before, rest)| !before.ends_with('\\') && !rest.contains(close))
    };
    if line.split('/').any(|part| part == "..") {
        Some("patterns name files inside the project's folder; to cover others, leave `paths` out")
    } else if is_open('[', ']') || is_open('{', '}') {
        Some("close the bracket, or put a backslash before it")
    } else if !line.contains('{') && line.replace("\\,", "").contains(',') {
        Some(
            "write a list, as in [\"docs/\", \"src/\"], or put a backslash before a comma in a name",
        )
    } else {
        (line != line.trim_start()).then_some("remove the space before it")
    }
}

/// `name = "command"`, or a table with `run`, `required`, `timeout`, `view`, `paths`, `when` and
/// `pool`.
fn gate(name: &str, item: &Item) -> Result<Gate> {
    let Some(table) = item.as_table_like() else {
        return Gate::new(name, &scalar(name, item.as_value())?);
    };
    const FIELDS: &[&str] = &["run", "required", "timeout", "view", "paths", "when", "pool"];
    if let Some((field, _)) = table.iter().find(|(field, _)| !FIELDS.contains(field)) {
        return Err(Error::invalid(format!("unknown key `{field}` in the gate `{name}`"))
            .with_hint(text::suggest(field, FIELDS)));
    }
    let field = |field| table.get(field).map(|item| scalar(field, item.as_value())).transpose();
    let mut gate = Gate::new(name, &field("run")?.unwrap_or_default())?;
    gate.timeout = field("timeout")?.as_deref().map(key::duration).transpose()?;
    gate.pool = field("pool")?.as_deref().map(crate::model::pool_name).transpose()?;
    if let Some(word) = field("required")? {
        gate.required = key::switch(&word).ok_or_else(|| {
            Error::invalid(format!("`required` in the gate `{name}` must be true or false"))
        })?;
    }
    gate.view = match field("view")?.map(|word| word.trim().to_lowercase()).as_deref() {
        None => None,
        Some("committed") => Some(View::Committed),
        Some("staged") => Some(View::Staged),
        Some(other) => {
            return Err(Error::invalid(format!("`{other}` is not a view for the gate `{name}`"))
                .with_hint(text::suggest(other, &["committed", "staged"])));
        }
    };
    gate.at_merge = match field("when")?.map(|word| word.trim().to_lowercase()).as_deref() {
        None | Some("always") => false,
        Some("merge") => true,
        Some(other) => {
            return Err(Error::invalid(format!("`{other}` is not a `when` for the gate `{name}`"))
                .with_hint(text::suggest(other, &["always", "merge"])));
        }
    };
    if let Some(item) = table.get("paths") {
        gate.paths = scalars("paths", item)?;
        if gate.paths.iter().all(|line| line.trim().is_empty() || line.starts_with(['!', '#'])) {
            return Err(Error::invalid(format!("`paths` in the gate `{name}` matches no file"))
                .with_hint("list some, as in [\"src/\", \"*.toml\"], or leave `paths` out"));
        }
        if let Some((line, hint)) =
            gate.paths.iter().find_map(|line| Some((line, pattern_fault(line)?)))
        {
            return Err(Error::invalid(format!(
                "`{line}` in the `paths` of the gate `{name}` would match no file"
            ))
            .with_hint(hint));
        }
    }
    Ok(gate)
}

/// Puts quotes around bare values. The Go plan runner accepts `executor = claude`, which is not
/// TOML.
fn quote_bare_values(source: &str) -> String {
    let quote = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_ \t".contains(c);
        let bare = name.chars().all(plain)
            && !value.trim().starts_with(['"', '\'', '[', '{'])
            && line.parse::<DocumentMut>().is_err();
        bare.then(|| format!("{name}= {}", toml_edit::Value::from(value.trim())))
    };
    source.lines().map(|line| quote(line).unwrap_or_else(|| line.into()) + "\n").collect()
}
