//! The harness's own verdicts, on which `cargo xtask test` decides what to repeat.

use std::panic::{UnwindSafe, catch_unwind};

use nsprof_tests::{Burn, Scene, Spin, TOTAL_IS_OFF};

#[track_caller]
fn blames_the_total(failing: impl FnOnce() + UnwindSafe) -> bool {
    // Without a hook the message would reach this test's output, and could get it repeated.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| ()));
    let outcome = catch_unwind(failing);
    std::panic::set_hook(hook);
    let message = outcome.expect_err("the assertion should fail").downcast::<String>().unwrap();
    message.contains(TOTAL_IS_OFF)
}

/// The total is blamed when there are too many samples, or too few and the profile counts the rest.
/// It is not when samples lack a name or a label, even if the clocks disagree too. A thread's other
/// burns make no difference.
#[test]
fn only_a_wrong_total_is_blamed_on_the_clocks() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let [plain, in_kernel] = scene.record("", spin.steps("burn 300 burn-kernel 300")).burns();
    let mut profile = scene.profile();
    profile.comments.clear();
    let in_getrandom =
        profile.filter(|sample| sample.stack.iter().any(|frame| frame.name.contains("getrandom")));
    let rest =
        profile.filter(|sample| !sample.stack.iter().any(|frame| frame.name.contains("getrandom")));
    for error in [0.5, 2.0] {
        let mistimed = |burn: &Burn| Burn {
            time: burn.time.mul_f64(error),
            thread_time: burn.thread_time.mul_f64(error),
            ..burn.clone()
        };
        let (plain, in_kernel) = (mistimed(&plain), mistimed(&in_kernel));
        let both = [plain.clone(), in_kernel.clone()];
        let is_repeated = blames_the_total(|| profile.assert_named_in_total(&spin, &both));
        assert_eq!(is_repeated, error < 1.0);
        let mut explained = profile.clone();
        explained.comments.push(format!("ticks skipped by the kernel: {}", 2 * profile.count()));
        assert!(blames_the_total(|| explained.assert_named_in_total(&spin, &both)));
        assert!(!blames_the_total(|| in_getrandom.under(&["other"]).assert_amounts_to(&in_kernel)));
        assert!(!blames_the_total(|| profile.labelled("pod", "x").assert_named(&spin, &plain)));
    }
    assert!(!blames_the_total(|| rest.assert_named_in_total(&spin, &[plain.clone(), in_kernel])));
    let unsampled = Burn { thread: "other".into(), ..plain };
    assert!(!blames_the_total(|| profile.assert_named(&spin, &unsampled)));
}
