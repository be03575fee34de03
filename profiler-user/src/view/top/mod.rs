//! The live view. It has a thread of its own, because a terminal can stop taking output.

mod draw;
mod rows;
mod screen;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use screen::Screen;

use crate::profile::{Parsed, Profile};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub enum Update {
    /// A new window, or one that has gained names, and its number.
    Window(u64, Box<Profile>),
    TargetEnded,
}

/// Shows the newest `kept` windows, until the user quits or the sender goes.
pub fn run(
    updates: &Receiver<Update>,
    kept: usize,
    frequency: u32,
    keeps_native: bool,
) -> Result<()> {
    let mut terminal = ratatui::try_init()?;
    let result = show(&mut terminal, updates, kept, Screen::new(frequency, keeps_native));
    // Showing the cursor again would complain aloud on a terminal that has hung up.
    if terminal.show_cursor().is_err() {
        std::mem::forget(terminal);
    }
    ratatui::try_restore().ok();
    result
}

fn show(
    terminal: &mut DefaultTerminal,
    updates: &Receiver<Update>,
    kept: usize,
    mut screen: Screen,
) -> Result<()> {
    let (mut live, mut shown) = (BTreeMap::new(), BTreeMap::new());
    let (mut is_stale, mut has_news) = (true, false);
    loop {
        match updates.try_recv() {
            Ok(Update::Window(number, profile)) => {
                live.insert(number, Rc::new(Parsed::of(&profile)?));
                while live.len() > kept {
                    live.pop_first();
                }
                has_news = true;
                continue;
            }
            Ok(Update::TargetEnded) => is_stale |= !std::mem::replace(&mut screen.has_ended, true),
            Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) => {}
        }
        if std::mem::take(&mut has_news) {
            if screen.is_paused {
                // The same samples, with the names that they have by now.
                for (number, window) in &mut shown {
                    live.get(number).inspect(|newer| *window = Rc::clone(newer));
                }
            } else {
                shown.clone_from(&live);
            }
            screen.load(shown.values().cloned().collect());
            is_stale = true;
        }
        if std::mem::take(&mut is_stale) {
            screen.arrange()?;
            terminal.draw(|frame| draw::draw(frame, &screen))?;
        }
        if event::poll(BETWEEN_LOOKS)? {
            let was_paused = screen.is_paused;
            if let Event::Key(key) = event::read()?
                && screen.press(key).is_break()
            {
                return Ok(());
            }
            (is_stale, has_news) = (true, was_paused != screen.is_paused);
        }
    }
}
