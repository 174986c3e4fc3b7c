//! The `wattsplit` command.

fn main() -> std::process::ExitCode {
    wattsplit::cli::run(std::env::args_os()).into()
}
