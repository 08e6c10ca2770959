//! Implements `blackboard runs`.

use blackboard::text::escape_control_chars;
use blackboard::{DIAGNOSIS_PROBLEM, PageQuery, Status, Store, Summary};
use indicatif::HumanCount;

use crate::args::team::build_enum_parser;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr, print_stdout};
use crate::output::style::{FAILURE, HEADING, NAME, SUCCESS, WARNING, apply_style};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Maximum number of runs to list
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    limit: u32,
    /// Only runs whose id, problem or solution has each word of this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only runs with this status
    #[arg(long, value_parser = build_enum_parser::<Status>(&["solved", "unsolved", "interrupted", "running"]))]
    status: Option<Status>,
    /// Only runs that started before this run
    #[arg(long, value_name = "RUN")]
    before: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let store = Store::open_default().await?;
    let is_filtered = args.search.is_some() || args.status.is_some() || args.before.is_some();
    let before = match &args.before {
        Some(name) => Some(store.resolve_run_id(name).await?),
        None => None,
    };
    let query = PageQuery {
        limit: args.limit.saturating_add(1),
        before,
        search: args.search.unwrap_or_default(),
        status: args.status,
    };
    let mut runs = store.search_runs(query).await?;
    let has_more = runs.len() > args.limit as usize;
    runs.truncate(args.limit as usize);
    if args.json {
        print_stdout(&outcome::format_json(&runs))?;
    } else if runs.is_empty() && !has_more {
        print_stdout(if is_filtered { "No run matches." } else { "No runs yet." })?;
    } else {
        let header = "RUN           STARTED (UTC)     STATUS       ROUNDS     TOKENS      COST  PROBLEM OR CAUSE";
        let lines = [apply_style(HEADING, header)].into_iter().chain(runs.iter().map(format_row));
        print_stdout(&lines.collect::<Vec<_>>().join("\n"))?;
    }
    if has_more {
        print_stderr(&events::format_notice(
            "there are older runs; --limit or --before lists more",
        ));
    }
    Ok(EXIT_SUCCESS)
}

fn format_row(run: &Summary) -> String {
    let (style, status) = match run.status {
        Status::Solved => (SUCCESS, "solved"),
        Status::Unsolved => (WARNING, "unsolved"),
        Status::Interrupted => (FAILURE, "interrupted"),
        Status::Running => (NAME, "running"),
    };
    let started = humantime::format_rfc3339_seconds(run.started).to_string().replace('T', " ");
    let description = if run.title == DIAGNOSIS_PROBLEM && !run.answer.is_empty() {
        &run.answer
    } else {
        &run.title
    };
    let cost = run.usage.cost_usd.map_or("unknown".to_owned(), |usd| format!("${usd:.4}"));
    format!(
        "{}  {started:.16}  {}  {:>6}  {:>9}  {cost:>8}  {:.60}",
        outcome::format_short_id(&run.run),
        apply_style(style, format!("{status:11}")),
        run.rounds,
        HumanCount(run.usage.tokens()).to_string(),
        escape_control_chars(description),
    )
}
