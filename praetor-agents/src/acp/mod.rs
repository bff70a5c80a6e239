//! Programs that speak the Agent Client Protocol.

mod accounts;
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
use crate::account::Sources;
use crate::guard::{Guard, UsageSource};
use crate::guidance::{self, Briefing, conventions};
use crate::mcp::ToolServer;
use crate::program::{Driver, RunEnd, RunRequest, follow, run_turn};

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
    project: Option<PathBuf>,
}

impl AcpAgent {
    /// Runs the ACP program that `recipe` describes.
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe, profile: None, exposes_login: false, project: None }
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

    /// Names the project's folder in the user's checkout. If the program's settings there choose a
    /// provider and the user's own do not, the agent refuses to run.
    #[must_use]
    pub fn project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into()), ..self }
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

    /// Completes the recipe from the profile and the user's account. Also returns its notices.
    fn recipe(
        &self,
        host: &dyn Launcher,
        model: Option<&str>,
    ) -> Result<(Recipe, Vec<String>), AgentError> {
        let mut recipe = self.recipe.clone();
        let Some(profile) = self.profile else { return Ok((recipe, Vec::new())) };
        let name = profile.name;
        profile.package.locate(name, &recipe.program, host)?;
        let sources = Sources { program: name, host, project: self.project.as_deref() };
        let account = (profile.account)(sources, model)?;
        let (sign_in, launch) = if self.exposes_login {
            if !profile.login.exists(host) {
                let places = [profile.login.files, profile.login.vars].concat().join(" or ");
                let message = format!("`{name}` has no login to expose");
                return Err(AgentError::new(ErrorKind::Auth, message)
                    .with_hint(format!("log in, so that it is in {places}")));
            }
            recipe.login = Some(&profile.login);
            (profile.login_env, account.with_login?)
        } else {
            let (provider, launch) = account.with_key?;
            recipe.provider = Some(provider);
            (profile.key_env, launch)
        };
        recipe.files = profile.files.into();
        let recipe = account.model.into_iter().fold(recipe, Recipe::model);
        let recipe = recipe.args(profile.args.iter().copied());
        Ok((with_env(recipe, &[profile.env, sign_in].concat()).launch(launch), account.notices))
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
        let (recipe, notices) = self.recipe(host, None)?;
        if let Some(Profile { name, package, .. }) = self.profile {
            package.require_version(name, &recipe.program, host).await?;
        }
        let needs = notices.into_iter().fold(recipe.probe(host).await?, Needs::notice);
        Ok(needs.reports_result(self.profile.is_some()).conventions(self.conventions()))
    }

    async fn check_key(&self, host: &dyn Launcher) -> Result<Option<String>, AgentError> {
        self.recipe(host, None)?.0.check_key(host).await
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = self.recipe.describe(host);
        if let Some(profile) = self.profile {
            description.title = profile.title.into();
            description.version = profile.package.version(&self.recipe.program, host).await;
        }
        description
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let (mut recipe, _) = self.recipe(turn.host(), turn.model())?;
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
