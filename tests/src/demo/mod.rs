//! A small shop of real servers under load, with an agent, and a switch for each incident.
//!
//! ```no_run
//! use nsprof_tests::demo::{Incident, Settings, Shop};
//!
//! let mut shop = Shop::start(&Settings::default());
//! shop.switch(Incident::RowLock, true);
//! println!("{:?} holds it; see {}", shop.row_lock_holder(), shop.store().display());
//! ```

mod database;
mod incident;
mod load;
mod network;
pub mod programs;
mod server;
mod switches;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use database::RowLock;
pub use incident::Incident;
use load::{Load, ROUTES};
pub use load::{Request, Requests};
use programs::Programs;
use server::{NGINX_PORT, Recipe, Server};

use crate::{Agent, Cgroup, Cmd, Output, Process, Scene, paths};

pub struct Settings {
    pub nsprof: PathBuf,
    /// For `nsprof agent`, besides `--dir`.
    pub agent_flags: String,
    /// An absolute path, for a store that outlasts the shop.
    pub store: Option<PathBuf>,
    /// How long each transaction of [`Incident::RowLock`] stays idle.
    pub row_lock: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            nsprof: paths::nsprof(),
            agent_flags: "-e cpu,wait,memory".to_owned(),
            store: None,
            row_lock: Duration::from_secs(8),
        }
    }
}

/// Everything ends when this is dropped, in the order of the fields.
pub struct Shop {
    agent: Option<Agent>,
    load: Option<Load>,
    batch_job: Option<Process>,
    row_lock: Option<RowLock>,
    servers: Vec<Server>,
    quota: Option<Cgroup>,
    scene: Scene,
    programs: Programs,
    store: PathBuf,
    row_lock_time: Duration,
    incidents: Vec<Incident>,
}

impl Shop {
    /// Returns once every route has answered, the agent samples and the load runs. No incident is on.
    #[track_caller]
    pub fn start(settings: &Settings) -> Self {
        Self::try_start(settings).unwrap_or_else(|why| panic!("{why}"))
    }

    /// An error names the server that failed, and has its log.
    pub fn try_start(settings: &Settings) -> Result<Self, String> {
        let (programs, scene) = (Programs::build(), Scene::new());
        // Root's servers load code from their working folder, so others may write only switches.
        for (folder, mode) in [("", 0o755), ("logs", 0o755), (switches::FOLDER, 0o777)] {
            fs::create_dir_all(scene.path(folder))
                .and_then(|()| {
                    fs::set_permissions(scene.path(folder), Permissions::from_mode(mode))
                })
                .expect("the folder is ours");
        }
        network::create(&scene);
        database::create(&scene);
        let mut shop = Self {
            agent: None,
            load: None,
            batch_job: None,
            row_lock: None,
            servers: Recipe::all(&programs).map(|recipe| recipe.start(&scene)).into(),
            quota: None,
            store: settings.store.clone().unwrap_or_else(|| scene.path("store")),
            scene,
            programs,
            row_lock_time: settings.row_lock,
            incidents: Vec::new(),
        };
        shop.await_routes()?;
        // The agent comes late, so that its store has none of the servers' start. It stays in our
        // network, where its page can be reached.
        let agent = Cmd::new(&settings.nsprof).words("agent --dir").arg(&shop.store);
        let agent = Agent::start(&shop.scene, agent.words(&settings.agent_flags));
        shop.agent.insert(agent).store.clone_from(&shop.store);
        shop.load = Some(Load::start(&shop.scene));
        Ok(shop)
    }

    pub fn store(&self) -> &Path {
        &self.store
    }

    /// It is where the servers' `logs` are, and where more programs can run in the agent's sight.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }

    #[track_caller]
    pub fn agent(&self) -> &Agent {
        self.agent.as_ref().expect("the agent has not been stopped")
    }

    /// The agent stores its open window. The store stays until the shop is dropped.
    #[track_caller]
    pub fn stop_agent(&mut self) -> Output {
        self.agent.take().expect("the agent has not been stopped").stop()
    }

    /// The first process of a server, by its `service_name`, as the agent sees it.
    #[track_caller]
    pub fn pid_of(&self, server: &str) -> i64 {
        self.servers[self.position_of(server)].process.pid()
    }

    /// The PostgreSQL backend of [`Incident::RowLock`] while that is on, as the agent sees it.
    pub fn row_lock_holder(&self) -> Option<i64> {
        self.row_lock.as_ref().map(|lock| lock.holder)
    }

    /// The load's requests that have ended since the last call.
    pub fn take_requests(&self) -> Requests {
        self.load.as_ref().expect("the load runs").take_requests()
    }

    /// The body of nginx's answer for a route such as `/pricing/quote`.
    pub fn get(&self, route: &str) -> Result<String, String> {
        let route = route.to_owned();
        let request = network::spawn(&self.scene, move || network::get(NGINX_PORT, &route));
        request.join().expect("a request does not panic").map_err(|error| error.to_string())
    }

    /// Fails if a server or the agent has ended.
    pub fn check(&mut self) -> Result<(), String> {
        if let Some(agent) = &mut self.agent
            && !agent.process.is_running()
        {
            return Err(format!("the agent has ended: {}", agent.process.await_exit()));
        }
        self.servers.iter_mut().try_for_each(Server::check)
    }

    fn await_routes(&mut self) -> Result<(), String> {
        self.servers.iter_mut().try_for_each(|server| server.await_listening(&self.scene))?;
        database::fill(&self.scene);
        for (route, _) in ROUTES {
            if let Err(why) = self.get(route) {
                let name = route.split('/').nth(1).expect("a route begins with its server");
                let server = &self.servers[self.position_of(name)];
                return Err(server.complaint(&format!("fails {route} with {why}")));
            }
        }
        Ok(())
    }

    #[track_caller]
    fn position_of(&self, name: &str) -> usize {
        let position = self.servers.iter().position(|server| server.name == name);
        position.unwrap_or_else(|| panic!("the shop has no server {name}"))
    }
}
