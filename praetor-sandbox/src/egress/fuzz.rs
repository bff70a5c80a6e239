//! Fuzzes the proxy: for any request, only a listed host is admitted, and a refused one is safe to
//! paste.

use super::{AllowList, Shared, Target, valid_host};

pub(crate) fn request(bytes: &[u8]) {
    let Some(target) = crate::fuzz::head(bytes).as_ref().and_then(Target::of) else { return };
    let listed = ["a.invalid", "*.b.invalid:8443", "[2001:db8::1]"];
    let Ok(allowed) = AllowList::parse(&listed) else { unreachable!() };
    let shared =
        Shared { allowed, upstream: Default::default(), inside: None, refused: Default::default() };
    let (host, port) = (target.host.to_string(), target.port);
    let is_listed = match port {
        80 | 443 => host == "a.invalid" || host == "[2001:db8::1]",
        _ => port == 8443 && host.ends_with(".b.invalid"),
    };
    assert_eq!(shared.admit(&target).is_ok(), is_listed);

    let next_hop = target.authority().parse::<hyper::http::uri::Authority>();
    assert!(next_hop.is_ok_and(|it| it.host() == host && it.port_u16().unwrap_or(80) == port));
    for entry in shared.refused.into_inner().unwrap_or_default() {
        assert!(valid_host(&entry) && !entry.starts_with('-'));
        assert!(entry.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c)));
        assert!(AllowList::parse(&[entry]).is_ok_and(|list| list.allows(&target.host, port)));
    }
}
