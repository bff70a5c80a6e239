//! Programs that speak the Agent Client Protocol.

mod calls;
mod cost;
mod held;
mod profiles;
mod session;

use std::path::PathBuf;

use praetor_turn::guidance::Conventions;
use praetor_turn::{
    Agent, AgentError, Description, ErrorKind, Launcher, Needs, Reply, Turn, async_trait,
};

use self::held::HeldCalls;
use self::profiles::Profile;
use self::session::Session;
use crate::Recipe;
use crate::guard::{Guard, UsageSource};
use crate::guidance::{self, Briefing, conventions};
use crate::mcp::ToolServer;
use crate::program::{
    Driver, RunEnd, RunRequest, follow, install_hint, locate, run_turn, var, version,
};

/// Runs a program that speaks the Agent Client Protocol, wholly in the sandbox.
///
/// The program is given a placeholder for its key, the project's instructions and skills,
/// and the turn's tools. Usage and failures are taken from the provider's responses,
/// since these programs report neither reliably.
#[derive(Debug)]
pub struct AcpAgent {
    recipe: Recipe,
    profile: Option<&'static Profile>,
    exposes_login: bool,
}

impl AcpAgent {
    /// Runs the ACP program that `recipe` describes.
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe, profile: None, exposes_login: false }
    }

    /// GitHub's `copilot`, with the key in `COPILOT_PROVIDER_API_KEY` for the chat completions at
    /// `COPILOT_PROVIDER_BASE_URL`. The default model is `COPILOT_MODEL`.
    pub fn copilot() -> Self {
        Self::of(&profiles::COPILOT)
    }

    /// Google's `gemini`, with the key in `GEMINI_API_KEY` and any other address in
    /// `GOOGLE_GEMINI_BASE_URL`. The default model is `GEMINI_MODEL`, else the program's own.
    pub fn gemini() -> Self {
        Self::of(&profiles::GEMINI)
    }

    /// Moonshot's `kimi`, with the key in `KIMI_MODEL_API_KEY` and any other address in
    /// `KIMI_MODEL_BASE_URL`. The default model is `KIMI_MODEL_NAME`.
    pub fn kimi() -> Self {
        Self::of(&profiles::KIMI)
    }

    /// `opencode`, with the key in `OPENCODE_API_KEY` for the chat completions at OpenCode Zen, or
    /// at `OPENCODE_BASE_URL`. The default model is `OPENCODE_MODEL`.
    pub fn opencode() -> Self {
        Self::of(&profiles::OPENCODE)
    }

    /// Names the program: a path, or a name to look up on the host's `PATH`.
    #[must_use]
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.recipe.program = program.into();
        self
    }

    /// Uses the login of one of the four programs above in place of a key, by copying it into the
    /// sandbox, **where the model can read it**. The program then needs its own way to the network,
    /// and no budget can stop it midway.
    #[must_use]
    pub fn expose_login(self, exposes_login: bool) -> Self {
        Self { exposes_login, ..self }
    }

    fn of(profile: &'static Profile) -> Self {
        Self { profile: Some(profile), ..Self::new(Recipe::new(profile.name)) }
    }

    fn name(&self) -> String {
        self.profile.map_or_else(|| self.recipe.name(), |profile| profile.name.into())
    }

    fn conventions(&self) -> &'static Conventions {
        self.profile.map_or(&conventions::ANY, |profile| profile.conventions)
    }

    /// The project's guidance as text, less what the program loads by itself.
    fn instructions(&self, turn: &mut Turn<'_>) -> Option<String> {
        let briefing = Briefing::new(self.conventions());
        self.profile.map_or(briefing, |it| briefing.without(it.loads_itself)).give(turn)
    }

    /// Completes the recipe from the profile and the user's environment.
    fn recipe(&self, host: &dyn Launcher) -> Result<Recipe, AgentError> {
        let mut recipe = self.recipe.clone();
        let Some(profile) = self.profile else { return Ok(recipe) };
        let Profile { name, key_var, url_var, .. } = profile;
        locate(&recipe.program, host)
            .map_err(|error| error.with_hint(install_hint(name, profile.package)))?;
        let refuse = |what: &str, hint: String| {
            Err(AgentError::new(ErrorKind::Auth, format!("`{name}` {what}")).with_hint(hint))
        };
        let sign_in = if self.exposes_login {
            if !profile.login.exists(host) {
                let places = [profile.login.files, profile.login.vars].concat().join(" or ");
                return refuse(
                    "has no login to expose",
                    format!("log in, so that it is in {places}"),
                );
            }
            recipe.login = Some(&profile.login);
            profile.login_env
        } else {
            if var(host, key_var).is_none() {
                let hint = format!(
                    "set {key_var}; or, to let every task read the login, list `{name}` in the \
                     setting `expose-login`"
                );
                return refuse(
                    "has no API key, and a login of its own cannot be kept from tasks",
                    hint,
                );
            }
            let Some(url) = var(host, url_var).or(profile.default_url) else {
                return refuse("has a key but no provider", format!("set {url_var}"));
            };
            recipe = recipe.provider(profile.wire, url, Some(key_var));
            profile.key_env
        };
        recipe.files = profile.files.into();
        if let Some(model) = var(host, profile.model_var) {
            recipe = recipe.model(model);
        }
        Ok(with_env(recipe.args(profile.args.iter().copied()), &[profile.env, sign_in].concat()))
    }
}

fn with_env(recipe: Recipe, env: &[(&str, &str)]) -> Recipe {
    env.iter().fold(recipe, |recipe, (name, value)| recipe.env(*name, *value))
}

impl Profile {
    /// Completes `recipe` with what depends on the turn: the denied tools and the variables for
    /// MCP.
    fn adapt_to_turn(&self, mut recipe: Recipe, turn: &Turn<'_>) -> Result<Recipe, AgentError> {
        if self.needs_model && recipe.is_metered() && !recipe.has_model(turn) {
            let message = format!("`{}` must be told which model to use", self.name);
            return Err(AgentError::new(ErrorKind::Unavailable, message)
                .with_hint(format!("choose one with `model`, or set {}", self.model_var)));
        }
        let denied_tools = self.tools.iter().filter(|(kind, _)| !turn.tool_rules().permit(kind));
        recipe.denied_tools =
            denied_tools.flat_map(|(_, names)| *names).chain(self.always_denied).copied().collect();
        Ok(with_env(recipe, if turn.tools().is_empty() { &[] } else { self.tools_env }))
    }
}

#[async_trait]
impl Agent for AcpAgent {
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        Ok(self
            .recipe(host)?
            .probe(host)?
            .reports_result(self.profile.is_some())
            .conventions(self.conventions()))
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = self.recipe.describe(host);
        if let Some(profile) = self.profile {
            description.title = profile.title.into();
            description.version = version(&self.recipe.program, host).await;
        }
        description
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let mut recipe = self.recipe(turn.host())?;
        guidance::clear_home(turn).await?;
        // The profile needs to know whether the turn has tools.
        Briefing::new(self.conventions()).offer_tool(turn);
        if let Some(profile) = self.profile {
            recipe = profile.adapt_to_turn(recipe, turn)?;
        }
        let outcome = run_turn(&self.name(), self, &recipe, UsageSource::Final, turn).await;
        outcome.map_err(|error| recipe.add_auth_hint(error))
    }
}

#[async_trait]
impl Driver<Recipe> for AcpAgent {
    async fn run(
        &self,
        recipe: &Recipe,
        guard: &Guard,
        run_request: RunRequest,
        turn: &mut Turn<'_>,
    ) -> Result<RunEnd, AgentError> {
        let (name, limit) =
            (self.name(), self.profile.map_or(usize::MAX, |it| it.max_prompt_chars));
        let run_request =
            run_request.with_instructions(self.instructions(turn)).check_length(limit, &name)?;
        let mut server = ToolServer::open(turn, turn.sandbox()).await?;
        let held = server.as_mut().filter(|_| turn.vets_calls()).map(ToolServer::hold_calls);
        let mut pipes = recipe.start(guard, turn).await?;
        pipes.send(&session::initialize_request().to_string());
        let mut session = Session::new(&name, run_request, recipe.is_metered().then_some(guard));
        session.notice_prefixes = self.profile.map_or(&[], |profile| profile.notice_prefixes);
        session.held = HeldCalls::new(held);
        session.tools = server.as_ref().map(|server| &server.endpoint);
        let end = tokio::select! {
            end = follow(&name, pipes, &mut session, turn) => end?,
            error = ToolServer::serve(server.as_ref()) => return Err(error.into()),
        };
        Ok(session.close(end, turn))
    }
}
