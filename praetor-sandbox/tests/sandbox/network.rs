//! The private network of level `full`, and plain TCP out of it. Every server is the test's own.

use std::io::Write;
use std::net::TcpListener;

use praetor_sandbox::{Level, Sandbox};

use crate::fixture::*;

/// Starts a server that says its own address to every client, and returns its port.
fn serve(address: &str, port: u16) -> u16 {
    let listener = TcpListener::bind((address, port)).unwrap();
    let own = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut client| write!(client, "{own}").unwrap());
    });
    own.port()
}

async fn hear(sandbox: &Sandbox, host: &str, port: u16) -> String {
    attempt(sandbox, &format!("./probe hear {host} {port}")).await.1
}

/// Whether this is the run of `test` that has a network and an `/etc/hosts` of its own, in which it
/// can stand in for other machines. If it is not, that run is made.
async fn is_isolated(test: &str) -> bool {
    const ROLE: &str = "PRAETOR_TEST_ISOLATED";
    if std::env::var_os(ROLE).is_some() {
        return true;
    }
    let project = Project::new();
    let hosts = "127.0.0.1 localhost sly.test\n10.9.0.1 db.test\n10.9.0.2 other.test\n";
    let script = r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; mount --bind "$0" /etc/hosts
        ip addr add 10.9.0.1 dev lo; ip addr add 10.9.0.2 dev lo; ip addr add fd09::1 dev lo nodad
        echo isolated; exec "$@""#;
    let mut again = tokio::process::Command::new("unshare");
    again.args(["--map-root-user", "--net", "--mount", "sh", "-ec", script]).env(ROLE, "1");
    again.arg(project.file("hosts", hosts)).arg(std::env::current_exe().unwrap());
    let output = again.args(["--exact", test]).output().await;
    match output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()) {
        Ok(report) if report.starts_with("isolated") => {
            assert!(report.contains("ok. 1 passed"), "{report}");
        }
        _ => skip("`unshare` and `ip` cannot make a private network here"),
    }
    false
}

#[tokio::test]
async fn an_allowed_address_and_port_is_reached_by_plain_tcp_and_nothing_beside_it() {
    let test = "network::an_allowed_address_and_port_is_reached_by_plain_tcp_and_nothing_beside_it";
    if !is_isolated(test).await {
        return;
    }
    let project = Project::new().with_probe();
    let addresses = ["127.0.0.1", "127.0.0.2", "::1", "10.9.0.1", "10.9.0.2", "fd09::1"];
    let servers = addresses.map(|address| [(address, 543), (address, 5432)]).concat();
    servers.iter().for_each(|(address, port)| _ = serve(address, *port));
    let text = |host: &str, port| match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    };
    for level in full().await {
        for &(allowed, port) in &servers {
            let sandbox = start(project.policy(level).allow_host(text(allowed, port))).await;
            for &(address, other_port) in &servers {
                let heard = hear(&sandbox, address, other_port).await;
                match (address, other_port) == (allowed, port) {
                    true => assert_eq!(heard, text(allowed, port)),
                    false => assert!(heard.starts_with("connect("), "{allowed} {port}: {heard}"),
                }
            }
        }

        let names = ["db.test:5432", "other.test:5432", "sly.test:5432", "localhost:543"];
        let policy = names.into_iter().fold(project.policy(level), |all, it| all.allow_host(it));
        let sandbox = start(policy).await;
        assert_eq!(hear(&sandbox, "db.test", 5432).await, "10.9.0.1:5432");
        assert_eq!(hear(&sandbox, "other.test", 5432).await, "10.9.0.2:5432");
        for loopback in ["localhost", "127.0.0.1", "::1"] {
            assert_eq!(hear(&sandbox, loopback, 543).await, "127.0.0.1:543");
        }
        assert!(hear(&sandbox, "db.test", 543).await.ends_with("refused"));
        assert!(hear(&sandbox, "10.9.0.1", 5432).await.ends_with("unreachable"));
        assert!(hear(&sandbox, "sly.test", 5432).await.ends_with("reset by peer"));

        // Only an entry on loopback takes its port away from the commands.
        run(&sandbox, "./probe listen 5432").await;
        assert!(attempt(&sandbox, "./probe listen 543").await.1.ends_with("already in use"));
    }
}

#[tokio::test]
async fn a_command_has_an_address_of_its_own_that_leads_nowhere_else() {
    if !is_isolated("network::a_command_has_an_address_of_its_own_that_leads_nowhere_else").await {
        return;
    }
    let (project, port) = (Project::new().with_probe(), serve("0.0.0.0", 0));
    let control = project.sandbox(Level::Off).await;
    assert_eq!(hear(&control, "other.test", port).await, format!("0.0.0.0:{port}"));
    for level in full().await {
        let sandbox = start(project.policy(level).egress()).await;
        let own = run(&sandbox, "./probe own-address 10.9.0.1").await;
        let direct = run(&sandbox, "echo $no_proxy").await;
        for name in [&own, "praetor", "0.0.0.0"] {
            assert!(direct.split(',').any(|entry| entry == name), "{direct}");
            assert!(hear(&sandbox, name, port).await.ends_with("refused"), "{name}");
        }
        assert_eq!(run(&sandbox, "cat /sys/class/net/eth0/mtu").await, "1500");
        run(&sandbox, "./probe listen 80").await;
        for other in ["10.9.0.1", "10.213.47.1", "fd09::1"] {
            assert!(hear(&sandbox, other, port).await.ends_with("unreachable"), "{other}");
        }
        assert_eq!(hear(&sandbox, "other.test", port).await, "no such name");
    }
}

#[tokio::test]
async fn any_number_of_ports_is_forwarded_and_only_at_full() {
    let project = Project::new().with_probe();
    let ports = [(); 20].map(|()| serve("127.0.0.1", 0));
    for level in confining().await {
        let entries = ports.iter().map(|port| format!("127.0.0.1:{port}"));
        let sandbox =
            start(entries.fold(project.policy(level), |all, it| all.allow_host(it))).await;
        let limits_tcp = !level.gaps().iter().any(|gap| gap.contains("to anywhere"));
        for port in ports {
            let reached = hear(&sandbox, "127.0.0.1", port).await == format!("127.0.0.1:{port}");
            assert_eq!(reached, level == Level::Full || !limits_tcp, "{level}");
        }
    }
}
