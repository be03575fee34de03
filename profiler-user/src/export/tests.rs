use std::time::{Duration, Instant, UNIX_EPOCH};

use reqwest::StatusCode;

use super::backlog::Backlog;
use super::held_series::{Blame, HeldSeries};
use super::response::{ResponseClass, StuckReason};
use super::selection::{Keys, SelectedWindow, Selection, Series, SeriesLabels};
use super::splitter::{Piece, Rest, Splitter};
use super::{Destination, Exporters, Protocol, pause};
use crate::model::EventKind::{Cpu, Memory, Wait};
use crate::model::{Address, Tally};
use crate::profile::{
    Builder, IDLE, Labels, MappedCode, Parsed, Resident, STATE, TRUNCATED, example,
};
use crate::store::{Limits, Store};

fn destination(settings: &str) -> Destination {
    toml::from_str(&format!("protocol = 'pyroscope'\nurl = 'http://127.0.0.1:1'\n{settings}"))
        .unwrap()
}

/// One sample for each service, PID and stack.
fn window(samples: impl IntoIterator<Item = (&'static str, i64, Vec<String>)>) -> Parsed {
    let mut builder = Builder::new(&[Cpu], Duration::from_millis(10));
    for (service, pid, stack) in samples {
        let mut labels = Labels::default();
        labels.text("service_name", service);
        labels.text("team.name", "core");
        labels.number("pid", pid);
        let labels = builder.labels(&labels);
        let stack: Vec<_> = stack.iter().map(|name| builder.synthetic(name)).collect();
        builder.add_values(labels, &stack, [1, 10_000_000]);
    }
    Parsed::of(&builder.finish(1, Duration::from_secs(10))).unwrap()
}

fn choose<'a>(window: &'a Parsed, settings: &str) -> SelectedWindow<'a> {
    let selection = Selection::new(&destination(settings), &["team.name".into()]).unwrap();
    selection.choose(window, selection.keys())
}

fn everything(selected: &SelectedWindow) -> Vec<Piece> {
    let whole = |series| Piece { series, samples: 0..selected.series(series).1 };
    (0..selected.labels().count()).map(whole).collect()
}

/// The pieces in which `rest` goes to a server that takes what `fits`.
fn pieces(mut rest: Piece, fits: impl Fn(&[Piece]) -> bool) -> Vec<Piece> {
    let (mut too_long, mut sent) = (None, Vec::new());
    while !rest.samples.is_empty() {
        let waiting = Rest { piece: rest.clone(), too_long, is_held: false };
        let part = Splitter::new(false).parts(vec![waiting]).concat();
        assert_eq!((part.len(), part[0].samples.start), (1, rest.samples.start));
        if fits(&part) {
            rest.samples.start = part[0].samples.end;
            sent.extend(part);
        } else {
            too_long = Some(part[0].samples.len());
        }
    }
    sent
}

fn service(name: &str) -> SeriesLabels {
    vec![("service_name".into(), name.into())]
}

/// Samples that differ only in labels that stay at home become one; `labels` and `where` choose.
#[test]
fn series_follow_the_label_policy() {
    let stack = || vec!["work".to_owned()];
    let window = window([("web", 1, stack()), ("db", 2, stack()), ("web", 3, stack())]);
    let sent = |settings| -> Vec<String> {
        let selected = choose(&window, settings);
        let part = selected.part(&everything(&selected));
        let describe = |series: &Series| {
            let labels = series.labels.iter().map(|(name, value)| format!("{name}={value} "));
            let [sample] = &series.to_profile(&[]).profile.sample[..] else { panic!("one stack") };
            format!("{}{}", labels.collect::<String>(), sample.value[0])
        };
        part.iter().map(describe).collect()
    };
    assert_eq!(sent(""), ["service_name=db team_name=core 1", "service_name=web team_name=core 2"]);
    assert_eq!(sent("labels = ['pid']\nwhere = ['service_name=w*']"), ["pid=1 1", "pid=3 1"]);
    assert_eq!(sent("labels = ['pid']\nwhere = 'service_name=w*'"), ["pid=1 1", "pid=3 1"]);
}

/// A window of every event, in which one stack has both run and grown.
fn window_of_every_event() -> Parsed {
    let mut builder = Builder::new(&[Memory, Wait, Cpu], Duration::from_millis(10));
    for (event, own_labels, weight) in [
        (Cpu, &[][..], 30_000_000),
        (Memory, &[], 4096),
        (Wait, &[(STATE, "runnable")], 5),
        (Wait, &[(STATE, "sleeping"), (IDLE, "true")], 7),
    ] {
        let mut labels = Labels::default();
        labels.text("service_name", "web");
        own_labels.iter().for_each(|(key, value)| labels.text(key, *value));
        let (labels, frame) = (builder.labels(&labels), builder.synthetic("work"));
        builder.add(labels, vec![frame], event, Tally { samples: 3, weight });
    }
    let resident = Resident { name: "secret".into(), ..Resident::default() };
    Parsed::of(&example::with_residents(builder.finish(1, Duration::from_secs(10)), &[resident]))
        .unwrap()
}

/// Each event has series of its own, with only its own values. `event`, `where` and `labels` choose.
#[test]
fn series_follow_the_events() {
    let window = window_of_every_event();
    let sent = |settings| -> Vec<String> {
        let selected = choose(&window, settings);
        let describe = |series: &Series| {
            let profile = series.to_profile(&[]).profile;
            assert!(!profile.string_table.concat().contains("secret"));
            let labels = series.labels.iter().map(|(_, value)| format!("{value} "));
            let [sample] = &profile.sample[..] else { panic!("one stack") };
            format!("{:?} {}{:?}", series.event, labels.collect::<String>(), sample.value)
        };
        selected.part(&everything(&selected)).iter().map(describe).collect()
    };
    let [idle, cpu, memory, runnable] = [
        "Wait true web sleeping [7]",
        "Cpu web [3, 30000000]",
        "Memory web [4096]",
        "Wait web runnable [5]",
    ];
    assert_eq!(sent(""), [idle, cpu, memory, runnable]);
    assert_eq!(sent("event = 'memory'"), [memory]);
    assert_eq!(sent("event = ['wait', 'cpu', 'wait']\nwhere = 'idle!=true'"), [cpu, runnable]);
    assert_eq!(sent("labels = []"), ["Cpu [3, 30000000]", "Memory [4096]", "Wait [12]"]);
}

/// The CPU's requests, and its series' names in a note, do not depend on what else is recorded.
#[test]
fn other_events_leave_the_cpu_as_it_is() {
    let mixed = window_of_every_event();
    let mut builder = Builder::new(&[Cpu], Duration::from_millis(10));
    let mut labels = Labels::default();
    labels.text("service_name", "web");
    let (labels, frame) = (builder.labels(&labels), builder.synthetic("work"));
    builder.add_values(labels, &[frame], [3, 30_000_000]);
    let alone = Parsed::of(&builder.finish(1, Duration::from_secs(10))).unwrap();
    let both = [choose(&mixed, "event = 'cpu'"), choose(&alone, "")];
    assert!(both.iter().all(|selected| selected.labels().eq([&service("web")])));
    for protocol in [Protocol::Pyroscope, Protocol::Otlp, Protocol::Parca] {
        let [mixed, alone] = both.each_ref().map(|it| protocol.encode(&it.part(&everything(it))));
        assert_eq!(mixed.unwrap(), alone.unwrap());
    }
}

/// By OTLP only the CPU has a CPU period, and no period is 0: Pyroscope files by these.
#[test]
fn otlp_gives_each_event_its_types() {
    let window = window_of_every_event();
    let selected = choose(&window, "labels = []");
    let body = Protocol::Otlp.encode(&selected.part(&everything(&selected))).unwrap();
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&*body), &mut plain).unwrap();
    let request: super::protocol::otlp_messages::Request = prost::Message::decode(&*plain).unwrap();
    let strings = request.dictionary.unwrap().string_table;
    let sent = request.resource_profiles.iter().map(|resource| {
        let [profile] = &resource.scope_profiles[0].profiles[..] else { panic!("one profile") };
        let types = [&profile.sample_type, &profile.period_type].into_iter().flatten();
        let texts = types.flat_map(|it| [it.type_strindex, it.unit_strindex]);
        let texts: Vec<_> = texts.map(|index| &*strings[index as usize]).collect();
        format!("{} {} x {}", texts.join(":"), profile.samples[0].values[0], profile.period)
    });
    let expected = [
        "samples:count:cpu:nanoseconds 3 x 10000000",
        "memory_growth:bytes:memory_growth:bytes 4096 x 1",
        "off_cpu:nanoseconds:off_cpu:nanoseconds 12 x 1",
    ];
    assert_eq!(sent.collect::<Vec<_>>(), expected);
}

/// A column that is no event's has no name on a server, and stays at home.
#[test]
fn an_unknown_column_is_not_sent() {
    let window = example::with_waits(example::profile(1, 1, &[("main", "", 3)]), 5);
    let window = Parsed::of(&window).unwrap();
    let selected = choose(&window, "");
    let [series] = &selected.part(&everything(&selected))[..] else { panic!("one series") };
    assert_eq!(series.to_profile(&[]).profile.sample[0].value, [3, 3_000_000_000]);
}

/// The labels of waits take no place from those of the user.
#[test]
fn the_most_labels_are_still_taken() {
    let keys: Vec<_> = (0..20).map(|number| format!("key{number}")).collect();
    assert!(Selection::new(&destination(""), &keys[1..]).is_ok());
    assert!(Selection::new(&destination(""), &keys).is_err());
}

/// A stack too deep for a server keeps its leaf end, and says that it was cut.
#[test]
fn deep_stack_loses_its_root() {
    let window = window([("web", 1, (0..1500).map(|depth| format!("f{depth}")).collect())]);
    let selected = choose(&window, "");
    let profile = selected.part(&everything(&selected))[0].to_profile(&[]).profile;
    let name = |id: &u64| {
        let line = &profile.location[*id as usize - 1].line[0];
        profile.string(profile.function(line.function_id).unwrap().name)
    };
    let stack: Vec<_> = profile.sample[0].location_id.iter().map(name).collect();
    assert_eq!((stack.len(), stack[0], stack[999]), (1000, "f0", TRUNCATED));
}

/// Too many samples or bytes are split before any server sees them, and each sample goes once.
#[test]
fn large_windows_are_split() {
    let many = window((0..16_001).map(|n| ("web", 1, vec![n.to_string()])));
    let long = window((0..300).map(|n| (["a", "b"][n % 2], 1, vec![format!("{n:8000}")])));
    for protocol in [Protocol::Pyroscope, Protocol::OtlpGrpc, Protocol::Parca] {
        for window in [&many, &long] {
            let selected = choose(window, "");
            let fits = |part: &[Piece]| protocol.encode(&selected.part(part)).is_some();
            let pieces = everything(&selected).into_iter().flat_map(|all| pieces(all, fits));
            let sizes: Vec<_> = pieces.map(|piece| piece.samples.len()).collect();
            assert!(sizes.iter().all(|size| *size <= window.samples.len() / 2 + 1), "{sizes:?}");
            assert_eq!(sizes.iter().sum::<usize>(), window.samples.len());
        }
    }
}

/// Wherever a restart interrupts a series, the rest is cut as it would have been.
#[test]
fn pieces_are_the_same_after_a_restart() {
    for (size, most) in [1, 37, 100].into_iter().flat_map(|it| (1..40).map(move |most| (it, most)))
    {
        let from = |start| Piece { series: 0, samples: start..size };
        let fits = |part: &[Piece]| part[0].samples.len() <= most;
        let all = pieces(from(0), fits);
        for (sent, next) in all.iter().enumerate() {
            assert_eq!(pieces(from(next.samples.start), fits), all[sent..]);
        }
    }
}

/// Pyroscope copies a sample's mappings, so what is small by OTLP can pass its burst.
#[test]
fn otlp_is_measured_as_pyroscope_measures_it() {
    let mut builder = Builder::new(&[Cpu], Duration::from_millis(10));
    let labels = builder.labels(&Labels::default());
    for number in 0..10_000 {
        let stack = [0, 1, 2, 3].map(|digit| {
            let start = u64::from(digit + 1) << 32;
            let (range, path) = (Address(start)..Address(start + 4096), format!("/{digit}"));
            let address = Address(start + number / 10u64.pow(digit) % 10);
            builder.location(&MappedCode { range, path, ..MappedCode::default() }, address, &[])
        });
        builder.add_values(labels, &stack, [1, 10_000_000]);
    }
    let window = Parsed::of(&builder.finish(1, Duration::from_secs(10))).unwrap();
    let selected = choose(&window, "");
    let fits =
        |protocol: Protocol| protocol.encode(&selected.part(&everything(&selected))).is_some();
    assert_eq!([Protocol::Pyroscope, Protocol::Otlp].map(fits), [true, false]);
}

/// 401 and its kin are about the destination. gRPC's size limits and rate limits share a status.
#[test]
fn only_a_fault_of_the_profile_discards_it() {
    let (now, soon) = (Duration::ZERO, Duration::from_secs(2));
    let http =
        |status, body| ResponseClass::of_http(StatusCode::from_u16(status).unwrap(), body, now);
    let discarding: Vec<_> =
        (300..600).filter(|status| http(*status, "").stuck_reason().is_none()).collect();
    assert_eq!(discarding, [400, 413, 422]);
    let misdirected = http(400, "Client sent an HTTP request to an HTTPS server.");
    assert_eq!(misdirected, ResponseClass::Later(StuckReason::Endpoint, now));
    let too_large = "grpc: received message after decompression larger than max 4194304";
    assert_eq!(ResponseClass::of_grpc(8, too_large, None), ResponseClass::TooLarge);
    assert_eq!(
        ResponseClass::of_grpc(8, "push rate limit exceeded", None),
        ResponseClass::Throttled(now)
    );
    assert_eq!(
        ResponseClass::of_grpc(8, "queue too large", Some(soon)),
        ResponseClass::Throttled(soon)
    );
}

/// While the server takes nothing, it is to blame. Once it takes others, the series is.
#[test]
fn blame_follows_the_evidence() {
    let (mut held_series, now, web) = (HeldSeries::default(), Instant::now(), service("web"));
    let (minute, throttled) =
        (Duration::from_secs(60), ResponseClass::Throttled(Duration::from_secs(60)));
    for _ in 0..100 {
        assert_eq!(held_series.failed(&web, throttled, now), Blame::Server);
    }
    assert!(!held_series.allows(&web, now) && held_series.allows(&service("db"), now));
    held_series.count_success();
    assert!(held_series.allows(&web, now));
    assert_eq!(held_series.failed(&web, throttled, now), Blame::Series { is_news: true });
    held_series.hurry();
    assert_eq!(held_series.give_turn(now + minute / 2), None);
    assert_eq!(held_series.give_turn(now + minute), Some(&web));
    let mut tries_until_given_up = |others_succeed| {
        (1..100).find(|_| {
            if others_succeed {
                held_series.count_success();
            }
            held_series.failed(&web, ResponseClass::Unclear, now) == Blame::Profile
        })
    };
    assert_eq!([true, false].map(&mut tries_until_given_up), [Some(6), Some(24)]);
    for labels in [web, service("db")].iter().cycle().take(200) {
        assert_eq!(held_series.failed(labels, ResponseClass::Unclear, now), Blame::Server);
    }
}

/// A restart resumes each series where it stood, under its old keys. A note that a crash has left
/// behind the cursor has nothing sent twice.
#[test]
fn backlog_outlasts_a_restart() {
    let (folder, [web, db]) = (tempfile::tempdir().unwrap(), ["web", "db"].map(service));
    let limits = Limits { age: Duration::from_secs(86_400), bytes: 1 << 20 };
    let keys = |key: &str| Keys::from([(key.to_owned(), key.to_owned())]);
    let store = Store::open(folder.path(), limits).unwrap();
    let load = |key| Backlog::load(store.queue(), "id".into(), keys(key));
    let cursor = folder.path().join("nsprof-cursor-id");
    std::fs::write(&cursor, "4\n").unwrap();
    let mut backlog = load("old");
    for window in 5..=7 {
        backlog.begin(window..=window, [&web, &db]);
        backlog.advance(&db, 9, 9, window);
    }
    backlog.advance(&web, 9, 9, 5);
    backlog.advance(&web, 4, 9, 6);
    backlog.save().unwrap();
    assert_eq!(std::fs::read_to_string(&cursor).unwrap(), "5\n");

    let standing = |backlog: &Backlog| -> Vec<_> {
        backlog.owed().iter().map(|(labels, it)| (labels.clone(), it.window, it.done)).collect()
    };
    let resumed = load("new");
    assert_eq!((resumed.front(), standing(&resumed)), (7, vec![(web, 6, 4)]));
    assert_eq!([7, 8].map(|window| resumed.keys_of(window)), [keys("old"), keys("new")]);
    std::fs::write(&cursor, "7\n").unwrap();
    assert_eq!((load("new").cursor(), standing(&load("new"))), (7, vec![]));
    std::fs::write(&cursor, "5\n").unwrap();
    drop((backlog, resumed, store));
    let newest = Store::open(folder.path(), limits).unwrap().queue().subscribe();
    assert_eq!(*newest.borrow(), 7, "no window that the note covers is numbered again");
}

/// Pauses double up to a minute, vary, and last at least as long as the server asks.
#[test]
fn pauses_grow_and_obey_the_server() {
    let seconds =
        |failures, asked| pause::after(failures, Duration::from_secs(asked)).as_secs_f64();
    assert!((0.5..=1.0).contains(&seconds(1, 0)) && (4.0..=8.0).contains(&seconds(4, 0)));
    assert!((30.0..=60.0).contains(&seconds(u32::MAX, 0)));
    assert!((120.0..=121.0).contains(&seconds(1, 120)) && seconds(1, u64::MAX) < 1000.0);
    assert_ne!(seconds(9, 0), seconds(9, 0));
    let asked = |header| pause::asked_by(header, UNIX_EPOCH).map(|pause| pause.as_secs());
    assert_eq!(["7", "Thu, 01 Jan 1970 00:02:00 GMT", "x"].map(asked), [Some(7), Some(120), None]);
}

/// An OTLP success that says profiles were dropped is a refusal; a mere warning is not.
#[test]
fn partial_success_is_a_refusal() {
    let rejection = |body| Protocol::Otlp.rejection_in(body);
    assert_eq!(rejection(b"\x0a\x06\x08\x02\x12\x02no").as_deref(), Some("2 profiles: no"));
    assert_eq!((rejection(b"\x0a\x04\x12\x02hm"), rejection(b"")), (None, None));
    let mut framed =
        flate2::write::GzEncoder::new(vec![1, 0, 0, 0, 0], flate2::Compression::fast());
    std::io::Write::write_all(&mut framed, b"\x0a\x06\x08\x02\x12\x02no").unwrap();
    let rejection = Protocol::OtlpGrpc.rejection_in(&framed.finish().unwrap());
    assert_eq!(rejection.as_deref(), Some("2 profiles: no"));
}

/// Whatever cannot work is refused at the start, in words that repeat no secret.
#[test]
fn bad_destinations_are_refused() {
    let refusal = |all| format!("{:#}", Exporters::prepare(all, Vec::new(), &[Cpu]).err().unwrap());
    let with_password = "http://me:hunter2@127.0.0.1:1".parse().unwrap();
    for (bad, expected) in [
        (Destination::shorthand(Protocol::Otlp, with_password), "credentials in a URL"),
        (destination("username = 'me'"), "go together"),
        (destination("key_file = 'key'"), "go together"),
        (destination("ca_file = 'ca'"), "https://"),
        (destination("token_file = '/dev/null'"), "is empty"),
        (destination("token_file = 't'\nheaders.Authorization = 'hunter2'"), "only one"),
        (destination("headers.'Key: hunter2' = ''"), "no header's name"),
        (destination("headers.Key = \"hunter2\\n\""), "cannot carry"),
        (destination("labels = ['__name__']"), "cannot be a label"),
        (destination("labels = ['a.b', 'a_b']"), "both be sent"),
        (destination("where = ['pod']"), "KEY=GLOB"),
        (destination("event = 'cpu,heap'"), "`heap` in `event`: the events are cpu, wait, memory"),
    ] {
        let refusal = refusal(vec![bad]);
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(refusal(vec![destination(""), destination("")]).contains("twice"));
}

/// No receiver takes several values in a sample, and a request cannot be cut within one stack.
#[test]
fn otlp_has_a_sample_for_each_time() {
    use prost::Message;

    let sent = |count| {
        let window = example::profile(10, 8, &[("main", "", count), ("[lost]", "", 3)]);
        let window = Parsed::of(&example::with_times(window)).unwrap();
        let selected = choose(&window, "");
        let body = Protocol::Otlp.encode(&selected.part(&everything(&selected))).unwrap();
        let mut plain = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(&*body), &mut plain).unwrap();
        let request = super::protocol::otlp_messages::Request::decode(&*plain).unwrap();
        let samples = request.resource_profiles[0].scope_profiles[0].profiles[0].samples.iter();
        let seconds = |times: &[u64]| Vec::from_iter(times.iter().map(|it| it / 1_000_000_000));
        Vec::from_iter(samples.map(|it| (it.values.clone(), seconds(&it.timestamps_unix_nano))))
    };
    assert_eq!(sent(2), [(vec![1], vec![12]), (vec![1], vec![16]), (vec![3], vec![10])]);
    let crowded = sent(100_000);
    assert_eq!(crowded.iter().flat_map(|it| &it.0).sum::<i64>(), 100_003);
}
