//! What tests expect of a profile.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::slice;
use std::time::Duration;

use crate::elf::Elf;
use crate::{ALL_OF_IT, Burn, Frame, Profile, Program, Sample, Share};

impl Profile {
    /// 95-110% of the burn is under `main` and the program's three functions, with the right
    /// `pid` and `ns_pid`, and none of it is under a wrong name.
    #[track_caller]
    pub fn assert_named(&self, program: &Program, burn: &Burn) {
        self.assert_named_in_total(program, slice::from_ref(burn));
    }

    /// Like [`Self::assert_named`], for burns that are too short to be measured one by one.
    #[track_caller]
    pub fn assert_named_in_total(&self, program: &Program, burns: &[Burn]) {
        let [outer, middle, hot] = program.burn_frames();
        let theirs = self.filter(|sample| burns.iter().any(|burn| sample.is_of(burn)));
        let named = theirs.under(&["main", &outer, &middle, &hot]);
        named.assert_share(&hot, ALL_OF_IT, burns);
        theirs.assert_no_wrong_name(program);
        for burn in burns {
            for sample in &self.of(burn).samples {
                assert_eq!(sample.label("ns_pid"), burn.ns_pid.to_string(), "ns_pid of {burn:?}");
            }
        }
    }

    /// 95-110% of the burn is under these calls, outermost first.
    #[track_caller]
    pub fn assert_under(&self, calls: &[impl AsRef<str>], burn: &Burn) {
        let what = calls.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(";");
        self.of(burn).under(calls).assert_share(&what, ALL_OF_IT, slice::from_ref(burn));
    }

    /// The whole of this profile, which is usually a narrowed one, is 95-110% of the burn.
    #[track_caller]
    pub fn assert_amounts_to(&self, burn: &Burn) {
        self.assert_amounts_to_all(slice::from_ref(burn));
    }

    /// The same for the sum of several burns.
    #[track_caller]
    pub fn assert_amounts_to_all(&self, burns: &[Burn]) {
        self.assert_share(&burns[0].thread, ALL_OF_IT, burns);
    }

    /// The whole of this profile is at least this fraction of the burn.
    #[track_caller]
    pub fn assert_at_least(&self, fraction: f64, burn: &Burn) {
        self.assert_share(&burn.thread, fraction..=f64::MAX, slice::from_ref(burn));
    }

    /// The thread that reported this burn has no sample.
    #[track_caller]
    pub fn assert_absent(&self, burn: &Burn) {
        assert!(self.of(burn).samples.is_empty(), "expected nothing of {burn:?} in\n{self}");
    }

    /// Each name in `program` is what its symbol table says, and no other workload's appears.
    #[track_caller]
    pub fn assert_no_wrong_name(&self, program: &Program) {
        let elf = Elf::of(program);
        for frame in self.frames().filter(|frame| !frame.name.is_empty() && !frame.is_inlined) {
            if frame.build_id != elf.build_id {
                assert!(!is_burn_frame(frame), "{frame:?} is not from {} in\n{self}", program.name);
            } else if let Some(section) = elf.stub_section_at(frame.offset) {
                // Stubs have no symbols, and the one that binds the others has no target either.
                let is_right = frame.name.ends_with("@plt") || frame.name == section;
                assert!(is_right, "expected a stub in {section}, found {frame:?}");
            } else {
                let symbols = elf.names_at(frame.offset);
                let is_right = symbols.contains(&frame.raw_name);
                assert!(is_right, "expected one of {symbols:?}, found {frame:?}");
            }
        }
    }

    #[track_caller]
    fn assert_share(&self, what: &str, bounds: RangeInclusive<f64>, burns: &[Burn]) {
        let threads: BTreeMap<_, _> =
            burns.iter().map(|it| ((it.pid.to_string(), &*it.thread), it.thread_time)).collect();
        // A script in a container knows only its own PID. A lost sample with no PID may be any thread's.
        let may_be_theirs = |sample: &Sample| {
            let is_of =
                |pid| threads.contains_key(&(sample.label(pid).into(), sample.label("thread")));
            is_of("pid") || is_of("ns_pid") || sample.label("pid").is_empty()
        };
        let theirs = self.original().filter(may_be_theirs);
        let burned: Duration = burns.iter().map(|burn| burn.time).sum();
        let part_of_threads = burned.div_duration_f64(threads.values().sum());
        let sampled = theirs.time().mul_f64(part_of_threads);
        let shown = if sampled.is_zero() { self.original() } else { &theirs };
        let skipped = self.counted("ticks skipped by the kernel") as u32;
        let share = Share { found: self.time(), sampled, burned };
        share.assert_within_given((self.period, skipped), bounds, what, shown);
    }
}

fn is_burn_frame(frame: &Frame) -> bool {
    !frame.is_in_kernel && ["_outer", "_middle", "_hot"].iter().any(|end| frame.name.ends_with(end))
}
