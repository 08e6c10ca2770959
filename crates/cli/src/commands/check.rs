//! Implements `blackboard check`.

use std::path::Path;

use blackboard::{DIAGNOSIS_PROBLEM, Kind, Model, Preview, Readiness};
use blackboard_server::view::format_count;

use crate::args::team::TeamArgs;
use crate::output::events::format_notice;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};
use crate::output::style::{
    HEADING, NAME, SUCCESS, WARNING, apply_style, indent_continuation_lines,
};

#[derive(clap::Args)]
#[command(
    after_help = "Without --team and --source it validates ./team.toml if there is one, with no request."
)]
pub struct Args {
    /// The problem, whose size counts in the estimate
    #[arg(default_value = DIAGNOSIS_PROBLEM, hide_default_value = true)]
    problem: String,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(mut args: Args) -> Result<u8, CommandError> {
    let default_path = Some(Path::new("team.toml")).filter(|path| path.exists());
    let default_path = default_path.filter(|_| args.team.run_overrides.sources.is_empty());
    let paths = &mut args.team.run_overrides.team;
    // A file that the user did not name must not decide where a request or a key goes.
    let is_implicit_file = default_path.is_some() && paths.is_empty();
    paths.extend(default_path.filter(|_| is_implicit_file).map(Path::to_owned));
    let title = paths.first().map_or("The general team".into(), |path| path.display().to_string());
    let has_team_file = !paths.is_empty();
    let (file, overrides) = args.team.resolve_team_file()?;
    let mut lines = vec![apply_style(HEADING, format!("{title} is valid."))];
    let preview = file.build_team(&overrides)?.preview(&args.problem).await?;
    lines.extend(format_preview(&preview));
    lines.extend(
        is_implicit_file
            .then(|| format_notice("`solve` uses this file only with --team team.toml")),
    );
    let models = file.resolve_models(&overrides)?;
    for (index, (_, model)) in models.iter().enumerate() {
        let list_model_users =
            || (0..).zip(&models).filter(|(_, (_, other))| other.is_same_instance(model));
        if list_model_users().any(|(user_index, _)| user_index < index) {
            continue;
        }
        let readiness = match is_implicit_file {
            true => Readiness::Unconfirmed("pass --team team.toml to contact its server".into()),
            false => model.check().await?,
        };
        let readiness = match readiness {
            Readiness::Ready => apply_style(SUCCESS, "ready"),
            Readiness::NotDownloaded => apply_style(WARNING, "not downloaded yet"),
            Readiness::Unconfirmed(reason) => {
                format!(
                    "{} {}",
                    apply_style(WARNING, "not confirmed:"),
                    indent_continuation_lines(&reason, 4)
                )
            }
        };
        // The default team's specialists depend on the problem and the sources.
        let actors: Vec<_> = match has_team_file {
            true => list_model_users().map(|(_, (actor, _))| *actor).collect(),
            false => vec!["every role"],
        };
        lines.push(format!(
            "\n{}, for {}\n  {readiness}",
            apply_style(HEADING, model.name()),
            apply_style(NAME, actors.join(", "))
        ));
    }
    print_stdout(&lines.join("\n"))?;
    Ok(EXIT_SUCCESS)
}

fn format_preview(preview: &Preview) -> Vec<String> {
    let mut lines = Vec::new();
    if preview.is_generated {
        lines.push(
            "One call generates specialists for each problem. If it fails, these act:".to_owned(),
        );
    }
    for member in &preview.members {
        lines.push(format!(
            "  {}{}: {}",
            apply_style(NAME, &member.name),
            if member.kind == Kind::Model { "" } else { " (code)" },
            indent_continuation_lines(&member.capability, 4)
        ));
    }
    lines.extend(preview.warnings.iter().map(|warning| format_notice(warning)));
    let usage = preview.first_round;
    let estimate = match usage.calls {
        0 => "no model calls".to_owned(),
        _ => format!(
            "up to {}, about {} in and {} out, {}; each tool call repeats a prompt",
            format_count(usage.calls, "model call"),
            format_count(usage.input_tokens, "token"),
            usage.output_tokens,
            usage.cost_usd.map_or("price unknown".to_owned(), |cost| format!("${cost:.4}")),
        ),
    };
    lines.push(format!("\n{}\n  {estimate}", apply_style(HEADING, "First round")));
    lines
}
