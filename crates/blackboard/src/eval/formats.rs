//! Parses question files in the native format and the published GSM8K, BBH, MMLU and ARC formats.

use std::io::{Cursor, Read};
use std::path::Path;

use blackboard_core::{BadInput, suggest_name};
use serde_json::{Value, json};

use super::choices::Choices;
use super::{KnownCause, Question, Scorer, choices};
use crate::rows::{Row, create_csv_reader, read_rows};

const MAX_BYTES: u64 = 1 << 30;
const FORMAT_HELP: &str = r#"write each line as {"problem": "What is 6 times 7?", "answer": 42}"#;
const PROBLEM_KEYS: [&str; 3] = ["problem", "question", "input"];
/// A table's header row contains at least one of these columns.
const KEY_COLUMNS: [&str; 4] = ["problem", "question", "input", "component"];
const SCORER_NAMES: [&str; 6] = ["number", "choice", "exact", "phrases", "fields", "judge"];

/// Parses `source` into one result per question. Paths are resolved against `base_directory`.
/// `default_scorer` names the scorer for questions without a `score` field.
pub fn read_questions(
    source: impl Read,
    base_directory: &Path,
    default_scorer: Option<&str>,
) -> Result<Vec<Result<Question, BadInput>>, BadInput> {
    let mut bytes = Vec::new();
    let read_result = source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    read_result.map_err(|error| {
        BadInput::new(format!("cannot read the question file: {error}"), "check the path")
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(BadInput::new("the file exceeds the limit of 1 GiB", "split the file"));
    }
    if bytes.starts_with(b"PAR1") {
        return Err(BadInput::new(
            "Parquet question files are not supported",
            "convert it to JSON Lines",
        ));
    }
    let document = {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let document = parse_json_examples(&text)
            .or_else(|| b",;\t".iter().find_map(|separator| parse_mmlu_csv(&text, *separator)));
        if is_malformed && document.is_some() {
            return Err(BadInput::new("the file is not UTF-8 text", "save it as UTF-8"));
        }
        document
    };
    let rows: Box<dyn Iterator<Item = Row>> = match document {
        Some(rows) => Box::new((1..).zip(rows).map(|(number, row)| Row::from_item(number, row))),
        None => read_rows(Cursor::new(bytes), &KEY_COLUMNS, FORMAT_HELP)?,
    };
    let parse_row = |row: Row| {
        let (id, question) =
            row.parse_with(|row| parse_question(row, base_directory, default_scorer));
        question.map(|question| Question { id, ..question })
    };
    Ok(rows.map(parse_row).collect())
}

/// Parses a BBH document (an object with `examples`) or a JSON array.
fn parse_json_examples(text: &str) -> Option<Vec<Value>> {
    let mut document: Value = serde_json::from_str(text).ok()?;
    let list = if document.is_array() { document } else { document.get_mut("examples")?.take() };
    serde_json::from_value(list).ok()
}

/// Parses MMLU's headerless CSV, whose columns are a question, four choices and the answer label.
fn parse_mmlu_csv(text: &str, separator: u8) -> Option<Vec<Value>> {
    let rows = create_csv_reader(separator, text.as_bytes()).into_records().map_while(Result::ok);
    let rows = rows.filter(|row| !row.as_slice().trim().is_empty());
    let is_title = |row: &csv::StringRecord| row.iter().skip(1).all(str::is_empty);
    let rows =
        rows.enumerate().skip_while(|(index, row)| *index < 3 && is_title(row)).map(|(_, row)| row);
    let mut rows = rows.map(|row| match row.iter().collect::<Vec<_>>()[..] {
        [question, a, b, c, d, answer] if ["A", "B", "C", "D"].contains(&answer.trim()) => {
            json!({"question": question, "choices": [a, b, c, d], "answer": answer.trim()})
        }
        _ => Value::Null,
    });
    let first = rows.next().filter(|first| first.is_object() && !text.starts_with('{'))?;
    Some([first].into_iter().chain(rows).collect())
}

fn parse_question(
    row: &mut Row,
    base_directory: &Path,
    default_scorer: Option<&str>,
) -> Result<Question, BadInput> {
    let create_error = |cause: &str| BadInput::new(cause, FORMAT_HELP);
    let mut problem_value =
        PROBLEM_KEYS.iter().find_map(|name| row.take_value(name)).unwrap_or_default();
    let answer = ["answer", "target", "answerKey"].iter().find_map(|name| row.take_value(name));
    if answer.is_none()
        && let Some(cause) = KnownCause::take_from_row(row, base_directory)?
    {
        let problem = problem_value.as_str().unwrap_or(crate::text::DIAGNOSIS_PROBLEM);
        let mut question =
            Question::new(Value::Null, problem, cause.component.as_deref(), Scorer::Diagnosis);
        question.known_cause = Some(cause);
        return add_evidence(question, row, base_directory);
    }
    let problem = problem_value.get("stem").unwrap_or(&problem_value).as_str();
    let mut problem =
        problem.ok_or_else(|| create_error("`problem` is missing or is not a string"))?.to_owned();
    let mut answer = answer.ok_or_else(|| {
        create_error("it has no `answer`; write null if the expected status is unsolved")
    })?;

    let listed_choices = choices::take_choices(row, &mut problem_value, &mut answer)?;
    for (label, text) in listed_choices.iter().flatten() {
        problem += &format!("\n({label}) {text}");
    }
    let text = match &answer {
        Value::Null => None,
        Value::String(text) if text == "null" => None,
        Value::String(text) => Some(text.rsplit("####").next().unwrap_or(text).trim().to_owned()),
        other => Some(other.to_string()),
    };
    let scorer_name = row.take_value("score").and_then(|name| name.as_str().map(str::to_lowercase));
    let default_scorer = default_scorer.or(listed_choices.as_ref().map(|_| "choice"));
    let choices = listed_choices.unwrap_or_else(|| choices::parse_inline_choices(&problem));
    let scorer = select_scorer(
        scorer_name.as_deref().or(default_scorer),
        &answer,
        text.as_deref(),
        choices,
    )?;
    if text.as_ref().is_some_and(|text| text.is_empty() || scorer.extract_answer(text).is_none()) {
        return Err(create_error(
            "`answer` is empty, or is not a single number or one of the choices",
        ));
    }
    add_evidence(Question::new(Value::Null, &problem, text.as_deref(), scorer), row, base_directory)
}

/// Adds a row's `facts` and `sources` to its question.
fn add_evidence(
    mut question: Question,
    row: &mut Row,
    base_directory: &Path,
) -> Result<Question, BadInput> {
    let create_error = |cause: &str| BadInput::new(cause, FORMAT_HELP);
    for (name, lines) in parse_by_specialist(row.take_value("facts"), "facts")? {
        let name =
            name.ok_or_else(|| create_error("`facts` must be an object keyed by specialist name"))?;
        question.facts.insert(name, lines.join("\n"));
    }
    for (name, paths) in parse_by_specialist(row.take_value("sources"), "sources")? {
        question.sources.extend(paths.iter().map(|path| (name.clone(), base_directory.join(path))));
    }
    // Unknown keys are allowed for published data sets, except these likely misspellings.
    match ["fact", "source"]
        .into_iter()
        .find(|key| row.take_value(key).is_some_and(|value| value.is_object()))
    {
        Some(key) => Err(BadInput::new(format!("unknown key `{key}`"), format!("write `{key}s`"))),
        None => Ok(question),
    }
}

fn select_scorer(
    scorer_name: Option<&str>,
    answer: &Value,
    text: Option<&str>,
    choices: Choices,
) -> Result<Scorer, BadInput> {
    let parse_phrases = |items: &[Value]| {
        items.iter().map(|item| parse_string_list(item.clone())).collect::<Option<_>>()
    };
    let is_label =
        |text: &str| choices.iter().any(|choice| choice.0 == text.trim_matches(['(', ')']));
    let is_number = |text: &str| text.replace([',', '$'], "").parse().is_ok_and(f64::is_finite);
    let name = scorer_name.unwrap_or(match text {
        _ if answer.is_array() => "phrases",
        _ if answer.is_object() => "fields",
        Some(text) if is_label(text) || choices.iter().any(|choice| choice.1 == text) => "choice",
        Some(text) if is_number(text) => "number",
        _ => "exact",
    });
    Ok(match name {
        "number" => Scorer::Number,
        "choice" => Scorer::Choice(choices),
        "exact" => Scorer::Exact,
        "fields" => Scorer::Fields,
        "judge" => Scorer::Judge,
        "phrases" => Scorer::Phrases(match answer {
            Value::Array(items) => {
                parse_phrases(items).filter(|_| !items.is_empty()).ok_or_else(|| {
                    BadInput::new(
                        "`answer` must list strings or lists of strings",
                        "list at least one",
                    )
                })?
            }
            _ => vec![text.map(str::to_owned).into_iter().collect()],
        }),
        _ => {
            return Err(BadInput::new(
                format!("unknown score `{name}`"),
                suggest_name(name, &SCORER_NAMES),
            ));
        }
    })
}

/// Parses a string or a list of strings.
pub(super) fn parse_string_list(value: Value) -> Option<Vec<String>> {
    serde_json::from_value(if value.is_string() { json!([value]) } else { value }).ok()
}

type StringsBySpecialist = Vec<(Option<String>, Vec<String>)>;

/// Parses `value` into strings per specialist name; the name is `None` for shared strings.
fn parse_by_specialist(value: Option<Value>, key: &str) -> Result<StringsBySpecialist, BadInput> {
    let groups = match value {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Object(fields)) => {
            fields.into_iter().map(|(name, strings)| (Some(name), strings)).collect()
        }
        Some(strings) => vec![(None, strings)],
    };
    let groups =
        groups.into_iter().map(|(name, strings)| Some((name, parse_string_list(strings)?)));
    groups.collect::<Option<_>>().ok_or_else(|| {
        BadInput::new(
            format!("`{key}` must contain strings"),
            format!(r#"write "{key}": {{"db": ["…"]}}"#),
        )
    })
}
