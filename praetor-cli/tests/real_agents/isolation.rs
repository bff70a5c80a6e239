//! Keeps a test, and everything that it starts, away from the network, from other processes and
//! from the user's environment.

use std::env;
use std::process::Command;

use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustix::process::getuid;

/// Set in the inner run.
const ISOLATED: &str = "PRAETOR_TEST_ISOLATED";

/// Runs the current test again in new network and process namespaces, and there calls `test`.
pub(crate) fn offline(test: impl FnOnce()) {
    if env::var_os(ISOLATED).is_some() {
        raise_loopback();
        // An ordinary user kept privileges for that alone.
        rustix::thread::clear_ambient_capability_set().unwrap();
        return test();
    }
    let unprivileged: &[&str] =
        if getuid().is_root() { &[] } else { &["--map-current-user", "--keep-caps"] };
    let output = Command::new("unshare")
        .args(["--net", "--pid", "--mount-proc", "--kill-child"])
        .args(unprivileged)
        .arg(env::current_exe().unwrap())
        .args(["--include-ignored", "--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "PRAETOR_TEST_AGENTS"))
        .env(ISOLATED, "1")
        // A passing test's output is not shown, so a skip would go unseen.
        .env("PRAETOR_TEST_NO_SKIP", "1")
        .output()
        .expect("these tests need `unshare`");
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

/// Whether this is the inner run.
pub(crate) fn is_offline() -> bool {
    env::var_os(ISOLATED).is_some()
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
