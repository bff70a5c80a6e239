//! A real Temporal server, a store, and workers that each have a home and a network of their own.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::Value;

use crate::fixture::isolation::privileges;
use crate::fixture::{AUTO, PRAETOR, Ran, Running, eventually};
use crate::rig::{KEY, Mode, Rig};

pub(super) const SECRET: &str = "canary-secret-of-the-whole-pool";
pub(super) const S3_KEY: &str = "canary-secret-of-the-bucket";
/// What the scripted server counts for each request.
pub(super) const TOKENS: usize = 55;
const TEMPORAL: u16 = 7233;
const S3: u16 = 8333;

/// The rig's project is home, which has neither an agent program nor a key.
pub(super) struct Farm {
    rig: Rig,
    temporal: Option<Running>,
    _s3: Option<Running>,
}

impl Deref for Farm {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

pub(super) struct Worker {
    pub(super) name: String,
    pub(super) process: Running,
    is_cut_off: Arc<AtomicBool>,
}

fn program(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join(path);
    assert!(path.exists(), "{} is missing: run .ci/temporal/test", path.display());
    path
}

pub(super) fn uses_s3() -> bool {
    env::var_os("PRAETOR_TEST_S3").is_some()
}

impl Farm {
    pub(super) fn new(mode: Mode) -> Self {
        let mut rig = Rig::new(mode);
        rig.set("ANTHROPIC_API_KEY", "");
        rig.set("PRAETOR_REMOTE_SECRET", SECRET);
        rig.set("AWS_ACCESS_KEY_ID", "test");
        rig.set("AWS_SECRET_ACCESS_KEY", S3_KEY);
        rig.set("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{S3}"));
        let mut farm = Self { _s3: uses_s3().then(|| start_s3(&rig)), rig, temporal: None };
        farm.configure("");
        farm.start_temporal();
        let make_bucket =
            format!("{} -X PUT http://127.0.0.1:{S3}/bucket && echo made; true", farm.curl());
        eventually("the bucket", || !uses_s3() || farm.shell(&make_bucket).contains("made"));
        farm
    }

    /// Writes the settings of home, with `more` at their end.
    pub(super) fn configure(&self, more: &str) {
        let store = self.store();
        self.settings(&format!(
            "temporal = '127.0.0.1:{TEMPORAL}'\nremote-store = '{store}'\nworker-timeout = '8s'\n\
             allow-write = []\n{more}"
        ));
    }

    fn store(&self) -> String {
        match uses_s3() {
            true => "s3://bucket/praetor".into(),
            false => format!("file://{}", self.outside("store").display()),
        }
    }

    fn curl(&self) -> String {
        format!(
            "curl -sf --aws-sigv4 aws:amz:us-east-1:s3 -u test:{S3_KEY} -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'"
        )
    }

    /// The names of the objects in the store.
    pub(super) fn stored(&self) -> Vec<String> {
        let list = match uses_s3() {
            true => format!(
                "{} 'http://127.0.0.1:{S3}/bucket?list-type=2' | grep -oP '<Key>praetor/\\K[^<]*'; true",
                self.curl()
            ),
            false => "find ../store -type f -printf '%P\\n'; true".into(),
        };
        self.shell(&list).lines().map(Into::into).collect()
    }

    /// An object's contents, as text. Empty if it has gone.
    pub(super) fn read_stored(&self, name: &str) -> String {
        self.shell(&match uses_s3() {
            true => format!("{} http://127.0.0.1:{S3}/bucket/praetor/{name}; true", self.curl()),
            false => format!("cat ../store/{name}; true"),
        })
    }

    pub(super) fn write_stored(&self, name: &str, contents: &str) {
        if uses_s3() {
            self.write("../upload", contents);
            self.shell(&format!(
                "{} -T ../upload http://127.0.0.1:{S3}/bucket/praetor/{name}",
                self.curl()
            ));
        } else {
            self.write(&format!("../store/{name}"), contents);
        }
    }

    pub(super) fn start_temporal(&mut self) {
        let mut command = self.command(program("temporal/bin/temporal"));
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--log-level",
            "error",
        ]);
        self.temporal =
            Some(Running::start(command.arg("--db-filename").arg(self.outside("temporal.db"))));
        eventually("the server", || {
            thread::sleep(Duration::from_millis(200));
            TcpStream::connect(("127.0.0.1", TEMPORAL)).is_ok()
                && self.temporal(&["operator", "namespace", "describe", "-n", "default"]).code
                    == Some(0)
        });
    }

    pub(super) fn kill_temporal(&mut self) {
        self.temporal.take().unwrap().kill();
    }

    /// Runs Temporal's own command.
    pub(super) fn temporal(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(program("temporal/bin/temporal")).args(args))
    }

    /// Three workers with one slot each.
    pub(super) fn three_workers(&self) -> Vec<Worker> {
        let workers = ["w1", "w2", "w3"].map(|name| self.start_worker(name, &[], &[]));
        workers.into_iter().inspect(|worker| self.await_worker(&worker.name)).collect()
    }

    pub(super) fn worker(&self, name: &str, flags: &[&str]) -> Worker {
        self.worker_with(name, flags, &[])
    }

    pub(super) fn worker_with(&self, name: &str, flags: &[&str], vars: &[(&str, &str)]) -> Worker {
        let worker = self.start_worker(name, flags, vars);
        self.await_worker(name);
        worker
    }

    fn await_worker(&self, name: &str) {
        eventually(name, || self.stored().contains(&format!("workers/{name}")));
    }

    /// Its tasks can give signals, and have its name as `$WORKER`.
    fn start_worker(&self, name: &str, flags: &[&str], vars: &[(&str, &str)]) -> Worker {
        let (home, is_cut_off) = (self.outside(name), Arc::new(AtomicBool::new(false)));
        fs::create_dir_all(&home).unwrap();
        let model: u16 = self.server.url().rsplit(':').next().unwrap().parse().unwrap();
        for port in [TEMPORAL, S3, model] {
            let socket = home.join(format!("{port}.socket"));
            let _ = fs::remove_file(&socket);
            let is_cut_off = if port == model { Arc::default() } else { Arc::clone(&is_cut_off) };
            forward(UnixListener::bind(socket).unwrap(), port, is_cut_off);
        }
        let mut command = self.command("/usr/bin/unshare");
        command.arg("--net").args(privileges()).args(["python3", "-c", include_str!("bridge.py")]);
        command
            .arg(&home)
            .arg(format!("{TEMPORAL},{S3},{model}"))
            .args([PRAETOR, "worker", "--name", name]);
        command.args([
            "--temporal",
            &format!("127.0.0.1:{TEMPORAL}"),
            "--remote-store",
            &self.store(),
        ]);
        command.arg("--claude-bin").arg(self.programs.join("claude"));
        command
            .arg("--allow-write")
            .arg(self.outside("signals"))
            .args(["--pass-env", "WORKER"])
            .args(flags);
        command.current_dir(&home).env("HOME", &home).env("WORKER", name);
        command.env("ANTHROPIC_API_KEY", format!("{KEY}-{name}")).envs(vars.iter().copied());
        Worker { name: name.into(), process: Running::start(&mut command), is_cut_off }
    }

    pub(super) fn start_run(&self, flags: &[&str]) -> Running {
        self.start(&[AUTO, flags].concat())
    }

    /// Shell code by which a task gives the signal `name` with its worker's name, and waits for
    /// `resume` only the first time.
    pub(super) fn pause_once(&self, name: &str) -> String {
        let (path, wait) = (self.signal_path(name), self.await_signal(&format!("{name}.go")));
        format!(
            "if [ -e {0} ]; then echo $WORKER >> {0}; else echo $WORKER >> {0}; {wait}; fi",
            path.display()
        )
    }

    /// Takes the worker out of the list on which a task has reached [`Farm::pause_once`].
    pub(super) fn paused_on(&self, name: &str, workers: &mut Vec<Worker>) -> Worker {
        self.reached(name);
        let names = fs::read_to_string(self.signal_path(name)).unwrap();
        workers
            .remove(workers.iter().position(|it| names.lines().next() == Some(&it.name)).unwrap())
    }

    /// The workers on which it was reached, in order.
    pub(super) fn visits(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.signal_path(name))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    /// The events of one type, oldest first.
    pub(super) fn events(&self, kind: &str) -> Vec<Value> {
        let lines = self.ok(&["events"]).stdout;
        let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|event| event["type"] == kind).collect()
    }

    /// As the run's events have it.
    pub(super) fn tokens_spent(&self) -> usize {
        let tokens = |event: &Value| {
            ["input_tokens", "output_tokens"]
                .map(|it| event["usage"][it].as_u64().unwrap() as usize)
        };
        self.events("spent").iter().flat_map(tokens).sum()
    }

    /// The numbers of a task's attempts.
    pub(super) fn attempts(&self, task: &str) -> Vec<u64> {
        let own = self.events("attempt_started").into_iter().filter(|event| event["task"] == task);
        own.map(|event| event["attempt"].as_u64().unwrap()).collect()
    }
}

impl Worker {
    /// Presses Ctrl-C twice.
    pub(super) fn stop(self) {
        self.process.interrupt();
        self.process.reached("Ctrl-C again");
        self.process.interrupt();
        self.process.finish();
    }

    /// Holds back whatever goes between it and the server or the bucket, or lets that go on.
    pub(super) fn cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }
}

fn start_s3(rig: &Rig) -> Running {
    let identity = serde_json::json!({"name": "test", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "test", "secretKey": S3_KEY}]});
    rig.write("../s3/users.json", serde_json::json!({"identities": [identity]}).to_string());
    // SeaweedFS puts sockets of fixed names in /tmp, so each server gets its own.
    let mut command = rig.command("/usr/bin/unshare");
    let apart = r#"exec 3<"$0"; mount --bind . /tmp && cd /tmp && exec /proc/self/fd/3 "$@""#;
    command.arg("--mount").args(privileges()).args(["sh", "-c", apart]).arg(program("s3/bin/weed"));
    command.current_dir(rig.outside("s3")).args([
        "server",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]);
    command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"]);
    Running::start(command.args(["-s3", &format!("-s3.port={S3}"), "-s3.config=users.json"]))
}

/// Joins each connection to a port of the test's own network.
fn forward(listener: UnixListener, port: u16, is_cut_off: Arc<AtomicBool>) {
    fn copy(mut from: impl Read, mut to: impl Write, is_cut_off: &AtomicBool) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            while is_cut_off.load(Ordering::Relaxed) {
                thread::sleep(Duration::from_millis(20));
            }
            if to.write_all(&buffer[..count]).is_err() {
                return;
            }
        }
    }
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            far.set_nodelay(true).unwrap();
            let is_cut_off = Arc::clone(&is_cut_off);
            thread::spawn(move || {
                thread::scope(|threads| {
                    threads
                        .spawn(|| (copy(&near, &far, &is_cut_off), far.shutdown(Shutdown::Write)));
                    let _ = (copy(&far, &near, &is_cut_off), near.shutdown(Shutdown::Write));
                })
            });
        }
    });
}
