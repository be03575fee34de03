fn main() -> std::process::ExitCode {
    nsprof::run()
}
