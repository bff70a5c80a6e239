//! `praetor config`.

use anstyle::Style;
use clap::Subcommand;
use praetor_core::settings::{Effective, Kind, Origin};
use praetor_core::{Environment, Project, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::locate::project_in;
use crate::table::{self, Row, cell};
use crate::terminal::{self, BOLD, DIM, GOOD, say};
use crate::{editor, wiring};

#[derive(Subcommand)]
pub(crate) enum Config {
    /// List every setting with its value and where that comes from
    Show {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
        /// Look at the project in this folder
        #[arg(long, value_name = "FOLDER")]
        workdir: Option<String>,
    },
    /// Store a setting in your own file
    Set {
        /// The setting, or an entry of one, as in gates.tests
        key: String,
        /// Its value; a list gains it as an item, and "" empties a list
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Store it only for the project in this folder
        #[arg(long, value_name = "FOLDER")]
        project: Option<String>,
    },
    /// Print the path of your own file
    Path,
    /// Open your own file in $VISUAL or $EDITOR, then check it
    Edit,
    /// Write your own file, with every setting in a comment
    Init {
        /// Replace the file if there is one
        #[arg(long)]
        force: bool,
    },
}

pub(crate) fn execute(environment: Environment, command: Config) -> Result<Exit> {
    let project = |folder: Option<&str>| project_in(&environment, folder);
    let file = || project(None).map(|project| wiring::user_file(&project));
    match command {
        Config::Show { json, workdir } => show(&project(workdir.as_deref())?, json)?,
        Config::Set { key, value, project: folder } => {
            say(set(&project(folder.as_deref())?, folder.is_some(), &key, &value)?)?;
        }
        Config::Path => say(file()?.path().display())?,
        Config::Edit => {
            let file = file()?;
            if !file.path().exists() {
                file.init(false)?;
            }
            editor::open(&environment, &file.path())?;
            wiring::settings(&project(None)?, &[])?.warnings().iter().for_each(terminal::warn);
        }
        Config::Init { force } => {
            file()?.init(force)?;
            say(format!("Wrote {}", file()?.path().display()))?;
        }
    }
    Ok(Exit::SUCCESS)
}

/// Stores a setting, and returns what to tell the user.
pub(super) fn set(project: &Project, only_here: bool, key: &str, value: &str) -> Result<String> {
    let file = wiring::user_file(project);
    let file = if only_here { file.for_project() } else { file };
    file.set(key, value)?;
    let scope = if only_here { format!(" for {}", project.root().display()) } else { "".into() };
    let shown = file.key(key)?.shown(value);
    let mut told = format!("Set {key} = {shown}{scope} in {}", file.path().display());
    let key = file.key(key)?;
    let all = wiring::settings(project, &[]).map(|settings| settings.effective());
    let stronger = all.into_iter().flatten().find(|setting| {
        setting.key.name == key.name
            && matches!(setting.origin, Origin::Repository | Origin::UserProject)
    });
    let adds_up = matches!(key.kind, Kind::List | Kind::Gates | Kind::Table);
    if let Some(Effective { value, origin, .. }) = stronger.filter(|_| !only_here && !adds_up) {
        told += &format!("\nHere the {} setting is stronger, and stays {value}", origin.name());
    }
    Ok(told)
}

/// Every setting, in the order of the manual.
fn listed(project: &Project) -> Result<Vec<Effective>> {
    let settings = wiring::settings(project, &[])?;
    settings.warnings().iter().for_each(terminal::warn);
    let mut all = settings.effective();
    let declared = crate::flags::declared;
    all.sort_by_cached_key(|setting| {
        declared().take_while(|key| key.name != setting.key.name).count()
    });
    Ok(all)
}

/// Every setting as JSON, in the Go plan runner's format.
pub(super) fn as_json(project: &Project) -> Result<Value> {
    let rows = listed(project)?.into_iter().map(|Effective { key, value, origin, .. }| {
        let kind = match key.kind {
            Kind::Count(_) => 1,
            Kind::Number => 2,
            Kind::Switch => 3,
            Kind::Duration => 4,
            _ => 0,
        };
        let meta = json!({
            "Key": key.name, "DefaultValue": key.default, "Type": kind, "Category": key.group,
            "Description": key.help,
        });
        json!({"Key": key.name, "Value": value, "Source": origin.name(), "Meta": meta})
    });
    Ok(rows.collect())
}

fn show(project: &Project, json: bool) -> Result<()> {
    if json {
        return terminal::print_serialized(&as_json(project)?);
    }
    let (mut rows, mut group) = (Vec::new(), "");
    for Effective { key, value, origin, .. } in listed(project)? {
        if std::mem::replace(&mut group, key.group) != key.group {
            let cells = [group, "", ""].map(|text| (text.into(), BOLD));
            rows.push(Row { cells, detail: None });
        }
        let cells = [
            (format!("  {}", key.name), Style::new()),
            (origin.name().into(), if origin == Origin::Default { DIM } else { GOOD }),
            (cell(&value, usize::MAX), Style::new()),
        ];
        rows.push(Row { cells, detail: None });
    }
    table::render(["Key", "Source", "Value"], rows).print()
}
