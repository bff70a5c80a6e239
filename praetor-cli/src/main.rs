//! The `praetor` command.

fn main() -> std::process::ExitCode {
    praetor_cli::Praetor::new().run_command_line()
}
