//! Keeps a test, and everything that it starts, away from the network and the user's environment.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustix::process::{getgid, getuid};

/// Set in the inner run, to the user and group of the outer one.
const OWNER: &str = "PRAETOR_TEST_OWNER";

/// Runs the current test again in a new network namespace, and there calls `test`.
pub(crate) fn offline(test: impl FnOnce()) {
    if env::var_os(OWNER).is_some() {
        raise_loopback();
        return test();
    }
    let thread = std::thread::current();
    let output = Command::new("unshare")
        .arg("--net")
        .args((!getuid().is_root()).then_some("--map-root-user"))
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap()])
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "PRAETOR_TEST_AGENTS"))
        .env(OWNER, format!("{}:{}", getuid().as_raw(), getgid().as_raw()))
        .output()
        .expect("these tests need `unshare`");
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

/// Runs `program` as the user who started the tests, and not as the namespace's root.
pub(crate) fn as_owner(program: impl AsRef<OsStr>) -> Command {
    let owner = env::var(OWNER).expect("a test must be wrapped in `offline`");
    let (user, group) = owner.split_once(':').unwrap();
    if user == "0" {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user", user, "--map-group", group]).arg(program);
    command
}

/// What `ip link set lo up` sends, since many machines have no `ip`.
fn raise_loopback() {
    const RTM_NEWLINK: u16 = 16;
    const NLM_F_REQUEST: u16 = 1;
    const LOOPBACK: u32 = 1;
    const IFF_UP: u32 = 1;
    let mut request = 32u32.to_ne_bytes().to_vec();
    request.extend([RTM_NEWLINK, NLM_F_REQUEST].into_iter().flat_map(u16::to_ne_bytes));
    // Sequence number, sender, address family; then the interface, its flags and their mask.
    request.extend([0, 0, 0, LOOPBACK, IFF_UP, IFF_UP].into_iter().flat_map(u32::to_ne_bytes));
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None).unwrap();
    net::send(socket, &request, SendFlags::empty()).unwrap();
}
