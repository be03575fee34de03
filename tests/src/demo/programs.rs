//! Installing and building the shop's own services.

use std::path::PathBuf;

use crate::{Cmd, Program, node, paths, pypi};

pub(super) const JDK: &str = "/usr/lib/jvm/java-17-openjdk-amd64";

const FROM_PYPI: &str = "django==5.2.20 gunicorn==23.0.0 psycopg==3.3.11 psycopg-binary==3.3.11 \
                         redis==8.2.1 fastapi==0.170.10 uvicorn==0.58.0";
const FROM_NPM: &str = "express@5.1.0 typescript@5.9.3 @types/express@5.0.6 @types/node@20.9.5";

pub struct Programs {
    pub(super) python: PathBuf,
    pub(super) node_modules: PathBuf,
    pub(super) search: Program,
    pub(super) inventory: Program,
    pub(super) ledger: Program,
    pub(super) pricing: Program,
    pub(super) shipping: Program,
    pub(super) dearer_shipping: Program,
    pub(super) reindex: Program,
}

impl Programs {
    /// Only the first call takes long.
    pub fn build() -> Self {
        Self {
            python: python(),
            search: search(),
            node_modules: node_modules(),
            inventory: inventory(),
            ledger: go("ledger", ""),
            pricing: go("pricing", ""),
            shipping: go("shipping", ""),
            dearer_shipping: go("shipping", "-ldflags=-X=main.release=2"),
            reindex: go("reindex", ""),
        }
    }
}

pub fn source(name: &str) -> PathBuf {
    paths::workload_sources().join("shop").join(name)
}

/// The interpreter of an environment with Django, FastAPI and their servers.
pub fn python() -> PathBuf {
    pypi::python_with(pypi::SYSTEM_PYTHON.as_ref(), FROM_PYPI)
}

fn node_modules() -> PathBuf {
    node::packages("shop", FROM_NPM)
}

pub fn search() -> Program {
    // `tsc` wants `node_modules` beside the source, and `built_by` adds `-o PATH`.
    let script = r#"set -e; built=$(mktemp -d); trap 'rm -r "$built"' EXIT; cd "$built"
        cp "$0" .; ln -s "$1" node_modules
        node node_modules/typescript/bin/tsc --strict --noUnusedLocals --noUnusedParameters \
            --skipLibCheck --target es2022 --module node16 search.ts >&2
        cp search.js "$3""#;
    Program::built_by("search.js", Cmd::shell(script).arg(source("search.ts")).arg(node_modules()))
}

pub fn inventory() -> Program {
    let script = r#"set -e; built=$(mktemp -d); trap 'rm -r "$built"' EXIT
        "$1"/bin/javac -Xlint:all -Werror -d "$built" "$0"
        "$1"/bin/jar --create --file "$3" --main-class Inventory -C "$built" ."#;
    Program::built_by("inventory.jar", Cmd::shell(script).arg(source("Inventory.java")).arg(JDK))
}

fn go(name: &str, flags: &str) -> Program {
    let build = Cmd::new("go").words("build -C").arg(source("go").join(name));
    Program::built_by(name, build.arg("-buildvcs=false").words(flags))
}
