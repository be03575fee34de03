//! What a program was started with.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use crate::launch::{self, App, OWN_NAME};
use crate::model::{DeclaredService, Pid, Program, Ticket};
use crate::process::{Outbox, Request};

/// It comes from the exec, or else from `/proc`. The program's forks share it.
#[derive(Default)]
pub struct Launch {
    pub(super) program: RefCell<Option<Program>>,
    pub service: OnceCell<DeclaredService>,
    pub(super) awaits_folder: Cell<bool>,
}

impl Launch {
    pub fn is_known(&self) -> bool {
        self.program.borrow().is_some() && self.service.get().is_some()
    }

    pub fn is_nsprof(&self) -> bool {
        self.program.borrow().as_ref().is_some_and(|it| it.name == OWN_NAME && it.app.is_empty())
    }

    /// The first that is given holds.
    pub fn set_program(&self, program: Program) {
        self.program.borrow_mut().get_or_insert(program);
    }

    /// `earlier` is the launch of the program that made the exec. Returns the path of a script whose
    /// folder is still to be found.
    pub fn read_command_line(
        &self,
        executable: &[u8],
        command_line: &[u8],
        earlier: &Self,
    ) -> Option<String> {
        let app = launch::app(crate::runtimes::LAUNCHERS, executable, command_line);
        self.set_program(match &app {
            // A scan will ask the parent, if we know too little of it.
            App::AsParent => earlier.program.borrow().clone().filter(|it| !it.app.is_empty())?,
            app => app.program().unwrap_or_else(|| Program {
                name: launch::started_as(command_line),
                app: String::new(),
            }),
        });
        app.relative_script().map(Into::into)
    }
}

/// The launches whose scripts are being looked for in their working folders.
#[derive(Default)]
pub struct ScriptSearches(HashMap<Ticket, Rc<Launch>>);

impl ScriptSearches {
    pub fn begin(&mut self, pid: Pid, script: String, launch: Rc<Launch>, outbox: &Outbox) {
        launch.awaits_folder.set(true);
        self.0.insert(outbox.ask(|ticket| Request::NameScript(ticket, pid, script)), launch);
    }

    pub fn end(&mut self, ticket: Ticket, name: Option<String>) {
        let Some(launch) = self.0.remove(&ticket) else { return };
        launch.awaits_folder.set(false);
        if let Some((program, name)) = launch.program.borrow_mut().as_mut().zip(name) {
            program.name = name;
        }
    }
}
