//! What the live view shows, and what keys do to it.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashSet;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::rows::{Row, Samples, Scope, Tab};
use crate::profile::Parsed;
use crate::query::{Activity, Aggregate, AggregateOptions, Detail, LabelsKept, Side, name_of};
use crate::view::places;

pub const TABS: [Tab; 3] = [Tab::Functions, Tab::Processes, Tab::Containers];
const PAGE: isize = 20;

#[derive(Default)]
pub struct Screen {
    pub frequency: u32,
    keeps_native: bool,
    /// The one that was switched to. It is shown from the next load on.
    pub event: Option<&'static str>,
    pub aggregate: Aggregate,
    /// The waiting threads that were opened.
    opened: Option<Activity>,
    /// Those that are shown, which are the leading ones until others are opened.
    pub activity: Activity,
    /// The waiting threads in scope, by activity and state.
    pub split: String,
    /// The processes in scope.
    pub pids: HashSet<u32>,
    pub tab: Tab,
    pub scopes: Vec<Scope>,
    pub search: String,
    pub is_typing: bool,
    pub is_paused: bool,
    pub has_ended: bool,
    pub is_by_total: bool,
    pub rows: Vec<Row>,
    /// The sum of the samples in scope.
    pub total: i64,
    /// The selected row, by name because rows change places. At first it is the top one.
    chosen: Option<String>,
    /// Callers and callees of the chosen function, while they are shown.
    pub neighbours: Option<[Vec<Row>; 2]>,
}

impl Screen {
    pub fn new(frequency: u32, keeps_native: bool) -> Self {
        Self { frequency, keeps_native, ..Self::default() }
    }

    pub fn load<'a>(&mut self, mut windows: impl Iterator<Item = &'a Parsed>) -> Result<()> {
        let stack_table = Detail { labels: LabelsKept::All, has_stacks: true, has_times: false };
        let event = self.event.map(str::to_owned);
        self.aggregate = Aggregate::new(
            &AggregateOptions {
                event,
                keeps_native: self.keeps_native,
                stack_table: Some(stack_table),
                ..AggregateOptions::default()
            },
            false,
        );
        windows.try_for_each(|window| self.aggregate.add(window, Side::Current))?;
        self.arrange();
        Ok(())
    }

    pub fn position(&self) -> usize {
        self.rows.iter().position(|row| Some(&row.name) == self.chosen.as_ref()).unwrap_or(0)
    }

    pub fn chosen_name(&self) -> Option<String> {
        self.rows.get(self.position()).map(|row| row.name.clone())
    }

    /// Whether the rows are places. Sorting by total gives their functions.
    pub fn has_places(&self) -> bool {
        self.aggregate.has_places() && self.tab == Tab::Functions && !self.is_by_total
    }

    pub fn chosen_function(&self) -> String {
        let row = self.rows.get(self.position());
        row.map(|row| row.function.as_ref().unwrap_or(&row.name).clone()).unwrap_or_default()
    }

    fn arrange(&mut self) {
        let samples = Samples::of(&self.aggregate, &self.scopes, self.opened);
        let search = self.search.to_lowercase();
        if self.has_places() {
            self.rows = samples.places(!search.is_empty());
        } else {
            self.rows = samples.rows(self.tab);
            sort(&mut self.rows, self.is_by_total);
        }
        self.rows.retain(|row| row.name.to_lowercase().contains(&search));
        (self.total, self.activity) = (samples.total(), samples.open);
        self.pids = samples.pids();
        self.split = places::split(&self.aggregate, &samples.sections);
        if self.neighbours.is_some() {
            let mut neighbours = samples.neighbours(&self.chosen_function());
            neighbours.iter_mut().for_each(|rows| sort(rows, true));
            self.neighbours = Some(neighbours);
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let tab = TABS.iter().position(|&tab| tab == self.tab).unwrap_or(0);
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                return ControlFlow::Break(());
            }
            KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            KeyCode::Char(letter) if self.is_typing => self.search.push(letter),
            KeyCode::Backspace if self.is_typing => _ = self.search.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Char('/') => (self.is_typing, self.search) = (true, String::new()),
            KeyCode::Char('p' | ' ') => self.is_paused ^= true,
            KeyCode::Char('s') => self.is_by_total ^= true,
            KeyCode::Char('e') => self.switch_event(),
            KeyCode::Char('i') if self.aggregate.has_waits() => {
                self.unfold(Some(
                    Activity::ALL[(self.activity as usize + 1) % Activity::ALL.len()],
                ));
            }
            KeyCode::Char(digit @ '1'..='3') => self.open(TABS[digit as usize - '1' as usize]),
            KeyCode::Tab => self.open(TABS[(tab + 1) % TABS.len()]),
            KeyCode::BackTab => self.open(TABS[(tab + TABS.len() - 1) % TABS.len()]),
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp => self.step(-PAGE),
            KeyCode::PageDown => self.step(PAGE),
            KeyCode::Home => self.chosen = None,
            KeyCode::End => self.step(isize::MAX),
            KeyCode::Enter => self.enter(),
            KeyCode::Esc | KeyCode::Backspace => self.back(),
            _ => {}
        }
        self.arrange();
        ControlFlow::Continue(())
    }

    fn open(&mut self, tab: Tab) {
        self.scopes.retain(|scope| scope.tab != tab);
        (self.tab, self.chosen, self.neighbours) = (tab, None, None);
        (self.search, self.is_typing) = (String::new(), false);
    }

    fn switch_event(&mut self) {
        let (events, measure) = (self.aggregate.choice.events(), self.aggregate.measure());
        if let Some(shown) =
            events.iter().position(|event| *event == name_of(&measure)).filter(|_| events.len() > 1)
        {
            self.event = Some(events[(shown + 1) % events.len()]);
            self.unfold(None);
        }
    }

    fn unfold(&mut self, activity: Option<Activity>) {
        (self.opened, self.chosen, self.neighbours) = (activity, None, None);
    }

    fn step(&mut self, rows: isize) {
        let position = self.position().saturating_add_signed(rows);
        self.chosen = self.rows.get(position).or(self.rows.last()).map(|row| row.name.clone());
    }

    fn enter(&mut self) {
        self.chosen = self.chosen_name();
        let Some(name) = self.chosen.clone() else { return };
        if let Some(activity) = self.rows[self.position()].folded {
            self.unfold(Some(activity));
        } else if self.tab == Tab::Functions {
            self.neighbours = self.neighbours.is_none().then(Default::default);
        } else {
            self.scopes.push(Scope { tab: self.tab, name });
            self.open(Tab::Functions);
        }
    }

    /// Leaves the search, or else the callers, or else the opened threads, or else the innermost scope.
    fn back(&mut self) {
        if self.is_typing || (self.neighbours.is_none() && !self.search.is_empty()) {
            (self.search, self.is_typing) = (String::new(), false);
        } else if self.neighbours.take().is_none()
            && self.opened.take().is_none()
            && let Some(scope) = self.scopes.pop()
        {
            self.open(scope.tab);
            self.chosen = Some(scope.name);
        }
    }
}

fn sort(rows: &mut [Row], by_total: bool) {
    let rank = |Row { cost, .. }: &Row| {
        Reverse(if by_total { [cost.total, cost.own] } else { [cost.own, cost.total] })
    };
    rows.sort_unstable_by(|one, other| (rank(one), &one.name).cmp(&(rank(other), &other.name)));
}
