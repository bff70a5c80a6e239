//! The private network of level `full`.
//!
//! Programs look for an interface and a route to learn their own address, so there is an `eth0`. It
//! leads to a second private network, the *gateway*, and no further. The listeners that stand for
//! other machines are in the gateway, where they leave their port numbers free for commands.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::{fs, io};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::thread::UnshareFlags;

use super::namespaces::unshare;
use super::netlink::{Interface, Netlink};
use crate::network::{GATEWAY, OWN};
use crate::protocol::{Failure, Plan, SetupContext};

const LOOPBACK: Interface = 1;
/// Some kernels put tunnels of their own after the loopback of every network.
const OWN_END: Interface = 100;
const GATEWAY_END: Interface = 101;

const LISTEN: &str = "listen in place of an allowed address";

/// Moves the keeper into a new network. Returns the listeners at the plan's forwarded addresses.
pub(super) fn enter(plan: &Plan) -> Result<Vec<OwnedFd>, Failure> {
    let (local, remote): (Vec<_>, Vec<_>) =
        plan.forwarded.iter().partition(|address| address.ip().is_loopback());
    let gateway = enter_empty()?;
    let mut listeners = listen(&gateway, &remote).step(LISTEN)?;
    // A network lasts as long as one of its sockets, and this one as long as the keeper.
    std::mem::forget(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).step("listen on loopback")?);

    let own = enter_empty()?;
    if gateway.add_pair(GATEWAY_END, OWN_END).is_ok() {
        join(&own, &gateway, &remote).step("set up a network interface")?;
    } else {
        // The kernel has no `veth`.
        listeners = listen(&own, &remote).step(LISTEN)?;
    }
    listeners.extend(listen(&own, &local).step(LISTEN)?);

    // These concern only the new network. A container may keep them read-only.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let _ = fs::write("/proc/sys/net/ipv4/ping_group_range", format!("{0} {0}", plan.ids.group));
    Ok(listeners)
}

fn enter_empty() -> Result<Netlink, Failure> {
    unshare(UnshareFlags::NEWNET).step("create a network namespace")?;
    Netlink::open()
        .and_then(|network| network.raise(LOOPBACK).map(|()| network))
        .step("bring up the loopback interface")
}

/// Listens at each address in the process's present network, which `network` belongs to.
fn listen(network: &Netlink, addresses: &[SocketAddr]) -> io::Result<Vec<OwnedFd>> {
    let mut listeners = Vec::new();
    for address in addresses {
        if !address.ip().is_loopback() {
            // An address that is there already gives an error too, so binding is the test.
            let _ = network.add_address(LOOPBACK, address.ip(), 0);
        }
        let bound = bind(address).map(|listener| listeners.push(listener));
        unless_ipv6(address.ip(), bound)?;
    }
    Ok(listeners)
}

fn bind(address: &SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // The kernel takes a moment to accept a new IPv6 address as its own.
    if address.is_ipv6() && !address.ip().is_loopback() {
        net::sockopt::set_ipv6_freebind(&socket, true)?;
    }
    net::bind(&socket, address)?;
    net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket)
}

fn join(own: &Netlink, gateway: &Netlink, remote: &[SocketAddr]) -> io::Result<()> {
    for (network, end, addresses) in [(gateway, GATEWAY_END, GATEWAY), (own, OWN_END, OWN)] {
        network.raise(end)?;
        for address in addresses {
            unless_ipv6(address, network.add_address(end, address, 8))?;
        }
    }
    let mut remote: Vec<_> = remote.iter().map(SocketAddr::ip).collect();
    remote.sort();
    remote.dedup();
    for address in remote {
        let via = GATEWAY[usize::from(address.is_ipv6())];
        unless_ipv6(address, own.add_route(Some(address), via))?;
    }
    // Without the rule, a connection to anywhere else would hang where it should fail.
    match own.refuse_other_tcp() {
        Ok(()) => own.add_route(None, GATEWAY[0]),
        Err(_) => Ok(()),
    }
}

/// A host may have IPv6 switched off, and commands then do without it too.
fn unless_ipv6(address: IpAddr, result: io::Result<()>) -> io::Result<()> {
    if address.is_ipv6() { Ok(()) } else { result }
}
