//! An xlsx file's values, sheet by sheet. Each row is its number, a colon, and its cells from column A as CSV.

use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use creel_sdk::Result;

use super::package::damaged;
use crate::excerpt::Excerpt;

const MAX_COLUMNS: u32 = 16_384;

pub fn read(bytes: &[u8], excerpt: &mut Excerpt) -> Result<()> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let sheets = book.sheets_metadata().to_vec();
    let wanted = excerpt.wanted_pages(sheets.len(), "sheet")?;
    for index in wanted {
        let sheet = &sheets[index];
        let hidden = if sheet.visible == SheetVisible::Visible { "" } else { ", hidden" };
        let mut heading = format!("Sheet {} of {}{hidden}: {:.100}", index + 1, sheets.len(), sheet.name);
        // The first sheet may fill the result, and the others could then be found only by trying each.
        if index == 0 && sheets.len() > 1 {
            let others = sheets[1..].iter().take(50).map(|sheet| format!("{:.100}", sheet.name));
            heading += &format!(". The next are: {}", Vec::from_iter(others).join(", "));
        }
        if !excerpt.begin_page(index, &heading) {
            break;
        }
        if sheet.typ != SheetType::WorkSheet || !add_rows(&mut book, &sheet.name, excerpt)? {
            excerpt.add("[No cells.]");
        }
    }
    Ok(())
}

/// Reads only as far as the excerpt has room. Returns whether the sheet has any row.
fn add_rows(book: &mut Xlsx<Cursor<&[u8]>>, sheet: &str, excerpt: &mut Excerpt) -> Result<bool> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut line, mut last) = (String::new(), None);
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        let (row, column) = cell.pos;
        if column >= MAX_COLUMNS {
            return Err(damaged(format_args!("a cell lies beyond column {MAX_COLUMNS}")));
        }
        let text = match (cell.value, cell.formula) {
            // A program that does not calculate leaves a formula without a value.
            (DataRef::Empty, Some(formula)) => format!("={formula}"),
            (value, _) => text_of(value),
        };
        if text.is_empty() {
            continue;
        }
        let commas = match last {
            Some((last_row, last_column)) if last_row == row && last_column < column => column - last_column,
            _ => {
                if last.is_some() {
                    excerpt.add(&line);
                }
                if excerpt.is_full() {
                    return Ok(true);
                }
                line = format!("{}: ", u64::from(row) + 1);
                column
            }
        };
        line.extend((0..commas).map(|_| ','));
        line += &quoted(text);
        last = Some((row, column));
    }
    if last.is_some() {
        excerpt.add(&line);
    }
    Ok(last.is_some())
}

fn text_of(value: DataRef<'_>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
        DataRef::Float(number) => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
        DataRef::Bool(truth) => if truth { "TRUE" } else { "FALSE" }.into(),
        DataRef::SharedString(text) => text.into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::DateTime(time) => time_text(time),
        DataRef::Error(error) => error.to_string(),
    }
}

fn time_text(time: ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let (sign, seconds) = (if days < 0.0 { "-" } else { "" }, (days.abs() * 86_400.0).round() as u64);
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}

fn quoted(text: String) -> String {
    if text.contains([',', '"', '\n', '\r']) || text.trim() != text {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
