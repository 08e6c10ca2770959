//! Formats an evaluation report as text tables or as an HTML page.

use blackboard::eval::{ArmSummary, Report};
use blackboard::text::{clip_around, collapse_whitespace};
use blackboard_server::view::{format_count, format_usage, redact_urls};
use indicatif::HumanCount;
use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::style::{DIMMED, HEADING, NAME, apply_style};

/// Maximum number of questions whose trials the HTML page lists.
const MAX_LISTED_QUESTIONS: usize = 2000;
const MAX_PROBLEM_BYTES: usize = 160;
const MISSING_VALUE: &str = "-";

type Column = (&'static str, fn(&ArmSummary) -> Option<String>);

const RESULT_COLUMNS: [Column; 6] = [
    ("Accuracy", |arm| Some(format_percent(arm.accuracy))),
    ("95% interval", |arm| Some(arm.interval.map(format_percent).join(" to "))),
    ("Spread", |arm| arm.spread.map(|spread| format!("{:.1}", spread * 100.0))),
    ("Team's lead", |arm| arm.team_lead.as_ref().map(|lead| format_points(lead.mean))),
    ("95% interval", |arm| {
        arm.team_lead.as_ref().map(|lead| lead.interval.map(format_points).join(" to "))
    }),
    ("p", |arm| {
        arm.team_lead
            .as_ref()
            .map(|lead| if lead.p < 0.001 { "<0.001".into() } else { format!("{:.3}", lead.p) })
    }),
];
const COST_COLUMNS: [Column; 7] = [
    ("Tokens", |arm| Some(HumanCount(arm.tokens.round() as u64).to_string())),
    ("Cost", |arm| arm.cost_usd.map(|usd| format!("${usd:.4}"))),
    ("Seconds", |arm| Some(format!("{:.1}", arm.seconds))),
    ("Solved", |arm| Some(arm.solved.to_string())),
    ("Wrong \"solved\"", |arm| arm.wrong_solved.map(format_percent)),
    ("AUROC", |arm| arm.auroc.map(|auroc| format!("{auroc:.2}"))),
    ("Errors", |arm| Some(arm.errors.to_string())),
];
const DIAGNOSIS_COLUMNS: [Column; 4] = [
    ("Top-1", |arm| Some(format_percent(arm.diagnosis.as_ref()?.top_1))),
    ("Top-3", |arm| Some(format_percent(arm.diagnosis.as_ref()?.top_3))),
    ("Top-1 and cause", |arm| Some(format_percent(arm.diagnosis.as_ref()?.cause))),
    ("Commit in top 3", |arm| arm.diagnosis.as_ref()?.commit_top_3.map(format_percent)),
];
const LEGEND: &str = "Lead and spread are in points. Tokens, cost and seconds are for one question.\n\
                      AUROC is how well confidence tells right solutions from wrong: 0.5 is chance.";

fn format_percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

fn format_points(fraction: f64) -> String {
    format!("{:+.1}", fraction * 100.0)
}

/// Shortens `problem` for a row of the HTML page.
pub fn abbreviate_problem(problem: &str) -> String {
    clip_around(&collapse_whitespace(problem), 0, MAX_PROBLEM_BYTES).into_owned()
}

fn format_headline(report: &Report, question_count: usize) -> String {
    let mut questions = format_count(question_count as u64, "question");
    if report.questions < question_count {
        questions = format!("Incomplete: only {} of {questions}", report.questions);
    }
    match report.repeats {
        0 | 1 => questions,
        repeats => format!("{questions}, each asked {repeats} times"),
    }
}

/// Returns a header row and one row per arm of `report`.
fn build_table(report: &Report, columns: &[Column]) -> Vec<Vec<String>> {
    let header =
        ["Arm"].into_iter().chain(columns.iter().map(|column| column.0)).map(str::to_owned);
    let build_row = |arm: &ArmSummary| {
        let values = columns.iter().map(|column| column.1(arm).unwrap_or(MISSING_VALUE.into()));
        [arm.arm.clone()].into_iter().chain(values).collect()
    };
    [header.collect()].into_iter().chain(report.arms.iter().map(build_row)).collect()
}

fn list_tables(report: &Report) -> Vec<Vec<Vec<String>>> {
    let has_diagnoses = report.arms.iter().any(|arm| arm.diagnosis.is_some());
    let diagnoses = has_diagnoses.then(|| build_table(report, &DIAGNOSIS_COLUMNS));
    // The last three columns compare an arm with the team.
    let results = if report.arms.len() > 1 { &RESULT_COLUMNS } else { &RESULT_COLUMNS[..3] };
    diagnoses
        .into_iter()
        .chain([build_table(report, results), build_table(report, &COST_COLUMNS)])
        .collect()
}

pub fn format_report(report: &Report, question_count: usize) -> String {
    let mut output = apply_style(HEADING, format_headline(report, question_count)) + "\n";
    for rows in list_tables(report) {
        let get_column_width = |column_index: usize| {
            rows.iter().map(|row| row[column_index].chars().count()).max().unwrap_or(0)
        };
        for (index, row) in rows.iter().enumerate() {
            let name = format!("{:1$}", row[0], get_column_width(0));
            let values: String = (1..row.len())
                .map(|column_index| {
                    format!("  {:>1$}", row[column_index], get_column_width(column_index))
                })
                .collect();
            output += "\n";
            output += &if index == 0 {
                apply_style(HEADING, name + &values)
            } else {
                apply_style(NAME, name) + &values
            };
        }
        output += "\n";
    }
    let judge = Some(&report.judge_usage).filter(|judge_usage| judge_usage.calls > 0);
    let judge = judge
        .map(|judge_usage| format!("\nThe judge: {}.", format_usage(judge_usage)))
        .unwrap_or_default();
    format!("{output}\n{}", apply_style(DIMMED, format!("{LEGEND}{judge}")))
}

/// Rounds `max_value` up to an axis limit whose quarters are round numbers.
fn round_up_axis_limit(max_value: f64) -> f64 {
    let step = 4.0 * 10f64.powi((max_value / 4.0).log10() as i32);
    (max_value / step).ceil() * step
}

/// Renders `report` as one HTML file with no script. The template escapes every value.
pub fn render_html_report(
    report: &Report,
    title: &str,
    problems: &[String],
    stop_reason: Option<&str>,
) -> Result<String, minijinja::Error> {
    let arm_count = report.arms.len().max(1);
    let trial_rows: Vec<_> = report.trials.chunks(arm_count).take(MAX_LISTED_QUESTIONS).collect();
    let template_context = context! {
        title,
        stop_reason,
        problems => Serde(problems),
        headline => format_headline(report, problems.len()),
        legend => LEGEND,
        tables => Serde(list_tables(report)),
        arms => Serde(&report.arms),
        max_tokens => round_up_axis_limit(report.arms.iter().map(|arm| arm.tokens).fold(4.0,
            f64::max)),
        repeats => report.repeats,
        unlisted_count => report.trials.len() / arm_count - trial_rows.len(),
        trial_rows => Serde(trial_rows),
    };
    let mut environment = Environment::new();
    environment.add_filter("redact_urls", |text: String| redact_urls(&text));
    environment.render_named_str("page.html", include_str!("eval.html"), template_context)
}
