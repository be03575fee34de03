//! The reader, with a runtime that needs one reading to know all of a thread's code.

use super::*;
use crate::unwind::Rule;

struct Lazy {
    is_read: bool,
}

impl Unwinder for Lazy {
    type Question = ();
    type Reading = ();
    const IS_PER_THREAD: bool = true;
    const CLAIMS_ALL_CODE: bool = false;

    fn new(_: &Attachment) -> Self {
        Self { is_read: false }
    }

    fn frame(&mut self, frame: &SampledFrame, waiters: &mut Waiters) -> Option<Code> {
        if self.is_read {
            return Some(Code::Mapped(Rule::ROOT));
        }
        waiters.may_join(frame.time).then(|| waiters.join(frame.time)).map(|_| Code::Pending)
    }

    fn question(&mut self) -> ((), bool) {
        ((), true)
    }

    fn read(_: &impl ReadMemory, (): ()) -> Option<()> {
        Some(())
    }

    fn learn(&mut self, (): ()) -> Result<Learnt, Refusal> {
        self.is_read = true;
        Ok(Learnt::default())
    }

    fn bytes(&self) -> usize {
        0
    }

    fn shrink(&mut self, _: usize) {}
}

fn at(milliseconds: u64) -> Time {
    Time(0) + Duration::from_millis(milliseconds)
}

fn started() -> Rc<dyn Reader> {
    (Unwinding::by::<Lazy>().start)(
        Pid(1),
        Attachment { settings: vec![0], ..Attachment::default() },
    )
}

fn verdict(reader: &dyn Reader, tid: u32, milliseconds: u64) -> &'static str {
    let user = Some(UserStack::default());
    let sample = Sample { tid: Pid(tid), time: at(milliseconds), user, ..Sample::default() };
    match reader.code(Site::default(), false, &sample) {
        Some(Code::Pending) => "waits",
        Some(_) => "named",
        None => "given up",
    }
}

fn answer(reader: &dyn Reader, milliseconds: u64, answer: Result<Answer, Unnamed>) {
    assert!(reader.advance(at(milliseconds)).query.is_some());
    assert!(reader.advance(at(milliseconds)).query.is_none(), "one reading at a time");
    reader.tell(News::Answer(answer));
}

#[test]
fn a_later_thread_with_the_same_id_gets_none_of_the_names() {
    let reader = &*started();
    assert_eq!([verdict(reader, 7, 10), verdict(reader, 7, 11)], ["waits"; 2]);
    answer(reader, 12, Ok(Answer::Memory(None, Bytes::new())));
    reader.tell(News::ThreadEnded(Pid(7), at(20)));
    assert_eq!([19, 21, 2000].map(|time| verdict(reader, 7, time)), ["named", "given up", "waits"]);
}

#[test]
fn the_pause_after_a_failure_grows_and_holds_up_no_other_thread() {
    let reader = &*started();
    for (asked, pause) in [(10, 4), (100, 8), (200, 16)] {
        assert_eq!(verdict(reader, 7, asked), "waits");
        answer(reader, asked, Err(Unnamed::Unmapped));
        assert_eq!(verdict(reader, 7, asked + pause), "given up");
    }
    assert_eq!(verdict(reader, 8, 201), "waits");
}

/// After an exec, it would be another program's.
#[test]
fn memory_that_was_opened_after_the_end_is_not_believed() {
    let reader = &*started();
    assert_eq!(verdict(reader, 7, 10), "waits");
    assert!(reader.advance(at(11)).query.is_some());
    reader.tell(News::Ended(at(12)));
    assert!(!reader.advance(at(13)).is_done);
    let memory = ProcessMemory::open(Pid::own(), Pid::own()).unwrap();
    reader.tell(News::Answer(Ok(Answer::Memory(Some(memory), Bytes::new()))));
    assert!(reader.advance(at(14)).is_done);
    assert_eq!([verdict(reader, 7, 10), verdict(reader, 8, 10)], ["given up"; 2]);
}
