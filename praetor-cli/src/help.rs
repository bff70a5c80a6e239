//! The top-level help, which lists the commands by what a person is doing.

use std::fmt::Write;

use clap::Command;

/// Each heading, and its commands in the order in which a person meets them.
const GROUPS: &[(&str, &str)] = &[
    ("Set up", "demo init doctor config sandbox hooks"),
    ("Give it work", "add import check run loop plan exec worker"),
    ("Watch and steer", "status logs graph tell answer pause resume cancel unpark"),
    (
        "Review and land",
        "ui review show diff open pick merge sync reject reset proposals accept dismiss",
    ),
    ("Look back and clear up", "report costs diagnose eval events gc"),
    ("Use it from other programs", "mcp show-completion install-completion"),
];

/// Replaces clap's one list of commands with the groups.
pub(crate) fn grouped(command: Command) -> Command {
    let (styles, mut text) = (command.get_styles(), String::new());
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    for (title, names) in GROUPS {
        let listed: Vec<_> =
            names.split(' ').filter_map(|it| command.find_subcommand(it)).collect();
        let width = listed.iter().map(|it| it.get_name().len()).fold(9, usize::max);
        let _ = writeln!(text, "{heading}{title}:{heading:#}");
        for inner in listed {
            let (name, about) = (inner.get_name(), inner.get_about().unwrap_or_default());
            let _ = writeln!(text, "  {literal}{name:width$}{literal:#}  {about}");
        }
        text.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{text}{heading}Options:{heading:#}\n{{options}}"
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    #[cfg_attr(not(feature = "dashboard"), ignore = "the groups list every command")]
    fn every_command_is_in_exactly_one_group() {
        let command = crate::args::CommandLine::command();
        let mut all: Vec<_> = command.get_subcommands().map(|it| it.get_name()).collect();
        let mut grouped: Vec<_> = super::GROUPS.iter().flat_map(|it| it.1.split(' ')).collect();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
