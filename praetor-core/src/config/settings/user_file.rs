//! Changes to the user's own settings file.

use std::fs::File;
use std::path::PathBuf;

use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::file::{self, PROJECTS};
use super::key::Value;
use super::{Key, Kind, Settings, effective};
use crate::base::{Cannot, Error, Result, files};
use crate::config::Project;

const PREAMBLE: &str = "\
# Your settings for praetor. Each line shows a default; remove its `#` to change it.
# Settings for one project go at the end, under a heading such as [projects.\"~/code/shop\"].
";

/// The user's `config.toml`. A change keeps every other key and every comment.
///
/// It reads no values, so it can fix a file that [`Settings::load`] refuses for one of them.
#[derive(Clone)]
#[must_use]
pub struct UserFile {
    project: Project,
    extra: Vec<Key>,
    for_project: bool,
}

impl UserFile {
    /// `extra` declares a front end's keys, as for [`Settings::load_with`].
    pub fn new(project: &Project, extra: &[Key]) -> Self {
        Self { project: project.clone(), extra: extra.into(), for_project: false }
    }

    /// Makes [`UserFile::set`] write to the section for this project.
    pub fn for_project(self) -> Self {
        Self { for_project: true, ..self }
    }

    /// Where the file is, or would be.
    pub fn path(&self) -> PathBuf {
        self.project.user_config()
    }

    /// The setting that [`UserFile::set`] would change for this name.
    pub fn key(&self, name: &str) -> Result<Key> {
        let head = name.split_once('.').map_or(name, |(head, _)| head);
        Settings::defaults(&self.extra)?.declared(head)
    }

    /// Stores a value, typed as in a flag. A list gains an item, and an empty value empties it.
    /// The name may go on to an entry of a table, as in `gates.tests`.
    pub fn set(&self, name: &str, typed: &str) -> Result<()> {
        let key = self.key(name)?;
        let value = match (name.split_once('.'), key.kind) {
            (None, _) => key.parse_argument(typed)?,
            (Some((_, entry)), Kind::Gates | Kind::Table) => {
                key.parse_argument(&format!("{entry}={typed}"))?
            }
            (Some(_), _) => return Err(Error::usage(format!("`{}` has no entries", key.name))),
        };
        let _lock = self.lock_folder()?;
        let mut document = file::editable(&self.path())?;
        // New lines would otherwise come above the comments of a file that has nothing else.
        let preamble = document.is_empty().then(|| std::mem::take(&mut document).to_string());
        let section =
            if self.for_project { self.section(&mut document)? } else { document.as_table_mut() };
        let spelt = section.iter().map(|(name, _)| name).find(|name| key.is_spelt(name));
        let spelt = spelt.unwrap_or(key.name).to_owned();
        match value {
            Value::List(_) => add_item(section, &spelt, typed),
            Value::Gates(gates) => gates.iter().try_for_each(|gate| {
                if gate.name.contains('.') {
                    return Err(Error::usage("only a gate's command can be set this way")
                        .with_hint(
                            "use `praetor config edit` for `required`, `timeout` and `view`",
                        ));
                }
                let gates = self.table(section, &spelt)?;
                match gates.get_mut(&gate.name).and_then(Item::as_table_like_mut) {
                    Some(details) => put(details, "run", gate.command.as_str().into()),
                    None => put(gates, &gate.name, gate.command.as_str().into()),
                }
                Ok(())
            })?,
            Value::Table(fields) => {
                for field in fields {
                    put_field(self.table(section, &spelt)?, field.name(), &field.values().concat());
                }
            }
            single => put(section, &spelt, toml(&single)),
        }
        let preamble = preamble.filter(|text| !text.is_empty()).map(|text| text + "\n");
        let text = preamble.unwrap_or_default() + &document.to_string();
        files::replace(&self.path(), text.as_bytes(), true)
    }

    /// Writes a file that lists every setting in comments. One that exists stays, unless `replace`.
    pub fn init(&self, replace: bool) -> Result<()> {
        let _lock = self.lock_folder()?;
        if self.path().exists() && !replace {
            return Err(Error::usage(format!("{} exists already", self.path().display()))
                .with_hint("`praetor config edit` opens it, and --force replaces it"));
        }
        let (mut text, mut group) = (PREAMBLE.to_owned(), "");
        for key in Settings::KEYS.iter().chain(&self.extra) {
            if std::mem::replace(&mut group, key.group) != key.group {
                text += &format!("\n## {group}\n");
            }
            let mut help = key.help.to_owned();
            let default = match key.kind {
                Kind::List => Array::from_iter(key.default.split_whitespace()).to_string(),
                Kind::Gates | Kind::Table => "{}".into(),
                _ => toml(&key.default_value()?).to_string(),
            };
            if let Kind::Choice(words) = key.kind {
                help += &format!(" ({})", words.join(", "));
            }
            text += &format!("\n## {help}\n# {} = {default}\n", key.name);
        }
        files::replace(&self.path(), text.as_bytes(), true)
    }

    /// Keeps other writers waiting for as long as the result lives, so that no change is lost.
    fn lock_folder(&self) -> Result<File> {
        let path = self.path();
        let folder = path.parent().unwrap_or(&path);
        files::create_folder(folder)?;
        let opened = File::open(folder).cannot_at("open", folder)?;
        // Some file systems cannot lock a folder. The write is atomic either way.
        let _ = opened.lock();
        Ok(opened)
    }

    fn section<'d>(&self, document: &'d mut DocumentMut) -> Result<&'d mut dyn TableLike> {
        let sections = document.get(PROJECTS).and_then(Item::as_table_like);
        let mut headings = sections.iter().flat_map(|all| all.iter()).map(|(heading, _)| heading);
        let heading = headings.find(|heading| file::names(&self.project, heading)).map(Into::into);
        drop(headings);
        let mut fresh = Table::new();
        if heading.is_none() && sections.is_none_or(|_| document[PROJECTS].is_table()) {
            // Comments at the end belong to what is above them, not to the new section.
            let closing = document.trailing().as_str().unwrap_or_default().to_owned();
            if !closing.trim().is_empty() {
                fresh.decor_mut().set_prefix(closing + "\n");
                document.set_trailing("");
            }
        }
        let heading: String =
            heading.unwrap_or_else(|| self.project.root().to_string_lossy().into_owned());
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let sections = self.table_or(document.as_table_mut(), PROJECTS, implicit)?;
        self.table_or(sections, &heading, fresh)
    }

    /// A new table is written with dotted keys, which mean the same in any section.
    fn table<'t>(&self, of: &'t mut dyn TableLike, name: &str) -> Result<&'t mut dyn TableLike> {
        let mut dotted = Table::new();
        dotted.set_dotted(true);
        self.table_or(of, name, dotted)
    }

    fn table_or<'t>(
        &self,
        of: &'t mut dyn TableLike,
        name: &str,
        fresh: Table,
    ) -> Result<&'t mut dyn TableLike> {
        if !of.contains_key(name) {
            of.insert(name, Item::Table(fresh));
        }
        of.get_mut(name).and_then(Item::as_table_like_mut).ok_or_else(|| {
            Error::invalid(format!("`{name}` in {} is not a table", self.path().display()))
                .with_hint("change it with `praetor config edit`")
        })
    }
}

fn toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Switch(on) => (*on).into(),
        Value::Count(count) if *count <= i64::MAX.cast_unsigned() => count.cast_signed().into(),
        Value::Number(number) => (*number).into(),
        other => effective::typed(other).into(),
    }
}

/// Sets a value, and keeps the comments around the one that it replaces.
fn put(table: &mut dyn TableLike, name: &str, mut value: toml_edit::Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(name, Item::Value(value))),
    }
}

/// Sets a field, whose dotted name may be spread over inner tables in any way.
fn put_field(table: &mut dyn TableLike, name: &str, value: &str) {
    for (dot, _) in name.match_indices('.') {
        if let Some(inner) = table.get_mut(&name[..dot]).and_then(Item::as_table_like_mut) {
            return put_field(inner, &name[dot + 1..], value);
        }
    }
    put(table, name, value.into());
}

fn add_item(table: &mut dyn TableLike, name: &str, item: &str) {
    let mut list = match table.get(name).and_then(Item::as_value) {
        _ if item.is_empty() => return put(table, name, Array::new().into()),
        Some(toml_edit::Value::Array(list)) => list.clone(),
        single => Array::from_iter(single.and_then(toml_edit::Value::as_str)),
    };
    if list.iter().all(|present| present.as_str() != Some(item)) {
        // In a list of many lines, a comment after the last item stays beside that item.
        let closing = list.trailing().as_str().unwrap_or_default().to_owned();
        if closing.contains('\n') {
            list.push_formatted(toml_edit::Value::from(item).decorated(closing + "  ", ""));
            list.set_trailing("\n");
        } else {
            list.push(item);
        }
    }
    put(table, name, list.into());
}
