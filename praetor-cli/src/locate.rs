//! Finds the project, and the queue, plan or tasks, that a command is about.

use praetor_core::{
    Environment, Error, ErrorKind, Project, Result, Runtime, Source, Summary, TaskFilter,
};

/// The project with a queue at or above the working folder, else that folder itself.
pub(crate) fn nearest(environment: Environment) -> Result<Project> {
    Project::discover(environment.clone()).or_else(|_| Project::here(environment))
}

/// The project that a folder belongs to: the nearest with a queue, else the whole checkout.
pub(crate) fn project_in(environment: &Environment, folder: Option<&str>) -> Result<Project> {
    let inside = environment.clone().in_folder(environment.resolve(folder.unwrap_or(".")));
    let found = Project::discover(inside.clone()).or_else(|_| Project::repository(inside.clone()));
    found.or_else(|_| Project::here(inside))
}

/// The tasks that a command was told to keep to, if it was.
pub(crate) fn filter(ids: &[String], labels: &[String]) -> Option<TaskFilter> {
    let named = ids.iter().fold(TaskFilter::default(), TaskFilter::id);
    (!ids.is_empty() || !labels.is_empty()).then(|| labels.iter().fold(named, TaskFilter::label))
}

/// Runs the queue, or the part of it that a filter chooses.
pub(crate) async fn run_queue(runtime: &Runtime, only: Option<TaskFilter>) -> Result<Summary> {
    match only {
        Some(filter) => runtime.run_only(&Source::queue(), filter).await,
        None => runtime.run(&Source::queue()).await,
    }
}

/// The plan that some tasks belong to, or `None` for the queue. Outside the plan commands, a
/// plan's task is named `<slug>/<id>`.
pub(crate) struct SourceName(pub(crate) Option<String>);

impl SourceName {
    /// Takes the plan's slug off each name.
    pub(crate) fn strip_from<'a>(names: impl IntoIterator<Item = &'a mut String>) -> Result<Self> {
        let mut slugs = names.into_iter().map(|name| {
            let (slug, id) =
                name.split_once('/').map(|(slug, id)| (slug.to_owned(), id.to_owned()))?;
            *name = id;
            Some(slug)
        });
        let first = slugs.next().flatten();
        if slugs.all(|slug| slug == first) {
            return Ok(Self(first));
        }
        Err(Error::new(
            ErrorKind::Usage,
            "these tasks do not all belong to one plan, or all to the queue",
        )
        .with_hint("run the command once for each"))
    }

    pub(crate) fn project(&self, environment: Environment) -> Result<Project> {
        if self.0.is_some() {
            Project::repository(environment)
        } else {
            Project::discover(environment)
        }
    }

    pub(crate) fn source(&self, runtime: &Runtime) -> Result<Source> {
        self.0.as_ref().map_or(Ok(Source::queue()), |slug| Ok(runtime.plan(slug)?.source()))
    }
}
