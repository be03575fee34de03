//! What the tests of Ruby, PHP and Perl share, and interpreters that are not read. A script acts out stories,
//! each under `timed` and with a thread name of its own.

use nsprof_tests::{Burn, Cmd, Container, Diagnosis, Frame, Profile, Sample, Scene, paths};

use crate::stacks::is_whole;

pub struct Run {
    pub title: String,
    /// The mapping of the script's frames.
    pub module: &'static str,
    pub profile: Profile,
    pub burns: Vec<Burn>,
}

impl Run {
    /// Records the command as PID 1 of the container.
    pub fn record(
        module: &'static str,
        (scene, container): (&Scene, Container),
        command: Cmd,
    ) -> Self {
        let (sources, title) = (paths::workload_sources(), format!("{:?}", command.to_command()));
        let container = container.with_mount(&sources, sources.to_str().unwrap());
        let output = scene.record("", container.running(command));
        // The test runner shows this only if the test fails.
        eprint!("{title}\n{}", output.stderr);
        Self { title, module, profile: scene.profile(), burns: output.all_burns() }
    }

    pub fn burn(&self, story: &str) -> &Burn {
        self.burns.iter().find(|burn| burn.thread == story).expect("the story was acted out")
    }

    pub fn frames<'a>(&self, sample: &'a Sample) -> Vec<&'a Frame> {
        sample.stack.iter().filter(|frame| frame.module == self.module).collect()
    }

    /// The samples of a story whose script frames have these calls, one after the other.
    pub fn under(&self, story: &str, calls: &[&str]) -> Profile {
        let is_them =
            |frames: &[&Frame]| frames.iter().map(|it| it.name.as_str()).eq(calls.iter().copied());
        self.profile
            .labelled("thread", story)
            .filter(|it| self.frames(it).windows(calls.len()).any(is_them))
    }

    /// The story has its time in whole stacks, under these calls.
    #[track_caller]
    pub fn assert_story(&self, story: &str, calls: &[&str]) -> Profile {
        let under = self.under(story, calls).filter(is_whole);
        under.assert_amounts_to(self.burn(story));
        under
    }

    /// Of a story that is too deep, the innermost calls stay and the stack says that it is cut.
    #[track_caller]
    pub fn assert_cut(&self, story: &str, calls: &[&str]) {
        self.under(story, calls).filter(|it| !is_whole(it)).assert_amounts_to(self.burn(story));
    }
}

pub fn frame<'a>(sample: &'a Sample, name: &str) -> &'a Frame {
    sample.stack.iter().find(|frame| frame.name == name).expect(name)
}

/// Nearly all samples have these frames, native or not, in this order.
#[track_caller]
pub fn assert_order(profile: &Profile, order: &[&str]) {
    let in_order = profile.filter(|sample| {
        let names = sample.stack.iter().map(|frame| frame.name.as_str());
        names.filter(|name| order.contains(name)).eq(order.iter().copied())
    });
    assert!(in_order.time() > profile.time().mul_f64(0.95), "not {order:?} in\n{profile}");
}

/// `workload` pauses, burns once and pauses again. `doctor` names its runtime, and says that it is read.
pub fn record_running(module: &'static str, workload: Cmd, runtime: &str) -> Run {
    let scene = Scene::new();
    let mut running = scene.start_paused(workload);
    let profiler = scene.start_recording("");
    let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
    assert!(doctor.contains(runtime) && doctor.contains("read at each sample"), "{doctor}");
    running.resume();
    let burns = running.await_burns::<2>().to_vec();
    profiler.interrupt();
    Run { title: runtime.into(), module, profile: scene.profile(), burns }
}

/// `workload` takes the words of a script. Both `record` and `doctor` give the reason.
pub fn assert_refused(scene: &Scene, workload: impl Fn(&str) -> Cmd, title: &str, reason: &str) {
    scene.record("", workload("200 plain")).said(&format!("lack the frames of {title} ({reason})"));
    assert!(scene.profile().frames().all(|it| !["[ruby]", "[php]"].contains(&it.module.as_str())));
    let running = scene.start_paused(workload("0 pause"));
    let doctor = Cmd::nsprof("doctor --json -p").arg(running.pid().to_string());
    let interpreter = &Diagnosis::read(scene.run(doctor)).json["process"]["interpreter"];
    assert_eq!([&interpreter["name"], &interpreter["problem"]["reason"]], [title, reason]);
}

/// No message promises that something would add their frames.
#[test]
fn other_interpreters_get_a_true_message() {
    let script = "if (...) == '0' then print('paused') io.stdout:flush() io.read() end for i = 1, 1e8 do end";
    let scene = Scene::new();
    std::fs::write(scene.path("script"), script).unwrap();
    let lua = |words: &str| Cmd::new("lua5.4").arg("script").words(words);
    assert_refused(&scene, lua, "Lua", "unknown_language");
}
