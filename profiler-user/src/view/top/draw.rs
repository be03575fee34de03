//! Draws the live view.

use engine::query::{Activity, FrameKind, name_of};
use engine::view::units::{self, share};
use engine::view::{names, places, resident};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Cell, Row as Cells, Table, TableState};

use super::rows::{Row, Tab};
use super::screen::{Screen, TABS};
use crate::model::text;

const NUMBER: Constraint = Constraint::Length(7);
/// For a rate such as `123.4MiB`.
const BYTES: Constraint = Constraint::Length(9);
const MOST_RESIDENTS: usize = 4;

pub fn draw(frame: &mut Frame, screen: &Screen) {
    let line = Constraint::Length(1);
    let panel = Constraint::Percentage(if screen.neighbours.is_some() { 40 } else { 0 });
    let remarks = remarks(screen);
    let remarks_height = Constraint::Length(remarks.height() as u16);
    let [status, tabs, above, table, panel, keys] =
        Layout::vertical([line, line, remarks_height, Constraint::Fill(1), panel, line])
            .areas(frame.area());
    frame.render_widget(status_line(screen), status);
    frame.render_widget(tab_line(screen), tabs);
    frame.render_widget(remarks, above);
    draw_table(frame, screen, table);
    if let Some(neighbours) = &screen.neighbours {
        let halves: [Rect; 2] =
            Layout::horizontal([Constraint::Fill(1); 2]).spacing(2).areas(panel);
        for ((rows, area), title) in neighbours.iter().zip(halves).zip(["callers", "callees"]) {
            let cells = |(row, name): (&Row, _)| {
                Cells::new([number(share(row.cost.total, screen.total)), name])
            };
            let title = format!(" {title} of {} ", screen.chosen_function());
            let rows = named(&rows[..rows.len().min(area.height.into())], room(area, NUMBER, 1))
                .map(cells);
            let block = Block::new().borders(Borders::TOP).title(title.bold());
            frame.render_widget(Table::new(rows, [NUMBER, Constraint::Fill(1)]).block(block), area);
        }
    }
    frame.render_widget(key_line(screen), keys);
}

fn status_line(screen: &Screen) -> Line<'static> {
    let coverage = &screen.aggregate.current;
    let mut line = Line::from("nsprof".bold());
    for (is_so, state) in [(screen.is_paused, " PAUSED "), (screen.has_ended, " ENDED ")] {
        line.extend(
            is_so.then(|| [Span::raw("  "), state.yellow().reversed()]).into_iter().flatten(),
        );
    }
    line.push_span(match coverage.profiles {
        0 => format!("  sampling at {} Hz…", screen.frequency),
        _ if screen.aggregate.has_places() => format!(
            "  {} of {} over the last {:.0} s; {} lost, {} truncated",
            units::amount(coverage.total, &screen.aggregate.measure()),
            units::title(&screen.aggregate.measure()),
            coverage.covered() as f64 / 1e9,
            share(coverage.lost, coverage.total),
            share(coverage.truncated, coverage.total),
        ),
        _ => format!(
            "  {} {} over the last {:.0} s at {} Hz; {} lost, {} truncated",
            rate(coverage.total, screen),
            rate_unit(screen),
            coverage.covered() as f64 / 1e9,
            screen.frequency,
            share(coverage.lost, coverage.total),
            share(coverage.truncated, coverage.total),
        ),
    });
    line
}

fn tab_line(screen: &Screen) -> Line<'static> {
    let mut line = Line::default();
    for (tab, title) in TABS.into_iter().zip([" 1 functions ", " 2 processes ", " 3 containers "]) {
        line.push_span(if tab == screen.tab { title.bold().reversed() } else { title.dim() });
    }
    let (events, measure) = (screen.aggregate.choice.events(), screen.aggregate.measure());
    if events.len() > 1 {
        line.push_span("  ");
        for event in events {
            let title = format!(" {event} ");
            line.push_span(if event == name_of(&measure) {
                title.bold().reversed()
            } else {
                title.dim()
            });
        }
    }
    if screen.activity != Activity::Active {
        line.push_span(format!("  {} threads", <&str>::from(screen.activity)).cyan());
    }
    for scope in &screen.scopes {
        let words: Vec<_> = scope.name.split_whitespace().collect();
        line.push_span(format!("  in {}", words.join(" ")).cyan());
    }
    line
}

/// What waiting and memory cannot be read without.
fn remarks(screen: &Screen) -> Text<'static> {
    if screen.aggregate.has_waits() {
        let note = places::note_on_goroutines(&screen.aggregate).map(|it| Line::from(it.dim()));
        return screen.remarks.iter().cloned().map(Line::from).chain(note).collect();
    }
    let mut text = Text::default();
    if screen.aggregate.is_of_memory() {
        let mut residents = resident::by_growth(&screen.aggregate);
        residents.truncate(MOST_RESIDENTS);
        text.push_line(resident::WHAT_IS_COUNTED.yellow());
        text.extend(resident::lines(&residents));
    }
    text
}

fn draw_table(frame: &mut Frame, screen: &Screen, area: Rect) {
    let unit = rate_unit(screen);
    let titles: &[&str] = match (screen.tab, screen.is_by_total) {
        _ if screen.has_places() => &["▾share", unit, "where, and from what callers"],
        (Tab::Functions, false) => &["▾self", "total", unit, "function"],
        (Tab::Functions, true) => &["self", "▾total", unit, "function"],
        (Tab::Processes, _) => &["▾share", unit, "    PID process"],
        (Tab::Containers, _) => &["▾share", unit, "container"],
    };
    let numbers = titles.len() - 1;
    let row_height = 1 + u16::from(screen.has_places());
    let cells = |(row, name): (&Row, _)| {
        let share = |value| row.folded.map_or(share(value, screen.total), |_| String::new());
        let shares = [row.cost.own, row.cost.total].map(share);
        let sorted = if screen.is_by_total { row.cost.total } else { row.cost.own };
        let figures = shares.into_iter().take(numbers - 1).chain([rate(sorted, screen)]);
        let cells = Cells::new(figures.map(number).chain([name])).height(row_height);
        if row.folded.is_some() { cells.dim() } else { cells }
    };
    let header = titles[..numbers].iter().map(|&title| number(title.into()));
    let header = Cells::new(header.chain([titles[numbers].into()])).bold();
    let width = if screen.aggregate.is_of_memory() { BYTES } else { NUMBER };
    let widths = std::iter::repeat_n(width, numbers).chain([Constraint::Fill(1)]);
    // Only the page that is seen: there can be a hundred thousand rows.
    let height = usize::from(area.height.saturating_sub(1) / row_height).max(1);
    let (page, position) = (screen.position() / height, screen.position() % height);
    let rows = screen.rows.chunks(height).nth(page).unwrap_or_default();
    let is_of_functions = screen.tab == Tab::Functions && !screen.has_places();
    let columns = if is_of_functions { room(area, width, numbers) } else { usize::MAX };
    let rows = named(rows, columns).map(cells);
    let table = Table::new(rows, widths).column_spacing(2).header(header);
    let table = table.row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(position));
}

fn key_line(screen: &Screen) -> Line<'static> {
    let mut line = Line::default();
    if screen.is_typing || !screen.search.is_empty() {
        let cursor = if screen.is_typing { "▏" } else { "" };
        line.push_span(format!("/{}{cursor}  ", text::printable(&screen.search)).yellow());
    }
    let enter = if screen.tab == Tab::Functions { "callers" } else { "functions" };
    let sort = match screen.aggregate.has_places() && screen.tab == Tab::Functions {
        true if screen.is_by_total => "places",
        true => "functions",
        false => "sort",
    };
    let keys = match screen.is_typing {
        true => vec![Some(("enter", "keep")), Some(("esc", "clear"))],
        false => vec![
            Some(("enter", enter)),
            Some(("esc", "back")),
            Some(("/", "search")),
            Some(("s", sort)),
            (screen.aggregate.choice.events().len() > 1).then_some(("e", "event")),
            screen.aggregate.has_waits().then_some(("i", "threads")),
            screen.aggregate.has_waits().then_some(("w", "wakers")),
            Some(("p", "pause")),
            Some(("q", "quit")),
        ],
    };
    let keys = keys.into_iter().flatten();
    line.extend(keys.flat_map(|(key, action)| [key.bold(), format!(" {action}  ").dim()]));
    line
}

fn rate(value: i64, screen: &Screen) -> String {
    units::rate(value, screen.aggregate.current.covered(), &screen.aggregate.measure())
}

fn rate_unit(screen: &Screen) -> &'static str {
    units::rate_unit(&screen.aggregate.measure()).unwrap_or("per s")
}

fn number(text: String) -> Cell<'static> {
    Line::from(text).right_aligned().into()
}

/// The columns that are left for a name, after this many figures.
fn room(area: Rect, figure: Constraint, figures: usize) -> usize {
    let width = if let Constraint::Length(width) = figure { width + 2 } else { 0 };
    usize::from(area.width).saturating_sub(figures * usize::from(width))
}

fn named(rows: &[Row], columns: usize) -> impl Iterator<Item = (&Row, Cell<'static>)> {
    let names = names::fit_all(rows.iter().map(|row| row.name.clone()), columns);
    rows.iter().zip(names).map(|(row, text)| (row, name(row, &text)))
}

fn name(row: &Row, text: &str) -> Cell<'static> {
    let colour = match row.kind {
        FrameKind::Native => Color::Reset,
        FrameKind::Kernel => Color::Cyan,
        FrameKind::Jit => Color::Magenta,
        FrameKind::Interpreted => Color::Green,
        FrameKind::Unnamed => Color::DarkGray,
        FrameKind::Missing => Color::Red,
    };
    Text::from(text.replace('\n', "\n  ")).fg(colour).into()
}
