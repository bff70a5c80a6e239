//! Additions to the project's own settings file.

use std::fs;

use toml_edit::{Item, Table, value};

use super::{Key, file};
use crate::base::{Error, Result, files};
use crate::config::Project;

/// Sets a key, or an entry of its table, unless it has a value. Every other key and comment stays.
pub(crate) fn add(project: &Project, key: Key, entry: Option<&str>, text: &str) -> Result<()> {
    let path = project.file("config.toml");
    let is_inside = |real: std::path::PathBuf| {
        real.starts_with(project.checkout()) && !real.starts_with(project.checkout().join(".git"))
    };
    if path.is_symlink() && !fs::canonicalize(&path).is_ok_and(is_inside) {
        return Err(Error::invalid(format!("a link leads {} out of the checkout", path.display()))
            .with_hint("remove the link, or add the settings by hand"));
    }
    let mut document = file::editable(&path)?;
    // New lines would otherwise come above the comments of a file that has nothing else.
    let preamble = document.is_empty().then(|| std::mem::take(&mut document).to_string());
    let spelt = document.iter().map(|(name, _)| name).find(|name| key.is_spelt(name));
    let spelt = spelt.unwrap_or(key.name).to_owned();
    match entry {
        None => drop(document.entry(&spelt).or_insert(value(text))),
        Some(entry) => {
            let table = document.entry(&spelt).or_insert(Item::Table(Table::new()));
            let table = table.as_table_like_mut().ok_or_else(|| {
                Error::invalid(format!("`{spelt}` in {} is not a table", path.display()))
                    .with_hint(format!("write it as [{spelt}], with a line for each entry"))
            })?;
            table.entry(entry).or_insert(value(text));
        }
    }
    let preamble = preamble.filter(|text| !text.is_empty()).map(|text| text + "\n");
    files::replace(&path, (preamble.unwrap_or_default() + &document.to_string()).as_bytes(), true)
}
