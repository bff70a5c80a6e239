//! Outside the plan commands, a plan's task is named `<slug>/<id>`.

use praetor_core::{Environment, Error, ErrorKind, Project, Result, Runtime, Source};

/// The plan that some tasks belong to, or `None` for the queue.
pub(crate) struct Owner(pub(crate) Option<String>);

impl Owner {
    /// Takes the plan's slug off each name.
    pub(crate) fn of<'a>(names: impl IntoIterator<Item = &'a mut String>) -> Result<Self> {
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
