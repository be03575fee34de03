//! The shop's servers: how each is started, and how it is stopped.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::programs::{JDK, Programs, source};
use super::{database, network};
use crate::{Cmd, Process, Program, Scene, Signal, eventually};

/// The other ports are also in `nginx.conf`, and in the sources of the services that call them.
pub(super) const NGINX_PORT: u16 = 8080;
const TIME_TO_STOP: Duration = Duration::from_secs(3);

pub(super) struct Recipe {
    pub(super) name: &'static str,
    port: u16,
    cmd: Cmd,
}

/// Stopped when dropped.
pub(super) struct Server {
    pub(super) name: &'static str,
    pub(super) process: Process,
    port: u16,
    log: PathBuf,
}

impl Recipe {
    pub(super) fn all(programs: &Programs) -> [Self; 10] {
        let nginx =
            Cmd::new("/usr/sbin/nginx").words("-e stderr -p . -c").arg(source("nginx.conf"));
        let redis = Cmd::new("redis-server").words("--bind 127.0.0.1 --save").arg("");
        [
            Self { name: "nginx", port: NGINX_PORT, cmd: nginx },
            Self::storefront(programs),
            Self::recommend(programs),
            Self::search(programs),
            Self::inventory(programs),
            Self::go("pricing", 8005, &programs.pricing),
            Self::shipping(&programs.shipping),
            Self::go("ledger", 8007, &programs.ledger),
            Self { name: "redis-server", port: 6379, cmd: redis },
            Self { name: "postgres", port: 5432, cmd: database::server() },
        ]
    }

    pub(super) fn inventory(programs: &Programs) -> Self {
        let java = Cmd::new(format!("{JDK}/bin/java")).words("-Xmx256m -jar");
        Self::service("inventory", 8004, |port| java.arg(&programs.inventory).arg(port))
    }

    pub(super) fn shipping(release: &Program) -> Self {
        Self::go("shipping", 8006, release)
    }

    fn storefront(programs: &Programs) -> Self {
        let gunicorn = python(programs, "gunicorn").words("--workers 2 --threads 12");
        Self::service("storefront", 8001, |port| {
            gunicorn.words(&format!("--bind 127.0.0.1:{port} storefront.wsgi"))
        })
    }

    fn recommend(programs: &Programs) -> Self {
        let uvicorn = python(programs, "uvicorn").words("--no-access-log recommend:app --port");
        Self::service("recommend", 8002, |port| uvicorn.arg(port))
    }

    fn search(programs: &Programs) -> Self {
        let env = Cmd::new("env").arg(format!("NODE_PATH={}", programs.node_modules.display()));
        Self::service("search", 8003, |port| env.arg("node").arg(&programs.search).arg(port))
    }

    fn go(name: &'static str, port: u16, program: &Program) -> Self {
        Self::service(name, port, |port| Cmd::new(program).arg(format!("127.0.0.1:{port}")))
    }

    fn service(name: &'static str, port: u16, on_port: impl FnOnce(&str) -> Cmd) -> Self {
        let cmd = on_port(&port.to_string()).env(&format!("OTEL_SERVICE_NAME={name}"));
        Self { name, port, cmd }
    }

    pub(super) fn start(self, scene: &Scene) -> Server {
        let log = scene.path(&format!("logs/{}.log", self.name));
        let logged = Cmd::shell(r#"exec "$@" >>"$0" 2>&1"#).arg(&log);
        let process = scene.start(logged.then(network::inside(self.cmd)));
        Server { name: self.name, process, port: self.port, log }
    }
}

/// It writes no bytecode, which would be root's files in the checkout.
fn python(programs: &Programs, server: &str) -> Cmd {
    // The server's path has a `=`, so `env` would take it for a variable.
    let script = r#"PYTHONPATH=$0 PYTHONDONTWRITEBYTECODE=1 exec "$@""#;
    Cmd::shell(script).arg(source("python")).arg(programs.python.with_file_name(server))
}

impl Server {
    pub(super) fn await_listening(&mut self, scene: &Scene) -> Result<(), String> {
        let port = self.port;
        let listens = || network::spawn(scene, move || network::connect(port).is_ok()).join();
        if !eventually(|| !self.process.is_running() || listens().is_ok_and(|it| it)) {
            return Err(self.complaint("does not listen"));
        }
        self.check()
    }

    pub(super) fn check(&mut self) -> Result<(), String> {
        if self.process.is_running() { Ok(()) } else { Err(self.complaint("has ended")) }
    }

    pub(super) fn complaint(&self, what: &str) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        let last = lines[lines.len().saturating_sub(60)..].join("\n");
        format!("{} {what}. The end of its log:\n{last}", self.name)
    }
}

/// On SIGINT each server ends its own workers, which would otherwise write to the folder as it goes.
impl Drop for Server {
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal(Signal::INT);
        }
        let start = Instant::now();
        eventually(|| !self.process.is_running() || start.elapsed() > TIME_TO_STOP);
    }
}
