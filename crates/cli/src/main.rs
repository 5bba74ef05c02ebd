//! The `halfstep` command.

fn main() -> std::process::ExitCode {
    halfstep_cli::run(std::env::args_os()).into()
}
