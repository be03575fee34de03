//! A program in a terminal of tmux's, with its screen and its keys.

use std::thread::sleep;
use std::time::Duration;

use crate::{Cmd, Scene, eventually};

pub struct Terminal<'a>(&'a Scene);

impl<'a> Terminal<'a> {
    /// When the program ends, the screen says `exited with CODE`.
    pub fn start(scene: &'a Scene, program: Cmd) -> Self {
        let terminal = Self(scene);
        let script = Cmd::shell(r#""$0" "$@"; echo "exited with $?"; exec sleep 600"#);
        terminal.tmux(Cmd::new("new-session").words("-d -x 110 -y 30").then(script).then(program));
        terminal
    }

    #[track_caller]
    pub fn tmux(&self, command: Cmd) -> String {
        let tmux = Cmd::new("tmux").words("-u -f /dev/null -S tmux.socket").then(command);
        self.0.run(tmux.env("LANG=C.UTF-8")).exited_with(0).stdout()
    }

    /// Keys as tmux names them, such as `Enter` or `C-c`. Any other word is typed.
    pub fn press(&self, keys: &str) {
        self.tmux(Cmd::new("send-keys").words(keys));
    }

    pub fn screen(&self) -> String {
        self.tmux(Cmd::new("capture-pane").arg("-p"))
    }

    #[track_caller]
    pub fn await_screen(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let came = eventually(|| {
            sleep(Duration::from_millis(40));
            screen = self.screen();
            holds(&screen)
        });
        assert!(came, "waited in vain for {what} on this screen:\n{screen}");
        screen
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.contains(text))
    }
}
