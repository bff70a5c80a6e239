//! The tool with which the model loads a skill, as the trusted commit has it.

use std::io;
use std::path::{Path, PathBuf};

use praetor_turn::guidance::Skill;
use praetor_turn::{Command, Launcher, Tool, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tools::{OUTPUT_LIMIT, arguments, run, schema};

pub(crate) const SKILL_TOOL: &str = "skill";

const COMMAND_SECONDS: u64 = 120;

pub(super) struct SkillTool {
    pub(super) skills: Vec<Skill>,
    /// Whether a skill's `` !`command` `` is replaced by its output.
    pub(super) runs_commands: bool,
}

#[async_trait]
impl Tool for SkillTool {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "skill": { "type": "string", "description": "Its name, as it is listed" },
            "args": { "type": "string", "description": "Its arguments, if it takes any" },
        });
        let description = "Loads one of the project's skills, and returns its instructions.";
        ToolSpec::new(SKILL_TOOL, description, schema(&["skill"], properties))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        #[derive(Deserialize)]
        struct Input {
            skill: String,
            args: Option<String>,
        }
        let Input { skill: name, args } = arguments(input)?;
        let name = name.trim_start_matches(['/', '$']);
        let found = self.skills.iter().find(|it| it.name == name);
        let found = found.or(self.skills.iter().find(|it| Path::new(&it.folder).ends_with(name)));
        let skill = found.ok_or_else(|| format!("the project has no skill named `{name}`"))?;
        let unwritten = |error: io::Error| format!("cannot provide the skill's files: {error}");

        let folder = folder_of(skill, sandbox).await.map_err(unwritten)?;
        let mut text = skill.text.clone();
        if !skill.folder.is_empty() {
            if !folder.starts_with(sandbox.workdir()) {
                // The text may also name the skill's files by their place in the project.
                for start in ["${CLAUDE_PROJECT_DIR}/", "$CLAUDE_PROJECT_DIR/", "./", ""] {
                    text =
                        text.replace(&format!("{start}{}/", skill.folder), "${CLAUDE_SKILL_DIR}/");
                }
            }
            text = self.expand(&text, &folder, &args.unwrap_or_default(), sandbox).await;
            text.insert_str(0, &format!("The files of this skill are in {}\n\n", folder.display()));
        }
        if text.len() > OUTPUT_LIMIT {
            let file = new_folder(sandbox).await.map_err(unwritten)?.join("rest.md");
            let rest = text.split_off(text.floor_char_boundary(OUTPUT_LIMIT - 1000));
            sandbox.write_file(&file, rest.as_bytes()).await.map_err(unwritten)?;
            text += &format!("\n\n[Read the rest in {}]", file.display());
        }
        Ok(text)
    }
}

impl SkillTool {
    /// Fills in the arguments and the output of commands. A command gets the arguments as variables.
    async fn expand(
        &self,
        text: &str,
        folder: &Path,
        args: &str,
        sandbox: &dyn Launcher,
    ) -> String {
        let project = sandbox.workdir().to_string_lossy();
        let folder = folder.to_string_lossy();
        let vars = [("CLAUDE_SKILL_DIR", &*folder), ("CLAUDE_PROJECT_DIR", &*project)];
        let fill = |text: &str| {
            let fill = |text: String, (name, value): &(&str, &str)| {
                text.replace(&format!("${{{name}}}"), value)
            };
            vars.iter().fold(text.to_owned(), fill).replace("$ARGUMENTS", args)
        };
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, script, after)) = next_command(rest) {
            expanded += &fill(before);
            rest = after;
            if !self.runs_commands {
                expanded += &format!("[Run this and take its output: `{}`]", fill(script));
                continue;
            }
            let command =
                Command::shell(r#"exec "$(command -v bash || echo /bin/sh)" -c "$@" 2>&1"#)
                    .args(["sh", script])
                    .args(args.split_whitespace())
                    .env("ARGUMENTS", args);
            let command = vars.iter().fold(command, |it, (name, value)| it.env(name, value));
            let ran = run(command, COMMAND_SECONDS, sandbox).await;
            expanded += ran.map_or_else(|why| why, |(_, output)| output).trim_end();
        }
        expanded += &fill(rest);
        if !args.is_empty() && !text.contains("$ARGUMENTS") {
            expanded += &format!("\n\nThe arguments, which `$0`, `$1` and so on stand for: {args}");
        }
        expanded
    }
}

/// Splits a text around its first `` !`command` `` that starts a word, or block that opens with
/// three backticks and `!`.
fn next_command(text: &str) -> Option<(&str, &str, &str)> {
    let found = [("!`", "`"), ("```!\n", "\n```")].into_iter().filter_map(|(open, close)| {
        let starts_word =
            |at: &usize| text[..*at].chars().next_back().is_none_or(char::is_whitespace);
        let at = text.match_indices(open).map(|(at, _)| at).find(starts_word)?;
        let (script, after) = text[at + open.len()..].split_once(close)?;
        Some((&text[..at], script, after))
    });
    found.min_by_key(|(before, ..)| before.len())
}

/// The skill's folder in the workspace, or a copy of the trusted one if a task has changed that.
async fn folder_of(skill: &Skill, sandbox: &dyn Launcher) -> io::Result<PathBuf> {
    let usual = sandbox.workdir().join(&skill.folder);
    for file in &skill.files {
        let compare = Command::shell(r#"[ -f "$1" ] && cmp -s - "$1""#).arg("sh");
        let compared = sandbox.output(compare.arg(usual.join(&file.path)), &file.contents).await?;
        if !compared.status.success() {
            return copy(skill, sandbox).await;
        }
    }
    Ok(usual)
}

async fn copy(skill: &Skill, sandbox: &dyn Launcher) -> io::Result<PathBuf> {
    let folder = new_folder(sandbox).await?;
    for file in &skill.files {
        let path = folder.join(&file.path);
        sandbox.write_file(&path, &file.contents).await?;
        if file.is_executable {
            sandbox.output(Command::new("chmod").arg("+x").arg(path), &[]).await?;
        }
    }
    Ok(folder)
}

async fn new_folder(sandbox: &dyn Launcher) -> io::Result<PathBuf> {
    let made = Command::shell(r#"mktemp -d "${TMPDIR:-/tmp}/skill.XXXXXX""#);
    let made = sandbox.output(made, &[]).await?;
    match made.status.success() {
        true => Ok(String::from_utf8_lossy(&made.stdout).trim_end().into()),
        false => Err(io::Error::other(String::from_utf8_lossy(&made.stderr).into_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marked_command_at_the_start_of_a_word_is_one() {
        assert_eq!(
            next_command("Use `!` and `x!`, é !`a b` c"),
            Some(("Use `!` and `x!`, é ", "a b", " c"))
        );
        assert_eq!(next_command("```!\na\nb\n``` !`c`"), Some(("", "a\nb", " !`c`")));
        assert_eq!(next_command("!`never closed"), None);
    }
}
