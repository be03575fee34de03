use std::time::{Duration, UNIX_EPOCH};

use super::delivery::Delivery;
use super::selection::Selection;
use super::verdict::Verdict;
use super::{Destination, Exporters, Protocol, pause};
use crate::profile::{Builder, Labels, Profile, TRUNCATED};

fn destination(settings: &str) -> Destination {
    toml::from_str(&format!("protocol = 'pyroscope'\nurl = 'http://127.0.0.1:1'\n{settings}"))
        .unwrap()
}

/// One sample for each service, PID and stack.
fn window(samples: impl IntoIterator<Item = (&'static str, i64, Vec<String>)>) -> Profile {
    let mut builder = Builder::new(Duration::from_millis(10));
    for (service, pid, stack) in samples {
        let mut labels = Labels::default();
        labels.text("service_name", service);
        labels.text("team.name", "core");
        labels.number("pid", pid);
        let labels = builder.labels(&labels);
        let stack = stack.iter().map(|name| builder.synthetic(name)).collect();
        builder.add(labels, stack, 1);
    }
    builder.finish(1, Duration::from_secs(10), &[])
}

/// Samples that differ only in labels that stay at home become one; `labels` and `where` choose.
#[test]
fn series_follow_the_label_policy() {
    let stack = || vec!["work".to_owned()];
    let window = window([("web", 1, stack()), ("db", 2, stack()), ("web", 3, stack())]);
    let sent = |settings| -> Vec<String> {
        let selection = Selection::new(&destination(settings), &["team.name".into()]).unwrap();
        let chosen = selection.choose(&window);
        let part = chosen.part(&(0..chosen.sample_count()));
        let describe = |series: &super::selection::Series| {
            let labels = series.labels.iter().map(|(name, value)| format!("{name}={value} "));
            let [sample] = &series.to_profile().sample[..] else { panic!("one stack") };
            format!("{}{}", labels.collect::<String>(), sample.value[0])
        };
        part.iter().map(describe).collect()
    };
    assert_eq!(sent(""), ["service_name=db team_name=core 1", "service_name=web team_name=core 2"]);
    assert_eq!(sent("labels = ['pid']\nwhere = ['service_name=w*']"), ["pid=1 1", "pid=3 1"]);
}

/// A stack too deep for a server keeps its leaf end, and says that it was cut.
#[test]
fn deep_stack_loses_its_root() {
    let window = window([("web", 1, (0..1500).map(|depth| format!("f{depth}")).collect())]);
    let chosen = Selection::new(&destination(""), &[]).unwrap().choose(&window);
    let profile = chosen.part(&(0..1))[0].to_profile();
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
    for protocol in [Protocol::Pyroscope, Protocol::Otlp, Protocol::Parca] {
        for window in [&many, &long] {
            let chosen = Selection::new(&destination(""), &[]).unwrap().choose(window);
            let (mut delivery, mut sizes) = (Delivery::of(chosen.sample_count()), Vec::new());
            while let Some(positions) = delivery.next_part() {
                let part = chosen.part(positions);
                let verdict = protocol.encode(&part).map_or(Verdict::TooLarge, |_| {
                    sizes.extend(part.iter().map(|series| series.samples.len()));
                    Verdict::Accepted
                });
                assert!(!delivery.must_repeat(verdict, ""));
            }
            assert!(sizes.iter().all(|size| *size <= window.sample.len() / 2 + 1), "{sizes:?}");
            assert_eq!(sizes.iter().sum::<usize>(), window.sample.len());
        }
    }
}

/// A failure repeats only its own part, and no answer but "later" can hold a window for ever.
#[test]
fn accepted_parts_are_not_repeated() {
    let mut delivery = Delivery::of(10);
    delivery.must_repeat(Verdict::TooLarge, "");
    delivery.must_repeat(Verdict::Accepted, "");
    assert!(delivery.must_repeat(Verdict::Later(Duration::ZERO), ""));
    assert_eq!(delivery.next_part(), Some(&(5..10)));
    for verdict in [Verdict::Unclear, Verdict::TooLarge, Verdict::Refused] {
        let mut delivery = Delivery::of(10_000);
        for _ in 0..25 {
            delivery.must_repeat(verdict, "no");
        }
        assert_eq!((delivery.next_part(), delivery.refusal.as_deref()), (None, Some("no")));
    }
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
}

/// Whatever cannot work is refused at the start, in words that repeat no secret.
#[test]
fn bad_destinations_are_refused() {
    let refusal = |all| format!("{:#}", Exporters::prepare(all, Vec::new()).err().unwrap());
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
    ] {
        let refusal = refusal(vec![bad]);
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(refusal(vec![destination(""), destination("")]).contains("twice"));
}
