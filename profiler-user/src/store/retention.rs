//! Deleting by age and size. The newest file always stays: it carries the sequence number.

use super::{Name, Store, Uptime};

impl Store {
    pub(super) fn delete_expired(&mut self, now: Uptime) {
        let expired: Vec<_> = (self.shared.index().values().rev().skip(1))
            .filter(|file| now.since(file.closed) > self.limits.age)
            .map(|file| file.name)
            .collect();
        for name in expired.into_iter().rev() {
            if !self.delete(name) {
                break;
            }
            self.upkeep.deleted_for_age += 1;
        }
    }

    pub(super) fn delete_excess(&mut self) {
        let mut bytes = self.bytes();
        while bytes > self.limits.bytes {
            let oldest = self.shared.index().values().next().map_or(0, |file| file.bytes);
            if !self.delete_oldest() {
                break;
            }
            bytes -= oldest;
            self.upkeep.deleted_for_size += 1;
        }
    }

    pub(super) fn delete_oldest(&mut self) -> bool {
        let oldest = self.shared.index().values().next().map(|file| file.name);
        self.files() > 1 && oldest.is_some_and(|name| self.delete(name))
    }

    fn delete(&mut self, name: Name) -> bool {
        if let Err(error) = self.shared.folder.remove(&name.to_string()) {
            log::debug!("cannot delete {name}: {error}");
            self.upkeep.failures += 1;
            return false;
        }
        self.shared.index().remove(&name.first);
        true
    }

    pub(super) fn remove_superseded(&mut self) {
        let folder = &self.shared.folder;
        // The merged file's name must be on the disk before its parts go.
        if !self.superseded.is_empty() && folder.sync().is_ok() {
            self.superseded.retain(|name| folder.remove(&name.to_string()).is_err());
        }
        self.upkeep.failures += u64::from(!self.superseded.is_empty());
    }
}
