//! Implements `blackboard init`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use blackboard::text::escape_control_chars;
use blackboard::{BadInput, Overrides, TeamFile};
use clap::ValueHint;

use super::solve::confirm_download;
use crate::args::team::apply_default_model;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};
use crate::output::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// Have a model generate the specialists for this problem, in one call
    problem: Option<String>,
    /// The file to write, or - for standard output. An existing file is never overwritten
    #[arg(long, value_name = "FILE", default_value = "team.toml", value_hint = ValueHint::FilePath)]
    team: PathBuf,
    /// The model that generates the specialists; also written to the team file
    #[arg(long, value_name = "PROVIDER/NAME", requires = "problem")]
    model: Option<String>,
    /// The URL of the model server
    #[arg(long, value_name = "URL", requires = "problem")]
    base_url: Option<String>,
}

pub async fn run_command(
    Args { problem, team: path, model, base_url }: Args,
) -> Result<u8, CommandError> {
    let display_path = escape_control_chars(&path.to_string_lossy());
    if path != Path::new("-") && path.exists() {
        let help = "choose another name with --team FILE";
        return Err(BadInput::new(format!("{display_path} already exists"), help).into());
    }
    let text = match problem {
        Some(problem) => {
            generate_team_file(&problem, Overrides { model, base_url, ..Overrides::default() })
                .await?
        }
        None => TeamFile::STARTER.to_owned(),
    };
    if path == Path::new("-") {
        return print_stdout(&escape_control_chars(&text)).map(|()| EXIT_SUCCESS);
    }
    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| {
            BadInput::new(
                format!("cannot write {display_path}: {error}"),
                "check the directory and its permissions",
            )
        },
    )?;
    print_stdout(&format!(
        "Wrote {display_path}. Edit it, then run:\n  \
         blackboard solve --team {display_path} \"Your problem\""
    ))?;
    Ok(EXIT_SUCCESS)
}

async fn generate_team_file(problem: &str, overrides: Overrides) -> Result<String, CommandError> {
    let file = apply_default_model(TeamFile::default());
    let team = file.build_team(&overrides)?;
    if file.lacks_model(&overrides) {
        confirm_download().await?;
    }
    let progress = Progress::new(false);
    let members = team.on_download(progress.create_download_callback()).recruit(problem).await?;
    Ok(TeamFile::format_starter(&members, &overrides))
}
