//! Connects praetor to forges: GitHub, Gitea and Forgejo.

#[doc(hidden)]
pub mod forge;
