//! The whole product as a user meets it: the real binary, git, SQLite and sandbox.
#![cfg(test)]

#[path = "../fixture/mod.rs"]
mod fixture;

mod commands;
mod config;
mod crashes;
#[cfg(feature = "dashboard")]
mod dashboard;
mod delivery;
mod demo;
mod drawing;
mod embedding;
mod failures;
mod gates;
mod init;
mod layering;
mod limits;
mod live;
mod mcp;
mod merge_queue;
mod models;
mod money;
mod people;
mod plans;
mod processes;
mod programs;
mod recovery;
mod review;
mod runners;
mod scheduling;
mod scripts;
mod settings;
mod simulation;
mod solo;
mod stacking;
mod task_files;
mod trust;
