//! A Temporal server, a store and workers, all on this machine's loopback. Linux only.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use praetor_benches::{Result, Running, Scratch};

const PATIENCE: Duration = Duration::from_secs(180);
/// SeaweedFS has this and eight other ports, so they must be free.
const S3_PORT: u16 = 8333;
const KEY: &str = "made-up";

pub(crate) struct Programs {
    pub(crate) praetor: PathBuf,
    pub(crate) temporal: PathBuf,
    pub(crate) weed: PathBuf,
}

pub(crate) struct Pool<'a> {
    scratch: &'a Scratch,
    programs: &'a Programs,
    pub(crate) workers: Vec<Running>,
    pub(crate) server: Running,
    _bucket: Option<Running>,
    /// The flags that lead to the server and the store, and the address of the S3 server.
    flags: Vec<String>,
    endpoint: String,
    /// With a bucket, all that has gone to and from it and the server.
    bytes: Arc<AtomicU64>,
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn until(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > PATIENCE {
            return Err(format!("{what} did not come up").into());
        }
        thread::sleep(Duration::from_millis(300));
    }
    Ok(())
}

fn quietly(command: &mut Command) -> Result<Running> {
    Ok(Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
}

/// Returns a port that leads to `port`, and counts what passes in both directions.
fn counted(port: u16, bytes: &Arc<AtomicU64>) -> Result<u16> {
    fn copy(mut from: &TcpStream, mut to: &TcpStream, bytes: &AtomicU64) {
        let (mut buffer, _) = (vec![0; 1 << 16], to.set_nodelay(true));
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            bytes.fetch_add(count as u64, Ordering::Relaxed);
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    }
    let (listener, bytes) = (TcpListener::bind("127.0.0.1:0")?, Arc::clone(bytes));
    let own = listener.local_addr()?.port();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (Ok(far), bytes) = (TcpStream::connect(("127.0.0.1", port)), Arc::clone(&bytes))
            else {
                continue;
            };
            thread::spawn(move || {
                thread::scope(|threads| {
                    threads.spawn(|| copy(&near, &far, &bytes));
                    copy(&far, &near, &bytes);
                })
            });
        }
    });
    Ok(own)
}

impl<'a> Pool<'a> {
    /// The store is a bucket if `has_bucket`, and else a folder.
    pub(crate) fn start(
        scratch: &'a Scratch,
        programs: &'a Programs,
        has_bucket: bool,
    ) -> Result<Self> {
        let (mut port, mut s3_port, bytes) = (free_port()?, S3_PORT, Arc::default());
        let mut temporal = scratch.command(&programs.temporal);
        temporal.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &port.to_string(),
        ]);
        let server = quietly(&mut temporal)?;
        let ask = format!(
            "{:?} operator namespace describe -n default --address 127.0.0.1:{port}",
            programs.temporal
        );
        until("Temporal", || scratch.shell(&ask).is_ok())?;
        let (mut store, mut bucket) = (format!("file://{}", scratch.path("store").display()), None);
        if has_bucket {
            let user = serde_json::json!({"name": KEY, "actions": ["Admin", "Read", "Write", "List"],
                "credentials": [{"accessKey": KEY, "secretKey": KEY}]});
            fs::create_dir(scratch.path("s3"))?;
            fs::write(
                scratch.path("s3/users.json"),
                serde_json::json!({"identities": [user]}).to_string(),
            )?;
            let mut weed = scratch.command(&programs.weed);
            weed.current_dir(scratch.path("s3")).args([
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
            ]);
            weed.args([
                "-master.telemetry=false",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=40",
            ]);
            bucket = Some(quietly(weed.args(["-s3", "-s3.config=users.json"]))?);
            let make = format!(
                "curl -sf --aws-sigv4 aws:amz:us-east-1:s3 -u {KEY}:{KEY} -X PUT \
                 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' http://127.0.0.1:{s3_port}/bucket"
            );
            until("SeaweedFS", || scratch.shell(&make).is_ok())?;
            (port, s3_port, store) =
                (counted(port, &bytes)?, counted(s3_port, &bytes)?, "s3://bucket/praetor".into());
        }
        let flags = vec![format!("--temporal=127.0.0.1:{port}"), format!("--remote-store={store}")];
        let (endpoint, workers) = (format!("http://127.0.0.1:{s3_port}"), Vec::new());
        Ok(Self { scratch, programs, workers, server, _bucket: bucket, flags, endpoint, bytes })
    }

    /// A praetor command that uses the pool.
    pub(crate) fn praetor(&self, name: &str) -> Command {
        let mut command = self.scratch.command(&self.programs.praetor);
        command.arg(name).args(&self.flags).env("AWS_ENDPOINT_URL", &self.endpoint);
        command.envs(
            ["PRAETOR_REMOTE_SECRET", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
                .map(|name| (name, KEY)),
        );
        command
    }

    /// Starts workers with one slot each, and waits for them. Each has its own praetor home, unless
    /// they are to share one.
    pub(crate) fn add_workers(
        &mut self,
        count: usize,
        shares_home: bool,
        flags: &[&str],
    ) -> Result<()> {
        for number in 0..count {
            let (mut worker, home) = (self.praetor("worker"), if shares_home { 0 } else { number });
            worker.env("PRAETOR_HOME", self.scratch.path(&format!("worker-{home}")));
            worker.env("PRAETOR_CONFIG", self.scratch.path("worker.toml")).args(flags);
            let log = self.scratch.path(&format!("worker-{number}.log"));
            self.workers.push(Running(
                worker.stdout(Stdio::null()).stderr(fs::File::create(&log)?).spawn()?,
            ));
            let has_begun =
                |log: &Path| fs::read_to_string(log).is_ok_and(|it| it.contains("serves the pool"));
            while !has_begun(&log) {
                if self.workers.last_mut().is_some_and(|it| !matches!(it.0.try_wait(), Ok(None))) {
                    return Err(fs::read_to_string(&log)?.into());
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
        thread::sleep(Duration::from_secs(1));
        Ok(())
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

/// The CPU time of a process and of its children that have ended.
pub(crate) fn cpu_seconds(process: &Running) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.0.id()))?;
    let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
    Ok(ticks.map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / 100.0)
}
