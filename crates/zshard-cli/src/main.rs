//! The `zshard` command.

fn main() -> std::process::ExitCode {
    zshard_cli::run(std::env::args_os()).into()
}
