//! Users install with plain `cargo install`, and have none of the BPF tools.

use nsprof_tests::{Cmd, Scene, Spin, paths};

/// Commits the working tree of `$0` to a new repository in `$1`. With fixed dates an unchanged
/// tree gives the same commit, which cargo has already built.
const SNAPSHOT: &str = r#"
    set -e
    rm -rf "$1"
    git init --quiet --bare "$1"
    export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
    cd "$0"
    git --git-dir="$1" --work-tree=. add --all
    git --git-dir="$1" --work-tree=. -c user.name=test -c user.email=test@example.invalid \
        -c commit.gpgsign=false commit --quiet --no-verify --message=snapshot
"#;

/// Unpacks the archives of version `$2` in `$0` into an empty `$1`. Their own dates are constant, and
/// would make an earlier build look fresh. No registry has this engine, so the lock file names none.
const UNPACK: &str = r#"
    set -e
    rm -rf "$1" && mkdir -p "$1" && cd "$1"
    for name in profiler-engine profiler-user; do tar --extract --touch --file "$0/$name-$2.crate"; done
    sed -i '/^name = "profiler-engine"/,/^dependencies/{/^source\|^checksum/d}' "profiler-user-$2/Cargo.lock"
"#;

/// `cargo install --locked --git URL profiler-user` gives an nsprof that profiles from any folder.
#[test]
#[ignore = "it compiles nsprof once more, and `from_the_package` finds most of the same faults"]
fn from_git() {
    let repository = paths::target_dir().join("install/snapshot.git");
    Cmd::shell(SNAPSHOT).arg(paths::workspace_root()).arg(&repository).run_tool();
    let url = format!("file://{}", repository.display());
    install_and_profile(cargo("install").arg("--git").arg(url).arg("profiler-user"));
}

/// The output of `cargo package` builds with nothing else from the workspace.
#[test]
fn from_the_package() {
    let (manifest, version) =
        (paths::workspace_root().join("Cargo.toml"), env!("CARGO_PKG_VERSION"));
    let both = "--package profiler-engine --package profiler-user --allow-dirty --no-verify";
    cargo("package").words(both).arg("--manifest-path").arg(manifest).run_tool();

    // At a fixed path, the compiler reuses what has not changed since the last run. Cargo looks for
    // no workspace above a folder called `target/package`.
    let elsewhere = paths::target_dir().join("install/target/package");
    let archives = paths::target_dir().join("package");
    Cmd::shell(UNPACK).arg(archives).arg(&elsewhere).arg(version).run_tool();
    let [engine, user] =
        ["engine", "user"].map(|it| elsewhere.join(format!("profiler-{it}-{version}")));
    let patch = format!("patch.crates-io.profiler-engine.path='{}'", engine.display());
    install_and_profile(cargo("install").arg("--config").arg(patch).arg("--path").arg(user));
}

/// Shares the workspace's builds of the dependencies. It gives way to the tests that run meanwhile,
/// because a workload that shares its CPU is sampled less exactly.
fn cargo(subcommand: &str) -> Cmd {
    let cargo = Cmd::new("nice").words("-n 19 cargo").arg(subcommand);
    // A package has none of the workspace's profiles, and with another every crate is built again.
    let cargo = cargo.arg("--config").arg("profile.dev.debug='line-tables-only'");
    cargo.words("--locked --target-dir").arg(paths::target_dir())
}

fn install_and_profile(install: Cmd) {
    let (prefix, scene) = (Scene::without_namespaces(), Scene::new());
    install.words("--debug --root").arg(prefix.path("")).run_tool();
    let spin = Spin::named("spin").build();
    let record = Cmd::new(prefix.path("bin/nsprof")).words("record -F 997");
    let burn = scene.run(record.on(spin.steps("burn 400"))).exited_with(0).burn();
    scene.profile().assert_named(&spin, &burn);
}
