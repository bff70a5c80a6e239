//! What a script can ask for, and how each request is carried out.
//!
//! Files and the network are reached only through processes that a launcher starts, so an effect
//! has that launcher's rights and nothing here has to judge a path or a host.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use praetor_turn::{Command, Launcher, Output, countdown};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

const TEXT_LIMIT: usize = 8 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Deserialize, Serialize)]
#[serde(tag = "effect", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Request {
    Shell {
        argv: Vec<String>,
        stdin: Option<String>,
        env: Option<BTreeMap<String, String>>,
        timeout: Option<u64>,
        host: Option<bool>,
    },
    Read {
        path: String,
        host: Option<bool>,
    },
    Load {
        path: String,
    },
    Write {
        path: String,
        text: String,
        host: Option<bool>,
    },
    Fetch {
        url: String,
        method: Option<String>,
        headers: Option<BTreeMap<String, String>>,
        body: Option<String>,
        timeout: Option<u64>,
        host: Option<bool>,
    },
    Sleep {
        milliseconds: f64,
    },
    Now {},
    Random {},
    Say {
        line: String,
    },
}

impl Request {
    pub(crate) fn parse(json: &str) -> Result<Self, String> {
        let request = serde_json::from_str::<Value>(json).and_then(serde_json::from_value);
        request.map_err(|error| format!("invalid arguments: {error}"))
    }

    pub(crate) fn wants_host(&self) -> bool {
        matches!(
            self,
            Self::Shell { host: Some(true), .. }
                | Self::Read { host: Some(true), .. }
                | Self::Write { host: Some(true), .. }
                | Self::Fetch { host: Some(true), .. }
        )
    }

    /// Whether the effect may change something. One that cannot is safe to repeat after an
    /// interruption.
    pub(crate) fn has_side_effects(&self) -> bool {
        matches!(self, Self::Shell { .. } | Self::Write { .. } | Self::Fetch { .. })
    }

    pub(crate) fn writes_workspace(&self) -> bool {
        matches!(self, Self::Write { path, .. } if !path.starts_with('/') && !self.wants_host())
    }

    pub(crate) async fn fire(
        &self,
        launcher: &dyn Launcher,
        task_file: TaskFile<'_>,
    ) -> Result<Value, String> {
        match self {
            Self::Shell { argv, stdin, env, timeout, .. } => {
                let (program, args) = argv.split_first().ok_or("the command is an empty list")?;
                let command = (env.iter().flatten())
                    .fold(Command::new(program).args(args), |all, (name, to)| all.env(name, to));
                let output = run(launcher, command, stdin.as_deref(), *timeout).await?;
                let code = output.status.code().or(output.status.signal().map(|n| 128 + n));
                let (stdout, stderr) = (text(&output.stdout)?, text(&output.stderr)?);
                Ok(json!({ "code": code, "stdout": stdout, "stderr": stderr }))
            }
            Self::Load { path } if *path == task_file.path.to_string_lossy() => {
                read_task_file(task_file).await
            }
            Self::Read { path, .. } | Self::Load { path } => {
                let command = Command::new("head").arg(format!("-c{}", TEXT_LIMIT + 1));
                let output = run(launcher, command.args(["--", path]), None, None).await?;
                Ok(stdout_or_error(&format!("cannot read {path}"), &output)?.into())
            }
            Self::Write { path, text, .. } => {
                let write = launcher.write_file(Path::new(path), text.as_bytes());
                with_timeout(DEFAULT_TIMEOUT, write).await.map(|()| Value::Null)
            }
            Self::Fetch { url, method, headers, body, timeout, .. } => {
                let headers = headers.iter().flatten().map(|(name, to)| format!("{name}: {to}"));
                let command = Command::new("curl")
                    .args(["-q", "-sSLg", "--proto", "=http,https", "-w", "%{http_code}"])
                    .args(method.iter().flat_map(|method| ["-X", method]))
                    .args(
                        headers.flat_map(|header| ["-H".into(), header.replace(['\r', '\n'], "")]),
                    )
                    .args(body.iter().flat_map(|_| ["--data-binary", "@-"]))
                    .args(["--url", url]);
                let output = run(launcher, command, body.as_deref(), *timeout).await?;
                let mut body = stdout_or_error(&format!("cannot fetch {url}"), &output)?;
                let status = body.split_off(body.floor_char_boundary(body.len().saturating_sub(3)));
                let status: u16 = status.parse().map_err(|_| "curl reported no status")?;
                Ok(json!({ "status": status, "ok": (200..300).contains(&status), "body": body }))
            }
            Self::Sleep { milliseconds } => {
                let time = Duration::try_from_secs_f64(milliseconds / 1000.0).ok();
                let time = time.filter(|time| *time <= DEFAULT_TIMEOUT);
                tokio::time::sleep(time.ok_or("a sleep lasts from 0 to 600000 milliseconds")?)
                    .await;
                Ok(Value::Null)
            }
            Self::Now {} => {
                Ok(json!(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64))
            }
            Self::Random {} => Ok(json!(RandomState::new().hash_one(()) as u32)),
            Self::Say { .. } => Ok(Value::Null),
        }
    }

    /// Answers with an empty success, for a dry run. Requests that need no process and no waiting
    /// get their real answer.
    pub(crate) async fn dry_run(
        &self,
        launcher: &dyn Launcher,
        task_file: TaskFile<'_>,
    ) -> Result<Value, String> {
        Ok(match self {
            Self::Load { path } if *path == task_file.path.to_string_lossy() => {
                read_task_file(task_file).await?
            }
            Self::Now {} | Self::Random {} => self.fire(launcher, task_file).await?,
            Self::Shell { .. } => json!({ "code": 0, "stdout": "", "stderr": "" }),
            Self::Read { .. } | Self::Load { .. } => json!(""),
            Self::Fetch { .. } => json!({ "status": 200, "ok": true, "body": "" }),
            Self::Write { .. } | Self::Sleep { .. } | Self::Say { .. } => Value::Null,
        })
    }
}

/// Shows the request much as the script wrote it: `shell("make", timeout: 5000)`.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = BTreeMap::<String, Value>::deserialize(json!(self)).unwrap_or_default();
        let name = fields.remove("effect").unwrap_or_default();
        let first =
            ["argv", "path", "url", "milliseconds"].iter().find_map(|key| fields.remove(*key));
        let first = first.map(|first| match first.as_array().map(Vec::as_slice) {
            Some([shell, flag, line]) if shell == "/bin/sh" && flag == "-c" => line.to_string(),
            _ => first.to_string(),
        });
        let given = fields.iter().filter(|(_, value)| !value.is_null());
        let rest = given.map(|(key, value)| format!("{key}: {value}"));
        let arguments: Vec<_> = first.into_iter().chain(rest).collect();
        write!(f, "{}({})", name.as_str().unwrap_or_default(), arguments.join(", "))
    }
}

async fn run(
    launcher: &dyn Launcher,
    command: Command,
    input: Option<&str>,
    timeout: Option<u64>,
) -> Result<Output, String> {
    let limit = timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    with_timeout(limit, launcher.output(command, input.unwrap_or_default().as_bytes())).await
}

async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = std::io::Result<T>>,
) -> Result<T, String> {
    let ended = countdown::timeout(limit, work).await;
    ended.ok_or_else(|| format!("it did not end within {limit:?}"))?.map_err(|why| why.to_string())
}

/// The one file outside the sandbox that a script may load.
#[derive(Clone, Copy)]
pub(crate) struct TaskFile<'a> {
    pub(crate) path: &'a Path,
    /// Its contents, if it is on another machine.
    pub(crate) contents: Option<&'a [u8]>,
}

async fn read_task_file(TaskFile { path, contents }: TaskFile<'_>) -> Result<Value, String> {
    if let Some(contents) = contents {
        return Ok(text(contents)?.into());
    }
    let mut bytes = Vec::new();
    let read = async {
        let file = tokio::fs::File::open(path).await?;
        file.take(TEXT_LIMIT as u64 + 1).read_to_end(&mut bytes).await
    };
    read.await.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text(&bytes)?.into())
}

fn stdout_or_error(failure: &str, output: &Output) -> Result<String, String> {
    match output.status.success() {
        true => text(&output.stdout),
        false => Err(format!("{failure}: {}", text(&output.stderr)?.trim())),
    }
}

fn text(bytes: &[u8]) -> Result<String, String> {
    match bytes.len() {
        ..=TEXT_LIMIT => Ok(String::from_utf8_lossy(bytes).into_owned()),
        _ => Err(format!("the text is over the limit of {} MiB", TEXT_LIMIT >> 20)),
    }
}
