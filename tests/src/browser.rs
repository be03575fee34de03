//! Headless Chromium or Firefox, driven through WebDriver.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};

use crate::{Cmd, Process, Scene, conda, eventually, paths};

/// It can resolve no name, so a page that needed the network would fail.
const CHROMIUM_FLAGS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,960",
];

thread_local!(static IS_FIREFOX: Cell<bool> = const { Cell::new(false) });

pub struct Browser {
    session: String,
    driver: RefCell<Process>,
    /// Of its own, so that no profiler sees it, and nothing of it outlives the test.
    pub scene: Scene,
}

impl Browser {
    /// Runs a test whose browsers are Firefox, where they would be Chromium.
    pub fn in_firefox(test: fn()) {
        IS_FIREFOX.set(true);
        test();
        IS_FIREFOX.set(false);
    }

    pub fn start() -> Self {
        Self::in_zone("UTC")
    }

    pub fn in_zone(zone: &str) -> Self {
        let scene = Scene::new();
        let folder = scene.path("").display().to_string();
        let (driver, started, wanted) =
            if IS_FIREFOX.get() { firefox(&folder) } else { chromium(&folder) };
        let variables = format!("HOME={folder} TMPDIR={folder} TZ={zone}");
        let mut driver = scene.start(driver.arg("--port=0").env(&variables));
        let greeting = driver.await_output("a port", |it| it.stdout().contains(started)).stdout();
        let port = greeting.split(started).nth(1).and_then(|rest| rest.split(['.', '\n']).next());
        let session = format!("http://127.0.0.1:{}/session", port.expect("a port"));
        let mut browser = Self { session, driver: driver.into(), scene };
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().expect("a session"));
        browser
    }

    #[track_caller]
    fn call(&self, path: &str, flags: Cmd) -> Value {
        let answer = flags.words("--silent --show-error --max-time 120 --noproxy *");
        let answer = answer.arg(format!("{}{path}", self.session)).run_tool();
        let mut answer: Value = serde_json::from_str(&answer).expect("the driver speaks JSON");
        assert!(answer["value"].get("error").is_none(), "{path}: {}", answer["value"]["message"]);
        answer["value"].take()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.call(path, Cmd::new("curl").arg("--json").arg(body.to_string()))
    }

    /// Loads the page afresh, and waits until it is drawn.
    #[track_caller]
    pub fn open(&self, url: &str) {
        self.visit("about:blank");
        self.visit(url);
        self.settle();
    }

    /// Any other document.
    #[track_caller]
    pub fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn open_file(&self, path: &Path) {
        self.open(&format!("file://{}", path.display()));
    }

    #[track_caller]
    fn settle(&self) {
        let is_drawn = || {
            self.assert_no_error();
            self.run("return document.body?.ariaBusy ?? 'false'") == "false"
        };
        assert!(eventually(is_drawn), "the page stays busy");
    }

    /// Of a script's, or a refusal under the page's policy.
    #[track_caller]
    fn assert_no_error(&self) {
        if IS_FIREFOX.get() {
            let log = self.driver.borrow_mut().await_output("its log", |_| true);
            let is_error = |line: &&str| {
                ["http:", "file:"]
                    .iter()
                    .any(|it| line.contains(&format!("JavaScript error: {it}")))
            };
            let log = log.stdout() + &log.stderr;
            return assert_eq!(log.lines().find(is_error), None);
        }
        let log = self.post("/se/log", json!({"type": "browser"}));
        let is_error = |entry: &&Value| entry["level"] == "SEVERE" && entry["source"] != "network";
        let errors: Vec<_> = log.as_array().into_iter().flatten().filter(is_error).collect();
        assert!(errors.is_empty(), "{errors:?}");
    }

    /// The body of a function, which may return a promise.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    pub fn url(&self) -> String {
        self.run("return location.href").as_str().expect("a URL").to_owned()
    }

    /// Of each element that matches and is shown, with single spaces between words.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.run(&format!(
            "return [...document.querySelectorAll({})].filter((it) => it.checkVisibility()).map((it) => it.innerText)",
            json!(selector)
        ));
        let tidy = |text: &Value| {
            text.as_str().unwrap_or("").split_whitespace().collect::<Vec<_>>().join(" ")
        };
        texts.as_array().into_iter().flatten().map(tidy).collect()
    }

    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// A point in an element: a share of its width, and pixels from its top.
    #[track_caller]
    fn point(&self, selector: &str, across: f64, down: u32) -> Value {
        let place = self.run(&format!(
            "const box = document.querySelector({}).getBoundingClientRect();
            return [box.left + {across} * box.width, box.top + {down}].map(Math.round)",
            json!(selector)
        ));
        json!({"type": "pointerMove", "x": place[0], "y": place[1]})
    }

    #[track_caller]
    fn act(&self, kind: &str, actions: Vec<Value>) {
        self.post("/actions", json!({"actions": [{"type": kind, "id": kind, "actions": actions}]}));
        self.settle();
    }

    #[track_caller]
    pub fn hover(&self, selector: &str, across: f64, down: u32) {
        self.act("pointer", vec![self.point(selector, across, down)]);
    }

    /// From one share of the element's width to another. With no distance, it is a click.
    #[track_caller]
    pub fn drag(&self, selector: &str, across: [f64; 2], down: u32) {
        let [from, to] = across.map(|across| self.point(selector, across, down));
        let [press, lift] = ["pointerDown", "pointerUp"].map(|it| json!({"type": it, "button": 0}));
        self.act("pointer", vec![from, press, to, lift]);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.drag(selector, [0.5; 2], 6);
    }

    /// A line break is the Enter key.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.click(selector);
        self.press(text);
    }

    /// Wherever the focus is. WebDriver has a character for each special key.
    #[track_caller]
    pub fn press(&self, text: &str) {
        let keys = text.chars().map(|key| if key == '\n' { '\u{e007}' } else { key });
        let strokes =
            keys.flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        self.act("key", strokes.collect());
    }

    /// In CSS pixels. Firefox has at least those of its narrowest window, about 500.
    pub fn set_width(&self, width: u32) {
        self.resize(width, 900);
        self.settle();
    }

    /// For any document.
    pub fn resize(&self, width: u32, height: u32) {
        let params =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params});
        match IS_FIREFOX.get() {
            true => self.post("/window/rect", json!({"width": width, "height": height + 90})),
            false => self.post("/goog/cdp/execute", command),
        };
        self.run("return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }

    pub fn go_back(&self) {
        self.post("/back", json!({}));
        self.settle();
    }

    /// Clicks a link, and returns the file that it gives.
    pub fn download(&self, selector: &str, name: &str) -> Vec<u8> {
        self.click(selector);
        assert!(
            eventually(|| self.scene.path(name).exists()),
            "only {:?} came",
            self.scene.files()
        );
        fs::read(self.scene.path(name)).expect("the download")
    }

    /// Into `target/screenshots`, for people to look at.
    pub fn screenshot(&self, name: &str) {
        let encoded = self.call("/screenshot", Cmd::new("curl"));
        let image =
            base64::engine::general_purpose::STANDARD.decode(encoded.as_str().unwrap_or(""));
        let folder = paths::target_dir().join("screenshots");
        Cmd::new("mkdir").arg("-p").arg(&folder).run_tool();
        let suffix = if IS_FIREFOX.get() { "-firefox" } else { "" };
        fs::write(folder.join(format!("{name}{suffix}.png")), image.expect("an image"))
            .expect("room for it");
    }
}

/// The driver, the words before its port, and what to ask it for. `folder` is for downloads.
fn chromium(folder: &str) -> (Cmd, &'static str, Value) {
    let options = json!({"args": CHROMIUM_FLAGS, "prefs": {"download.default_directory": folder}});
    let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}});
    (Cmd::new("chromedriver"), "started successfully on port ", wanted)
}

/// Debian has the browser, and not its driver. It too can resolve no name.
fn firefox(folder: &str) -> (Cmd, &'static str, Value) {
    let preferences = json!({
        "browser.download.dir": folder,
        "browser.download.folderList": 2,
        "network.dns.disabled": true,
        "network.proxy.type": 0,
    });
    let flags = ["--headless", "--width=1440", "--height=990"];
    let options = json!({"binary": "/usr/bin/firefox-esr", "args": flags, "prefs": preferences});
    let driver = conda::environment("geckodriver", "geckodriver").join("bin/geckodriver");
    (
        Cmd::new(driver).arg("--websocket-port=0"),
        "Listening on 127.0.0.1:",
        json!({"moz:firefoxOptions": options}),
    )
}
