//! Claude Code at Amazon Bedrock, Microsoft Foundry and Google Vertex AI.

use praetor_turn::AgentError;

use super::account::{API_KEY, Setup, TOKEN};
use crate::Wire;
use crate::account::{Account, Key, Launch, Provider, refusal, vertex_url};

const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const FOUNDRY_KEY: &str = "ANTHROPIC_FOUNDRY_API_KEY";
const FOUNDRY_TOKEN: &str = "ANTHROPIC_FOUNDRY_AUTH_TOKEN";
const VERTEX_TOKEN: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";
const AWS_REGION: &[&str] = &["AWS_REGION", "AWS_DEFAULT_REGION"];

type Reached = Result<(Provider, Launch), AgentError>;

pub(super) struct Cloud {
    title: &'static str,
    /// The variable that selects it.
    pub(super) switch: &'static str,
    /// The variables that make up its address. The first replaces the whole address.
    pub(super) address_vars: &'static [&'static str],
    /// The variable which says that a gateway signs in to the cloud.
    skip_var: &'static str,
    /// The variables that hold a key, in the program's order of preference.
    key_vars: &'static [&'static str],
    /// How to get by with a key.
    remedy: &'static str,
    reach: Option<fn(&Cloud, &Setup<'_>) -> Reached>,
}

/// A provider that the broker cannot reach.
const OTHER: Cloud = Cloud {
    title: "",
    switch: "",
    address_vars: &[],
    skip_var: "",
    key_vars: &[],
    remedy: "",
    reach: None,
};

pub(super) static ALL: &[Cloud] = &[
    Cloud {
        title: "Amazon Bedrock",
        switch: "CLAUDE_CODE_USE_BEDROCK",
        address_vars: &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_REGION"],
        skip_var: "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        key_vars: &[BEDROCK_KEY],
        remedy: "set AWS_BEARER_TOKEN_BEDROCK to a Bedrock API key; or ",
        reach: Some(bedrock),
    },
    Cloud {
        title: "Microsoft Foundry",
        switch: "CLAUDE_CODE_USE_FOUNDRY",
        address_vars: &["ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"],
        skip_var: "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
        key_vars: &[FOUNDRY_TOKEN, FOUNDRY_KEY],
        remedy: "set ANTHROPIC_FOUNDRY_API_KEY; or ",
        reach: Some(foundry),
    },
    Cloud { title: "Claude Platform on AWS", switch: "CLAUDE_CODE_USE_ANTHROPIC_AWS", ..OTHER },
    Cloud {
        title: "Claude Platform on Google Cloud",
        switch: "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        ..OTHER
    },
    Cloud {
        title: "Amazon Bedrock",
        switch: "CLAUDE_CODE_USE_MANTLE",
        address_vars: &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_REGION"],
        skip_var: "CLAUDE_CODE_SKIP_MANTLE_AUTH",
        key_vars: &[BEDROCK_KEY],
        remedy: "set AWS_BEARER_TOKEN_BEDROCK to a Bedrock API key; or ",
        reach: Some(mantle),
    },
    Cloud {
        title: "Google Vertex AI",
        switch: "CLAUDE_CODE_USE_VERTEX",
        address_vars: &[
            "ANTHROPIC_VERTEX_BASE_URL",
            "ANTHROPIC_VERTEX_PROJECT_ID",
            "CLOUD_ML_REGION",
        ],
        skip_var: "CLAUDE_CODE_SKIP_VERTEX_AUTH",
        key_vars: &[VERTEX_TOKEN],
        remedy: "set CLOUDSDK_AUTH_ACCESS_TOKEN to an access token; or set \
                 CLAUDE_CODE_SKIP_VERTEX_AUTH=1, with `gcloud auth print-access-token` as the \
                 `apiKeyHelper`; or ",
        reach: Some(vertex),
    },
    Cloud { title: "a gateway with its own sign-in", switch: "CLAUDE_CODE_USE_GATEWAY", ..OTHER },
];

/// Every variable that selects a cloud or holds its key.
pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(|cloud| cloud.key_vars.iter().copied().chain([cloud.switch]))
}

impl Cloud {
    pub(super) fn account(&self, setup: &Setup<'_>) -> Account {
        let mut with_key = self.reach.map_or_else(|| Err(self.no_key(setup)), |it| it(self, setup));
        let mut notices = Vec::new();
        if let Ok((_, launch)) = &mut with_key {
            launch.set(self.switch, "1");
            launch.set(self.address_vars[0], "{url}");
            let names = setup.vars.all_from_files().env.into_iter().map(|(name, _)| name);
            let regions = names.filter(|name| {
                name.starts_with("VERTEX_REGION_") || name.ends_with("_MODEL_AWS_REGION")
            });
            notices.extend(regions.map(|name| {
                format!(
                    "{} is not used: all models are asked in one region",
                    setup.vars.source(&name)
                )
            }));
        }
        // On the host the program signs in to the cloud itself, and its own login plays no part.
        let with_login = Ok(setup.vars.all_from_files());
        Account { with_key, with_login, prefers_key: true, model: None, notices }
    }

    fn no_key(&self, setup: &Setup<'_>) -> AgentError {
        let (title, source) = (self.title, setup.vars.source(self.switch));
        refusal(
            format!("{source} sets `claude` up for {title}, and praetor has no key for that"),
            format!(
                "{}use `--claude-auth login`, with which the program runs on the host and signs \
                 in there itself",
                self.remedy
            ),
        )
    }

    /// The provider with its key, at the user's address or else at the `usual` one.
    fn provider(
        &self,
        setup: &Setup<'_>,
        usual: Result<String, &str>,
    ) -> Result<Provider, AgentError> {
        let Setup { vars, helper } = setup;
        let gateway = vars.get(self.address_vars[0]);
        let mut headers = Vec::new();
        let key = match self.key_vars.iter().find_map(|name| vars.key(name)) {
            Some(key) => key,
            None if !vars.is_on(self.skip_var) => return Err(self.no_key(setup)),
            None => match vars.key(TOKEN).or(helper.clone()) {
                Some(key) => key,
                None if gateway.is_none() => return Err(self.no_key(setup)),
                None => {
                    headers.extend(vars.get(API_KEY).map(|key| ("x-api-key".into(), key.into())));
                    Key::None
                }
            },
        };
        let url = gateway.map_or(usual, |url| Ok(url.into())).map_err(|it| self.lacks(it))?;
        let provider = Provider::new(Wire::Anthropic, &url, key);
        Ok(Provider { key_headers: &["authorization"], listing: None, headers, ..provider })
    }

    fn lacks(&self, variable: &str) -> AgentError {
        let message = format!("`claude` is set up for {}, but has no {variable}", self.title);
        refusal(message, format!("set {variable}"))
    }
}

fn bedrock(cloud: &Cloud, setup: &Setup<'_>) -> Reached {
    let fips = if setup.vars.is_on("AWS_USE_FIPS_ENDPOINT") { "-fips" } else { "" };
    let regional = |region| format!("https://bedrock-runtime{fips}.{region}.amazonaws.com");
    let usual = setup.vars.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME").map(String::from);
    let usual = usual.or(setup.vars.plain(AWS_REGION)?.map(regional)).ok_or("AWS_REGION");
    let paths = ["invoke", "invoke-with-response-stream"].map(|end| format!("/model/**/{end}"));
    Ok((cloud.provider(setup, usual)?.at_paths(paths), amazon_launch(setup)))
}

/// Bedrock's second address, which speaks Anthropic's own format.
fn mantle(cloud: &Cloud, setup: &Setup<'_>) -> Reached {
    let regional = |region| format!("https://bedrock-mantle.{region}.api.aws/anthropic");
    let usual = setup.vars.plain(AWS_REGION)?.map(regional).ok_or("AWS_REGION");
    Ok((cloud.provider(setup, usual)?, amazon_launch(setup)))
}

fn amazon_launch(setup: &Setup<'_>) -> Launch {
    // The region decides the names of the models.
    let mut launch = setup.vars.select(AWS_REGION);
    launch.set(BEDROCK_KEY, "{key}");
    launch
}

fn foundry(cloud: &Cloud, setup: &Setup<'_>) -> Reached {
    const RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";
    let resource = setup.vars.plain(&[RESOURCE])?.ok_or(RESOURCE);
    let usual = resource.map(|name| format!("https://{name}.services.ai.azure.com/anthropic"));
    let (mut provider, mut launch) = (cloud.provider(setup, usual)?, Launch::default());
    launch.remove(RESOURCE);
    if setup.vars.get(FOUNDRY_TOKEN).is_none() && setup.vars.get(FOUNDRY_KEY).is_some() {
        provider.key_headers = &["x-api-key"];
        launch.set(FOUNDRY_KEY, "{key}");
    } else {
        launch.set(FOUNDRY_TOKEN, "{key}");
    }
    Ok((provider, launch))
}

fn vertex(cloud: &Cloud, setup: &Setup<'_>) -> Reached {
    const PROJECT: &str = "ANTHROPIC_VERTEX_PROJECT_ID";
    let region = setup.vars.plain(&["CLOUD_ML_REGION"])?.unwrap_or("us-east5");
    let provider = cloud.provider(setup, Ok(vertex_url(region) + "/v1"))?;
    let project = setup.vars.plain(&[PROJECT, "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"])?;
    let project = project.ok_or_else(|| cloud.lacks(PROJECT))?;
    let models = format!("/projects/{project}/locations/{region}/publishers/anthropic/models");
    let ends = ["count-tokens:rawPredict", "**:rawPredict", "**:streamRawPredict"];
    let mut launch = Launch::default();
    launch.set(cloud.skip_var, "1");
    launch.set(TOKEN, "{key}");
    launch.set(PROJECT, project);
    launch.set("CLOUD_ML_REGION", region);
    Ok((provider.at_paths(ends.map(|end| format!("{models}/{end}"))), launch))
}
