//! What each of a window's frames says of a wait or of a wake-up, once it has a name.

use bitflags::bitflags;
use engine::query::{Layer, Libraries};

use crate::model::Line;
use crate::pipeline::naming::describe;
use crate::pipeline::window::{Source, Window};
use crate::runtimes::waiting::{self, Meaning};
use crate::symbols::KernelNames;

bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Marks: u32 {
        /// A frame of the kernel's, and one that has a name.
        const KERNEL = 1;
        const NAMED_IN_KERNEL = 1 << 1;
        const INTERRUPT = 1 << 2;
        const SOFTIRQ = 1 << 3;
        /// The queue that loopback and veth deliver from, and the call that sends into it.
        const BACKLOG = 1 << 4;
        const TRANSMIT = 1 << 5;
        /// Where what a peer has sent comes to its socket.
        const DELIVERY = 1 << 6;
        const TIMER = 1 << 7;
        const DISK = 1 << 8;
        const NETWORK = 1 << 9;
        const FILE_SYSTEM = 1 << 10;
        const KERNEL_LOCK = 1 << 11;
        /// A runtime's frame, one of those that is the program's own, and native code that is neither
        /// the system's nor an interpreter's.
        const SCRIPT = 1 << 12;
        const PROGRAM = 1 << 13;
        const FOREIGN = 1 << 14;
        const EVENT_LOOP = 1 << 15;
        const PTHREAD_MUTEX = 1 << 16;
        /// A signal that breaks off a wait. One that a signalfd was waiting for does not.
        const SIGNAL = 1 << 17;
    }
}

/// By parts of the kernel's names.
const IN_KERNEL: [(Marks, &[&str]); 11] = [
    (
        Marks::INTERRUPT,
        &[
            "sysvec_",
            "common_interrupt",
            "irq_exit",
            "handle_irq",
            "handle_domain_irq",
            "_irq_handler",
            "el0_irq",
            "el1_irq",
            "run_ksoftirqd",
            "do_idle",
        ],
    ),
    (Marks::SOFTIRQ, &["do_softirq", "handle_softirqs"]),
    (Marks::SIGNAL, &["signal_wake_up", "complete_signal", "zap_other_threads"]),
    (Marks::BACKLOG, &["process_backlog"]),
    (Marks::TRANSMIT, &["dev_queue_xmit", "ip_finish_output2", "ip6_finish_output2", "netif_rx"]),
    (
        Marks::DELIVERY,
        &[
            "tcp_v4_rcv",
            "tcp_v6_rcv",
            "udp_rcv",
            "udpv6_rcv",
            "unix_stream_sendmsg",
            "unix_dgram_sendmsg",
            "unix_write_space",
        ],
    ),
    (Marks::TIMER, &["hrtimer_wakeup", "hrtimer_run_queues", "call_timer_fn"]),
    (
        Marks::DISK,
        &["bio_endio", "blk_update_request", "blk_mq_", "_end_io", "end_bio", "kjournald2"],
    ),
    (Marks::NETWORK, &["net_rx_action"]),
    (
        Marks::FILE_SYSTEM,
        &[
            "io_schedule",
            "jbd2_",
            "xlog_",
            "xfs_buf",
            "btrfs_",
            "nfs_",
            "nfs4_",
            "rpc_wait",
            "fuse_",
            "submit_bio",
            "balance_dirty_pages",
            "wb_wait",
        ],
    ),
    (Marks::KERNEL_LOCK, &["rwsem_down", "mutex_lock"]),
];

#[derive(Clone, Copy, Default)]
pub struct Sign {
    pub marks: Marks,
    pub meaning: Option<Meaning>,
}

pub struct Signs<'a> {
    pub window: &'a Window,
    kernel: &'a KernelNames,
    libraries: Libraries,
    /// By index into the window's frames.
    known: Vec<Option<Sign>>,
}

impl<'a> Signs<'a> {
    pub fn new(window: &'a Window, kernel: &'a KernelNames) -> Self {
        Self {
            window,
            kernel,
            libraries: crate::runtimes::libraries(),
            known: vec![None; window.frames.len()],
        }
    }

    /// Leaf first, of the stack at this index.
    pub fn of(&mut self, stack: usize) -> impl Iterator<Item = Sign> {
        let (_, frames) = self.window.stack(stack);
        frames.iter().filter_map(|&index| {
            let known = *self.known.get(index as usize)?;
            Some(known.unwrap_or_else(|| {
                let sign = self.read(index as usize);
                *self.known[index as usize].insert(sign)
            }))
        })
    }

    /// Of the whole of that stack.
    pub fn marks(&mut self, stack: usize) -> Marks {
        self.of(stack).map(|sign| sign.marks).collect()
    }

    fn read(&self, index: usize) -> Sign {
        let frame = self.window.frames[index];
        let source = self.window.source(frame);
        let (module, _, name) = describe(source, frame, self.window.end, self.kernel);
        let lines = name.unwrap_or_default();
        if let Source::Kernel(_) | Source::KernelGenerated(_) = source {
            let name = lines.first().map_or("", |line| &line.function.name);
            let found =
                IN_KERNEL.iter().filter(|(_, parts)| parts.iter().any(|it| name.contains(it)));
            let mut marks = found.map(|it| it.0).collect::<Marks>() | Marks::KERNEL;
            marks.set(Marks::NAMED_IN_KERNEL, !name.is_empty());
            return Sign { marks, meaning: None };
        }
        let (mut sign, path) = (Sign::default(), &module.path);
        let is_script = self.libraries.has_mapping(path);
        let is_foreign = |name| {
            !self.libraries.is_machinery(path) && self.libraries.layer(name, "", path) == Layer::Own
        };
        sign.marks.set(Marks::SCRIPT, is_script);
        sign.marks.set(
            Marks::FOREIGN,
            !is_script && is_foreign(lines.first().map_or("", |it| &it.function.name)),
        );
        for Line { function, .. } in &lines {
            let (name, file) = (&function.name, &function.file);
            match waiting::meaning(name, file, path) {
                Some(Meaning::EventLoop) => sign.marks |= Marks::EVENT_LOOP,
                // Of inlined calls too, the innermost that is sure holds.
                Some(meaning) if matches!(sign.meaning, None | Some(Meaning::Mostly(_))) => {
                    sign.meaning = Some(meaning)
                        .filter(|_| !sign.marks.contains(Marks::PROGRAM))
                        .or(sign.meaning)
                }
                _ => {}
            }
            if is_script && !file.is_empty() && self.libraries.layer(name, file, path) == Layer::Own
            {
                sign.marks |= Marks::PROGRAM;
            }
            if name.ends_with("pthread_mutex_lock") {
                sign.marks |= Marks::PTHREAD_MUTEX;
            }
        }
        sign
    }
}
