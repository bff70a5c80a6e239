//! Uses `praetor-agents` with no runtime: puts a prompt to any program that reads one on its
//! standard input. The launcher here confines nothing, so name only a program that you trust.
//!
//! `cargo run -p praetor-examples --bin prompting -- "say this loudly" tr a-z A-Z`
#![allow(clippy::print_stdout)]

use praetor_agents::{CommandAgent, Recipe};
use praetor_turn::conformance::Folder;
use praetor_turn::{Conversation, TurnBuilder};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (prompt, program) = args.next().zip(args.next()).ok_or("give a prompt and a program")?;
    let agent = CommandAgent::new(Recipe::new(program).args(args));

    let here = Folder::new(std::env::current_dir()?);
    let turn = TurnBuilder::new(prompt).host(&here).sandbox(&here);
    println!("{}", turn.run(&agent, &mut Conversation::new()).await?);
    Ok(())
}
