//! Pull requests, through the binary, on a real Gitea. Only the model is scripted.

mod commands;
mod consent;
mod diamond;
mod dropped;
mod gitlab;
mod holds;
mod issues;
mod outages;
mod people;
mod proxy;
mod repairs;
mod stacks;

use std::fs;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use self::proxy::Proxy;
use crate::fixture::gitea::{Gitea, Repo, with_gitea};
use crate::fixture::{Project, Ran, eventually};

const RUN: &[&str] = &["run", "--merge-strategy", "pr"];
const STACK: &[&str] = &["run", "--merge-strategy", "pr", "--stack"];
const STATUS: &str = "praetor/checks";
/// A change that is held.
const WORKFLOW: &str = "mkdir -p .github/workflows; echo 'on: [fork]' >> .github/workflows/ci.yml";

/// Tries each case, in a repository of its own, even if an earlier one has failed.
fn try_all(cases: &[fn(&Team<'_>)]) {
    with_gitea(|gitea| {
        let fails = |(number, case): &(usize, &fn(&Team<'_>))| {
            catch_unwind(AssertUnwindSafe(|| case(&Team::new(gitea, &format!("case{number}")))))
                .is_err()
        };
        assert_eq!(cases.iter().enumerate().filter(fails).count(), 0);
    });
}

/// Makes the project's agent a program that keeps each prompt, and runs what [`script`] has set for
/// that turn. Otherwise it adds the turn's number to a file that has the task's name.
fn give_agent(project: &Project, settings: &str) {
    let folder = project.signal_path("").display().to_string();
    let program = format!(
        "at={folder}/$PRAETOR_TASK; echo >> $at; turn=$(($(wc -l < $at))); cat > $at.$turn.prompt\n\
         if [ -e $at.$turn ]; then . $at.$turn; else echo $turn >> $PRAETOR_TASK; echo Turn $turn is over.; fi"
    );
    fs::write(project.signal_path("agent"), program).unwrap();
    project.settings(&format!(
        "agent = 'model'\n{settings}\n[programs.model]\ncommand = ['sh', '{folder}/agent']\n"
    ));
}

fn script(project: &Project, task: &str, turn: usize, commands: &str) {
    fs::write(project.signal_path(&format!("{task}.{turn}")), commands).unwrap();
}

/// A user's clone, and its repository on the forge. The user's git has no login of its own.
struct Team<'a> {
    project: Project,
    repo: Repo<'a>,
    proxy: Proxy,
}

impl Deref for Team<'_> {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl<'a> Team<'a> {
    fn new(gitea: &'a Gitea, name: &str) -> Self {
        let (mut project, repo) = (Project::new(), gitea.repository(name));
        let proxy = Proxy::before(&gitea.url);
        project.set("GITEA_TOKEN", gitea.token("bot"));
        give_agent(&project, &format!("forge = 'gitea'\nforge-url = '{}'", proxy.url));
        project.shell(&format!(
            "git remote add origin {}/{}.git && git fetch -q && git reset -q --hard origin/main",
            proxy.url, repo.full_name
        ));
        Self { project, repo, proxy }
    }

    #[track_caller]
    fn sync(&self) -> Ran {
        self.ok(&["sync"])
    }

    #[track_caller]
    fn prompt(&self, task: &str, turn: usize) -> String {
        fs::read_to_string(self.signal_path(&format!("{task}.{turn}.prompt"))).unwrap()
    }

    /// Every pull request, oldest first, as in `praetor/b>praetor/a open`.
    fn pulls(&self) -> String {
        let mut all = self.repo.get("/pulls?state=all").as_array().unwrap().clone();
        all.sort_by_key(|pull| pull["number"].as_u64());
        let line = |pull: &Value| {
            let state =
                if pull["merged"] == true { "merged" } else { pull["state"].as_str().unwrap() };
            format!("{}>{} {state}", pull["head"]["label"], pull["base"]["label"]).replace('"', "")
        };
        all.iter().map(line).collect::<Vec<_>>().join(", ").replace("praetor/", "")
    }

    /// The number of a task's pull request, going by `status --json`.
    #[track_caller]
    fn number(&self, task: &str) -> u64 {
        let rows: Vec<Value> =
            serde_json::from_str(&self.ok(&["status", "--json"]).stdout).unwrap();
        let url =
            rows.iter().find(|row| row["id"] == task).unwrap()["pull_request"].as_str().unwrap();
        url.strip_prefix(&format!("{}/{}/pulls/", self.repo.gitea.url, self.repo.full_name))
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The forge's branches other than `main`.
    fn branches(&self) -> String {
        let listed = self.repo.git("owner", &["ls-remote", "--heads", &self.repo.remote()]);
        let names =
            listed.lines().filter_map(|line| line.split_once("refs/heads/")).map(|(_, name)| name);
        names.filter(|name| *name != "main").collect::<Vec<_>>().join(" ")
    }

    /// The tip of a branch on the forge, which the test's own clone then has.
    #[track_caller]
    fn tip(&self, branch: &str) -> String {
        self.repo.git("owner", &["fetch", "--quiet", &self.repo.remote(), branch]);
        self.repo.git("owner", &["rev-parse", "FETCH_HEAD"])
    }

    #[track_caller]
    fn file(&self, branch: &str, name: &str) -> String {
        self.repo.git("owner", &["show", &format!("{}:{name}", self.tip(branch))])
    }

    fn has(&self, branch: &str, commit: &str) -> bool {
        self.repo.git("owner", &["rev-list", &self.tip(branch)]).contains(commit)
    }

    /// The files that merging `branch` into `base` changes, as its pull request shows them.
    fn changes(&self, branch: &str, base: &str) -> String {
        let range = format!("{}...{}", self.tip(base), self.tip(branch));
        self.repo.git("owner", &["diff", "--name-only", &range]).replace('\n', " ")
    }

    /// Sets a branch to `commit` by force, as a person does to take a leak back.
    fn force(&self, branch: &str, commit: &str) {
        let refspec = format!("{commit}:refs/heads/{branch}");
        self.repo.git("writer", &["push", "--quiet", "--force", &self.repo.remote(), &refspec]);
    }

    /// praetor's status on a commit; empty if it has none.
    fn status(&self, commit: &str) -> String {
        let all = self.repo.get(&format!("/commits/{commit}/status"));
        let own =
            all["statuses"].as_array().into_iter().flatten().find(|it| it["context"] == STATUS);
        own.map_or("", |it| it["status"].as_str().unwrap()).into()
    }

    fn ci(&self, branch: &str, state: &str, description: &str) {
        let status = json!({"state": state, "context": "ci", "description": description});
        self.repo.api("writer", &format!("POST /statuses/{}", self.tip(branch)), status);
    }

    fn say(&self, user: &str, task: &str, text: &str) {
        self.repo.api(
            user,
            &format!("POST /issues/{}/comments", self.number(task)),
            json!({"body": text}),
        );
    }

    /// Whatever praetor has said on a pull request, apart from its description.
    fn answers(&self, number: u64) -> Vec<String> {
        let list = |path: String| self.repo.get(&path).as_array().cloned().unwrap_or_default();
        let mut all = list(format!("/issues/{number}/comments"));
        for review in list(format!("/pulls/{number}/reviews")) {
            all.extend(list(format!("/pulls/{number}/reviews/{}/comments", review["id"])));
        }
        all.retain(|comment| comment["user"]["login"] == "bot");
        all.iter().map(|comment| comment["body"].as_str().unwrap().into()).collect()
    }

    /// Waits until the forge has seen the last push to a task's branch, and returns its number.
    #[track_caller]
    fn settled(&self, task: &str) -> u64 {
        let number = self.number(task);
        eventually("the forge to see the push", || {
            let pull = self.repo.get(&format!("/pulls/{number}"));
            let seen = self.repo.git(
                "owner",
                &["ls-remote", &self.repo.remote(), &format!("refs/pull/{number}/head")],
            );
            let tip = self.tip(pull["head"]["label"].as_str().unwrap());
            pull["head"]["sha"] == tip && seen.starts_with(&tip)
        });
        number
    }

    #[track_caller]
    fn merge(&self, task: &str, style: &str) {
        self.repo.merge(self.settled(task), style);
    }
}
