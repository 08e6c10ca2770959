//! Implements `blackboard eval`.

use std::fs::File;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use blackboard::eval::{Arm, Eval, MAX_SAMPLES, Question, Report, read_questions};
use blackboard::{BadInput, NamedModel};
use clap::ValueHint;
use futures::StreamExt;

use crate::args::batch::{BatchArgs, read_input};
use crate::args::store::StoreArgs;
use crate::args::team::{TeamArgs, build_enum_parser};
use crate::output::eval::{abbreviate_problem, format_report, render_html_report};
use crate::output::exit::{CommandError, EXIT_ERROR, EXIT_SUCCESS, print_stderr, print_stdout};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Lines of {"id", "problem", "answer"}, or a GSM8K, BBH, MMLU or ARC file (- for
    /// standard input)
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Evaluate only the first N questions
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU32>,
    /// Number of repetitions of each question
    #[arg(long, value_name = "N", default_value = "1")]
    repeats: NonZeroU32,
    /// Run only this arm (repeatable) [default: all]
    #[arg(long = "arm", value_name = "ARM", value_delimiter = ',', value_parser = build_enum_parser::<Arm>(&["team", "one-agent", "self-consistency", "no-model"]))]
    arms: Vec<Arm>,
    /// Also run the team without this role or specialist (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without: Vec<String>,
    /// The scoring method for questions that specify none [default: inferred from the answer]
    #[arg(long, value_parser = ["number", "choice", "exact", "phrases", "fields", "judge"])]
    score: Option<String>,
    /// The model that judges answers [default: the team's]
    #[arg(long, value_name = "PROVIDER/NAME")]
    judge: Option<String>,
    /// Also write the report as an HTML page with plots
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
    /// Print the report as JSON, with every trial
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    batch: BatchArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let (questions, has_invalid_lines) = load_questions(&args)?;
    let (file, overrides) = args.team.resolve_without_default_model()?;
    let team = args.store.attach_store(file.build_team(&overrides)?).await?;
    let judge: Option<NamedModel> =
        args.judge.map(|name| file.resolve_model(&name, &overrides)).transpose()?;
    let name = std::path::absolute(&args.file)?.to_string_lossy().into_owned();
    let (batch, bar) = (args.batch.build_batch(name, false), args.batch.create_progress_bar());
    bar.set_length(questions.len() as u64);
    let arms = if args.arms.is_empty() { Eval::default().arms } else { args.arms };
    let eval = Eval { batch, arms, repeats: args.repeats, without: args.without, judge };
    let problems: Vec<_> =
        questions.iter().map(|question| abbreviate_problem(&question.problem)).collect();
    let trials = team.eval(questions, eval).await?;
    // Detect an unwritable `--html` path before any paid call.
    let build_write_error = |path: &Path, error| {
        BadInput::new(format!("cannot write {}: {error}", path.display()), "check the directory")
    };
    if let Some(path) = &args.html {
        if path
            .canonicalize()
            .is_ok_and(|path| args.file.canonicalize().is_ok_and(|input| input == path))
        {
            return Err(BadInput::new(
                "--html is the path of the questions file",
                "choose another path",
            )
            .into());
        }
        let existed = path.exists();
        let file = File::options().append(true).create(true).open(path);
        file.and_then(|_| if existed { Ok(()) } else { std::fs::remove_file(path) })
            .map_err(|error| build_write_error(path, error))?;
    }

    let mut is_stopped = false;
    let ctrl_c = async { is_stopped = tokio::signal::ctrl_c().await.is_ok() };
    let results: Vec<_> = trials.take_until(ctrl_c).inspect(|_| bar.inc(1)).collect().await;
    let budget_error =
        results.iter().find_map(|result| result.as_ref().err()).map(|error| error.cause.clone());
    let stop_reason = budget_error.or(is_stopped.then(|| "stopped".into()));
    let report = Report::new(results.into_iter().flatten().collect());
    bar.finish_and_clear();
    print_stdout(&if args.json {
        outcome::format_json(&report)
    } else {
        format_report(&report, problems.len())
    })?;
    // A report with no result would only overwrite an earlier page.
    let has_result = report.trials.iter().any(|trial| trial.error.is_none());
    if let Some(path) = args.html.as_ref().filter(|_| !has_result) {
        print_stderr(&events::format_notice(&format!(
            "no question was completed, so {} was not written",
            path.display()
        )));
    } else if let Some(path) = &args.html {
        let model = team.model_name(blackboard::Role::Specialist.get_name()).unwrap_or_default();
        let title = args.file.file_name().unwrap_or_default().to_string_lossy();
        let html = render_html_report(
            &report,
            &format!("{title} on {model}"),
            &problems,
            stop_reason.as_deref(),
        )
        .map_err(CommandError::new)?;
        std::fs::write(path, html).map_err(|error| build_write_error(path, error))?;
    }
    let first_failure = report.trials.iter().find_map(|trial| Some((trial, trial.error.as_ref()?)));
    if let Some((trial, error)) = first_failure {
        print_stderr(&events::format_notice(&format!(
            "the first failure, of {} on {}: {error}",
            trial.arm, trial.id
        )));
    }
    if report.trials.iter().any(|trial| trial.runs.len() as u64 == MAX_SAMPLES) {
        print_stderr(&events::format_notice(&format!(
            "self-consistency stops at {MAX_SAMPLES} samples, so it had fewer tokens than the team"
        )));
    }
    if let Some(reason) = &stop_reason {
        print_stderr(&events::format_notice(&format!(
            "{reason}; the report covers the completed questions, and the same command resumes the others"
        )));
    }
    Ok(if stop_reason.is_some() || has_invalid_lines || first_failure.is_some() {
        EXIT_ERROR
    } else {
        EXIT_SUCCESS
    })
}

/// Returns the valid questions of `file`, and whether any invalid line was skipped.
fn load_questions(
    Args { file, limit, score, .. }: &Args,
) -> Result<(Vec<Question>, bool), BadInput> {
    let (directory, score) = (file.parent().unwrap_or(Path::new("")), score.as_deref());
    let lines = read_input(file, |reader| read_questions(reader, directory, score))?.into_iter();
    let (mut questions, mut errors) = (Vec::new(), Vec::new());
    for line in lines.take(limit.map_or(usize::MAX, |limit| limit.get() as usize)) {
        match line {
            Ok(question) => questions.push(question),
            Err(error) => errors.push(error.with_context(file.display())),
        }
    }
    if questions.is_empty() {
        let empty_file_error = BadInput::new("the file has no questions", "add at least one")
            .with_context(file.display());
        return Err(errors.into_iter().next().unwrap_or(empty_file_error));
    }
    for error in &errors {
        print_stderr(&events::format_notice(&format!("skipped {}", error.cause)));
    }
    Ok((questions, !errors.is_empty()))
}
