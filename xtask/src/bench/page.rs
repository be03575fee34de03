//! How fast the web page answers, with 100,000 distinct stacks.
//!
//! The stacks are random walks, 10 to 40 calls deep, through 20,000 functions, in 60 windows and 12
//! services. Headless Chromium draws them without a GPU. Each action is timed in the page, from its
//! event to the frame that shows its result, and a round, which loads the page afresh, gives the median of seven.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nsprof_tests::{Browser, Cmd, Scene, Written};

use super::Options;
use super::rounds::interleave;
use super::table::{Table, Target};

const STACKS: u32 = 100_000;
const WINDOWS: u32 = 60;
const FUNCTIONS: u64 = 20_000;
const START: Duration = Duration::from_secs(1 << 30);
const WINDOW: Duration = Duration::from_secs(10);

/// Each is a title, a script for the `turn`th time, and the milliseconds that feel smooth: two
/// frames for what follows the pointer, and a tenth of a second for what follows a click or a key.
const ACTIONS: [(&str, &str, f64); 6] = [
    ("pointing at a frame", "flame.dispatchEvent(new PointerEvent('pointermove', at(turn)))", 33.0),
    (
        "scrolling",
        "document.getElementById('flame-scroller').scrollTop = 20 * (turn % 2 + 1)",
        33.0,
    ),
    (
        "zooming in and out",
        "turn % 2 ? unzoom.click() : flame.dispatchEvent(new MouseEvent('click', at(turn)))",
        100.0,
    ),
    (
        "typing a search",
        "search.value = 'function_1234'.slice(0, turn + 7); search.oninput()",
        100.0,
    ),
    ("picking a range", "go(`range=${start}-${start + 5e5 + turn * 1e4}`)", 100.0),
    (
        "comparing two",
        "go(`base=${start}-${start + 3e5}&range=${start + 3e5}-${start + 5e5 + turn * 1e4}`)",
        100.0,
    ),
];

pub fn measure(options: &Options) -> Result<Table> {
    let scene = Scene::without_namespaces();
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..WINDOWS {
        let mut window = Written::new(START + WINDOW * number, WINDOW);
        for stack in (number..STACKS).step_by(WINDOWS as usize) {
            let mut function = 0;
            let mut call = |callee: u64| {
                function = (function * 31 + callee + 1) % FUNCTIONS;
                format!("package::module::function_{function}")
            };
            // Most calls go to a function's first callee. The stack's own number keeps it distinct.
            let walk = (0..random.u32(7..=37)).map(|_| u64::from(random.u8(..).leading_ones() / 2));
            let own = [stack / 2500, stack / 50 % 50, stack % 50].map(|digit| u64::from(digit) + 5);
            let frames: Vec<_> = walk.chain(own).map(&mut call).collect();
            window.add(
                &frames,
                &[("service_name", &format!("service-{}", stack % 12))],
                random.i64(1..4),
            );
        }
        window.store(&scene.path("store"), u64::from(number) + 1);
    }
    scene.run(Cmd::nsprof("report store -o page.html -o page.folded")).exited_with(0);

    let mut table = Table::default();
    let distinct = std::fs::read_to_string(scene.path("page.folded"))?.lines().count();
    table.row("distinct stacks", distinct as f64, "").target(Target::AtLeast(STACKS.into()));
    table.row(
        "the file",
        std::fs::metadata(scene.path("page.html"))?.len() as f64 / 1048576.0,
        "MiB",
    );
    let browser = Browser::start();
    let [rounds] = interleave(options.rounds, [()], |()| {
        let began = Instant::now();
        browser.open_file(&scene.path("page.html"));
        let opening = began.elapsed().as_secs_f64() * 1000.0;
        let times = ACTIONS.iter().map(|(_, action, _)| time(&browser, action));
        Ok((opening, times.collect::<Result<Vec<_>>>()?))
    })?;
    browser.screenshot("large");
    table.median("opening it", &rounds, |round| round.0, "ms");
    for (position, (title, _, smooth)) in ACTIONS.into_iter().enumerate() {
        table
            .median(title, &rounds, |round| round.1[position], "ms")
            .target(Target::AtMost(smooth));
    }
    Ok(table)
}

fn time(browser: &Browser, action: &str) -> Result<f64> {
    let times = browser.run(&format!(
        "const [start, box, times] = [{}, flame.getBoundingClientRect(), []];
        const at = (turn) => ({{ clientX: box.left + 40 + turn * 30, clientY: box.top + 70 }});
        const go = (view) => (history.pushState(null, '', `#${{view}}`), dispatchEvent(new PopStateEvent('popstate')));
        const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return (async () => {{
            go('');
            for (let turn = 0; turn < 7; turn++) {{
                await drawn();
                const began = performance.now();
                {action};
                do await drawn(); while (document.body.ariaBusy === 'true');
                times.push(performance.now() - began);
            }}
            return times.sort((one, other) => one - other)[3];
        }})()",
        START.as_millis()
    ));
    times.as_f64().context("the page gave no time")
}
