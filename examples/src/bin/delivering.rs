//! Uses `praetor-core` alone: a delivery for a team that reviews branches with no forge. Each request
//! is a folder, where a reviewer leaves a file `closed`, or `merged` with the commit that landed.
//!
//! In a clone that has a remote: `cargo run -p praetor-examples --bin delivering -- FOLDER`
#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::{env, fs, io};

use praetor_core::pull_requests::{Delivery, DeliveryError, PullRequest, Submission};
use praetor_core::{Environment, Project, Runtime, Settings, Source, Task};

struct Folders(PathBuf);

impl Folders {
    fn write(&self, branch: &str, name: &str, text: &str) -> Result<(), DeliveryError> {
        let folder = self.0.join(branch);
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), text));
        written.map_err(unavailable)
    }

    fn read(&self, branch: &str, name: &str) -> Result<Option<String>, DeliveryError> {
        match fs::read_to_string(self.0.join(branch).join(name)) {
            Ok(text) => Ok(Some(text.trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }
}

/// The runtime tries again by itself after this kind of error.
fn unavailable(error: io::Error) -> DeliveryError {
    DeliveryError::unavailable(error.to_string(), None)
}

impl Delivery for Folders {
    /// The commit has passed, and is on the remote. Writing the same files twice doubles nothing.
    fn publish(&self, submission: &Submission) -> Result<Option<PullRequest>, DeliveryError> {
        let Submission { branch, base, commit, title, .. } = submission;
        self.write(branch, "request", &format!("{commit}\n{base}\n{title}\n"))?;
        self.find(branch, None)
    }

    fn find(&self, branch: &str, _: Option<u64>) -> Result<Option<PullRequest>, DeliveryError> {
        let request = self.read(branch, "request")?.unwrap_or_default();
        let mut lines = request.lines();
        let Some((head, base)) = lines.next().zip(lines.next()) else { return Ok(None) };
        let open = PullRequest::open(0, branch, head, base);
        Ok(Some(match (self.read(branch, "merged")?, self.read(branch, "closed")?) {
            (Some(commit), _) => open.merged(commit),
            (None, Some(_)) => open.closed(),
            (None, None) => open,
        }))
    }

    fn close(&self, pull_request: &PullRequest) -> Result<(), DeliveryError> {
        self.write(&pull_request.url, "closed", "")
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("name the folder for the requests")?);
    let project = Project::here(Environment::capture()?)?;
    let mut settings = Settings::load(&project)?;
    settings.set("merge-strategy", "pr")?;
    let builder = Runtime::builder(project).settings(settings);
    let runtime = builder.delivery(move |_| Ok(Folders(folder.clone()))).build()?;

    let tasks = [
        Task::new("greet", "")?.run("echo hello > greeting").verify("grep -q hello greeting"),
        Task::new("shout", "")?.run("tr a-z A-Z < greeting > shout").after("greet"),
    ];
    for task in runtime.run(&Source::tasks("delivering", tasks)?).await?.tasks {
        println!("{} is {} {}", task.id, task.status, task.pull_request.unwrap_or_default());
    }
    Ok(())
}
