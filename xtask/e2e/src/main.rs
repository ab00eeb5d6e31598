//! `ballast` itself, as a program of this package so that Cargo builds it for these tests.

fn main() -> std::process::ExitCode {
    ballast::main()
}
