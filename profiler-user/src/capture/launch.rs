//! Reads what a process was launched with, for one whose exec we did not see.

use std::fs::File;
use std::io::Read;
use std::iter::successors;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::paths;
use super::scan::{layout, stat};
use crate::abi::{COMMAND_LINE_BYTES, ENVIRONMENT_BYTES};
use crate::launch::{self, App, Launcher, OWN_NAME};
use crate::model::{DeclaredService, Pid, Program, text};

/// A pool's worker is a child or a grandchild of the process that was launched.
const GENERATIONS: usize = 4;

/// A new title overwrites the command line and the environment. The parent that the process was
/// forked from may still have them.
pub fn read(launchers: &[Launcher], task: Pid, executable: &[u8]) -> (Program, DeclaredService) {
    let parent = |&task: &Pid| stat(task, [4]).map(|[parent]| Pid(parent as u32));
    let own_layout = layout(task);
    let (mut program, mut service) = (Program::default(), None);
    for (generation, task) in successors(Some(task), parent).take(GENERATIONS).enumerate() {
        let command_line = head(task, "cmdline", COMMAND_LINE_BYTES);
        if generation == 0 {
            program.name = started_as(task, &command_line);
        }
        let is_same_program = generation == 0 || layout(task) == own_layout;
        if is_same_program {
            let declared = launch::declared_service(&head(task, "environ", ENVIRONMENT_BYTES));
            service = service.or(Some(declared).filter(|it| *it != DeclaredService::default()));
        }
        let app = launch::app_of_running(launchers, executable, &command_line);
        if let Some(named) = app.program() {
            let whole = app.relative_script().and_then(|path| script_name(task, path));
            program = Program { name: whole.unwrap_or(named.name), ..named };
            break;
        }
        // Only a helper that an interpreter has started anew goes by a parent that is another launch.
        let is_helper = launch::app(launchers, executable, &command_line) == App::AsParent;
        let is_forked = || parent(&task).is_some_and(|it| layout(it) == own_layout);
        if app == App::Unknown || !(is_helper || is_forked()) {
            break;
        }
    }
    (program, service.unwrap_or_default())
}

/// For a script that was given by a relative path. The process may have changed its folder since,
/// so the script has to be there.
pub fn script_name(task: Pid, script: &str) -> Option<String> {
    let link = format!("/proc/{task}/cwd");
    let folder = paths::link(&link)?;
    Path::new(&link).join(script).symlink_metadata().ok()?;
    let folder = paths::seen_from(&paths::link(format!("/proc/{task}/root"))?, folder);
    Some(launch::script_name(&format!("{}/{script}", text::borrowed(&folder))))
}

/// This runs in a worker, whose parent is the profiler, whatever its file is called.
fn started_as(task: Pid, command_line: &[u8]) -> String {
    if task.0 == std::os::unix::process::parent_id() {
        return OWN_NAME.into();
    }
    launch::running_as(command_line, &executed_path(task).unwrap_or_default())
}

/// The kernel leaves it after the environment, where a title does not reach, and a null pointer
/// after it ends the stack.
fn executed_path(task: Pid) -> Option<Vec<u8>> {
    let [environment_end] = stat(task, [51])?;
    let mut top = vec![0; libc::PATH_MAX as usize + size_of::<usize>()];
    let memory = File::open(format!("/proc/{task}/mem")).ok()?;
    let length = memory.read_at(&mut top, environment_end).ok()?;
    let path = text::until_nul(top.get(..length)?);
    let end = environment_end.checked_add((path.len() + 1 + size_of::<usize>()) as u64)?;
    end.is_multiple_of(rustix::param::page_size() as u64).then(|| path.to_vec())
}

fn head(task: Pid, file: &str, bytes: usize) -> Vec<u8> {
    let mut head = Vec::new();
    let file = File::open(format!("/proc/{task}/{file}"));
    file.and_then(|file| file.take(bytes as u64).read_to_end(&mut head)).ok();
    head
}
