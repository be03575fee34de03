//! What a profile says when it is of whole runs of a command.

use super::Parsed;

const COUNT: &str = "whole runs: ";
const CPU_TIME: &str = "nanoseconds of CPU by the command's own clock: ";

#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub count: u64,
    /// In nanoseconds, as the scheduler counted it. It shows how far off the samples' total is.
    pub cpu_time: u64,
}

impl Runs {
    pub fn of(profile: &Parsed) -> Option<Self> {
        let number =
            |key| profile.comments.iter().find_map(|it| it.strip_prefix(key)?.parse().ok());
        Some(Self { count: number(COUNT).filter(|&count| count > 0)?, cpu_time: number(CPU_TIME)? })
    }

    pub fn is_comment(comment: &str) -> bool {
        [COUNT, CPU_TIME].iter().any(|key| comment.starts_with(key))
    }

    pub fn comments(self) -> [String; 2] {
        [format!("{COUNT}{}", self.count), format!("{CPU_TIME}{}", self.cpu_time)]
    }

    /// A sum is of whole runs only if both parts are.
    pub fn sum(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let (one, other) = one.zip(other)?;
        let count = one.count.saturating_add(other.count);
        Some(Self { count, cpu_time: one.cpu_time.saturating_add(other.cpu_time) })
    }
}
