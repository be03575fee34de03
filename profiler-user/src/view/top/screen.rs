//! What the live view shows, and what keys do to it.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::Result;
use engine::query::{Activity, Aggregate, Group, Need, Options, Pattern, Search, Side, name_of};
use engine::view::{Order, causes, places, units};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::rows::{self, OWNER_KEYS, Row, Scope, Tab};
use crate::profile::Parsed;
use crate::reading;

pub const TABS: [Tab; 3] = [Tab::Functions, Tab::Processes, Tab::Containers];
const PAGE: isize = 20;

/// All that an aggregate depends on, besides the windows.
#[derive(Clone, PartialEq)]
struct Question {
    event: Option<&'static str>,
    scopes: Vec<Scope>,
    is_by_owner: bool,
    activity: Activity,
    has_wakers: bool,
    /// The function whose calls are shown.
    choice: Option<String>,
}

#[derive(Default)]
pub struct Screen {
    pub frequency: u32,
    keeps_native: bool,
    windows: Vec<Rc<Parsed>>,
    /// The one that was switched to.
    event: Option<&'static str>,
    /// Of the samples in scope, and what it was made for.
    pub aggregate: Aggregate,
    summed_for: Option<Question>,
    /// The waiting threads that were opened.
    opened: Option<Activity>,
    /// Those that are shown, which are the leading ones until others are opened.
    pub activity: Activity,
    has_wakers: bool,
    /// The waiting threads in scope by activity and kind, and then any headlines.
    pub remarks: Vec<String>,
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
    /// The selected row, by its id because rows change places. At first it is the top one.
    chosen: Option<String>,
    /// Callers and callees of the chosen function, while they are shown.
    pub neighbours: Option<[Vec<Row>; 2]>,
}

impl Screen {
    pub fn new(frequency: u32, keeps_native: bool) -> Self {
        Self { frequency, keeps_native, ..Self::default() }
    }

    pub fn load(&mut self, windows: Vec<Rc<Parsed>>) {
        (self.windows, self.summed_for) = (windows, None);
    }

    fn sum_up(&mut self, question: Question) -> Result<()> {
        if self.summed_for.as_ref() == Some(&question) {
            return Ok(());
        }
        let need =
            question.choice.as_deref().map_or(Need::Table, |it| Need::Calls(Pattern::choice(it)));
        self.aggregate = Aggregate::new(Options {
            event: question.event.map(str::to_owned),
            by: OWNER_KEYS.iter().filter(|_| question.is_by_owner).map(|&key| key.into()).collect(),
            activities: vec![question.activity],
            has_wakers: question.has_wakers,
            keeps_native: self.keeps_native,
            ..reading::options(vec![need])
        });
        for window in &self.windows {
            let mut window = Parsed::clone(window);
            if !question.scopes.is_empty() {
                let is_inside = |set: &Vec<_>| {
                    let values = OWNER_KEYS.map(|key| window.label(set, key));
                    question
                        .scopes
                        .iter()
                        .all(|scope| rows::owner(&values, scope.tab) == scope.name)
                };
                let is_inside: Vec<_> = window.label_sets.iter().map(is_inside).collect();
                self.aggregate.select_sets(&mut window, &is_inside);
            }
            self.aggregate.add(&mut window, Side::Current)?;
        }
        self.aggregate.finish();
        self.summed_for = Some(question);
        Ok(())
    }

    /// The total and the places of all groups together.
    fn whole(&self) -> Group {
        let groups = self.aggregate.totals.iter().flat_map(|totals| totals.groups.values());
        let mut whole = Group::default();
        for group in groups {
            whole.counted[0] += group.counted[0];
            group
                .places
                .iter()
                .for_each(|(&it, [value, _])| whole.places.entry(it).or_default()[0] += value);
            group
                .waits
                .iter()
                .for_each(|(&it, waits)| whole.waits.entry(it).or_default().add(waits));
        }
        whole
    }

    pub fn position(&self) -> usize {
        self.rows.iter().position(|row| Some(&row.id) == self.chosen.as_ref()).unwrap_or(0)
    }

    pub fn chosen_name(&self) -> Option<String> {
        self.rows.get(self.position()).map(|row| row.id.clone())
    }

    /// Whether the rows are places. Sorting by total gives their functions.
    pub fn has_places(&self) -> bool {
        self.aggregate.has_places() && self.tab == Tab::Functions && !self.is_by_total
    }

    fn chosen_frame(&self) -> Option<u32> {
        self.rows.get(self.position())?.frame
    }

    pub fn chosen_function(&self) -> String {
        self.chosen_frame()
            .map(|it| units::function(&self.aggregate.frames, it))
            .unwrap_or_default()
    }

    /// Brings the rows up to date with the windows and the keys.
    pub fn arrange(&mut self) -> Result<()> {
        let mut question = Question {
            event: self.event,
            scopes: self.scopes.clone(),
            is_by_owner: self.tab != Tab::Functions,
            activity: self.opened.unwrap_or(self.activity),
            has_wakers: self.has_wakers,
            choice: self.summed_for.as_ref().and_then(|it| it.choice.clone()),
        };
        self.sum_up(question.clone())?;
        let leading =
            places::leading(&self.aggregate, &places::sections(&self.aggregate, &self.whole()));
        self.activity = self.opened.unwrap_or(leading);
        question.activity = self.activity;
        self.sum_up(question.clone())?;
        self.list();
        if self.neighbours.is_some() {
            question.choice = self.chosen_frame().map(|frame| self.aggregate.frames.choice(frame));
            self.sum_up(question)?;
            let all = self.aggregate.totals.iter().flat_map(|totals| totals.groups.values()).next();
            self.neighbours = Some(
                all.and_then(|all| rows::neighbours(&self.aggregate, all)).unwrap_or_default(),
            );
        }
        Ok(())
    }

    fn list(&mut self) {
        let (aggregate, whole) = (&self.aggregate, self.whole());
        let (sections, is_searching) =
            (places::sections(aggregate, &whole), !self.search.trim().is_empty());
        let mut groups = aggregate.totals.iter().flat_map(|totals| totals.groups.values());
        let order = if self.is_by_total { Order::Total } else { Order::Own };
        let mut rows = match self.tab {
            _ if self.has_places() => {
                rows::places(aggregate, &sections, self.activity, is_searching)
            }
            Tab::Functions => {
                groups.next().map(|all| rows::functions(aggregate, all, order)).unwrap_or_default()
            }
            tab => rows::owners(aggregate, tab),
        };
        if is_searching {
            let is_of_functions = !self.has_places();
            let bare = |row: &Row| {
                row.frame.filter(|_| is_of_functions).map(|it| aggregate.frames.bare_name(it))
            };
            let names: Vec<_> =
                rows.iter().map(|row| [&row.name, bare(row).unwrap_or(&row.name)]).collect();
            let mut search = Search::begin(&self.search, names.iter().copied());
            search.advance(|at| names.get(at).map(|it| it[1]), usize::MAX);
            let mut is_found = search.matches.into_iter();
            rows.retain(|_| is_found.next() == Some(true));
        }
        let split = places::split(aggregate, &sections);
        let remarks = [split].into_iter().chain(causes::headlines(aggregate, &sections)).collect();
        (self.remarks, self.total, self.rows) = (remarks, whole.counted[0], rows);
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
            KeyCode::Char('w') if self.aggregate.has_waits() => self.has_wakers ^= true,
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
        self.chosen = self.rows.get(position).or(self.rows.last()).map(|row| row.id.clone());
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
