//! Switching incidents. A switch is a file, which a service looks for as it serves a request.
//! The incidents that no service can bring about by itself are staged here.

use std::fs::{self, File};
use std::path::PathBuf;

use super::database::RowLock;
use super::server::Recipe;
use super::{Incident, Shop};
use crate::{Cgroup, Cmd};

pub(super) const FOLDER: &str = "switches";

/// Shipping needs about 80 on average, so it keeps up, but each request takes several periods.
const QUOTA_MILLICORES: u64 = 120;

impl Shop {
    /// An incident is on while a file of its name is here. See [`Self::follow_switches`].
    pub fn switches(&self) -> PathBuf {
        self.scene.path(FOLDER)
    }

    pub fn is_on(&self, incident: Incident) -> bool {
        self.switch_file(incident).exists()
    }

    /// Returns once the incident is staged, or cleared away.
    pub fn switch(&mut self, incident: Incident, on: bool) {
        self.set_switch(incident, on);
        self.follow_switches().unwrap_or_else(|why| panic!("{why}"));
    }

    /// Only makes or removes the file, as a script would.
    pub fn set_switch(&self, incident: Incident, on: bool) {
        let file = self.switch_file(incident);
        // Anyone may write in the folder, and `create_new` follows no link of theirs.
        let outcome = if on { File::create_new(file).map(drop) } else { fs::remove_file(file) };
        assert!(self.is_on(incident) == on, "cannot switch {incident}: {outcome:?}");
    }

    /// Acts on the files that have come or gone since the last call, and returns those changes.
    pub fn follow_switches(&mut self) -> Result<Vec<(Incident, bool)>, String> {
        if self.batch_job.as_mut().is_some_and(|job| !job.is_running()) {
            self.set_switch(Incident::Starve, false);
        }
        let states = Incident::all().map(|incident| (incident, self.is_on(incident)));
        let changes = Vec::from_iter(states.filter(|(it, on)| self.incidents.contains(it) != *on));
        for &(incident, on) in &changes {
            self.incidents.retain(|&other| other != incident);
            self.incidents.extend(on.then_some(incident));
            self.stage(incident, on)?;
        }
        Ok(changes)
    }

    fn switch_file(&self, incident: Incident) -> PathBuf {
        self.switches().join(incident.name())
    }

    fn stage(&mut self, incident: Incident, on: bool) -> Result<(), String> {
        match incident {
            Incident::RowLock => {
                self.row_lock = on.then(|| RowLock::take(&self.scene, self.row_lock_time));
            }
            Incident::Starve => {
                self.batch_job = on.then(|| self.scene.start(Cmd::new(&self.programs.reindex)));
            }
            Incident::Throttle if on => {
                self.quota = Some(Cgroup::cpu(&self.scene, QUOTA_MILLICORES));
                self.apply_quota();
            }
            Incident::Throttle => {
                let quota = self.quota.take().expect("the incident was on");
                quota.release(&self.servers[self.position_of("shipping")].process);
            }
            Incident::Deploy => {
                let programs = &self.programs;
                let release = if on { &programs.dearer_shipping } else { &programs.shipping };
                self.restart(Recipe::shipping(release))?;
                self.apply_quota();
            }
            // Nothing else frees a thread that waits for a monitor.
            Incident::Deadlock if !on => self.restart(Recipe::inventory(&self.programs))?,
            _ => {}
        }
        Ok(())
    }

    fn apply_quota(&self) {
        if let Some(quota) = &self.quota {
            quota.adopt(&self.servers[self.position_of("shipping")].process);
        }
    }

    fn restart(&mut self, recipe: Recipe) -> Result<(), String> {
        let position = self.position_of(recipe.name);
        drop(self.servers.remove(position));
        self.servers.insert(position, recipe.start(&self.scene));
        self.servers[position].await_listening(&self.scene)
    }
}
