//! A window says when its programs began and ended.

use super::script::{APP, Script};
use crate::model::{Pid, Record};
use crate::process::Reply;
use crate::profile::proto::Stay;

/// An exec and an exit each end a stay. An exit record alone does not, and the news of an end does not date it.
#[test]
fn only_programs_that_come_or_go_have_stays() {
    let mut script = Script::new();
    for (pid, name) in [(5, "steady"), (6, "old"), (7, "leaving")] {
        script.launch(pid, name);
    }
    script.pass(100);
    script.close_window();
    (5..8).for_each(|pid| script.sample(pid, APP));
    script.record(Record::Exit { pid: Pid(5), tid: Pid(5) });
    script.pass(200);
    script.exec(6, "new");
    script.sample(6, APP);
    script.pass(100);
    script.fork(5, 8);
    script.fork(5, 9);
    script.sample(8, APP);
    script.record(Record::Exit { pid: Pid(7), tid: Pid(7) });
    script.pass(100);
    script.record(Record::Exit { pid: Pid(7), tid: Pid(70) });
    script.pass(100);
    script.reply(Reply::Gone(Pid(7), script.now()));
    script.pass(500);

    let stays = script.last_window().profile.own.unwrap().stays;
    let in_milliseconds =
        |it: &Stay| (it.pid, it.start / 1_000_000, it.end / 1_000_000, it.program);
    let mut stays: Vec<_> = stays.iter().map(in_milliseconds).collect();
    stays.sort_unstable();
    let program = |name: &str| Stay::program(&format!("/{name}"), name);
    let expected = [
        (6, 0, 200, program("old")),
        (6, 200, 1000, program("new")),
        (7, 0, 400, program("leaving")),
        (8, 300, 1000, program("steady")),
    ];
    assert_eq!(stays, expected);
}
