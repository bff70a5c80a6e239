//! Commands for the author of a script.

use std::fs;

use clap::Subcommand;
use praetor_core::{Error, ErrorKind, Project, Result, Source};
use praetor_script::Script;

use crate::script::ProjectScript;
use crate::terminal::{self, Text, say};
use crate::wiring::{self, Wiring};

#[derive(Subcommand)]
pub(crate) enum Hooks {
    /// Write a starter .praetor/hooks.ts unless there is a script, and its types
    Init,
    /// Load the script, and list what it registers
    Check,
}

pub(crate) fn execute(wiring: &Wiring, project: Project, command: Hooks) -> Result<()> {
    match command {
        Hooks::Init => init(&project),
        Hooks::Check => check(wiring, project),
    }
}

fn init(project: &Project) -> Result<()> {
    fs::create_dir_all(project.file(""))?;
    let has_script = project.script().is_some();
    let has_config = project.file("tsconfig.json").exists();
    for (name, text, keep) in [
        ("hooks.ts", include_str!("../../starter/hooks.ts"), has_script),
        ("praetor.d.ts", Script::DECLARATIONS, false),
        ("tsconfig.json", include_str!("../../starter/tsconfig.json"), has_config),
    ] {
        let path = project.file(name);
        if !keep {
            // A repository could hold a link here, to a file of the user's.
            let _ = fs::remove_file(&path);
            fs::write(&path, text)?;
            say(format!("Wrote {}", terminal::relative_path(&path).display()))?;
        }
    }
    say("Next: `praetor hooks check` lists what the script registers")
}

fn check(wiring: &Wiring, project: Project) -> Result<()> {
    let settings = wiring::settings(&project, &[])?;
    let script = ProjectScript::new(&project, &settings, terminal::warn).refresh()?;
    let script = script.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "there is no .praetor/hooks.ts or .praetor/hooks.js")
            .with_hint("`praetor hooks init` writes one")
    })?;
    let all = script.registrations();
    if all.iter().any(|registered| registered.task().is_some()) {
        wiring.runtime(project, &[])?.status(&Source::queue())?;
    }
    let width = all.iter().map(|registered| registered.name().chars().count()).max();
    let mut text = script.said().iter().fold(Text::new(), Text::line);
    for registered in all {
        let (path, (line, _)) = registered.place().unwrap_or((script.path(), (1, 1)));
        let (name, path) = (registered.name(), terminal::relative_path(path).display());
        text = text.line(format!("{name:0$}  {path}:{line}", width.unwrap_or_default().min(60)));
    }
    let path = terminal::relative_path(script.path()).display();
    text.line(format!("{path} loads, and registers {}", all.len())).print()
}
