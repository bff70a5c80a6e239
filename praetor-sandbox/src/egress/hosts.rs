//! Which hosts the egress proxy connects to. Nothing here touches the network.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::Error;
use crate::network::{FIRST_STAND_IN, GATEWAY, OWN};

const LOCALHOST: &str = "localhost";
const WEB_PORTS: [u16; 2] = [80, 443];

/// Clouds' metadata services that lie outside the link-local ranges.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// Whether [`Policy::allow_host`](crate::Policy::allow_host) accepts this text.
pub fn valid_host(entry: &str) -> bool {
    Rule::parse(entry).is_some()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Takes a host as a URL writes it, with an IPv6 address in brackets.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Some(bracketed) = text.strip_prefix('[') {
            let address: Ipv6Addr = bracketed.strip_suffix(']')?.parse().ok()?;
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return Some(Self::Address(address.into()));
        }
        // A refused name ends up in a command for the user to paste, so this is strict.
        let is_label = |label: &str| {
            let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
            (1..=63).contains(&label.len()) && !label.starts_with('-') && label.bytes().all(plain)
        };
        let is_name = name.len() <= 253 && name.split('.').all(is_label);
        is_name.then(|| Self::Name(name.to_ascii_lowercase()))
    }

    /// The list entry that would allow this host on this port. There is none for the addresses
    /// that cloud libraries probe by themselves: nobody should be invited to open those.
    pub(super) fn entry_for(&self, port: u16) -> Option<String> {
        match self {
            Self::Address(address) if is_restricted(*address) && !address.is_loopback() => None,
            _ if WEB_PORTS.contains(&port) => Some(self.to_string()),
            _ => (port != 0).then(|| format!("{self}:{port}")),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

struct Rule {
    host: Host,
    subdomains: bool,
    port: Option<u16>,
}

impl Rule {
    fn parse(entry: &str) -> Option<Self> {
        let (host, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port != 0)?)),
            None => (entry, None),
        };
        let parent = host.strip_prefix("*.");
        match (Host::parse(parent.unwrap_or(host))?, parent.is_some()) {
            (Host::Address(_), true) => None,
            (host, subdomains) => Some(Self { host, subdomains, port }),
        }
    }

    fn covers(&self, host: &Host, port: u16) -> bool {
        let host_matches = match (&self.host, host) {
            (Host::Name(parent), Host::Name(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (listed, asked) => listed == asked,
        };
        host_matches && self.port.map_or(WEB_PORTS.contains(&port), |listed| listed == port)
    }
}

/// An address inside whose connections go on to the same port of a host outside.
pub(crate) struct Forward {
    pub(crate) inside: SocketAddr,
    pub(super) host: Host,
}

impl Forward {
    /// The name that has to resolve to the address inside.
    pub(crate) fn name(&self) -> Option<&str> {
        match &self.host {
            Host::Name(name) if name != LOCALHOST => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Forward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.inside.port())
    }
}

pub(crate) struct AllowList(Vec<Rule>);

impl AllowList {
    pub(crate) fn parse(entries: &[impl AsRef<str>]) -> Result<Self, Error> {
        let rules = entries.iter().map(AsRef::as_ref).map(|entry| {
            Rule::parse(entry).ok_or_else(|| {
                Error::Invalid(format!(
                    "{entry:?} is not a host; write example.com, *.example.com or example.com:8443"
                ))
            })
        });
        rules.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn allows(&self, host: &Host, port: u16) -> bool {
        self.0.iter().any(|rule| rule.covers(host, port))
    }

    /// Where clients that know no proxy can connect: to each entry with a port, and to loopback,
    /// for which every client skips the proxy.
    pub(crate) fn forwards(&self) -> Vec<Forward> {
        let is_taken = |address: &IpAddr| OWN.contains(address) || GATEWAY.contains(address);
        let mut stand_ins = (FIRST_STAND_IN..)
            .map(IpAddr::V4)
            .filter(|address| self.0.iter().all(|rule| rule.host != Host::Address(*address)));
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let mut forwards: Vec<Forward> = Vec::new();
        for Rule { host, port, .. } in self.0.iter().filter(|rule| !rule.subdomains) {
            let addresses: Vec<IpAddr> = match host {
                Host::Name(name) if name == LOCALHOST => loopback.into(),
                Host::Address(address) if address.is_loopback() => vec![*address],
                Host::Address(address) if address.is_unspecified() => {
                    vec![loopback[usize::from(address.is_ipv6())]]
                }
                _ if port.is_none() => continue,
                Host::Address(address) if is_restricted(*address) || is_taken(address) => continue,
                Host::Address(IpAddr::V4(Ipv4Addr::BROADCAST)) => continue,
                Host::Address(address) => vec![*address],
                Host::Name(_) => {
                    let earlier = forwards.iter().find(|forward| forward.host == *host);
                    Vec::from_iter(earlier.map(|it| it.inside.ip()).or_else(|| stand_ins.next()))
                }
            };
            for port in port.map_or(WEB_PORTS.into(), |port| vec![port]) {
                for inside in addresses.iter().map(|address| SocketAddr::new(*address, port)) {
                    if forwards.iter().all(|forward| forward.inside != inside) {
                        forwards.push(Forward { inside, host: host.clone() });
                    }
                }
            }
        }
        forwards
    }

    /// Whether an allowed name may lead to this address. Whoever runs a name's DNS can point it at
    /// the host's own services, so such addresses must be listed explicitly.
    pub(super) fn allows_resolved(&self, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        !is_restricted(address)
            || self.allows(&Host::Address(address), port)
            || address.is_loopback() && self.allows(&Host::Name(LOCALHOST.to_owned()), port)
    }
}

/// Whether an address must be listed itself: loopback, link-local, multicast or cloud metadata.
/// Private ranges need not be, since a company's own registry lives there.
fn is_restricted(address: IpAddr) -> bool {
    let local = match address {
        // 0.0.0.0 reaches this machine too.
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => match v6.segments() {
            // `::`, `::1`, and the forms that wrap an IPv4 address.
            [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_restricted(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
            }
            _ => v6.is_unicast_link_local(),
        },
    };
    local || address.is_multicast() || METADATA.contains(&address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(entry: &str, host: &str, port: u16) -> bool {
        AllowList::parse(&[entry]).unwrap().allows(&Host::parse(host).unwrap(), port)
    }

    fn allows_resolved(entry: &str, address: &str, port: u16) -> bool {
        AllowList::parse(&[entry]).unwrap().allows_resolved(address.parse().unwrap(), port)
    }

    #[test]
    fn entries_are_names_wildcards_or_addresses() {
        for entry in
            ["a.test", "A.Test.", "*.a.test", "*.a.test:8443", "10.0.0.1:22", "[::1]", "[::1]:1"]
        {
            assert!(valid_host(entry), "{entry}");
        }
        let urls =
            ["https://a.test", "a.test/x", "user@a.test", "a.test:", "a.test:0", "a.test:65536"];
        let others =
            ["", "*", "*.", "a.*.test", "*.10.0.0.1", "::1", "a..b", "-rf", "$(id)", "é.test"];
        for entry in urls.into_iter().chain(others) {
            assert!(!valid_host(entry), "{entry}");
        }
    }

    #[test]
    fn a_name_covers_itself_on_the_web_ports() {
        assert!(allows("a.test", "A.TEST.", 443) && allows("a.test", "a.test", 80));
        assert!(!allows("a.test", "a.test", 22) && !allows("a.test", "b.a.test", 443));
        assert!(allows("a.test:22", "a.test", 22) && !allows("a.test:22", "a.test", 443));
    }

    #[test]
    fn a_wildcard_covers_whole_labels_below_its_name() {
        assert!(allows("*.a.test", "b.a.test", 443) && allows("*.a.test", "c.b.a.test", 443));
        for host in ["a.test", "ba.test", "b.a.test.other"] {
            assert!(!allows("*.a.test", host, 443), "{host}");
        }
    }

    #[test]
    fn a_name_may_not_lead_to_this_machine_or_its_cloud() {
        let v4 = ["127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.169.254", "100.100.100.200"];
        let v6 =
            ["::", "::1", "fe80::1", "fd00:ec2::254", "::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe"];
        for address in v4.into_iter().chain(v6) {
            assert!(!allows_resolved("a.test", address, 443), "{address}");
        }
        for address in ["192.0.2.7", "10.1.2.3", "2001:db8::1", "::ffff:192.0.2.7"] {
            assert!(allows_resolved("a.test", address, 443), "{address}");
        }
    }

    #[test]
    fn a_guarded_address_opens_only_as_far_as_it_was_listed() {
        assert!(
            allows_resolved("localhost:81", "::1", 81)
                && allows_resolved("127.0.0.1", "127.0.0.1", 80)
        );
        assert!(!allows_resolved("localhost:81", "127.0.0.1", 82));
        assert!(!allows_resolved("127.0.0.1", "127.0.0.2", 80));
        assert!(!allows_resolved("localhost", "169.254.169.254", 80));
    }

    #[test]
    fn only_single_hosts_with_a_port_and_loopback_are_forwarded() {
        let forwarded = |entries: &[&str]| {
            let forwards = AllowList::parse(entries).unwrap().forwards();
            forwards.iter().map(|it| format!("{} {}", it.inside, it.host)).collect::<Vec<_>>()
        };
        let guarded = ["169.254.169.254:80", "[fd00:ec2::254]:80", "[fe80::1]:1", "224.0.0.1:1"];
        assert!(forwarded(&guarded).is_empty());
        assert!(forwarded(&["a.test", "*.a.test:22", "10.0.0.1", "10.213.47.2:1"]).is_empty());
        assert_eq!(forwarded(&["[::1]"]), ["[::1]:80 [::1]", "[::1]:443 [::1]"]);
        assert_eq!(
            forwarded(&["localhost:1", "127.0.0.1:1"]),
            ["127.0.0.1:1 localhost", "[::1]:1 localhost"]
        );
        assert_eq!(
            forwarded(&["a.test:1", "10.213.48.1:1", "a.test:2"]),
            ["10.213.48.2:1 a.test", "10.213.48.1:1 10.213.48.1", "10.213.48.2:2 a.test"]
        );
    }

    #[test]
    fn the_suggested_entry_allows_what_was_refused() {
        for (host, port) in [("A.test.", 443), ("a.test", 8080), ("[::1]", 81), ("10.0.0.1", 80)] {
            let entry = Host::parse(host).unwrap().entry_for(port).unwrap();
            assert!(allows(&entry, host, port), "{entry}");
        }
        assert_eq!(Host::parse("169.254.169.254").unwrap().entry_for(80), None);
    }
}
