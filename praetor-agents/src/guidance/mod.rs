//! Gives the model the project's instructions, skills and subagents.
//!
//! The programs are kept from loading these themselves where possible, since a task can edit them.
//! Instructions go into the prompt, and so does a list of what the [`SKILL_TOOL`] can load.

pub(crate) mod conventions;
mod skill_tool;

use std::path::Path;
use std::sync::Arc;

use praetor_turn::guidance::{Abilities, Conventions, Guidance, Instruction, Skill};
use praetor_turn::{AgentError, Command, Message, Tool, Turn};

pub(crate) use self::skill_tool::SKILL_TOOL;
use self::skill_tool::SkillTool;
use crate::program::private_home;

/// How many bytes of instructions for some files only go into a prompt. The others are listed.
const SCOPED_BYTES: usize = 48 << 10;
const DESCRIPTION_BYTES: usize = 1536;

/// Folders whose instruction files are other people's, or test data. They are only listed.
const FOREIGN_FOLDERS: [&str; 5] =
    ["node_modules", "vendor", "third_party", "fixtures", "testdata"];

/// Which of its [self-loaded](Conventions::self_loaded) instruction files a program reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LoadsItself {
    Nothing,
    /// Those of its working folder and above that always apply.
    Outer,
    /// Those of a subfolder, when the model reads a file there.
    Nested,
    AllIfItHasTools,
}

/// How one agent is given its guidance.
#[derive(Clone, Copy)]
pub(crate) struct Briefing {
    conventions: &'static Conventions,
    loads_itself: LoadsItself,
    scoped_bytes: usize,
}

impl Briefing {
    pub(crate) fn new(conventions: &'static Conventions) -> Self {
        Self { conventions, loads_itself: LoadsItself::Nothing, scoped_bytes: SCOPED_BYTES }
    }

    pub(crate) fn without(self, loads_itself: LoadsItself) -> Self {
        Self { loads_itself, ..self }
    }

    /// Spends about a tenth of a context of so many tokens, at most, on what may not apply.
    pub(crate) fn within_context(self, tokens: u64) -> Self {
        Self { scoped_bytes: (tokens / 3).min(SCOPED_BYTES as u64) as usize, ..self }
    }

    /// Offers the tool if it is needed, and returns the text for the prompt.
    pub(crate) fn give(self, turn: &mut Turn<'_>) -> Option<String> {
        self.offer_tool(turn);
        self.text(turn)
    }

    pub(crate) fn offer_tool(self, turn: &mut Turn<'_>) {
        let guidance = turn.guidance(self.conventions);
        let Some(guidance) = guidance.filter(|_| self.may_have_tool(turn)) else { return };
        if turn.tools().iter().any(|tool| tool.spec().name == SKILL_TOOL) {
            return;
        }
        let (_, listed) = self.split(guidance, turn);
        let listed = listed.into_iter().map(|it| Skill {
            name: it.path.clone(),
            text: it.text.clone(),
            ..Skill::default()
        });
        let skills: Vec<_> =
            guidance.skills.iter().cloned().chain(self.roles(guidance)).chain(listed).collect();
        if !skills.is_empty() {
            // A command that nobody could vet is left to the model's own shell.
            let tool = SkillTool { skills, runs_commands: !turn.vets_calls() };
            turn.offer([Arc::new(tool) as Arc<dyn Tool>]);
        }
    }

    pub(crate) fn text(self, turn: &Turn<'_>) -> Option<String> {
        let Some(guidance) = turn.guidance(self.conventions) else { return self.by_name(turn) };
        let has_tools = !turn.tools().is_empty();
        let is_ours = |it: &&Instruction| match self.loads_itself {
            _ if !it.is_self_loaded => true,
            LoadsItself::Nothing => true,
            LoadsItself::Outer => !it.scopes.is_empty(),
            LoadsItself::Nested => it.scopes.is_empty(),
            LoadsItself::AllIfItHasTools => !has_tools,
        };
        let (whole, listed) = self.split(guidance, turn);
        let whole = whole.into_iter().filter(is_ours);
        let mut sections: Vec<_> =
            whole.map(|it| section(&it.path, &it.scopes, &it.text)).collect();

        let has_tool = self.may_have_tool(turn);
        let how =
            if has_tool { "load its instructions with the `skill` tool" } else { "read its file" };
        let listed = listed.into_iter().filter(is_ours);
        sections.extend(list(
            &format!("# More instructions\n\nBefore you work on the files of a line below, {how}."),
            listed.map(|it| (it.path.clone(), it.scopes.join(", and "))),
        ));
        if has_tool {
            let is_listed =
                |it: &&Skill| !it.is_explicit || requests(turn).any(|text| invokes(text, &it.name));
            let skills = guidance.skills.iter().filter(is_listed);
            sections.extend(list(
                "# The project's skills\n\nWhen a skill fits the work, or is asked for by name as \
                 in `/name`, load it with the `skill` tool first, and follow it.",
                skills.map(|it| (it.name.clone(), it.description.clone())),
            ));
            sections.extend(list(
                "# The project's subagents\n\nWhen one of these is called for, load it with the \
                 `skill` tool, and do its part yourself.",
                self.roles(guidance).map(|it| (it.name, it.description)),
            ));
        }
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    /// For a turn that was given only [`Turn::instructions`].
    fn by_name(self, turn: &Turn<'_>) -> Option<String> {
        let Conventions { files, fallback, .. } = self.conventions;
        let mut names = files.iter().chain(*fallback).flat_map(|group| *group);
        names.find_map(|name| Some(section(name, &[], turn.instructions(name)?)))
    }

    fn may_have_tool(self, turn: &Turn<'_>) -> bool {
        self.conventions.abilities >= Abilities::Skills && turn.tool_rules().permit(SKILL_TOOL)
    }

    /// The subagents as skills, for an agent that cannot start any.
    fn roles(self, guidance: &Guidance) -> impl Iterator<Item = Skill> {
        let are_roles = self.conventions.abilities < Abilities::Subagents;
        guidance.subagents.iter().filter(move |_| are_roles).map(|it| Skill {
            name: format!("agent:{}", it.name),
            description: it.description.clone(),
            text: it.prompt.clone(),
            ..Skill::default()
        })
    }

    /// The instructions that go into the prompt whole, and those that are only listed. Those of a
    /// folder that the first request names get their room first.
    fn split<'g>(
        self,
        guidance: &'g Guidance,
        turn: &Turn<'_>,
    ) -> (Vec<&'g Instruction>, Vec<&'g Instruction>) {
        let request = requests(turn).next().unwrap_or_default();
        let is_named = |it: &Instruction| {
            it.path.rsplit_once('/').is_some_and(|(folder, _)| request.contains(folder))
        };
        let is_foreign =
            |it: &Instruction| it.path.split('/').any(|part| FOREIGN_FOLDERS.contains(&part));
        let all = guidance.instructions.iter();
        let (mut whole, mut scoped): (Vec<_>, Vec<_>) = all.partition(|it| it.scopes.is_empty());
        scoped.sort_by_cached_key(|it| !is_named(it));
        let (mut room, mut listed) = (self.scoped_bytes, Vec::new());
        for it in scoped {
            match room.checked_sub(it.text.len()).filter(|_| is_named(it) || !is_foreign(it)) {
                Some(left) => {
                    room = left;
                    whole.push(it);
                }
                None => listed.push(it),
            }
        }
        (whole, listed)
    }
}

/// The prompts of the conversation so far.
fn requests<'t>(turn: &'t Turn<'_>) -> impl Iterator<Item = &'t str> {
    let earlier = turn.messages().iter().filter_map(|message| match message {
        Message::User(prompt) => Some(prompt.as_str()),
        _ => None,
    });
    earlier.chain([turn.prompt()])
}

fn section(path: &str, scopes: &[String], text: &str) -> String {
    let scope = match scopes {
        [] => String::new(),
        _ => format!("These apply only to {}.\n\n", scopes.join(", and to ")),
    };
    format!("# The project's instructions, from {path}\n\n{scope}{}", text.trim_end())
}

/// A heading over names and their descriptions, if there are any.
fn list(heading: &str, entries: impl Iterator<Item = (String, String)>) -> Option<String> {
    let lines = entries.map(|(name, about)| {
        let about = about[..about.floor_char_boundary(DESCRIPTION_BYTES)].replace('\n', " ");
        format!("\n- {name}: {about}")
    });
    let lines: String = lines.collect();
    (!lines.is_empty()).then(|| format!("{heading}\n{lines}"))
}

/// Removes the instructions and skills that an earlier turn may have left in the private home.
pub(crate) async fn clear_home(turn: &Turn<'_>) -> Result<(), AgentError> {
    let home: &Path = private_home(turn)?;
    let paths = conventions::AT_HOME.iter().map(|path| home.join(path));
    turn.sandbox().output(Command::shell(r#"rm -rf -- "$@""#).arg("sh").args(paths), &[]).await?;
    Ok(())
}

/// Whether a text asks for a skill, and does not just use the word that is its name.
fn invokes(text: &str, name: &str) -> bool {
    let words = text
        .split_whitespace()
        .filter_map(|word| word.trim_start_matches(['(', '"']).strip_prefix(['/', '$', '`']));
    words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).any(|word| word == name)
}
