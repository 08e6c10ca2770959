//! Collects recent commits with their diffs, through the user's `git`.

use std::path::Path;

use blackboard_sources::list_credential_globs;

use super::collection::format_seconds;
use super::{CollectResult, Collection, MAX_RESPONSE_BYTES, TimeRange, run_client};

/// A commit is often deployed days after it is made.
const LOOKBACK_SECONDS: i64 = 7 * 86_400;
const MAX_COMMIT_COUNT: usize = 200;
const MAX_COMMIT_BYTES: usize = 100 << 10;

pub(super) async fn collect_commits(
    repository: &Path,
    range: TimeRange,
    output: &mut Collection,
) -> CollectResult {
    let mut argv = vec!["git".to_owned(), "-C".into(), repository.to_string_lossy().into()];
    // The repository's configuration must neither run a program nor change the format.
    let options = "--no-optional-locks -c log.mailmap=false -c log.follow=false log --patch --no-merges --no-ext-diff \
        --no-textconv --no-show-signature --no-color --no-decorate --no-notes --pretty=fuller --date=iso-strict \
        --src-prefix=a/ --dst-prefix=b/ --full-history";
    argv.extend(options.split_whitespace().map(str::to_owned));
    argv.extend([
        format!("--max-count={}", MAX_COMMIT_COUNT + 1),
        format!("--since={}", format_seconds(range.start - LOOKBACK_SECONDS)),
        format!("--until={}", format_seconds(range.end)),
        "--".into(),
        ".".into(),
    ]);
    for glob in list_credential_globs() {
        argv.extend(["", "/**"].map(|suffix| format!(":(exclude,glob,icase)**/{glob}{suffix}")));
    }
    let (log, is_truncated) = run_client(argv).await?;
    if is_truncated {
        output.add_warning(format!(
            "only the first {} MiB of the log were read",
            MAX_RESPONSE_BYTES >> 20
        ));
    }
    // Every other line of the log is indented or prefixed.
    let log = format!("\n{log}");
    for (index, commit) in log.split("\ncommit ").skip(1).enumerate() {
        if index == MAX_COMMIT_COUNT {
            output
                .add_warning(format!("only the newest {MAX_COMMIT_COUNT} commits were collected"));
            break;
        }
        let retained = match commit.len() > MAX_COMMIT_BYTES {
            true => {
                commit[..commit.floor_char_boundary(MAX_COMMIT_BYTES)]
                    .rsplit_once('\n')
                    .unwrap_or_default()
                    .0
            }
            false => commit,
        };
        if retained.len() < commit.len() {
            output.add_warning(format!(
                "commit {commit:.7} is cut at {} KiB",
                MAX_COMMIT_BYTES >> 10
            ));
        }
        output.files.entry("commits.diff".into()).or_default().extend(["commit ", retained, "\n"]);
    }
    Ok(())
}
