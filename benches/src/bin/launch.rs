//! Times a sandbox's start, a `true` in it and its end, beside bubblewrap's for the same paths.
#![allow(clippy::print_stdout)]

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Parser;
use praetor_benches::Result;
use praetor_sandbox::{Command, Level, Policy, Sandbox};

#[derive(Parser)]
struct Options {
    /// How many MiB the launching process holds
    #[arg(long, default_value_t = 0)]
    hold: usize,
    /// How many launches each figure is taken from
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let _held = std::hint::black_box(vec![1_u8; options.hold << 20]);
    let bubblewrap = bubblewrap_arguments().await?;
    let levels = [Some(Level::Full), None, Some(Level::Landlock), Some(Level::Off)];
    let mut times = levels.map(|_| Vec::new());
    // The levels take turns, so that a slow period of the machine affects all alike.
    for _ in 0..options.rounds {
        for (level, times) in levels.iter().zip(&mut times) {
            // The kernel goes on dismantling the last sandbox for a while.
            tokio::time::sleep(Duration::from_millis(20)).await;
            let began = Instant::now();
            let status = match level {
                Some(level) => {
                    let sandbox = Sandbox::start(Policy::new(*level)).await?;
                    let status = sandbox.spawn(Command::new("/bin/true")).await?.wait().await?;
                    sandbox.stop(Duration::from_secs(1)).await.map(|()| status)?
                }
                None => std::process::Command::new("bwrap").args(&bubblewrap).status()?,
            };
            times.push(began.elapsed());
            if !status.success() {
                return Err(format!("`true` ended with {status}").into());
            }
        }
    }
    for (level, mut times) in levels.into_iter().zip(times) {
        times.sort();
        let name = level.map_or("bubblewrap".into(), |level| level.to_string());
        let (median, slow) = (times[times.len() / 2], times[times.len() * 95 / 100]);
        println!("{name:12}median {median:.2?}, 95th percentile {slow:.2?}");
    }
    Ok(())
}

/// The same namespaces, and the same parts of the host as a sandbox of ours has mounted.
async fn bubblewrap_arguments() -> Result<Vec<String>> {
    let sandbox = Sandbox::start(Policy::new(Level::Full)).await?;
    let mut child = sandbox.spawn(Command::new("/bin/cat").arg("/proc/self/mounts")).await?;
    let (mut output, mut mounts) = (child.stdout.take().ok_or("it has no output")?, String::new());
    tokio::io::AsyncReadExt::read_to_string(&mut output, &mut mounts).await?;
    let fixed =
        "--unshare-all --die-with-parent --new-session --proc /proc --dev /dev --tmpfs /tmp";
    let mut arguments: Vec<_> = fixed.split(' ').map(String::from).collect();
    let made_anew =
        |path: &str| path == "/" || ["/proc", "/dev", "/tmp"].iter().any(|it| path.starts_with(it));
    for path in
        mounts.lines().filter_map(|line| line.split(' ').nth(1)).filter(|path| !made_anew(path))
    {
        arguments.extend(["--ro-bind", path, path].map(String::from));
    }
    for link in ["/bin", "/lib", "/lib64"].into_iter().filter(|path| Path::new(path).is_symlink()) {
        arguments.extend([
            "--symlink".into(),
            fs::read_link(link)?.display().to_string(),
            link.into(),
        ]);
    }
    arguments.push("/bin/true".into());
    Ok(arguments)
}
