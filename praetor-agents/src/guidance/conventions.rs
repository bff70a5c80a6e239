//! Where each program looks for a project's guidance.
//!
//! Every agent also gets the skills and subagents in the most usual folders, and the usual
//! instruction files if the project has none of the agent's own.

use praetor_turn::guidance::{Abilities, Adds, Conventions};

const CLAUDE_FILES: &[&[&str]] = &[&["CLAUDE.md"], &[".claude/CLAUDE.md"], &[".claude/rules/"]];

/// For a model that no program drives, and for a program that praetor does not know.
pub(crate) static ANY: Conventions = USUAL;

const USUAL: Conventions = Conventions {
    name: "any",
    files: &[&["AGENTS.md"], &["CLAUDE.md"], &[".claude/CLAUDE.md"], &[".claude/rules/"]],
    fallback: &[],
    decisive: usize::MAX,
    skills: &[".agents/skills", ".claude/skills"],
    commands: &[".claude/commands"],
    subagents: &[".claude/agents"],
    keys: &[],
    unused: &[".claude/settings.json"],
    self_loaded: &[],
    loads_imports: &[],
    max_bytes: 1 << 20,
    abilities: Abilities::Skills,
};

/// For a program that takes only a prompt.
pub(crate) static PLAIN: Conventions =
    Conventions { name: "plain", abilities: Abilities::Instructions, ..USUAL };

pub(crate) static CLAUDE: Conventions = Conventions {
    name: "claude",
    files: &[&["CLAUDE.md"], &[".claude/CLAUDE.md"], &["CLAUDE.local.md"], &[".claude/rules/"]],
    fallback: &[&["AGENTS.md"], &[".claude/AGENTS.md"]],
    decisive: 3,
    skills: &[".claude/skills", ".agents/skills"],
    max_bytes: 4 << 20,
    abilities: Abilities::Subagents,
    ..USUAL
};

pub(crate) static CODEX: Conventions = Conventions {
    name: "codex",
    files: &[&["AGENTS.override.md", "AGENTS.md"]],
    fallback: CLAUDE_FILES,
    skills: &[".codex/skills", ".agents/skills", ".claude/skills"],
    subagents: &[".codex/agents", ".claude/agents"],
    keys: &[
        (".codex/config.toml", "/project_doc_fallback_filenames", Adds::SpareNames),
        (".codex/config.toml", "/developer_instructions", Adds::Text),
    ],
    unused: &[".codex/config.toml", ".codex/hooks.json", ".codex/rules", ".claude/settings.json"],
    // Whatever its settings, the program loads a skill that the prompt mentions as `$name`.
    self_loaded: &["**/.codex/skills", "**/.agents/skills"],
    max_bytes: 800 << 10,
    ..USUAL
};

pub(crate) static COPILOT: Conventions = Conventions {
    name: "copilot",
    files: &[
        &[".github/copilot-instructions.md"],
        &["AGENTS.md"],
        &["CLAUDE.md"],
        &[".claude/CLAUDE.md"],
        &["GEMINI.md"],
        &[".github/instructions/"],
        &[".claude/rules/"],
    ],
    skills: &[".github/skills", ".agents/skills", ".claude/skills"],
    subagents: &[".github/agents", ".claude/agents"],
    unused: &[".github/hooks", ".github/copilot/settings.json", ".claude/settings.json"],
    // Over ACP, the program ignores `--no-custom-instructions`.
    self_loaded: &[
        "**/.github/copilot-instructions.md",
        "**/.github/instructions/**/*.instructions.md",
        "**/.claude/rules",
        "AGENTS.md",
        "GEMINI.md",
        "CLAUDE.md",
        "!**/.claude/CLAUDE.md",
    ],
    loads_imports: &["copilot-instructions.md", "AGENTS.md", "CLAUDE.md"],
    max_bytes: 200 << 10,
    ..USUAL
};

pub(crate) static GEMINI: Conventions = Conventions {
    name: "gemini",
    files: &[&["GEMINI.md"], &["AGENTS.md"]],
    fallback: CLAUDE_FILES,
    skills: &[".agents/skills", ".gemini/skills", ".claude/skills"],
    subagents: &[".gemini/agents", ".claude/agents"],
    keys: &[(".gemini/settings.json", "/context/fileName", Adds::Names)],
    unused: &[".gemini/settings.json", ".gemini/commands", ".claude/settings.json"],
    self_loaded: &["GEMINI.md", ".gemini"],
    loads_imports: &["*"],
    ..USUAL
};

pub(crate) static KIMI: Conventions = Conventions {
    name: "kimi",
    files: &[&[".kimi-code/AGENTS.md"], &["AGENTS.md", "agents.md"]],
    fallback: CLAUDE_FILES,
    skills: &[".kimi-code/skills", ".agents/skills", ".claude/skills"],
    subagents: &[".kimi-code/agents", ".agents/agents", ".claude/agents"],
    unused: &[".kimi-code/mcp.json", ".claude/settings.json"],
    self_loaded: &[
        "AGENTS.md",
        "agents.md",
        ".kimi-code",
        "**/.agents/agents",
        "**/.agents/skills",
    ],
    max_bytes: 400 << 10,
    ..USUAL
};

pub(crate) static OPENCODE: Conventions = Conventions {
    name: "opencode",
    files: &[&["AGENTS.md", "CLAUDE.md", "CONTEXT.md"]],
    fallback: &[&[".claude/CLAUDE.md"], &[".claude/rules/"]],
    skills: &[".opencode/skills", ".opencode/skill", ".agents/skills", ".claude/skills"],
    subagents: &[".opencode/agents", ".opencode/agent", ".claude/agents"],
    keys: &[
        ("opencode.json", "/instructions", Adds::Paths),
        ("opencode.jsonc", "/instructions", Adds::Paths),
    ],
    unused: &[
        "opencode.json",
        "opencode.jsonc",
        ".opencode/opencode.json",
        ".opencode/plugin",
        ".opencode/plugins",
        ".opencode/tool",
        ".opencode/tools",
        ".claude/settings.json",
    ],
    self_loaded: &["AGENTS.md", "CONTEXT.md"],
    ..USUAL
};

/// What the programs would load from the home folder, in which a task can write.
pub(super) const AT_HOME: &[&str] = &[
    ".agents",
    ".codex/AGENTS.md",
    ".codex/AGENTS.override.md",
    ".codex/skills",
    ".config/opencode/AGENTS.md",
    ".copilot/copilot-instructions.md",
    ".copilot/instructions",
    ".gemini/GEMINI.md",
    ".kimi-code/AGENTS.md",
    ".kimi-code/SYSTEM.md",
    ".kimi-code/agents",
    ".kimi-code/skills",
];
