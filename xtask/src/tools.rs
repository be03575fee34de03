//! The programs that tests and linters need beyond Rust, and how to get them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use nsprof_tests::conda;

use crate::shell::{Run, as_root, is_on_path};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Test,
    TestDeploy,
    Shop,
    Fuzz,
    Lint,
    Bench,
    StacksBench,
    JvmBench,
    NodeBench,
    ScriptsBench,
    Dist,
    ForArm64,
    ForX86_64,
}

struct Tool {
    purpose: Purpose,
    proof: Proof,
    debian_package: &'static str,
}

/// What shows that a tool is there.
enum Proof {
    Program(&'static str),
    /// A library that the C compiler finds.
    Library(&'static str),
    PythonModule(&'static str),
}

const JAVAC_17: &str = "/usr/lib/jvm/java-17-openjdk-amd64/bin/javac";

const TOOLS: &[Tool] = {
    use Proof::{Library, Program};
    use Purpose::*;
    &[
        tool(Test, Program("g++"), "g++"),
        tool(Test, Library("libc.a"), "libc6-dev"),
        tool(Test, Program("bpftool"), "bpftool"),
        tool(Test, Program("btrfs"), "btrfs-progs"),
        tool(Test, Program("busybox"), "busybox-static"),
        tool(Test, Program("qemu-system-x86_64"), "qemu-system-x86"),
        tool(Test, Program("setpriv"), "util-linux"),
        tool(Test, Program("/sbin/setcap"), "libcap2-bin"),
        tool(Test, Program("eu-stack"), "elfutils"),
        tool(Test, Program(JAVAC_17), "openjdk-17-jdk-headless"),
        tool(Test, Program("node"), "nodejs"),
        tool(Test, Program("pgrep"), "procps"),
        tool(Test, Program("/usr/bin/perl"), "perl-base"),
        tool(Test, Library("libperl.so"), "libperl-dev"),
        tool(Test, Program("exiftool"), "libimage-exiftool-perl"),
        tool(Test, Program("make"), "make"),
        tool(Test, Program("/usr/bin/python3"), "python3"),
        tool(Test, Program("git"), "git"),
        tool(Test, Program("mount"), "mount"),
        tool(Test, Program("nsenter"), "util-linux"),
        tool(Test, Program("script"), "bsdutils"),
        tool(Test, Program("unshare"), "util-linux"),
        tool(Test, Program("debuginfod"), "debuginfod"),
        tool(Test, Program("dwz"), "dwz"),
        tool(Test, Program("clang"), "clang"),
        tool(Test, Program("llvm-dwp"), "llvm"),
        tool(Test, Program("ip"), "iproute2"),
        tool(Test, Program("ld.gold"), "binutils"),
        tool(Test, Program("ld.lld"), "lld"),
        tool(Test, Library("libfuse3.so"), "libfuse3-dev"),
        tool(Test, Program("mkfs.btrfs"), "btrfs-progs"),
        tool(Test, Program("musl-gcc"), "musl-tools"),
        tool(Test, Program("runc"), "runc"),
        tool(Test, Program("xz"), "xz-utils"),
        tool(Test, Program("curl"), "curl"),
        tool(Test, Program("openssl"), "openssl"),
        tool(Test, Program("strace"), "strace"),
        tool(Test, Program("systemd-analyze"), "systemd"),
        tool(Test, Program("chromedriver"), "chromium-driver"),
        tool(Test, Program("firefox-esr"), "firefox-esr"),
        tool(Test, Program("tmux"), "tmux"),
        tool(Test, Library("libpython3.11.so"), "libpython3.11-dev"),
        tool(Test, Proof::PythonModule("ensurepip"), "python3-venv"),
        tool(Test, Library("libboost_context.so"), "libboost-context-dev"),
        tool(Test, Library("libcrypto.so"), "libssl-dev"),
        tool(Test, Library("libgmp.so"), "libgmp-dev"),
        tool(Test, Library("libopenblas.so"), "libopenblas-dev"),
        tool(Test, Program("/usr/lib/go/bin/go"), "golang-go"),
        tool(Test, Program("cgi-fcgi"), "libfcgi-bin"),
        tool(Test, Program("/usr/lib/postgresql/15/bin/pgbench"), "postgresql-15"),
        tool(Test, Program("lua5.4"), "lua5.4"),
        tool(Test, Program("tjbench"), "libjpeg-turbo-progs"),
        tool(TestDeploy, Program("cc"), "gcc"),
        tool(TestDeploy, Program("mmdebstrap"), "mmdebstrap"),
        tool(TestDeploy, Program("/sbin/mke2fs"), "e2fsprogs"),
        tool(TestDeploy, Program("qemu-system-x86_64"), "qemu-system-x86"),
        tool(Test, Program("qemu-system-aarch64"), "qemu-system-arm"),
        tool(ForArm64, Program("aarch64-linux-gnu-gcc"), "gcc-aarch64-linux-gnu"),
        tool(ForArm64, Program("/usr/aarch64-linux-gnu/lib/libc.a"), "libc6-dev-arm64-cross"),
        tool(ForX86_64, Program("x86_64-linux-gnu-gcc"), "gcc-x86-64-linux-gnu"),
        tool(ForX86_64, Program("/usr/x86_64-linux-gnu/lib/libc.a"), "libc6-dev-amd64-cross"),
        tool(Dist, Library("libc.a"), "libc6-dev"),
        tool(Dist, Program("dpkg-deb"), "dpkg"),
        tool(Shop, Program("ip"), "iproute2"),
        tool(Shop, Program("mount"), "mount"),
        tool(Shop, Program("/usr/sbin/nginx"), "nginx-light"),
        tool(Shop, Program("node"), "nodejs"),
        tool(Shop, Program(JAVAC_17), "openjdk-17-jdk-headless"),
        tool(Shop, Program("/usr/lib/postgresql/15/bin/postgres"), "postgresql-15"),
        tool(Shop, Proof::PythonModule("ensurepip"), "python3-venv"),
        tool(Shop, Program("redis-server"), "redis-server"),
        tool(Shop, Program("nsenter"), "util-linux"),
        tool(Fuzz, Program("g++"), "g++"),
        tool(Fuzz, Program("clang"), "clang"),
        tool(Lint, Program("systemd-analyze"), "systemd"),
        tool(Lint, Proof::PythonModule("ensurepip"), "python3-venv"),
        tool(Lint, Program("clang-tidy"), "clang-tidy"),
        tool(Lint, Program("checkstyle"), "checkstyle"),
        tool(Lint, Program(JAVAC_17), "openjdk-17-jdk-headless"),
        tool(Lint, Program("node"), "nodejs"),
        tool(Lint, Program("g++"), "g++"),
        tool(Lint, Program("git"), "git"),
        tool(Lint, Library("libfuse3.so"), "libfuse3-dev"),
        tool(Lint, Library("libpython3.11.so"), "libpython3.11-dev"),
        tool(Lint, Library("libcrypto.so"), "libssl-dev"),
        tool(Lint, Library("libgmp.so"), "libgmp-dev"),
        tool(Lint, Library("libopenblas.so"), "libopenblas-dev"),
        tool(Lint, Library("libperl.so"), "libperl-dev"),
        tool(Lint, Program("perlcritic"), "libperl-critic-perl"),
        tool(Lint, Program("phpcs"), "php-codesniffer"),
        tool(Lint, Program("/usr/bin/rubocop"), "rubocop"),
        tool(Lint, Program("shellcheck"), "shellcheck"),
        tool(Bench, Program("bpftool"), "bpftool"),
        tool(Bench, Program("cc"), "gcc"),
        tool(Bench, Program("chromedriver"), "chromium-driver"),
        tool(Bench, Proof::PythonModule("ensurepip"), "python3-venv"),
        tool(Bench, Program("curl"), "curl"),
        tool(Bench, Program("go"), "golang-go"),
        tool(Bench, Program("/usr/bin/time"), "time"),
        tool(Bench, Program("llvm-symbolizer"), "llvm"),
        tool(Bench, Program("mount"), "mount"),
        tool(Bench, Program("perf"), "linux-perf"),
        tool(Bench, Program("/usr/lib/postgresql/15/bin/pgbench"), "postgresql-15"),
        tool(Bench, Program("readelf"), "binutils"),
        tool(Bench, Program("taskset"), "util-linux"),
        tool(JvmBench, Program("mvn"), "maven"),
        tool(JvmBench, Program("wrk"), "wrk"),
        tool(JvmBench, Program("ip"), "iproute2"),
        tool(JvmBench, Program("tomcat10-instance-create"), "tomcat10-user"),
        tool(JvmBench, Program("/usr/share/doc/tomcat10-examples/copyright"), "tomcat10-examples"),
        tool(NodeBench, Program("wrk"), "wrk"),
        tool(NodeBench, Program("ip"), "iproute2"),
        tool(ScriptsBench, Program("wrk"), "wrk"),
        tool(ScriptsBench, Program("ip"), "iproute2"),
        tool(ScriptsBench, Program("nginx"), "nginx-light"),
        tool(ScriptsBench, Program("/usr/bin/puma"), "puma"),
        tool(ScriptsBench, Program("/usr/share/doc/ruby-rack/copyright"), "ruby-rack"),
        tool(ScriptsBench, Program("/usr/bin/rubocop"), "rubocop"),
        tool(ScriptsBench, Program("/usr/sbin/php-fpm8.2"), "php8.2-fpm"),
        tool(ScriptsBench, Program("phpcs"), "php-codesniffer"),
        tool(ScriptsBench, Program("/usr/share/dokuwiki/doku.php"), "dokuwiki"),
        tool(StacksBench, Program("nginx"), "nginx-light"),
        tool(StacksBench, Program("wrk"), "wrk"),
        tool(StacksBench, Program("openssl"), "openssl"),
        tool(StacksBench, Program("ip"), "iproute2"),
        tool(StacksBench, Program("/usr/lib/postgresql/15/bin/pgbench"), "postgresql-15"),
        tool(StacksBench, Program("redis-server"), "redis-server"),
        tool(StacksBench, Program("sqlite3"), "sqlite3"),
        tool(StacksBench, Program("ffmpeg"), "ffmpeg"),
        tool(StacksBench, Program("tjbench"), "libjpeg-turbo-progs"),
        tool(StacksBench, Program("cwebp"), "webp"),
        tool(StacksBench, Program("gpg"), "gpg"),
        tool(StacksBench, Program("zstd"), "zstd"),
        tool(StacksBench, Program("hugo"), "hugo"),
        tool(StacksBench, Program("restic"), "restic"),
        tool(StacksBench, Program("sccache"), "sccache"),
        tool(StacksBench, Library("libopenblas.so"), "libopenblas-dev"),
        tool(StacksBench, Proof::PythonModule("numpy"), "python3-numpy"),
        tool(StacksBench, Program("/usr/share/doc/libc6-dbg/copyright"), "libc6-dbg"),
    ]
};

const fn tool(purpose: Purpose, proof: Proof, debian_package: &'static str) -> Tool {
    Tool { purpose, proof, debian_package }
}

/// The large packages that few tests use, with how those tests' names begin.
const ONLY_FOR: &[(&str, &[&str])] = &[
    (
        "chromium-driver",
        &[
            "agent_http::",
            "comparisons::",
            "formats::",
            "moments::",
            "page",
            "summaries::",
            "tool_formats::",
            "wakers::",
        ],
    ),
    ("clang", &["split_dwarf::"]),
    ("firefox-esr", &["page_firefox::"]),
    ("libboost-context-dev", &["hard_stacks::"]),
    ("libopenblas-dev", &["hard_stacks::"]),
    ("llvm", &["split_dwarf::"]),
    ("openjdk-17-jdk-headless", &["jvm", "runtime", "several_runtimes::", "truth::"]),
    ("postgresql-15", &["services::", "wait_stories::"]),
    ("qemu-system-arm", &["matrix::"]),
    ("qemu-system-x86", &["matrix::", "memory_guest::"]),
];

pub fn install_for_tests(tests: &[String]) -> Result<()> {
    let is_chosen = |start: &&str| tests.iter().any(|test| test.starts_with(start));
    if is_chosen(&"incidents::") {
        install_missing(Purpose::Shop)?;
    }
    install(Purpose::Test, |package| {
        let users = ONLY_FOR.iter().find(|(large, _)| *large == package);
        users.is_none_or(|(_, users)| users.iter().any(is_chosen))
    })
}

pub fn install_missing(purpose: Purpose) -> Result<()> {
    install(purpose, |_| true)
}

fn install(purpose: Purpose, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let missing = || Vec::from_iter(missing_packages(purpose).filter(|it| is_wanted(it)));
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    ensure!(is_on_path("apt-get"), "install your system's match for these Debian packages: {list}");
    eprintln!("Installing {list}");
    apt_get().arg("update").run()?;
    apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages).run()?;
    let still_missing = missing().join(" ");
    ensure!(still_missing.is_empty(), "installed, but not found: {still_missing}; check PATH");
    Ok(())
}

/// `PATH`, with a Go in front if it has none of 1.21 or later. Debian 12 has 1.19.
pub fn path_with_go() -> Result<String> {
    let path = env::var("PATH")?;
    let releases = Command::new("go").args(["list", "-f", "{{context.ReleaseTags}}", "os"]).read();
    if releases.is_ok_and(|releases| releases.contains("go1.21")) {
        return Ok(path);
    }
    Ok(format!("{}:{path}", go_from_conda()?.display()))
}

/// conda-forge builds Go for no C compiler or for one of its own, and the workloads need ours.
fn go_from_conda() -> Result<PathBuf> {
    const WITH_CGO: &str = "\nCGO_ENABLED=1\nCC=cc\nCXX=c++\n";
    let prefix = conda::environment("go", "go-nocgo=1.26");
    let defaults = prefix.join("go/go.env");
    let settings = fs::read_to_string(&defaults)?;
    if !settings.ends_with(WITH_CGO) {
        // The file is a hard link into a cache of packages, which must stay as it is.
        fs::remove_file(&defaults)?;
        fs::write(defaults, settings + WITH_CGO)?;
    }
    Ok(prefix.join("bin"))
}

fn missing_packages(purpose: Purpose) -> impl Iterator<Item = &'static str> {
    let missing = TOOLS.iter().filter(move |tool| tool.purpose == purpose && !tool.proof.holds());
    missing.map(|tool| tool.debian_package)
}

fn apt_get() -> Command {
    let mut command = as_root("env");
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    command
}

impl Proof {
    fn holds(&self) -> bool {
        match self {
            Self::Program(name) => is_on_path(name),
            // The compiler prints the bare name of a file that it cannot find.
            Self::Library(name) => Command::new("cc")
                .arg(format!("-print-file-name={name}"))
                .read()
                .is_ok_and(|path| path != *name),
            Self::PythonModule(name) => Command::new("/usr/bin/python3")
                .args(["-c", &format!("import {name}")])
                .output()
                .is_ok_and(|output| output.status.success()),
        }
    }
}
