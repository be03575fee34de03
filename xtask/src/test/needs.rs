//! Which end-to-end tests need more than the ordinary build of nsprof.

use std::collections::BTreeSet;

use anyhow::Result;
use nsprof_tests::ARM64_TARGET;
use nsprof_tests::paths::Artifact;

use crate::dist;
use crate::shell::build_nsprof;

/// By how the tests' names begin. A test that uses an artifact and is not listed here fails.
const USERS: [(Artifact, &[&str]); 4] = [
    (Artifact::Static, &["doctor::", "matrix::", "memory_guest::", "name_service::"]),
    (
        Artifact::StaticForArm64,
        &["matrix::arm64::", "matrix::events::", "matrix::identity::", "deploy::package_for_arm64"],
    ),
    (
        Artifact::Package,
        &["deploy::daemonset_", "deploy::package_has_", "deploy::packaged_", "deploy::unit_"],
    ),
    (Artifact::PackageForArm64, &["deploy::package_for_arm64"]),
];

pub fn artifacts_of(tests: &[String]) -> BTreeSet<Artifact> {
    let is_chosen = |start: &&str| tests.iter().any(|test| test.starts_with(start));
    USERS.iter().filter(|(_, users)| users.iter().any(is_chosen)).map(|&(it, _)| it).collect()
}

pub fn build_for(tests: &[String]) -> Result<()> {
    build_nsprof()?;
    artifacts_of(tests).into_iter().try_for_each(|artifact| match artifact {
        Artifact::Static => dist::build_static_nsprof(None).map(drop),
        Artifact::StaticForArm64 => dist::build_static_nsprof(Some(ARM64_TARGET)).map(drop),
        Artifact::Package => dist::run(&dist::Options::default()),
        Artifact::PackageForArm64 => {
            dist::run(&dist::Options { target: Some(ARM64_TARGET.into()) })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An ordinary test waits for no package, and a guest of x86-64 for no build for arm64.
    #[test]
    fn only_what_is_used_is_built() {
        let of = |test: &str| Vec::from_iter(artifacts_of(&[test.to_owned()]));
        assert_eq!(of("exec::doctor"), []);
        assert_eq!(of("matrix::lockdown"), [Artifact::Static]);
        assert_eq!(of("matrix::events::python"), [Artifact::Static, Artifact::StaticForArm64]);
        assert_eq!(
            of("deploy::package_for_arm64"),
            [Artifact::StaticForArm64, Artifact::PackageForArm64]
        );
    }
}
