//! Questions for a person at a terminal.

use std::io::{self, IsTerminal};

use praetor_core::{Error, ErrorKind, Result};

use crate::terminal::Text;

pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Lists `options` and asks for some, by number or name. An empty answer takes `suggested`.
/// Returns nothing for `none`, unless that is an option, and at the end of input.
pub(crate) fn choose(question: &str, options: &[&str], suggested: &[&str]) -> Result<Vec<String>> {
    let lines = (1..).zip(options).map(|(number, option)| format!("  {number}. {option}"));
    lines.fold(Text::new().line(question), Text::line).eprint();
    loop {
        Text::new()
            .plain(format!("Numbers or names, or `none` [{}]: ", suggested.join(" ")))
            .eprint();
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0
            || answer.trim() == "none" && !options.contains(&"none")
        {
            return Ok(Vec::new());
        }
        let pick = |word: &str| match word.parse::<usize>() {
            Ok(number) => options.get(number.checked_sub(1)?).copied(),
            Err(_) => options.iter().copied().find(|option| option.eq_ignore_ascii_case(word)),
        };
        match answer.replace(',', " ").split_whitespace().map(pick).collect::<Option<Vec<_>>>() {
            Some(picked) => {
                let picked = if picked.is_empty() { suggested } else { &picked };
                return Ok(picked.iter().map(|option| (*option).into()).collect());
            }
            None => crate::terminal::note("that is not on the list"),
        }
    }
}

/// Asks for exactly one of `options`. `preferred` is suggested if it is an option, else the first.
pub(crate) fn choose_one(question: &str, options: &[&str], preferred: &str) -> Result<String> {
    let suggested = options.iter().find(|option| **option == preferred).or(options.first());
    let chosen = choose(question, options, suggested.copied().as_slice())?.into_iter().next();
    chosen.ok_or_else(|| Error::new(ErrorKind::Usage, "nothing was chosen"))
}
