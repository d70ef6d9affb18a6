//! Tables, fitted to the terminal's width.

use super::inline;
use crate::terminal::line::{BOLD, DIM, Line, PLAIN};

const GAP: usize = 3;
/// If columns would have to be narrower than this, each row is shown as a list.
const MIN_COLUMN: usize = 8;

/// Whether this is the line below a table's heading, such as `|---|:-:|`.
pub fn is_divider(line: &str) -> bool {
    let is_dashes = |cell: &String| cell.contains('-') && cell.trim_matches(':').chars().all(|c| c == '-');
    line.contains('|') && cells(line).iter().all(is_dashes)
}

pub fn render(heading: &str, divider: &str, body: &[String], width: usize, keeps_marks: bool) -> Vec<Line> {
    let row = |line: &str, style| cells(line).iter().map(|cell| inline::render(cell, style, keeps_marks)).collect();
    let rows: Vec<Vec<Line>> =
        [row(heading, BOLD)].into_iter().chain(body.iter().map(|line| row(line, PLAIN))).collect();
    let Some(widths) = column_widths(&rows, width) else { return as_lists(&rows, width) };
    let alignments = cells(divider);
    let rule: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    let mut lines = side_by_side(&rows[0], &widths, &alignments);
    lines.push(Line::new(&rule.join("─┼─"), DIM));
    lines.extend(rows[1..].iter().flat_map(|row| side_by_side(row, &widths, &alignments)));
    lines
}

/// A bar that is escaped, or stands in code, belongs to its cell.
fn cells(line: &str) -> Vec<String> {
    let line = line.trim();
    let has_whole_spans = line.matches('`').count().is_multiple_of(2);
    let (mut cells, mut cell, mut is_in_code) = (Vec::new(), String::new(), false);
    for c in line.strip_prefix('|').unwrap_or(line).chars() {
        is_in_code ^= c == '`' && has_whole_spans;
        if c == '|' && cell.ends_with('\\') {
            cell.pop();
        } else if c == '|' && !is_in_code {
            cells.push(std::mem::take(&mut cell).trim().to_string());
            continue;
        }
        cell.push(c);
    }
    if !cell.is_empty() || cells.is_empty() {
        cells.push(cell.trim().into());
    }
    cells
}

/// Narrow columns get all that they need, and the others share the rest. `None` if that leaves them too little.
fn column_widths(rows: &[Vec<Line>], width: usize) -> Option<Vec<usize>> {
    let mut widths = vec![1; rows.iter().map(Vec::len).max()?];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = cell.width().max(widths[column]);
    }
    let room = (width + GAP).checked_sub(GAP * widths.len())?;
    let fits = |cap: &usize| widths.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
    let cap = (MIN_COLUMN..=room.max(MIN_COLUMN)).rev().find(fits)?;
    Some(widths.into_iter().map(|width| width.min(cap)).collect())
}

fn side_by_side(row: &[Line], widths: &[usize], alignments: &[String]) -> Vec<Line> {
    let wrapped: Vec<Vec<Line>> = row.iter().zip(widths).map(|(cell, width)| cell.wrap(*width)).collect();
    let mut lines = vec![Line::default(); wrapped.iter().map(Vec::len).max().unwrap_or(1)];
    for (level, line) in lines.iter_mut().enumerate() {
        for (column, width) in widths.iter().enumerate() {
            let part = wrapped.get(column).and_then(|parts| parts.get(level)).cloned().unwrap_or_default();
            let spare = width.saturating_sub(part.width());
            let before = match alignments.get(column).map(|dashes| (dashes.starts_with(':'), dashes.ends_with(':'))) {
                Some((false, true)) => spare,
                Some((true, true)) => spare / 2,
                _ => 0,
            };
            *line = std::mem::take(line).then(&part.indented(before));
            if column + 1 < widths.len() {
                line.push(&format!("{} │ ", " ".repeat(spare - before)), DIM);
            }
        }
    }
    lines
}

fn as_lists(rows: &[Vec<Line>], width: usize) -> Vec<Line> {
    let [heading, body @ ..] = rows else { return Vec::new() };
    if body.is_empty() {
        return heading.iter().flat_map(|name| name.wrap(width)).collect();
    }
    let names: Vec<Line> = heading.iter().map(|name| name.cut(width).with(": ", DIM)).collect();
    let list = |row: &Vec<Line>| {
        let named =
            row.iter().enumerate().map(|(column, cell)| names.get(column).cloned().unwrap_or_default().then(cell));
        named.flat_map(|line| line.wrap(width)).collect::<Vec<_>>()
    };
    body.iter().map(list).collect::<Vec<_>>().join(&Line::default())
}
