//! `cargo xtask lint`: the usual checks for each language in the repository.

use anyhow::{Result, ensure};
use nsprof_tests::demo::programs;
use nsprof_tests::paths::{target_dir, workspace_root};
use nsprof_tests::{ARM64_TARGET, C_FLAGS, conda, java};

use crate::bpf_toolchain::{ARCHITECTURES, BpfToolchain};
use crate::shell::{Run, cargo, in_workspace};
use crate::tools::{self, Purpose};
use crate::{build_ebpf, build_engine, dist, layouts, lint_deploy};

type Check = fn() -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    ("rustfmt", rustfmt),
    ("clippy", clippy),
    ("clippy for arm64", clippy_for_arm64),
    ("clippy for BPF", clippy_for_bpf),
    ("BPF object", || build_ebpf::run(true)),
    ("clippy for WebAssembly", || {
        build_engine::cargo("clippy")?.args(["--", "-D", "warnings"]).run()
    }),
    ("WebAssembly module", || build_engine::run(true)),
    ("C and C++", c_and_cpp),
    ("Go", go),
    ("Java", java),
    ("Python", python),
    ("Ruby", ruby),
    ("PHP", php),
    ("Perl", perl),
    ("interpreters' offsets", || layouts::run(true)),
    ("shell", shell),
    ("JavaScript", javascript),
    ("types in the shop", shop_types),
    ("systemd unit", lint_deploy::systemd_unit),
    ("Dockerfile", lint_deploy::dockerfile),
    ("DaemonSet", lint_deploy::daemonset),
];

/// Runs every check, so that one pass shows all that is wrong.
pub fn run() -> Result<()> {
    tools::install_missing(Purpose::Lint)?;
    let mut failed = Vec::new();
    for (name, check) in CHECKS {
        eprintln!("Checking {name}");
        if let Err(error) = check() {
            eprintln!("{error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

fn rustfmt() -> Result<()> {
    format(&["--check"])
}

/// Cargo finds neither the workloads nor the modules that the registry's macro declares.
pub fn format(flags: &[&str]) -> Result<()> {
    cargo("fmt --all").args(flags).run()?;
    let runtimes = ["profiler-common/src/walkers/*/mod.rs", "profiler-user/src/runtimes/*/mod.rs"];
    let unseen = sources(&[&runtimes[..], &["tests/workloads/*.rs"]].concat())?;
    in_workspace("rustfmt").args(flags).arg("--edition=2024").args(unseen).run()
}

/// The feature adds the fuzz targets, without libFuzzer's C++.
fn clippy() -> Result<()> {
    cargo("clippy --locked --workspace --all-targets --features targets -- -D warnings").run()
}

fn clippy_for_arm64() -> Result<()> {
    let words = "clippy --locked --package profiler-user --all-targets";
    dist::cross_cargo(words, ARM64_TARGET)?.args(["--", "-D", "warnings"]).run()
}

/// On the host's target, the BPF crate is empty.
fn clippy_for_bpf() -> Result<()> {
    let toolchain = BpfToolchain::install()?;
    let clippy = |it| toolchain.cargo("clippy", it)?.args(["--", "-D", "warnings"]).run();
    ARCHITECTURES.into_iter().try_for_each(clippy)
}

fn c_and_cpp() -> Result<()> {
    let headers =
        [layouts::python::probe_flags((15, false)), layouts::php::probe_flags("8.5")].concat();
    let perl =
        in_workspace("/usr/bin/perl").args(["-MConfig", "-eprint $Config{archlib}"]).read()?;
    let flags = format!("{C_FLAGS} -Werror {} -isystem {perl}/CORE", java::jni_flags());
    let flags = || flags.split(' ').chain(headers.iter().map(String::as_str));
    let files = sources(&["*.c", "*.cpp"])?;
    for file in &files {
        // Some warnings come only from the optimiser, which `-fsyntax-only` skips.
        in_workspace("cc").args(flags()).args(["-S", "-o", "-", file]).read()?;
    }
    in_workspace("clang-tidy").arg("--quiet").args(files).arg("--").args(flags()).run()
}

fn go() -> Result<()> {
    let path = tools::path_with_go()?;
    for manifest in sources(&["*go.mod"])? {
        let module = workspace_root().join(manifest).with_file_name("");
        in_workspace("go").env("PATH", &path).current_dir(&module).args(["vet", "./..."]).run()?;
    }
    let unformatted =
        in_workspace("gofmt").env("PATH", path).arg("-l").args(sources(&["*.go"])?).read()?;
    ensure!(unformatted.is_empty(), "run gofmt on {unformatted}");
    Ok(())
}

/// Building the workloads is a check too, since every warning of `javac` is an error.
fn java() -> Result<()> {
    java::classes();
    let rules = "tests/workloads/java/checkstyle.xml";
    in_workspace("checkstyle").args(["-c", rules]).args(sources(&["*.java"])?).run()
}

/// Prettier, ESLint and TypeScript, in the versions of the lock file. Debian's Node is too old for them.
fn javascript() -> Result<()> {
    let node = conda::environment("node-24", "nodejs=24").join("bin");
    let path = format!("{}:{}", node.display(), std::env::var("PATH")?);
    let npm = |words: &[&str]| {
        in_workspace("npm")
            .env("PATH", &path)
            .current_dir(workspace_root().join("profiler-user/page"))
            .args(words)
            .run()
    };
    npm(&["ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    npm(&["run", "--silent", "lint"])?;
    let tools = workspace_root().join("profiler-user/page/node_modules/.bin");
    let on_workloads = |tool, words: &[&str]| {
        let workloads = workspace_root().join("tests/workloads/node");
        in_workspace(&format!("{}/{tool}", tools.display()))
            .env("PATH", &path)
            .current_dir(workloads)
            .args(words)
            .run()
    };
    on_workloads("prettier", &["--print-width=100", "--check", ".", "../shop/search.ts"])?;
    on_workloads("eslint", &["--max-warnings=0"])
}

/// Building the services runs `tsc --strict` and `javac -Werror`. Django has no types of its own.
fn shop_types() -> Result<()> {
    programs::search();
    programs::inventory();
    let mut mypy = lint_deploy::from_pypi("mypy", "2.5.0", "mypy");
    mypy.args(["--strict", "--ignore-missing-imports", "--allow-subclassing-any"]);
    mypy.arg("--cache-dir").arg(target_dir().join("mypy"));
    mypy.arg("--python-executable").arg(programs::python()).arg(programs::source("python")).run()
}

/// All of it is workloads, and only the shop's get a type checker too.
fn python() -> Result<()> {
    let ruff = || lint_deploy::from_pypi("ruff", "0.17.8", "ruff");
    ruff().args(["check", "--no-cache"]).args(sources(&["*.py"])?).run()?;
    ruff().args(["format", "--check", "--no-cache"]).args(sources(&["*.py"])?).run()
}

fn ruby() -> Result<()> {
    let rules = "tests/workloads/ruby/rubocop.yml";
    let mut rubocop = in_workspace("/usr/bin/rubocop");
    rubocop.args(["--cache=false", "--config", rules]).args(sources(&["*.rb", "*.ru"])?).run()
}

fn php() -> Result<()> {
    in_workspace("phpcs")
        .arg("--standard=tests/workloads/php/phpcs.xml")
        .args(sources(&["*.php"])?)
        .run()
}

/// Without files, `perlcritic` would read its standard input.
fn perl() -> Result<()> {
    let lint = |file| in_workspace("perlcritic").args(["--quiet", "--stern"]).arg(file).run();
    sources(&["*.pl", "*.pm"])?.into_iter().try_for_each(lint)
}

fn shell() -> Result<()> {
    let scripts = sources(&[".ci/run", "*.sh", "deploy/debian/post*", "deploy/debian/pre*"])?;
    in_workspace("shellcheck").args(scripts).run()
}

/// The files that match, whether committed yet or not.
fn sources(patterns: &[&str]) -> Result<Vec<String>> {
    let list = in_workspace("git")
        .args(["ls-files", "--cached", "--others", "--exclude-standard", "--"])
        .args(patterns)
        .read()?;
    let present = list.lines().filter(|file| workspace_root().join(file).exists());
    Ok(present.map(String::from).collect())
}
