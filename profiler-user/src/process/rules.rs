//! Gets the unwind rule for an address of a file: from its tables, or from a worker that traces its
//! machine code.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::module::{Module, Tables};
use super::{Outbox, Request};
use crate::model::{FileOffset, HeldFile, Ticket, Time, Trace, TraceQuery, Unnamed, limits};
use crate::unwind::{Answer, Code, FileUnwinder, Site};

/// After tracing has failed, the tables are believed for this long.
const RETRY_TRACING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Tracing {
    is_being_traced: Cell<bool>,
    trace_from: Cell<Time>,
}

/// The queries for one file that have not been sent yet.
struct Batch {
    module: Rc<Module>,
    file: Arc<HeldFile>,
    queries: BTreeMap<FileOffset, TraceQuery>,
}

#[derive(Default)]
pub struct Rules {
    now: Time,
    batches: HashMap<*const Module, Batch>,
    tracing: HashMap<Ticket, Rc<Module>>,
    outbox: Outbox,
}

impl Rules {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self { outbox, ..Self::default() }
    }

    #[inline]
    pub(super) fn at(
        &mut self,
        (module, unwinder, file): (&Rc<Module>, &mut FileUnwinder, Option<&Arc<HeldFile>>),
        offset: FileOffset,
        site: Site,
    ) -> Code {
        let Tracing { is_being_traced, trace_from } = &module.tracing;
        let file = file.filter(|_| self.now >= trace_from.get());
        match (unwinder.rule(&module.info, offset, site), file) {
            (Answer::Rule(rule), _) | (Answer::Unproven(rule, _), None) => Code::Mapped(rule),
            // The sample asks again when it is next tried.
            _ if is_being_traced.get() => Code::Pending,
            (Answer::Unproven(_, query), Some(file)) => {
                let batch = self.batches.entry(Rc::as_ptr(module)).or_insert_with(|| Batch {
                    module: module.clone(),
                    file: file.clone(),
                    queries: BTreeMap::new(),
                });
                if batch.queries.len() < limits::TRACE_QUERIES {
                    batch.queries.insert(offset, query);
                }
                Code::Pending
            }
        }
    }

    pub fn advance(&mut self, now: Time) {
        self.now = now;
        for (_, Batch { module, file, queries }) in self.batches.drain() {
            let ticket =
                self.outbox.ask(|it| Request::Trace(it, file, queries.into_values().collect()));
            module.tracing.is_being_traced.set(true);
            self.tracing.insert(ticket, module);
        }
    }

    pub fn traced(&mut self, ticket: Ticket, result: Result<Vec<Trace>, Unnamed>) {
        let Some(module) = self.tracing.remove(&ticket) else { return };
        module.tracing.is_being_traced.set(false);
        match (result, &mut *module.tables.borrow_mut()) {
            (Ok(traces), Tables::Ready(unwinder)) => unwinder.learn(traces),
            (Ok(_), _) => {}
            (Err(_), _) => module.tracing.trace_from.set(self.now + RETRY_TRACING),
        }
    }
}
