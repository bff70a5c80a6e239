//! The whole product as a user meets it: the real binary, git, SQLite and sandbox.
#![cfg(test)]

#[path = "../fixture/mod.rs"]
mod fixture;

mod demo;
mod trust;
