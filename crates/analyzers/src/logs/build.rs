//! Explains a failed build: the failed step, the failed tests, and the lines that show why.

use std::collections::{HashMap, VecDeque};

use blackboard_sources::{
    Error, Location, Source, SourceKind, Timestamp, View, find_failure_word, static_regex,
};

use crate::finding::abbreviate_message;
use crate::{Analyzer, Category, Finding, Role, read_all_sources};

/// Only the last `MAX_LINE_COUNT` lines of a log are analysed.
const MAX_LINE_COUNT: usize = 200_000;
const MAX_LINE_BYTES: usize = 400;
const MAX_RANKED_LINE_COUNT: usize = 400;
const MAX_QUOTE_COUNT: usize = 6;
/// A line with at least this score reports a failure, and raises the scores of adjacent lines.
const FAILURE_SCORE: f64 = 70.0;

struct Line {
    text: String,
    location: Location,
    time: Option<Timestamp>,
}

type ScoredLine = (f64, Location);

/// The classification of a line by its text alone.
#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    /// The line names a failed test or task.
    FailedTest,
    /// The line is a compiler error, a failed assertion or an exception.
    Diagnostic,
    /// The line reports a count of failures.
    Summary,
    /// The line contains a failure keyword.
    FailureKeyword,
    /// The line reports progress or success.
    Progress,
    Other,
}

fn classify_line(text: &str) -> LineKind {
    let progress = static_regex!(
        r"(?x) ^\s*(?: ok\b | PASS | ✓ | ✔ | √ | ---\ (?:PASS|SKIP) | ===\ (?:RUN|PAUSE|CONT) | \#\#\[(?:endgroup|debug|warning)\] | travis_ | section_ | \[Pipeline\]
            | (?:Compiling|Checking|Download(?:ing|ed)|Installing|Collecting|Fetching|Unpacking|Setting\ up|Requirement\ already)\b | (?:\+\ )?echo\  | npm\ (?i:warn) | (?i:warning|hint)\b | \[WARN )
        | (?: \.\.\.\ ?(?:ok|ignored.*|skipped.*) | \b(?:PASSED|SKIPPED|XFAIL|Passed|Skipped)\b(?:\ +\[.*\])? | UP-TO-DATE | FROM-CACHE ) \s*$ | :\ warning:"
    );
    let summary = static_regex!(
        r"(?xi) \b[1-9]\d*\ (?:of\ \d+\ )?(?:\w+\ )?(?:failed|failing|failures?|errors?|problems?|offenses?|vulnerabilit\w+)\b | test\ result:\ FAILED
        | (?:failures|errors|failed)[=:]\ ?[1-9] | ^\s*(?:\[\w+\]\ )?(?:BUILD\ FAIL|FAILURE:)"
    );
    let diagnostic = static_regex!(
        r"(?x) (?:^|[\s\]>])(?i:error|fatal|fatal\ error)(?:\[\w+\]|\ [A-Z]+\d+)?: | \w(?:Error|Exception|Failure)\b(?::|\s*$) | ^E\ {2,}\S | \bpanic(?::|ked\ at) | ^\s*(?:Expected|Received|expected|Actual|got|left|right)\b.*[:=]
        | (?i:assert\w*\ (?:failed|error)|segmentation\ fault|command\ not\ found|undefined\ (?:reference|symbol)|timed\ out\ after|execution\ failed|no\ tests\ found) | :\ not\ found$ | \[ERROR\] | npm\ (?:ERR!|error) | \d+:\d+\s+error\s | Failure/Error | ^\s*\S+\.\w+:\d+:\d+:\ [A-Z]\d*\b | \(HTTP\ [45]\d\d\)"
    );
    if progress.is_match(text) {
        LineKind::Progress
    } else if matches!(text, "FAIL" | "FAILED") {
        LineKind::FailureKeyword
    } else if diagnostic.is_match(text) && find_failed_test(text).is_none() {
        LineKind::Diagnostic
    } else if summary.is_match(text) {
        LineKind::Summary
    } else if static_regex!(
        r"\bFAIL(?:ED|URE)?\b|\.{3}Failed|^\s*(?:●|✕|✗|✖|×|not ok |\d+\) \S|_{3,} .* _{3,})|^ERROR "
    )
    .is_match(text)
    {
        LineKind::FailedTest
    } else if find_failure_word(text).is_some() {
        LineKind::FailureKeyword
    } else {
        LineKind::Other
    }
}

/// Classifies each line. A `file:line:` message indented below a failed test is a diagnostic.
fn classify_lines(lines: &[Line]) -> Vec<LineKind> {
    let measure_indent = |line: &Line| line.text.len() - line.text.trim_start().len();
    let mut kinds: Vec<_> = lines.iter().map(|line| classify_line(&line.text)).collect();
    for (index, [previous, line]) in lines.array_windows().enumerate() {
        let is_nested =
            kinds[index] == LineKind::FailedTest && measure_indent(line) > measure_indent(previous);
        if is_nested && static_regex!(r"^\s+\S+\.\w+:\d+: \S").is_match(&line.text) {
            kinds[index + 1] = LineKind::Diagnostic;
        }
    }
    kinds
}

fn find_failed_test(text: &str) -> Option<&str> {
    let names = static_regex!(
        r"(?x) ^\s*---\ FAIL:\ (\S+) | ^(?:FAILED|ERROR)\ (\S+::\S+) | ^test\ (?:\[\S+\]\ )?(\S+)\ \.\.\.\ FAILED | ^\s*FAIL\ \[[^\]]*\]\ (?:\(\S+\)\ )?(.+)
        | ^\s*●\ (.{8,}) | ^(?:FAIL|ERROR):\ (\w+)\ \( | ^\[\ +FAILED\ +\]\ (\w\S*\.\S+) | ^rspec\ (\S+) | ^\s*(\S+\ >\ .*)\ FAILED$ | ^not\ ok\ \d+\ (?:-\ )?(.+)
        | ^(?:\[ERROR\]\ )?([\w.]+)(?:\(\S+\))?\ .*<<<\ (?:FAILURE|ERROR) | ^\s*\[FAIL\]\ (.+)"
    );
    names.find_group(text).filter(|name| !name.starts_with("Console"))
}

/// Finds the index of the line at which the CI system reports failure, or else of the last line.
fn find_failure_index(lines: &[Line]) -> Option<usize> {
    let failure_marker = static_regex!(
        r#"(?x) ^\#\#\[error\](?:Process\ completed|The\ process|.*exit(?:ed\ with)?\ code) | ^The\ command\ ".*"\ (?:failed\ and\ )?exited\ with\ [1-9] | ^ERROR:\ (?:Job\ failed|script\ returned)
        | ^Exited\ with\ code\ (?:exit\ status\ )?[1-9] | ^Error:\ The\ command\ exited | ^Build\ step\ .*\ marked\ build\ as\ failure | ^No\ output\ has\ been\ received | ^The\ job\ exceeded"#
    );
    let marker_index = lines
        .iter()
        .position(|line| failure_marker.is_match(&line.text))
        .or_else(|| lines.iter().rposition(|line| line.text.starts_with("##[error]")));
    // A job that ran to completion without a failure marker has passed.
    let has_passed = || {
        lines.iter().any(|line| static_regex!(r"^(?:Cleaning up orphan|Finished: SUCCESS|Job succeeded|Done\. Your build exited with 0|##\[section\]Finishing)").is_match(&line.text))
    };
    let has_failure = || {
        lines.iter().any(|line| {
            matches!(
                classify_line(&line.text),
                LineKind::FailedTest | LineKind::Diagnostic | LineKind::Summary
            )
        })
    };
    marker_index.or_else(|| (!has_passed() && has_failure()).then(|| lines.len() - 1))
}

/// The index and the name of the last step that starts before `failure_index`.
fn find_failed_step(lines: &[Line], failure_index: usize) -> Option<(usize, &str)> {
    let markers = [
        static_regex!(r"^##\[group\]Run (.+)|^##\[section\]Starting: (.+)"),
        static_regex!(r"^\$ (.+)|^\[Pipeline\] \{ \((.+)\)|^\[Container\] .*Running command (.+)"),
        static_regex!(r"^\+ (.+)"),
    ];
    markers.into_iter().find_map(|marker| {
        lines[..failure_index]
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, line)| Some((index, marker.find_group(&line.text)?)))
    })
}

/// Scores each line of the failed step by its kind, adjacent lines and its distance from the end.
fn score_lines(lines: &[Line], kinds: &[LineKind]) -> Vec<f64> {
    let get_template = |line: &Line| {
        line.text.chars().filter(char::is_ascii_alphabetic).take(48).collect::<String>()
    };
    let mut template_counts: HashMap<String, f64> = HashMap::new();
    let mut kind_counts = [0.0_f64; 6];
    let mut scores = vec![0.0_f64; lines.len()];
    for (index, (line, kind)) in lines.iter().zip(kinds).enumerate() {
        let base = match kind {
            LineKind::Diagnostic => 100.0,
            LineKind::FailedTest => 96.0,
            LineKind::Summary => 94.0,
            LineKind::FailureKeyword => 62.0,
            LineKind::Progress | LineKind::Other => continue,
        };
        // The score decreases with repeats of a template, and with earlier lines of the same kind.
        let repeat_count = template_counts.entry(get_template(line)).or_insert(-1.0);
        *repeat_count += 1.0;
        kind_counts[*kind as usize] += f64::from(u8::from(*repeat_count == 0.0));
        let frequency_penalty = if *kind == LineKind::Summary {
            0.0
        } else {
            7.0 * kind_counts[*kind as usize].max(1.0).ln()
        };
        scores[index] = base - frequency_penalty - 22.0 * repeat_count.ln_1p();
    }
    let base_scores = scores.clone();
    for (index, base_score) in base_scores
        .iter()
        .enumerate()
        .filter(|(index, score)| **score >= FAILURE_SCORE && kinds[*index] != LineKind::Summary)
    {
        let following = (index + 1..lines.len())
            .take(9)
            .zip(0..)
            .map(|(other, distance)| (other, 16.0 + 4.0 * f64::from(distance)));
        let preceding = (0..index)
            .rev()
            .take(4)
            .zip(0..)
            .map(|(other, distance)| (other, 28.0 + 5.0 * f64::from(distance)));
        for (other, penalty) in
            following.chain(preceding).filter(|(other, _)| kinds[*other] != LineKind::Progress)
        {
            scores[other] = scores[other].max(
                base_score - penalty
                    + if kinds[other] == LineKind::FailureKeyword { 8.0 } else { 0.0 },
            );
        }
    }
    for (distance, index) in (0..lines.len()).rev().enumerate().take(150) {
        let tail_score = 76.0
            - 9.0 * (distance as f64).ln_1p()
            - if kinds[index] == LineKind::Progress { 25.0 } else { 0.0 };
        scores[index] = scores[index].max(tail_score)
            + if base_scores[index] > 0.0 { 10.0 - distance as f64 / 15.0 } else { 0.0 };
    }
    for (score, line) in scores.iter_mut().zip(lines) {
        let is_library_frame = static_regex!(r"^\s*(?:at |File |from ).*(?:node_modules|node:|site-packages|/gems/|java\.base|org\.(?:junit|gradle|apache))").is_match(&line.text);
        *score -= line.text.len().min(260) as f64 / 26.0 + if is_library_frame { 8.0 } else { 0.0 };
        // A row of `^` or `~` marks the position of an error in the line above it.
        if !line
            .text
            .contains(|character: char| character.is_alphanumeric() || "^~".contains(character))
        {
            *score = 0.0;
        }
    }
    scores
}

fn read_lines(source: &Source) -> Result<Vec<Line>, Error> {
    let mut lines = VecDeque::new();
    source.for_each_record(|record| {
        let text = record.message[..record.message.floor_char_boundary(MAX_LINE_BYTES)].trim_end();
        if lines.len() == MAX_LINE_COUNT {
            lines.pop_front();
        }
        lines.extend((!text.is_empty()).then(|| Line {
            text: text.to_owned(),
            location: record.locate_message(),
            time: record.time,
        }));
    })?;
    Ok(lines.into())
}

/// Returns the finding for a failed build log, and the log's scored lines.
fn analyze_build_log(source: &Source) -> Result<Option<(Finding, Vec<ScoredLine>)>, Error> {
    let all_lines = read_lines(source)?;
    let Some(failure_index) = find_failure_index(&all_lines) else { return Ok(None) };
    let step = find_failed_step(&all_lines, failure_index);
    let lines = &all_lines[step.map_or(0, |(index, _)| index)..=failure_index];
    let kinds = classify_lines(lines);
    let mut scores = score_lines(lines, &kinds);
    scores[0] = scores[0].max(if step.is_some() { 80.0 } else { 0.0 });
    scores[lines.len() - 1] = 90.0;
    // A tool that uses no failure keywords, such as an audit, prints its problems first.
    if step.is_some()
        && !kinds.iter().any(|kind| matches!(kind, LineKind::Diagnostic | LineKind::FailedTest))
    {
        let output_start = lines
            .iter()
            .position(|line| line.text.starts_with("##[endgroup]"))
            .map_or(1, |index| index + 1);
        for index in (output_start..lines.len())
            .filter(|index| {
                kinds[*index] == LineKind::Other && lines[*index].text.contains(char::is_alphabetic)
            })
            .take(2)
        {
            scores[index] = scores[index].max(FAILURE_SCORE);
        }
    }
    let mut ranked_indexes: Vec<_> =
        (0..lines.len()).filter(|index| scores[*index] > 0.0).collect();
    ranked_indexes.sort_by(|left, right| scores[*right].total_cmp(&scores[*left]));
    ranked_indexes.truncate(MAX_RANKED_LINE_COUNT);

    let mut tests: Vec<_> = lines
        .iter()
        .zip(&kinds)
        .filter(|(_, kind)| **kind != LineKind::Other)
        .filter_map(|(line, _)| find_failed_test(&line.text))
        .collect();
    let first_test = tests.first().copied();
    tests.sort_unstable();
    tests.dedup();
    let step_name = step.map(|(_, name)| abbreviate_message(name, 60));
    let is_explanation = |index: &&usize| **index + 1 < lines.len() || lines.len() == 1;
    let find_best = |kind| {
        ranked_indexes.iter().filter(is_explanation).find(|index| kinds[**index] == kind).copied()
    };
    let reason_index = find_best(LineKind::Diagnostic)
        .or(find_best(LineKind::FailureKeyword))
        .or(find_best(LineKind::FailedTest))
        .or(find_best(LineKind::Summary));
    let reason = abbreviate_message(
        lines[reason_index.unwrap_or(lines.len() - 1)].text.trim_prefix("E  "),
        200,
    );
    let (component, subject) =
        match (first_test.map(|name| abbreviate_message(name, 120)), step_name) {
            (Some(test), _) if tests.len() > 1 => {
                (test.clone(), format!("{} tests failed, the first being {test}", tests.len()))
            }
            (Some(test), _) => (test.clone(), format!("Test {test} failed")),
            (None, Some(step)) => (step.clone(), format!("Step `{step}` failed")),
            (None, None) => ("build".to_owned(), "The build failed".to_owned()),
        };
    let confidence = match reason_index.map(|index| kinds[index]) {
        Some(LineKind::Diagnostic) => 0.85,
        Some(_) => 0.65,
        None => 0.45,
    };
    let mut quoted: Vec<_> = reason_index
        .into_iter()
        .chain(ranked_indexes.iter().copied().filter(|index| Some(*index) != reason_index))
        .take(MAX_QUOTE_COUNT)
        .collect();
    quoted.sort_unstable();
    let finding = Finding::new(
        Analyzer::Logs,
        "failed step of a build log",
        &component,
        format!("{subject}: \"{reason}\"."),
    )
    .with_classification(Role::Fault, Category::Build, confidence)
    .with_quotes(quoted.into_iter().map(|index| lines[index].location))
    .with_timeline_event(lines[lines.len() - 1].time, subject);

    // If a step has little output, the preceding lines may contain relevant context.
    let preceding_lines = all_lines[..failure_index + 1 - lines.len()]
        .iter()
        .rev()
        .take(60)
        .zip(0..)
        .map(|(line, distance)| (20.0 - f64::from(distance) / 4.0, line.location));
    let ranked = ranked_indexes
        .into_iter()
        .map(|index| (scores[index], lines[index].location))
        .chain(preceding_lines)
        .collect();
    Ok(Some((Finding { keywords: reason, ..finding }, ranked)))
}

/// Returns a warning for each build log that has more than `MAX_LINE_COUNT` records.
pub(crate) fn list_long_build_logs(sources: &View) -> Result<Vec<String>, Error> {
    let create_warning = |source: &Source| {
        let is_long = source.get_kind() == SourceKind::BuildLog
            && source.get_summary()?.record_count > MAX_LINE_COUNT as u64;
        Ok(Vec::from_iter(is_long.then(|| {
            format!(
                "{}: the logs analyzer read only its last {MAX_LINE_COUNT} lines",
                source.get_name()
            )
        })))
    };
    read_all_sources(sources, create_warning)
}

/// Returns a finding for each failed build, and the explaining lines by descending score.
pub(crate) fn analyze_build_logs(sources: &View) -> Result<(Vec<Finding>, Vec<Location>), Error> {
    let analyze_source = |source: &Source| {
        Ok(Vec::from_iter(if source.get_kind() == SourceKind::BuildLog {
            analyze_build_log(source)?
        } else {
            None
        }))
    };
    let (findings, lines): (Vec<_>, Vec<_>) =
        read_all_sources(sources, analyze_source)?.into_iter().unzip();
    let mut lines = lines.concat();
    lines.sort_by(|left, right| right.0.total_cmp(&left.0));
    Ok((
        crate::finding::keep_most_confident(findings, 1, 10),
        lines.into_iter().map(|(_, location)| location).collect(),
    ))
}
