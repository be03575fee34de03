//! Reads what a process was launched with, for one whose exec we did not see.

use std::fs::File;
use std::io::Read;
use std::iter::successors;

use super::scan::{layout, stat};
use crate::kernel::{COMMAND_LINE_BYTES, ENVIRONMENT_BYTES};
use crate::launch::{self, App};
use crate::model::{DeclaredService, Pid};

/// A pool's worker is a child or a grandchild of the process that was launched.
const GENERATIONS: usize = 4;

/// A new title overwrites the command line and the environment. The parent that the process was
/// forked from may still have them.
pub fn read(task: Pid, executable: &[u8]) -> (String, DeclaredService) {
    let parent = |&task: &Pid| stat(task, [4]).map(|[parent]| Pid(parent as u32));
    let own_layout = layout(task);
    let mut service = None;
    for (generation, task) in successors(Some(task), parent).take(GENERATIONS).enumerate() {
        let command_line = head(task, "cmdline", COMMAND_LINE_BYTES);
        let is_same_program = generation == 0 || layout(task) == own_layout;
        if is_same_program {
            let declared = launch::declared_service(&head(task, "environ", ENVIRONMENT_BYTES));
            service = service.or(Some(declared).filter(|it| *it != DeclaredService::default()));
        }
        let app = launch::app_of_running(executable, &command_line);
        if let App::Named(app) = app {
            return (app, service.unwrap_or_default());
        }
        // Only a helper that an interpreter has started anew goes by a parent that is another launch.
        let is_helper = launch::app(executable, &command_line) == App::AsParent;
        let is_forked = || parent(&task).is_some_and(|it| layout(it) == own_layout);
        if app == App::Unknown || !(is_helper || is_forked()) {
            break;
        }
    }
    (String::new(), service.unwrap_or_default())
}

fn head(task: Pid, file: &str, bytes: usize) -> Vec<u8> {
    let mut head = Vec::new();
    let file = File::open(format!("/proc/{task}/{file}"));
    file.and_then(|file| file.take(bytes as u64).read_to_end(&mut head)).ok();
    head
}
