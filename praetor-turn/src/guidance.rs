//! The instructions, skills and subagents that a project keeps for its agents.
//!
//! An agent names its [`Conventions`] when it is probed. The runtime reads what they describe from
//! a commit that no task has written, and gives it to each turn as [`Guidance`].

/// Where one kind of agent looks for guidance. Paths count from any folder of the project.
#[derive(Debug)]
pub struct Conventions {
    /// Tells these conventions from others.
    pub name: &'static str,
    /// Instruction files. Of each group, a folder's first counts. A path that ends in `/` is a
    /// folder of rules.
    pub files: &'static [&'static [&'static str]],
    /// More groups, which count only if the first `decisive` of `files` are found neither in the
    /// project's folder nor above it.
    pub fallback: &'static [&'static [&'static str]],
    pub decisive: usize,
    /// Folders with one folder for each skill.
    pub skills: &'static [&'static str],
    /// Folders of Markdown files, each of which is a skill.
    pub commands: &'static [&'static str],
    /// Folders with one file for each subagent.
    pub subagents: &'static [&'static str],
    /// The keys of settings files that add instructions: the file, a JSON pointer, and its meaning.
    pub keys: &'static [(&'static str, &'static str, Adds)],
    /// Files and folders of settings that are not loaded, apart from `keys`.
    pub unused: &'static [&'static str],
    /// What the program reads from its working folder and cannot be kept from reading, in
    /// `.gitignore` syntax.
    pub self_loaded: &'static [&'static str],
    /// Those of them whose imports the program reads too, likewise.
    pub loads_imports: &'static [&'static str],
    /// How much text of instructions the agent takes.
    pub max_bytes: usize,
    pub abilities: Abilities,
}

/// What a key of a settings file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adds {
    /// Further names of instruction files.
    Names,
    /// Names for a folder that has no file of the first group.
    SpareNames,
    /// Paths of instruction files, which may have wildcards.
    Paths,
    /// Instructions.
    Text,
}

/// How much of its guidance an agent can use. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Abilities {
    Instructions,
    Skills,
    Subagents,
}

/// What a project has under one set of [`Conventions`].
#[derive(Clone, Debug, Default)]
pub struct Guidance {
    /// The name of the conventions.
    pub conventions: &'static str,
    /// In order, outermost folder first. No text is there twice.
    pub instructions: Vec<Instruction>,
    pub skills: Vec<Skill>,
    pub subagents: Vec<Subagent>,
}

/// The text of one instruction file.
#[derive(Clone, Debug, Default)]
pub struct Instruction {
    /// From the project's folder.
    pub path: String,
    pub text: String,
    /// Words for the files that it applies to. With none, it always applies.
    pub scopes: Vec<String>,
    /// Whether the program may load it by itself; see [`Conventions::self_loaded`].
    pub is_self_loaded: bool,
}

/// Instructions for one kind of job, which the model loads when it needs them.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub text: String,
    /// From the project's folder.
    pub folder: String,
    /// The files in that folder, if it has more than the skill's text.
    pub files: Vec<SkillFile>,
    /// Whether it is meant only for a request that names it.
    pub is_explicit: bool,
}

/// A script, a template or a reference that comes with a skill.
#[derive(Clone, Debug)]
pub struct SkillFile {
    /// From the skill's folder.
    pub path: std::path::PathBuf,
    pub contents: Vec<u8>,
    pub is_executable: bool,
}

/// A specialist to which the model can hand part of its work.
#[derive(Clone, Debug, Default)]
pub struct Subagent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub model: Option<String>,
    /// With none, it has all.
    pub tools: Vec<String>,
    pub denied_tools: Vec<String>,
}
