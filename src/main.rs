//! The `tokmill` command.

fn main() -> std::process::ExitCode {
    tokmill::cli::main(std::env::args_os()).into()
}
