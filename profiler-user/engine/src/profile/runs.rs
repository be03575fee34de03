//! What a profile says when it is of whole runs of a command.

#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub count: u64,
    /// In nanoseconds, as the scheduler counted it. It shows how far off the samples' total is.
    pub cpu_time: u64,
}

impl Runs {
    /// A sum is of whole runs only if both parts are.
    pub fn sum(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let (one, other) = one.zip(other)?;
        let count = one.count.saturating_add(other.count);
        Some(Self { count, cpu_time: one.cpu_time.saturating_add(other.cpu_time) })
    }
}
