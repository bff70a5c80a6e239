//! All that differs between the ACP programs that come with praetor.
//!
//! Texts here are filled in as those of a [`Recipe`](crate::Recipe) are.

use praetor_turn::guidance::Conventions;

use super::accounts;
use crate::guidance::{LoadsItself, conventions};
use crate::program::{Login, Package};

type Pairs = &'static [(&'static str, &'static str)];

#[derive(Debug)]
pub(super) struct Profile {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    pub(super) conventions: &'static Conventions,
    pub(super) loads_itself: LoadsItself,
    pub(super) package: Package,
    pub(super) account: accounts::Read,
    /// Names the model for turns that name none.
    pub(super) model_var: &'static str,
    /// Whether the program must be given a model when it uses a key.
    pub(super) needs_model: bool,
    pub(super) args: &'static [&'static str],
    pub(super) env: Pairs,
    pub(super) key_env: Pairs,
    pub(super) login_env: Pairs,
    /// Variables that are added when the turn has tools of its own.
    pub(super) tools_env: Pairs,
    pub(super) files: Pairs,
    pub(super) login: Login,
    /// The program's tools, grouped by the kinds that a task's rules can deny.
    pub(super) tools: &'static [(&'static str, &'static [&'static str])],
    /// Tools that need the web or a person, or whose calls would go unseen.
    pub(super) always_denied: &'static [&'static str],
    /// The prompt length from which the program would summarise or drop the prompt.
    pub(super) max_prompt_chars: usize,
    /// Prefixes of the program's own notices, if it sends them as if they were the model's text.
    pub(super) notice_prefixes: &'static [&'static str],
}

pub(super) static COPILOT: Profile = Profile {
    name: "copilot",
    title: "GitHub Copilot CLI",
    conventions: &conventions::COPILOT,
    loads_itself: LoadsItself::Outer,
    package: Package { name: "@github/copilot", oldest: "1.0.80", signature: "" },
    account: accounts::copilot::read,
    model_var: "COPILOT_MODEL",
    needs_model: true,
    args: &[
        "--acp",
        "--no-auto-update",
        "--no-ask-user",
        "--disable-builtin-mcps",
        "--excluded-tools={barred-plain}",
    ],
    env: &[("COPILOT_HOME", "{home}/.copilot"), ("COPILOT_MODEL", "{model}")],
    key_env: &[
        ("COPILOT_PROVIDER_BASE_URL", "{url}"),
        ("COPILOT_PROVIDER_API_KEY", "{key}"),
        ("COPILOT_OFFLINE", "true"),
    ],
    login_env: &[],
    tools_env: &[],
    files: &[],
    login: Login { files: &[".copilot/config.json"], vars: &["COPILOT_GITHUB_TOKEN"] },
    tools: &[
        ("read", &["view"]),
        ("write", &["create"]),
        ("edit", &["edit", "apply_patch"]),
        ("search", &["grep", "rg", "glob"]),
        ("shell", &["bash", "read_bash", "stop_bash", "list_bash"]),
    ],
    always_denied: &["task", "read_agent", "list_agents", "write_agent", "skill"],
    max_prompt_chars: 1 << 18,
    notice_prefixes: &["Info: ", "Warning: ", "Error: "],
};

pub(super) static GEMINI: Profile = Profile {
    name: "gemini",
    title: "Gemini CLI",
    conventions: &conventions::GEMINI,
    loads_itself: LoadsItself::AllIfItHasTools,
    package: Package { name: "@google/gemini-cli", oldest: "0.72.0", signature: "" },
    account: accounts::gemini::read,
    model_var: "GEMINI_MODEL",
    needs_model: false,
    args: &["--acp", "--model={model}", "--allowed-mcp-server-names=praetor"],
    env: &[("GEMINI_CLI_HOME", "{home}"), ("GEMINI_CLI_NO_RELAUNCH", "true")],
    key_env: &[
        ("GOOGLE_GEMINI_BASE_URL", "{url}"),
        ("GEMINI_API_KEY", "{key}"),
        ("PRAETOR_GEMINI_AUTH", "gemini-api-key"),
    ],
    login_env: &[("PRAETOR_GEMINI_AUTH", "oauth-personal"), ("NO_BROWSER", "true")],
    // In an untrusted folder Gemini CLI loads none of the project's settings, but no MCP server
    // either.
    tools_env: &[("GEMINI_CLI_TRUST_WORKSPACE", "true")],
    files: &[
        (
            ".gemini/settings.json",
            r#"{
                "security": { "auth": { "selectedType": "$PRAETOR_GEMINI_AUTH" } },
                "privacy": { "usageStatisticsEnabled": false },
                "general": { "enableAutoUpdate": false, "maxAttempts": 2 },
                "advanced": { "ignoreLocalEnv": true },
                "hooksConfig": { "enabled": false },
                "skills": { "enabled": false }
            }"#,
        ),
        (
            ".gemini/policies/praetor.toml",
            "[[rule]]\ntoolName = '*'\ndecision = 'ask_user'\npriority = 900\n\
             [[rule]]\ntoolName = [{barred}]\ndecision = 'deny'\npriority = 950\n",
        ),
    ],
    login: Login { files: &[".gemini/oauth_creds.json"], vars: &[] },
    tools: &[
        ("read", &["read_file", "read_many_files"]),
        ("write", &["write_file"]),
        ("edit", &["replace"]),
        ("search", &["grep_search", "glob", "list_directory"]),
        ("shell", &["run_shell_command"]),
    ],
    always_denied: &[
        "google_web_search",
        "web_fetch",
        "invoke_agent",
        "enter_plan_mode",
        "ask_user",
    ],
    // Gemini CLI checks the size itself, before any request.
    max_prompt_chars: usize::MAX,
    notice_prefixes: &[],
};

pub(super) static KIMI: Profile = Profile {
    name: "kimi",
    title: "Kimi Code",
    conventions: &conventions::KIMI,
    loads_itself: LoadsItself::Outer,
    package: Package { name: "@moonshot-ai/kimi-code", oldest: "0.33.0", signature: "" },
    account: accounts::kimi::read,
    model_var: "KIMI_MODEL_NAME",
    needs_model: true,
    args: &["acp"],
    env: &[
        ("KIMI_CODE_HOME", "{home}/.kimi-code"),
        ("KIMI_DISABLE_TELEMETRY", "1"),
        ("KIMI_CODE_NO_AUTO_UPDATE", "1"),
        ("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "3"),
    ],
    key_env: &[
        ("KIMI_MODEL_BASE_URL", "{url}"),
        ("KIMI_MODEL_API_KEY", "{key}"),
        ("KIMI_MODEL_NAME", "{model}"),
    ],
    login_env: &[],
    tools_env: &[],
    files: &[(".kimi-code/config.toml", "[tools]\ndisabled = [{barred}]\n")],
    // Logging in writes the provider and its models to the settings.
    login: Login {
        files: &[".kimi-code/credentials/kimi-code.json", ".kimi-code/config.toml"],
        vars: &[],
    },
    tools: &[
        ("read", &["Read", "ReadMediaFile"]),
        ("write", &["Write"]),
        ("edit", &["Edit"]),
        ("search", &["Grep", "Glob"]),
        ("shell", &["Bash"]),
    ],
    always_denied: &[
        "Agent",
        "AgentSwarm",
        "AskUserQuestion",
        "CreateGoal",
        "CronCreate",
        "EnterPlanMode",
        "FetchURL",
        "Skill",
        "WebSearch",
    ],
    max_prompt_chars: 1 << 19,
    notice_prefixes: &[],
};

pub(super) static OPENCODE: Profile = Profile {
    name: "opencode",
    title: "OpenCode",
    conventions: &conventions::OPENCODE,
    loads_itself: LoadsItself::Nested,
    package: Package { name: "opencode-ai", oldest: "1.17.0", signature: "" },
    account: accounts::opencode::read,
    model_var: "OPENCODE_MODEL",
    needs_model: true,
    args: &["acp", "--pure"],
    env: &[
        ("OPENCODE_CONFIG_DIR", "{home}/.config/opencode"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        // OpenCode would rewrite the project's settings, and start the servers that they name.
        ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
        ("OPENCODE_DISABLE_CLAUDE_CODE", "1"),
    ],
    key_env: &[("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1")],
    login_env: &[("OPENCODE_CONFIG_CONTENT", r#"{ "model": "{model}" }"#)],
    tools_env: &[],
    // OpenCode asks about every call, so no tool has to be denied in advance.
    files: &[(
        ".config/opencode/opencode.json",
        r#"{
            "share": "disabled",
            "snapshot": false,
            "agent": { "title": { "disable": true } },
            "permission": {
                "*": "ask", "webfetch": "deny", "websearch": "deny",
                "task": "deny", "skill": "deny", "question": "deny"
            }
        }"#,
    )],
    login: Login { files: &[".local/share/opencode/auth.json"], vars: &[] },
    tools: &[],
    always_denied: &[],
    max_prompt_chars: usize::MAX,
    notice_prefixes: &[],
};
