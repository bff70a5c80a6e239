//! The names and addresses of a sandbox's private network at level `full`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(crate) const HOSTNAME: &str = "praetor";

/// The sandbox's own end of its `eth0`, for IPv4 and for IPv6.
pub(crate) const OWN: [IpAddr; 2] = on_link(2);

/// The other end, which passes nothing on.
pub(crate) const GATEWAY: [IpAddr; 2] = on_link(1);

/// The first of the addresses that stand for allowed names.
pub(crate) const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(10, 213, 48, 1);

const fn on_link(number: u8) -> [IpAddr; 2] {
    [
        IpAddr::V4(Ipv4Addr::new(10, 213, 47, number)),
        IpAddr::V6(Ipv6Addr::new(0xfd70, 0x7261, 0x6574, 0, 0, 0, 0, number as u16)),
    ]
}
