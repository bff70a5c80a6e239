//! Flags, made from the declarations of the settings.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use praetor_core::Settings;
use praetor_core::settings::{Key, Kind};

use crate::{providers, workers};

/// Selects the settings that a command takes as flags.
pub(crate) trait Selection {
    fn has(key: &Key) -> bool;
}

macro_rules! selections {
    ($($name:ident = |$key:ident| $test:expr;)*) => {$(
        pub(crate) struct $name;

        impl Selection for $name {
            fn has($key: &Key) -> bool {
                $test
            }
        }
    )*};
}

selections! {
    Run = |key| key.group != "Plans";
    PlanRun = |_key| true;
    Planning = |key| matches!(key.group, providers::AGENTS | "Sandbox") || key.name.starts_with("planner")
        || key.name.starts_with("provider-")
        || matches!(key.name, "agent" | "model" | "reviewer" | "reviewer-model" | "max-wait");
    Merge = |key| Run::has(key) && !matches!(key.name, "max-parallel" | "retry" | "pick" | "isolation" | "merge-strategy" | "stack" | "max-pending" | "fetch-interval");
    Demo = |key| key.group == providers::AGENTS || matches!(key.name, "agent" | "model" | "sandbox");
    Confinement = |key| key.group == "Sandbox"
        || matches!(key.name, "setup" | "copy" | "isolation" | "base-branch");
    Exec = |key| matches!(key.group, providers::AGENTS | "Sandbox" | "Failures" | "Budgets")
        && !key.name.starts_with("stall-")
        && !matches!(key.name, "max-wait" | "attempt-timeout" | "reviewer-prompt-chars")
        || matches!(key.name, "agent" | "model" | "setup" | "copy" | "allow-mcp-server" | "mcp-servers");
    Doctor = |key| matches!(key.group, providers::AGENTS | workers::GROUP)
        || matches!(key.name, "sandbox" | "forge" | "forge-url");
    Worker = |key| matches!(key.group, providers::AGENTS | "Sandbox" | workers::GROUP) && key.user_only
        || matches!(key.name, "pool" | "min-free-mib" | "prices" | "script-memory-mib" | "script-time-limit");
    Forge = |key| matches!(key.name, "forge" | "forge-url");
    Level = |key| key.name == "sandbox";
}

/// The settings that `-h` shows. `--help` has them all.
const SHORT_HELP_KEYS: &str = "agent model max-parallel retry gates drop-gate review merge-strategy \
                        base-branch stack push run-cost-budget-usd sandbox allow-host";

/// The settings that were given as flags: each name, with its value as it was typed.
pub(crate) struct Flags<S>(pub(crate) Vec<(&'static str, String)>, PhantomData<S>);

fn keys<S: Selection>() -> impl Iterator<Item = &'static Key> {
    declared().filter(|key| S::has(key))
}

/// Every setting that a flag can give: the runtime's, and then this program's.
pub(crate) fn declared() -> impl Iterator<Item = &'static Key> {
    Settings::KEYS.iter().chain(own_keys())
}

pub(crate) fn own_keys() -> impl Iterator<Item = &'static Key> {
    providers::keys().chain(workers::KEYS)
}

fn flag(key: &Key) -> Arg {
    let help = match (key.kind, key.default) {
        (Kind::List | Kind::Gates | Kind::Table, _) => format!("{}; may be repeated", key.help),
        (Kind::Switch, _) | (_, "") => key.help.into(),
        (_, default) => format!("{} [default: {default}]", key.help),
    };
    let arg = Arg::new(key.name).long(key.name).aliases(key.aliases.iter().copied());
    let arg = arg.help(help).help_heading(key.group).action(ArgAction::Append);
    let arg = arg.hide_short_help(!SHORT_HELP_KEYS.split(' ').any(|name| name == key.name));
    match key.kind {
        Kind::Switch => arg
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Kind::Count(_) | Kind::Number => arg.value_name("N").allow_negative_numbers(true),
        Kind::Choice(words) => arg.value_name(words.join("|")),
        Kind::Duration => arg.value_name("TIME"),
        Kind::Gates => arg.value_name("NAME=COMMAND"),
        Kind::Table => arg.value_name("NAME=VALUE"),
        _ => arg.value_name("VALUE"),
    }
}

impl<S: Selection> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(keys::<S>().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Selection> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = keys::<S>().flat_map(|key| {
            let values = matches.get_many::<String>(key.name).into_iter().flatten();
            values.map(|value| (key.name, value.clone()))
        });
        Ok(Self(given.collect(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|more| self.0.extend(more.0))
    }
}
