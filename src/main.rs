fn main() -> std::process::ExitCode {
    haler::cli::main()
}
