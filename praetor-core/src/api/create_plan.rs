//! Makes a plan: by a planning agent, from a template, or as one task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::plans::parse_plan;
use super::run::take_runner_lock;
use super::single_turn;
use crate::api::Runtime;
use crate::base::{Error, Result, digest, files};
use crate::compat::plan_state;
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{Layer, Task};
use crate::sources::plan::{document, library, template, text};

/// What [`Runtime::create_plan`] is to make. The settings name its agents.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PlanDraft {
    brief: String,
    how: How,
    vars: BTreeMap<String, String>,
    slug: Option<String>,
    force: bool,
    dry_run: bool,
}

#[derive(Clone, Debug, Default)]
enum How {
    #[default]
    Planner,
    OneTask,
    Template(String),
}

impl PlanDraft {
    /// A plan that the planner makes from a brief.
    pub fn new(brief: impl Into<String>) -> Self {
        Self { brief: brief.into().trim().into(), ..Self::default() }
    }

    /// Makes the brief the plan's only task, and asks no agent.
    pub fn one_task(self) -> Self {
        Self { how: How::OneTask, ..self }
    }

    /// Renders a template. The brief stands in for `Name`, `Summary` and `Description`.
    pub fn template(self, name: impl Into<String>) -> Self {
        Self { how: How::Template(name.into()), ..self }
    }

    /// Gives the template a variable.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// Chooses the slug. Without one it is made from the name, with a number if that is taken.
    pub fn slug(self, slug: impl Into<String>) -> Self {
        Self { slug: Some(slug.into()), ..self }
    }

    /// Replaces a plan of the same slug, and forgets its progress. A copy is kept beside the briefs.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Makes the plan's text, and saves no plan.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    fn name(&self) -> &str {
        let line = self.brief.lines().next().unwrap_or_default().trim_start_matches('#').trim();
        line[..line.floor_char_boundary(80)].trim_end()
    }

    fn summary(&self) -> String {
        let kept = &self.brief[..self.brief.floor_char_boundary(220)];
        format!("{kept}{}", if kept.len() < self.brief.len() { "..." } else { "" })
    }
}

/// What [`Runtime::create_plan`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CreatedPlan {
    /// The name that commands know it by.
    pub slug: String,
    /// Its file.
    pub path: PathBuf,
    /// Its JSON.
    pub text: String,
    /// How many tasks it has.
    pub tasks: usize,
}

impl Runtime {
    /// Makes a valid plan, or fails and saves none. A brief is saved before any agent is asked.
    pub async fn create_plan(&self, draft: PlanDraft) -> Result<CreatedPlan> {
        self.without_workers().command(self.settings(), move |cx| create(&cx, &draft)).await
    }
}

fn create(cx: &Context, draft: &PlanDraft) -> Result<CreatedPlan> {
    if draft.brief.is_empty() && !matches!(draft.how, How::Template(_)) {
        return Err(Error::usage("the brief is empty").with_hint("say what the plan is for"));
    }
    let mut meta = json!({
        "created_at": format!("{:.0}", jiff::Timestamp::now()),
        "created_by": author(cx),
        "generator": {"name": "praetor", "version": env!("CARGO_PKG_VERSION")},
    });
    // Refused before anything is spent on it.
    let mut slug = choose_slug(cx, draft, draft.name())?;
    let check = |mut plan: Value, meta: &Value, path: &Path| {
        plan["meta"] = meta.clone();
        name_agents(cx, &mut plan, matches!(draft.how, How::Template(_)));
        let text = document::write(&plan);
        let plan = parse_plan(&cx.shared, "", path, &text)?;
        if matches!(draft.how, How::Planner) && plan.approves_changes() {
            return Err(Task::may_change_refusal());
        }
        Ok((text, plan.listed().len()))
    };
    let (text, tasks) = match &draft.how {
        How::OneTask => {
            meta["source"] = "manual".into();
            let acceptance = ["Everything that the description asks for is done"];
            let task = json!({"id": "TASK-001", "title": draft.name(), "description": draft.brief, "acceptance": acceptance});
            check(
                json!({"name": draft.name(), "summary": draft.summary(), "tasks": [task]}),
                &meta,
                Path::new("plan"),
            )?
        }
        How::Template(name) => {
            let (rendered, path) = template::render(cx.project(), name, &variables(draft))?;
            let plan = parse_plan(&cx.shared, "", &path, &rendered)?.value().clone();
            slug = choose_slug(cx, draft, text(&plan["name"]).unwrap_or_default())?;
            meta["source"] = format!("template:{name}").into();
            check(plan, &meta, &path)?
        }
        How::Planner => {
            let brief = keep(cx, "md", draft.brief.as_bytes())?;
            meta["source"] = "agent".into();
            meta["generator"]["prompt_hash"] =
                format!("sha256:{}", digest(draft.brief.as_bytes())).into();
            meta["generator"]["brief_file"] =
                brief.file_name().unwrap_or_default().to_string_lossy().into();
            let accept = |plan| check(plan, &meta, Path::new("plan"));
            single_turn::plan(cx, &slug, &draft.brief, accept).map_err(|error| {
                let remedy = error.hint().map(|hint| format!("{hint}; ")).unwrap_or_default();
                error.with_hint(format!("{remedy}your brief is saved in {}", brief.display()))
            })?
        }
    };
    let path = library::path_of(cx.project(), &slug)?;
    if !draft.dry_run {
        cx.project()
            .create_state()
            .and_then(|()| files::create_folder(&cx.project().state("plans")))?;
        // The new tasks may have the ids of an earlier plan's, and are not done for that.
        let plan = parse_plan(&cx.shared, &slug, &path, &text)?;
        let _runner = take_runner_lock(cx, &plan.source())?;
        plan_state::forget(cx, &plan)?;
        if let Ok(old) = std::fs::read(&path) {
            keep(cx, &format!("{slug}.json"), &old)?;
        }
        files::replace(&path, text.as_bytes(), true)?;
    }
    Ok(CreatedPlan { slug, path, text, tasks })
}

fn choose_slug(cx: &Context, draft: &PlanDraft, name: &str) -> Result<String> {
    let is_free = |slug: &str| {
        Ok(draft.force || library::path_of(cx.project(), slug)?.symlink_metadata().is_err())
    };
    if let Some(slug) = &draft.slug {
        library::path_of(cx.project(), slug)?;
        let taken = Error::usage(format!("the plan `{slug}` exists already"))
            .with_hint("add --force to replace it");
        return is_free(slug).and_then(|free| free.then(|| slug.clone()).ok_or(taken));
    }
    let (plain, mut number) = (library::slug_of(name), 1);
    let mut slug = plain.clone();
    while !is_free(&slug)? {
        number += 1;
        slug = format!("{plain}-{number}");
    }
    Ok(slug)
}

fn variables(draft: &PlanDraft) -> BTreeMap<String, String> {
    let mut vars = draft.vars.clone();
    if !draft.brief.is_empty() {
        let from_brief = [
            ("Name", draft.name().into()),
            ("Summary", draft.summary()),
            ("Description", draft.brief.clone()),
        ];
        from_brief
            .into_iter()
            .for_each(|(name, value)| _ = vars.entry(name.into()).or_insert(value));
    }
    if let Some(summary) = vars.get("Summary").cloned() {
        vars.entry("Description".into()).or_insert(summary);
    }
    vars
}

/// Writes the agents in. A template keeps its own, unless a flag names another.
fn name_agents(cx: &Context, plan: &mut Value, is_template: bool) {
    let roles = [
        ("planner", keys::PLANNER, keys::PLANNER_MODEL, keys::PLANNER.default),
        ("executor", keys::AGENT, keys::MODEL, "codex"),
        ("reviewer", keys::REVIEWER, keys::REVIEWER_MODEL, "claude"),
    ];
    for pointer in ["/settings", "/settings/agents"] {
        // A planner may have put anything there.
        plan.pointer_mut(pointer).filter(|part| !part.is_object()).map(Value::take);
    }
    for (role, agent, model, default) in roles {
        let (settings, layer) = (&cx.settings, cx.settings.layer(&agent));
        if !is_template || layer == Layer::Flag {
            let name = settings.text(&agent).filter(|_| layer != Layer::Default).unwrap_or(default);
            plan["settings"]["agents"][role] = json!({"agent": name});
            if let Some(model) = settings.text(&model) {
                plan["settings"]["agents"][role]["model"] = model.into();
            }
        }
    }
}

fn author(cx: &Context) -> String {
    let user =
        cx.project().environment().var("USER").map(|name| name.to_string_lossy().into_owned());
    user.or_else(|| Some(cx.repo().ok()?.git()?.config("user.name")?.into())).unwrap_or_default()
}

/// Saves a file among the briefs, under a new name with this ending.
fn keep(cx: &Context, ending: &str, contents: &[u8]) -> Result<PathBuf> {
    let (folder, now) =
        (cx.project().state("briefs"), jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let random = uuid::Uuid::new_v4().into_bytes();
    let letters: String = random[..3].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
    let path = folder.join(format!("{now}-{letters}.{ending}"));
    cx.project().create_state().and_then(|()| files::create_folder(&folder))?;
    files::replace(&path, contents, true).map(|()| path)
}
