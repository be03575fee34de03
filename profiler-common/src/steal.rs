//! Decides which of a CPU's ticks stand for time that a hypervisor stole.
//!
//! The sampling timer runs on through a pause and a thread's CPU clock does not, so those ticks
//! get no sample. The scheduler says how much was stolen, up to a jiffy late, and not from whom:
//!
//! - While the CPU is never idle, all of it is the running threads', and as many ticks are left out.
//! - Otherwise most of it is the delay in waking the CPU, which is no thread's. A tick is then left
//!   out only if it came late, and so was due during a pause.

/// In nanoseconds. An interrupt that nothing holds up takes far less.
const LATE: i64 = 200_000;
/// In periods. Old pauses must not excuse every later tick that interrupts being off have delayed.
const MOST_UNPLACED: i64 = 16;

/// What a tick finds. Times are in nanoseconds.
#[derive(Clone, Copy)]
pub struct Tick {
    pub due: u64,
    pub now: u64,
    /// The scheduler's sum of the stolen time, and its clock as of that sum.
    pub stolen: u64,
    pub clock: u64,
    /// How often the CPU has stopped being idle.
    pub wakings: u64,
    pub is_idle: bool,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    /// The tick itself stands for stolen time.
    pub is_stolen: bool,
    /// Nanoseconds that the tick has shown to be stolen while the CPU was busy.
    pub stolen: u64,
    /// Earlier ticks that never came, and that no stolen time explains.
    pub skipped: u64,
}

/// One CPU's account. It begins as zeros.
#[repr(C)]
#[derive(Default)]
pub struct Ledger {
    /// The last moment at which a tick was or would have been due.
    passed: u64,
    stolen: u64,
    clock: u64,
    wakings: u64,
    /// Not 0 while time that was stolen from an idle CPU may yet be reported.
    was_idle: u64,
    /// Stolen time less the ticks that were skipped or left out. A skip is often known first.
    owed: i64,
    /// Time that was stolen around idle spells, and that late ticks have not used up.
    unplaced: i64,
}

impl Ledger {
    /// `None` for the CPU's first tick.
    #[inline(always)]
    pub fn judge(&mut self, tick: &Tick, period: u64) -> Option<Verdict> {
        let periods = |time: u64| time.checked_div(period).unwrap_or(0);
        let late = tick.now.saturating_sub(tick.due);
        let passed = tick.due + periods(late) * period;
        let earlier = core::mem::replace(&mut self.passed, passed);
        let stolen = tick.stolen.saturating_sub(core::mem::replace(&mut self.stolen, tick.stolen));
        let is_current = core::mem::replace(&mut self.clock, tick.clock) != tick.clock;
        let has_woken = core::mem::replace(&mut self.wakings, tick.wakings) != tick.wakings;
        if earlier == 0 {
            return None;
        }
        let (whole, half) = (period as i64, period / 2);
        self.owed += stolen as i64;
        let mut skipped = 0;
        if is_current && self.owed < 0 {
            skipped = periods((self.owed.unsigned_abs() + half).saturating_sub(1));
            self.owed += (skipped * period) as i64;
        }
        let missed = periods(passed.saturating_sub(earlier) + half).saturating_sub(1);
        self.owed -= (missed * period) as i64;

        let has_idled = has_woken || tick.is_idle;
        if !has_idled && self.was_idle == 0 {
            let is_stolen = self.owed >= whole - half as i64;
            self.owed -= if is_stolen { whole } else { 0 };
            return Some(Verdict { is_stolen, stolen, skipped });
        }
        self.was_idle = u64::from(has_idled || !is_current);
        if self.owed > 0 {
            self.unplaced = (self.unplaced + self.owed).min(MOST_UNPLACED * whole);
            self.owed = 0;
        }
        let is_stolen = !tick.is_idle && late as i64 >= LATE && self.unplaced > 0;
        self.unplaced -= if is_stolen { whole } else { 0 };
        let stolen = if is_stolen { (missed + 1) * period } else { 0 };
        Some(Verdict { is_stolen, stolen, skipped })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: u64 = 1000;
    const JIFFY: u64 = 4000 * MICROSECOND;
    const PERIODS: [u64; 2] = [1_001_001, 10_101_010];

    #[derive(Clone, Copy, PartialEq)]
    enum Doing {
        Running,
        InterruptsOff,
        Stolen,
        Idle,
        /// The hypervisor has yet to run a CPU that was idle.
        Waking,
    }

    /// Plays stretches of about these many microseconds over and over. Returns the sampled time and
    /// the skipped time, as parts of the time on the thread's own clock.
    fn play(period: u64, stretches: &[(Doing, u64)]) -> [f64; 2] {
        let mut ledger = Ledger::default();
        let mut tick =
            Tick { due: period, now: 0, stolen: 0, clock: 0, wakings: 0, is_idle: false };
        let (mut end, mut stolen, mut ran, mut taken, mut skipped) = (0, 0, 0, 0, 0);
        let (mut jiffy, mut seed) = (JIFFY, 1u64);
        for &(doing, length) in stretches.iter().cycle().take(300_000) {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (start, length) = (end, length * (500 + (seed >> 33) % MICROSECOND));
            end += length;
            let is_idle = matches!(doing, Doing::Idle | Doing::Waking);
            if core::mem::replace(&mut tick.is_idle, is_idle) != is_idle {
                (tick.stolen, tick.clock) = (stolen, start);
                tick.wakings += u64::from(!is_idle);
            }
            stolen += if matches!(doing, Doing::Stolen | Doing::Waking) { length } else { 0 };
            ran += if matches!(doing, Doing::Running | Doing::InterruptsOff) { length } else { 0 };
            let is_held_up = !matches!(doing, Doing::Running | Doing::Idle);
            while tick.due.min(jiffy) < end {
                let now = if is_held_up { end } else { tick.due.min(jiffy) };
                if jiffy < tick.due {
                    (tick.stolen, tick.clock, jiffy) = (stolen, now, (now / JIFFY + 1) * JIFFY);
                    continue;
                }
                let verdict = ledger.judge(&Tick { now, ..tick }, period);
                taken += u64::from(!is_idle && verdict.is_none_or(|it| !it.is_stolen));
                skipped += verdict.map_or(0, |it| it.skipped);
                tick.due = (now / period + 1) * period;
            }
        }
        [taken, skipped].map(|ticks| (ticks * period) as f64 / ran as f64)
    }

    #[track_caller]
    fn assert_agrees(stretches: &[(Doing, u64)], tolerance: f64) {
        for period in PERIODS {
            let [taken, skipped] = play(period, stretches);
            assert!((taken - 1.0).abs() < tolerance && skipped < 0.001, "{taken}, {skipped}");
        }
    }

    /// Pauses that add ticks and pauses that swallow them both leave a busy thread its own time.
    #[test]
    fn a_busy_cpu_agrees_with_its_threads_clock() {
        for pause in [0, 50, 700, 3000, 40_000] {
            assert_agrees(&[(Doing::Running, 2000), (Doing::Stolen, pause)], 0.002);
        }
    }

    /// A thread that often sleeps pays for the pauses in its runs, and not for a slow waking.
    #[test]
    fn waking_costs_a_thread_nothing() {
        use Doing::*;
        assert_agrees(&[(Idle, 500), (Waking, 1000), (Running, 1500)], 0.02);
        assert_agrees(
            &[(Idle, 500), (Waking, 300), (Running, 1500), (Stolen, 2000), (Running, 500)],
            0.1,
        );
    }

    /// Ticks that were skipped for another reason are still counted as that.
    #[test]
    fn other_skips_are_not_taken_for_stolen() {
        for period in PERIODS {
            let stretches = [(Doing::Running, 50_000), (Doing::InterruptsOff, 50_000)];
            let [taken, skipped] = play(period, &stretches);
            assert!(skipped > 0.3 && (taken + skipped - 1.0).abs() < 0.002, "{taken}, {skipped}");
        }
    }
}
