//! What `benches/fuzz` calls. An ordinary build has none of it.

use hyper::Request;

/// A name, and a function that panics if this input breaks a rule.
pub type Target = (&'static str, fn(&[u8]));

/// What the broker and the proxy decide about a request. Nothing is sent.
pub const TARGETS: &[Target] =
    &[("broker", crate::broker::fuzz::request), ("proxy", crate::egress::fuzz::request)];

/// From a line `METHOD TARGET`, and lines `NAME: VALUE`.
pub(crate) fn head(bytes: &[u8]) -> Option<Request<()>> {
    let mut lines = std::str::from_utf8(bytes).ok()?.lines();
    let (method, target) = lines.next()?.split_once(' ')?;
    let request = Request::builder().method(method).uri(target);
    let headers = lines.filter_map(|line| line.split_once(": "));
    headers.fold(request, |request, (name, value)| request.header(name, value)).body(()).ok()
}

#[test]
fn the_seeds_pass() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/fuzz/seeds");
    for (name, target) in TARGETS {
        for seed in std::fs::read_dir(seeds.join(name)).unwrap() {
            target(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}
