//! Implements `blackboard verify`.

use blackboard::{CitationStatus, Error, Ledger, QuoteState, Verification};
use blackboard_server::view::format_count;
use serde_json::json;

use crate::args::store::RunArg;
use crate::output::exit::{CommandError, EXIT_ERROR, EXIT_SUCCESS, print_stdout};
use crate::output::style::{FAILURE, SUCCESS, WARNING, apply_style, indent_continuation_lines};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = match args.run.load_ledger().await {
        Err(Error::Store(error)) if args.json => {
            print_stdout(&outcome::format_json(&json!({"ok": false, "error": error.get_cause()})))?;
            return Err(Error::Store(error).into());
        }
        ledger => ledger?,
    };
    let verification = ledger.verify().await?;
    print_stdout(&if args.json {
        outcome::format_json(&json!({
            "ok": verification.is_ok(),
            "run": ledger.get_summary().run,
            "records": ledger.get_records().len(),
            "head": ledger.get_head_hash(),
            "changes": verification.changes,
            "unchecked": verification.unchecked,
            "quotes": verification.quotes,
        }))
    } else {
        format_verification(&ledger, &verification)
    })?;
    Ok(if verification.is_ok() { EXIT_SUCCESS } else { EXIT_ERROR })
}

fn format_verification(ledger: &Ledger, verification: &Verification) -> String {
    let verdict = match verification.is_ok() {
        true if verification.unchecked.is_empty() => apply_style(SUCCESS, "Verified."),
        true => apply_style(WARNING, "The record is intact, but the answer is not fully verified."),
        false => apply_style(FAILURE, "Not verified: a quote is no longer in its source."),
    };
    let records = format_count(ledger.get_records().len() as u64, "record");
    let chain =
        format!("The hash chain of {records} is intact, and ends in {}", ledger.get_head_hash());
    let changes = verification.changes.iter().map(|change| events::format_notice(change));
    let lines = [verdict, chain]
        .into_iter()
        .chain(
            verification
                .unchecked
                .iter()
                .map(|reason| format!("Not checked: {}", indent_continuation_lines(reason, 2))),
        )
        .chain(changes)
        .chain(verification.quotes.iter().map(format_citation_status));
    lines.collect::<Vec<_>>().join("\n")
}

fn format_citation_status(
    CitationStatus { entry, cite: citation, state, .. }: &CitationStatus,
) -> String {
    let state = match state {
        QuoteState::Found => apply_style(SUCCESS, "found"),
        QuoteState::Moved(line) => apply_style(WARNING, format!("now on line {line}")),
        QuoteState::Missing => {
            apply_style(FAILURE, "missing") + ": " + &indent_continuation_lines(&citation.quote, 6)
        }
        QuoteState::Recorded => "on record only".to_owned(),
    };
    format!("  [{entry}] {} {state}", indent_continuation_lines(&citation.format_location(), 6))
}
