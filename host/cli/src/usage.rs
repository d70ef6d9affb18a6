//! `creel usage`.

use clap::{Args, ValueEnum};
use creel_admin::{Admin, Days, Grouping, TokenUsage, UsageRow};
use creel_core::text::{listed, one_line};
use jiff::civil::Date;

use crate::outcome::{Result, exit};
use crate::output::{self, note, say};

#[derive(Args)]
pub struct Usage {
    /// How many days to cover.
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u16,
    /// The last of them, such as 2026-01-31 [default: today].
    #[arg(long, value_name = "DATE")]
    until: Option<Date>,
    /// What gets a row of its own.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "day,agent,model")]
    by: Vec<Column>,
    /// Print JSON.
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV.
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Column {
    Day,
    Agent,
    Model,
}

pub async fn usage(admin: &Admin, Usage { days, until, by, json, csv }: Usage) -> Result {
    let report = admin.usage(Days { count: days, last: until }).await?;
    let [by_day, by_agent, by_model] = [Column::Day, Column::Agent, Column::Model].map(|column| by.contains(&column));
    let rows = report.rows(Grouping { by_day, by_agent, by_model });
    if json {
        output::json(&rows);
    } else if csv {
        let names = [("day", by_day), ("agent", by_agent), ("model", by_model)];
        let names: Vec<&str> = names.into_iter().filter_map(|(name, is_shown)| is_shown.then_some(name)).collect();
        say(format_args!("{},input_tokens,output_tokens,usd", names.join(",")));
        for row in &rows {
            say(csv_line(row));
        }
    } else {
        output::listing(&rows, false, ["DAY", "AGENT", "MODEL", "INPUT", "OUTPUT", "COST"], |row| {
            let [day, agent, model] = [row.day, row.agent, row.model].map(|name| name.unwrap_or("all").to_string());
            let TokenUsage { input, output, estimated_cost, .. } = row.token_usage;
            [day, agent, model, input.to_string(), output.to_string(), format!("${estimated_cost:.4}")]
        });
        let TokenUsage { input, output, estimated_cost, .. } = report.total.token_usage;
        say(format_args!("In all: {input} in, {output} out, ${estimated_cost:.4}. Time zone: {}", report.time_zone));
    }
    if !report.unpriced_models.is_empty() {
        note(format_args!(
            "warning: these have no price, and count as free: {}",
            one_line(&listed(&report.unpriced_models))
        ));
    }
    Ok(exit(true))
}

fn csv_line(UsageRow { day, agent, model, token_usage }: &UsageRow<'_>) -> String {
    let names: Vec<String> = [*day, *agent, *model].into_iter().flatten().map(csv_text).collect();
    format!("{},{},{},{:.6}", names.join(","), token_usage.input, token_usage.output, token_usage.estimated_cost)
}

/// A field that a spreadsheet takes for text, and never for a formula. Some also part fields at a semicolon.
fn csv_text(text: &str) -> String {
    let guarded = |piece: &str| {
        let is_formula =
            piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']);
        format!("{}{piece}", if is_formula { "'" } else { "" })
    };
    let text: String = one_line(text).split_inclusive(';').map(guarded).collect();
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
