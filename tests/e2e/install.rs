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

/// Unpacks the archive `$0` into an empty `$1`. Its own dates are constant, and would make an
/// earlier build look fresh.
const UNPACK: &str = r#"rm -rf "$1" && mkdir -p "$1" && tar --extract --touch --file "$0" -C "$1""#;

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
    let manifest = paths::workspace_root().join("profiler-user/Cargo.toml");
    cargo("package").words("--allow-dirty --no-verify --manifest-path").arg(manifest).run_tool();
    let name = concat!("profiler-user-", env!("CARGO_PKG_VERSION"));
    let archive = paths::target_dir().join(format!("package/{name}.crate"));

    // At a fixed path, the compiler reuses what has not changed since the last run. Cargo looks for
    // no workspace above a folder called `target/package`.
    let elsewhere = paths::target_dir().join("install/target/package");
    Cmd::shell(UNPACK).arg(archive).arg(&elsewhere).run_tool();
    install_and_profile(cargo("install").arg("--path").arg(elsewhere.join(name)));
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
