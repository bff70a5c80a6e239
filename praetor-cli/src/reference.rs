//! Keeps the generated parts of `docs/` in step with the declarations.
//!
//! `PRAETOR_UPDATE_DOCS=1 cargo test -p praetor-cli --lib` rewrites them.

use std::fmt::Write;
use std::path::Path;

use clap::{Command, CommandFactory};
use praetor_core::settings::{Key, Kind};

use crate::args;

const MARKER: &str = "<!-- Generated from here on: see praetor-cli/src/reference.rs. -->\n";

fn check(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs").join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (written, _) = text.split_once(MARKER).unwrap();
    let expected = format!("{written}{MARKER}{generated}");
    if std::env::var_os("PRAETOR_UPDATE_DOCS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(text == expected, "docs/{page} is out of date; rerun with PRAETOR_UPDATE_DOCS=1");
}

fn keys() -> impl Iterator<Item = &'static Key> {
    crate::flags::declared()
}

fn describe(command: &Command, page: &mut String) {
    let commands = command.get_subcommands().filter(|inner| inner.get_name() != "help");
    for command in commands {
        if command.has_subcommands() {
            describe(command, page);
            continue;
        }
        let usage = command.clone().render_usage().to_string();
        let (name, about) = (command.get_bin_name().unwrap(), command.get_about().unwrap());
        let usage = usage.trim_start_matches("Usage: ");
        writeln!(page, "\n### {name}\n\n{about}.\n\n    {usage}").unwrap();
        let (settings, own): (Vec<_>, Vec<_>) = (command.get_arguments())
            .filter(|arg| arg.get_id() != "help" && !arg.is_global_set())
            .partition(|arg| arg.get_help_heading().is_some());
        *page += if own.is_empty() { "" } else { "\n" };
        for arg in own {
            let words: Vec<_> =
                arg.get_possible_values().iter().map(|word| word.get_name().to_owned()).collect();
            let takes_words = arg.get_action().takes_values() && !words.is_empty();
            let words =
                if takes_words { format!(" ({})", words.join(", ")) } else { String::new() };
            writeln!(page, "- `{arg}`: {}{words}", arg.get_help().unwrap()).unwrap();
        }
        let names = |given: bool| {
            let matching =
                keys().filter(|key| settings.iter().any(|arg| arg.get_id() == key.name) == given);
            matching.map(|key| format!("`{}`", key.name)).collect::<Vec<_>>().join(", ")
        };
        match settings.len() {
            0 => Ok(()),
            all if all == keys().count() => writeln!(page, "\nIt takes every setting as a flag."),
            most if most > keys().count() / 2 => {
                writeln!(page, "\nIt takes every setting as a flag, except {}.", names(false))
            }
            _ => writeln!(page, "\nSettings that it takes as flags: {}.", names(true)),
        }
        .unwrap();
    }
}

#[test]
#[cfg_attr(not(feature = "dashboard"), ignore = "the reference lists every command")]
fn the_command_reference_is_current() {
    let (mut command, mut page) = (args::CommandLine::command(), String::new());
    command.build();
    describe(&command, &mut page);
    check("commands.md", &page);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the table gives the defaults on Linux")]
fn the_table_of_settings_is_current() {
    let (mut page, mut group) = (String::new(), "");
    for key in keys().chain([&crate::wiring::NO_COLOR]) {
        if std::mem::replace(&mut group, key.group) != key.group {
            writeln!(
                page,
                "\n### {group}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|"
            )
            .unwrap();
        }
        let value = match key.kind {
            Kind::Choice(words) => words.join(", "),
            Kind::Count(_) => "whole number".into(),
            Kind::Switch => "true, false".into(),
            kind => format!("{kind:?}").to_lowercase(),
        };
        let default = key.default.split_whitespace().map(|word| format!("`{word}`"));
        let aliases = key.aliases.iter().map(|alias| format!(" Also `--{alias}`."));
        let (default, aliases) =
            (default.collect::<Vec<_>>().join(" "), aliases.collect::<String>());
        let (name, help, mark) = (key.name, key.help, if key.user_only { " †" } else { "" });
        writeln!(page, "| `{name}`{mark} | {value} | {default} | {help}.{aliases} |").unwrap();
    }
    check("settings.md", &page);
}
