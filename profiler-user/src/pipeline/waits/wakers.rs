//! Who or what ended each sleep, and so which service is at the other end of a connection.

use std::rc::Rc;

use foldhash::HashMap;

use super::parties::Sampled;
use super::signs::{Marks, Signs};
use super::{Kinds, Link, Links, Party};
use crate::model::{Cause, Endpoint, WaitState, limits};
use crate::pipeline::Settings;
use crate::profile::SERVICE_NAME;

const DEVICES: [(Marks, &str); 3] =
    [(Marks::TIMER, "[timer]"), (Marks::DISK, "[disk]"), (Marks::NETWORK, "[network]")];

/// A link for each moment, with its waker alone.
pub(super) fn find(kinds: &mut Kinds) -> Vec<Link> {
    let window = kinds.signs.window;
    let moments = window.moments.as_slice().iter().filter(|_| !window.threads.is_empty());
    let links = moments.map(|moment| {
        let (state, _) = window.stack(moment.stack as usize).0.wait()?;
        (state != WaitState::Runnable && !moment.follows).then_some(())?;
        identify(&mut kinds.signs, *window.others.wakers.get(&(moment.thread, moment.since))?)
    });
    links.map(|waker| Link { waker, holder: None }).collect()
}

/// Absent if the kernel's frames have no names, since the task may then be one that was interrupted.
fn identify(signs: &mut Signs, waker: Sampled) -> Option<Party> {
    let (marks, (task, _)) = (signs.marks(waker.stack), signs.window.stack(waker.stack));
    marks.contains(Marks::NAMED_IN_KERNEL).then_some(())?;
    // A softirq works for the task under it only if that has just sent a packet to this host.
    let is_for_sender = marks.contains(Marks::BACKLOG | Marks::TRANSMIT);
    let is_borrowed =
        marks.contains(Marks::INTERRUPT) || (marks.contains(Marks::SOFTIRQ) && !is_for_sender);
    let device =
        signs.of(waker.stack).find_map(|sign| DEVICES.iter().find(|it| sign.marks.contains(it.0)));
    Some(Party::Device(match device {
        Some((_, name)) if is_borrowed || (task.is_kernel_thread && !is_for_sender) => name,
        _ if is_borrowed => "[interrupt]",
        _ if task.is_visible() => return Some(Party::Thread(waker)),
        _ if task.is_kernel_thread => "[kernel]",
        _ => "[outside]",
    }))
}

/// The services on this host that have answered on a connection. It is kept for the waits that they
/// do not end: those that time out, or are still going on.
#[derive(Default)]
pub struct Peers(HashMap<Rc<Endpoint>, String>);

impl Peers {
    pub fn learn(&mut self, kinds: &mut Kinds, links: &Links, settings: &Settings) {
        let (window, mut answers) = (kinds.signs.window, HashMap::<_, HashMap<_, u32>>::default());
        for (moment, link) in window.moments.as_slice().iter().zip(&links.0) {
            let (sleeper, _) = window.stack(moment.stack as usize);
            if let Some(((_, Cause::Peer(endpoint)), Party::Thread(waker))) =
                sleeper.wait().zip(link.waker)
                && kinds.signs.marks(waker.stack).contains(Marks::DELIVERY)
            {
                let (task, _) = window.stack(waker.stack);
                *answers.entry(endpoint).or_default().entry(task).or_default() += 1;
            }
        }
        for (endpoint, tasks) in answers {
            let mut services = HashMap::<_, u32>::default();
            for (task, count) in tasks.into_iter().filter(|(task, _)| !task.is_kernel_thread) {
                *services
                    .entry(task.labels(settings).get(SERVICE_NAME).into_owned())
                    .or_default() += count;
            }
            if self.0.len() >= limits::PEERS {
                self.0.clear();
            }
            // Now and then a softirq delivers another sender's packet.
            let commonest = services.into_iter().map(|(service, count)| (count, service)).max();
            self.0.extend(commonest.map(|(_, service)| (endpoint.clone(), service)));
        }
    }

    /// The label `peer`.
    pub fn name<'a>(&'a self, endpoint: &'a Endpoint) -> &'a str {
        self.0.get(endpoint).unwrap_or(&endpoint.address)
    }
}
