//! How the agent's memory is shared out. `docs/limits.md` says what gives way, and in what order.

use super::limits;

const MIB: u64 = 1 << 20;

/// All figures are bytes, unless they say otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For all of our processes together.
    pub processes: u64,
    /// The main process's private memory, past which its caches are cut back.
    pub caches: u64,
    /// The heap of a worker, and how many there may be.
    pub worker_heap: u64,
    pub workers: usize,
    /// How many there are descriptors for, those that cannot be killed included.
    pub living_workers: usize,
    /// The heap of the one worker that has a large job.
    pub large_job_heap: u64,
    pub reply: usize,
    /// Private copies of new files, and decompressed debug information.
    pub copies: u64,
    pub unpacked: usize,
    pub waiting_samples: usize,
    /// Frames in the distinct stacks of all the windows that are not yet written.
    pub window_frames: usize,
    /// The web page's answers that are on their way to clients.
    pub answers: usize,
}

impl Budget {
    /// With less than this beside the kernel's part, ordinary programs would lose detail.
    pub const LEAST: u64 = 80 * MIB;

    /// Shares out what the kernel's maps and rings leave. A fifth is not given to anything: it is
    /// for a reply that is being decoded, a window that is being written, and the workers' own code.
    pub fn sharing(total: u64) -> Self {
        const LEAST_WORKER_HEAP: u64 = 12 * MIB;
        const USUAL_WORKER_HEAP: u64 = 24 * MIB;
        let percent = |share: u64| total.max(Self::LEAST) / 100 * share;
        let workers = (percent(18) / USUAL_WORKER_HEAP).clamp(2, 15);
        let most = Self::default();
        Self {
            processes: total.max(Self::LEAST),
            caches: percent(35),
            worker_heap: (percent(18) / workers).clamp(LEAST_WORKER_HEAP, most.worker_heap),
            workers: workers as usize + 1,
            living_workers: most.living_workers,
            large_job_heap: percent(22).min(most.large_job_heap),
            reply: (percent(6) as usize).min(most.reply),
            copies: percent(3).min(most.copies),
            unpacked: (percent(3) as usize).min(most.unpacked),
            waiting_samples: (percent(15) as usize).min(most.waiting_samples),
            window_frames: (percent(1) as usize).min(most.window_frames),
            answers: percent(10) as usize,
        }
    }

    pub fn is_limited(&self) -> bool {
        self.caches != u64::MAX
    }
}

/// No budget, as `record` and `top` have: only each thing's own limit.
impl Default for Budget {
    fn default() -> Self {
        Self {
            processes: u64::MAX,
            caches: u64::MAX,
            worker_heap: limits::WORKER_HEAP_BYTES,
            workers: 16,
            living_workers: usize::MAX,
            large_job_heap: limits::WORKER_HEAP_BYTES,
            reply: limits::REPLY_BYTES,
            copies: limits::ALL_COPIES_BYTES,
            unpacked: limits::UNPACKED_BYTES,
            waiting_samples: limits::WAITING_BYTES,
            window_frames: limits::WINDOW_FRAMES,
            answers: usize::MAX,
        }
    }
}

/// What is given up to stay within the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shed {
    /// Times that a file's unwind tables were dropped, to be read again when needed.
    UnwindTables,
    /// Times that a process's names of generated code were halved.
    JitNames,
    /// Samples that stopped waiting for a file.
    WaitingSamples,
    /// Samples that kept only their innermost frame.
    Callers,
    /// Files that are named without their DWARF.
    Lines,
}

impl Shed {
    pub const ALL: [Self; 5] =
        [Self::UnwindTables, Self::JitNames, Self::WaitingSamples, Self::Callers, Self::Lines];

    pub fn code(self) -> &'static str {
        match self {
            Self::UnwindTables => "unwind_tables",
            Self::JitNames => "jit_names",
            Self::WaitingSamples => "waiting_samples",
            Self::Callers => "callers",
            Self::Lines => "lines",
        }
    }
}
