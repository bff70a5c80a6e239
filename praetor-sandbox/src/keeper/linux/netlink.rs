//! The few requests to the kernel's routing socket that set a network up.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};

// The libc crate lacks these.
const VETH_INFO_PEER: u16 = 1;
const FRA_PRIORITY: u16 = 6;
const FRA_SUPPRESS_PREFIXLEN: u16 = 14;
const FRA_IP_PROTO: u16 = 22;
const FR_ACT_TO_TBL: u8 = 1;
const FR_ACT_UNREACHABLE: u8 = 7;

const HEADER_BYTES: usize = 16;

/// The index of an interface.
pub(super) type Interface = u32;

/// It acts on the network in which it was opened, wherever the process has moved since.
pub(super) struct Netlink(OwnedFd);

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self(rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?))
    }

    pub(super) fn raise(&self, interface: Interface) -> io::Result<()> {
        self.request(libc::RTM_NEWLINK, &[link(interface, libc::IFF_UP as u32)])
    }

    /// Makes a pair of joined interfaces, each named `eth0`. `peer` goes to the network that the
    /// process is in now.
    pub(super) fn add_pair(&self, interface: Interface, peer: Interface) -> io::Result<()> {
        let name = attribute(libc::IFLA_IFNAME, b"eth0\0");
        let pid = rustix::process::getpid().as_raw_pid().to_ne_bytes();
        let peer = [link(peer, 0), name.clone(), attribute(libc::IFLA_NET_NS_PID, &pid)].concat();
        let kind = [
            attribute(libc::IFLA_INFO_KIND, b"veth"),
            attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer)),
        ];
        let kind = attribute(libc::IFLA_LINKINFO, &kind.concat());
        self.request(libc::RTM_NEWLINK, &[link(interface, 0), name, kind])
    }

    /// Adds an address whose last `host_bits` bits tell its neighbours apart.
    pub(super) fn add_address(
        &self,
        interface: Interface,
        address: IpAddr,
        host_bits: u8,
    ) -> io::Result<()> {
        let (family, bits, octets) = parts(address);
        let head =
            [[family, bits - host_bits, libc::IFA_F_NODAD as u8, 0], interface.to_ne_bytes()];
        self.request(libc::RTM_NEWADDR, &[head.concat(), attribute(libc::IFA_LOCAL, &octets)])
    }

    /// Adds a route to one address, or with `None` the default route.
    pub(super) fn add_route(&self, to: Option<IpAddr>, gateway: IpAddr) -> io::Result<()> {
        let (family, bits, gateway) = parts(gateway);
        let (table, origin, kind) = (libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RTN_UNICAST);
        let head = vec![family, to.map_or(0, |_| bits), 0, 0, table, origin, 0, kind, 0, 0, 0, 0];
        let to = to.map_or(Vec::new(), |to| attribute(libc::RTA_DST, &parts(to).2));
        self.request(libc::RTM_NEWROUTE, &[head, to, attribute(libc::RTA_GATEWAY, &gateway)])
    }

    /// Makes IPv4 unreachable by TCP, except for our own addresses and those with a route of
    /// their own.
    pub(super) fn refuse_other_tcp(&self) -> io::Result<()> {
        let rule = |priority: u32, table, action, selector| {
            let head = vec![libc::AF_INET as u8, 0, 0, 0, table, 0, 0, action, 0, 0, 0, 0];
            let priority = attribute(FRA_PRIORITY, &priority.to_ne_bytes());
            self.request(libc::RTM_NEWRULE, &[head, priority, selector])
        };
        let single_addresses = attribute(FRA_SUPPRESS_PREFIXLEN, &31u32.to_ne_bytes());
        rule(1, libc::RT_TABLE_MAIN, FR_ACT_TO_TBL, single_addresses)?;
        rule(2, 0, FR_ACT_UNREACHABLE, attribute(FRA_IP_PROTO, &[libc::IPPROTO_TCP as u8]))
    }

    fn request(&self, kind: u16, body: &[Vec<u8>]) -> io::Result<()> {
        let body = body.concat();
        let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
        let message = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body];
        rustix::net::send(&self.0, &message.concat(), SendFlags::empty())?;
        // The answer is a header and an error number; the rest repeats the request.
        let mut answer = [0; HEADER_BYTES + 4];
        rustix::net::recv(&self.0, &mut answer, RecvFlags::empty())?;
        let [.., a, b, c, d] = answer;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            negated => Err(io::Error::from_raw_os_error(-negated)),
        }
    }
}

/// The head of a request about an interface, which sets `flags`.
fn link(interface: Interface, flags: u32) -> Vec<u8> {
    [0, interface, flags, flags].map(u32::to_ne_bytes).concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

/// An address's family, its length in bits, and its bytes.
fn parts(address: IpAddr) -> (u8, u8, Vec<u8>) {
    match address {
        IpAddr::V4(address) => (libc::AF_INET as u8, 32, address.octets().into()),
        IpAddr::V6(address) => (libc::AF_INET6 as u8, 128, address.octets().into()),
    }
}
