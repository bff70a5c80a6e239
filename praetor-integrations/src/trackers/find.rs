//! Recognises the tracker at a path.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use praetor_core::{Error, ErrorKind, Result};

use super::document::{self, Document};
use super::json::Json;
use super::{Format, backlog, cannot_open, file_name, paths_in, spec_kit, task_master};

const BEADS_FILES: [&str; 2] = ["issues.jsonl", "beads.jsonl"];
const CHECKLISTS: &[&str] =
    &["todo.md", "todos.md", "tasks.md", "checklist.md", "backlog.md", "todo.txt", "todo"];

/// The format and the canonical path of the tracker that `path` means.
pub(super) fn find(root: &Path, path: &Path) -> Result<(Format, PathBuf)> {
    let (path, tag) = split_tag(path);
    let canonical = |path: &Path| fs::canonicalize(path).map_err(|error| cannot_open(path, error));
    let mut path = canonical(path)?;
    if path.is_dir() {
        path = canonical(&in_folder(root, &path, tag.is_some())?)?;
    }
    if path.to_str().is_none() {
        return Err(
            usage(format!("the path {} is not UTF-8", path.display())).with_hint("rename it")
        );
    }
    let format = match path.is_dir() {
        true if backlog::is_folder(&path) || spec_kit::files(&path)?.is_empty() => Format::Backlog,
        true => Format::SpecKit,
        false => of_file(&Document::read(root, &path)?, tag)?,
    };
    match (&format, tag) {
        (Format::TaskMaster(_), _) | (_, None) => Ok((format, path)),
        (_, Some(tag)) => Err(usage(format!("{} has no tags", document::name(root, &path)))
            .with_hint(format!("leave out `#{tag}`, which is only for Task Master"))),
    }
}

/// Splits off a `#tag`, unless the `#` is a part of a name.
fn split_tag(path: &Path) -> (&Path, Option<&str>) {
    let bytes = path.as_os_str().as_bytes();
    let splits = (0..bytes.len()).rev().filter(|at| bytes[*at] == b'#' && !path.exists());
    let mut splits = splits.map(|at| {
        (Path::new(OsStr::from_bytes(&bytes[..at])), str::from_utf8(&bytes[at + 1..]).ok())
    });
    splits.find(|(path, tag)| tag.is_some() && path.exists()).unwrap_or((path, None))
}

pub(super) fn of_file(file: &Document, tag: Option<&str>) -> Result<Format> {
    let extension = file.path().extension().unwrap_or_default().to_ascii_lowercase();
    let is_json = extension == "json"
        || extension != "md" && pattern!(r"^\s*(?:<{7}.*\s*)?(?:\[\s*)?\{").is_match(&file.text);
    Ok(if extension == "jsonl" || extension == "ndjson" || is_json && is_beads(file) {
        Format::Beads
    } else if is_json {
        Format::TaskMaster(task_master::choose_tag(file, tag)?)
    } else if backlog::is_task(file) {
        Format::Backlog
    } else if spec_kit::is_task_list(file)? {
        Format::SpecKit
    } else {
        Format::Checklist
    })
}

/// Whether JSON starts with a record of beads, on a line of its own or in a list.
fn is_beads(file: &Document) -> bool {
    let Some((at, line)) = file.lines().find(|(_, line)| !line.trim().is_empty()) else {
        return false;
    };
    if line.trim_start().starts_with('[') {
        return file.text.contains("\"issue_type\"");
    }
    Json::parse(file, at..at + line.len()).is_ok_and(|json| {
        let has = |key| {
            json.root().object().is_ok_and(|it| it.get(key).is_some_and(|it| !it.is_object()))
        };
        (has("id") || has("_type")) && !has("tasks")
    })
}

/// The file or folder of the one tracker that a folder is or holds.
fn in_folder(root: &Path, folder: &Path, has_tag: bool) -> Result<PathBuf> {
    let file =
        |names: &[&str]| names.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    if backlog::is_folder(folder) {
        return Ok(folder.into());
    }
    if let Some(above) =
        folder.parent().filter(|above| folder.ends_with("tasks") && backlog::is_folder(above))
    {
        return Ok(above.into());
    }
    let beads = |folder: &Path| {
        BEADS_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
    };
    let task_master = file(&[".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json"]);
    if let Some(tasks) = task_master.clone().filter(|_| has_tag) {
        return Ok(tasks);
    }
    let database = if folder.ends_with(".beads") { folder.into() } else { folder.join(".beads") };
    let mut found = Vec::from_iter(beads(&database).or_else(|| beads(folder)));
    let lacks_export = found.is_empty() && database.is_dir();
    found.extend(lacks_export.then(|| database.clone()));
    found.extend(task_master);
    let backlogs = ["backlog", ".backlog"].map(|name| folder.join(name));
    let configured = backlog::configured_folder(folder)?.filter(|folder| folder.is_dir());
    found.extend(
        configured.or_else(|| backlogs.into_iter().find(|folder| backlog::is_folder(folder))),
    );
    for specs in [folder.join("specs"), folder.join(".specify/specs"), folder.into()] {
        let is_list = |path: &PathBuf| {
            Document::read(root, path).and_then(|it| spec_kit::is_task_list(&it)).unwrap_or(true)
        };
        if (specs != folder || found.is_empty() && specs != root)
            && spec_kit::files(&specs)?.iter().any(is_list)
        {
            found.push(specs);
        }
    }
    if found.is_empty() {
        found = paths_in(folder)?;
        found.retain(|path| {
            CHECKLISTS.contains(&file_name(path).to_lowercase().as_str()) && path.is_file()
        });
    }
    let name = |path: &Path| document::name(root, path);
    match found.as_slice() {
        [_] if lacks_export => Err(usage(format!("{} holds no export of its issues", name(&database)))
            .with_hint(format!("run `bd export -o {}/issues.jsonl`", name(&database)))),
        [only] => Ok(only.clone()),
        [] => Err(usage(format!("there is no tracker in {}", folder.display())).with_hint(
            "name a file, or a folder that holds .beads, .taskmaster, specs/*/tasks.md, backlog/tasks or TODO.md",
        )),
        several => {
            let names: Vec<_> = several.iter().map(|path| name(path)).collect();
            let message = format!("there are several trackers in {}: {}", folder.display(), names.join(", "));
            Err(usage(message).with_hint("name one of them"))
        }
    }
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}
