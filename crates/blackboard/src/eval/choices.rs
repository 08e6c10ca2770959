//! Parses a question's choices from a list, from separate columns, or from the problem text.

use blackboard_core::BadInput;
use serde::Deserialize;
use serde_json::Value;

use crate::rows::Row;

/// `(label, text)` pairs.
pub(super) type Choices = Vec<(String, String)>;

/// Removes and returns the choices of `row` or `problem`. Converts an index in `answer` to a label.
pub(super) fn take_choices(
    row: &mut Row,
    problem: &mut Value,
    answer: &mut Value,
) -> Result<Option<Choices>, BadInput> {
    let nested = problem.get_mut("choices").map(Value::take);
    let list = match nested.or(row.take_value("choices")).or(row.take_value("options")) {
        Some(list) => Some(list),
        None => take_choice_columns(row, answer)?,
    };
    let choices = list.map(parse_choice_list).transpose().map_err(|_| {
        BadInput::new("`choices` must be a list of strings", r#"write "choices": ["ice", "steam"]"#)
    })?;
    if let Some(choices) = &choices
        && let Some(index) = answer.as_u64()
        && let Some((label, _)) = choices.get(index as usize)
    {
        *answer = label.as_str().into();
    }
    Ok(choices)
}

/// Removes and returns the values of columns such as `A`, `option_a`, `Option 1` or `choice0`.
fn take_choice_columns(row: &mut Row, answer: &mut Value) -> Result<Option<Value>, BadInput> {
    let mut cells = row.take_all(parse_column_label);
    cells.retain(|(_, text)| !text.is_null());
    cells.sort_by_key(|(label, _)| *label);
    let [(first, _), .., (last, _)] = cells[..] else { return Ok(None) };
    if !"a01".contains(first) || !(first..=last).eq(cells.iter().map(|(label, _)| *label)) {
        return Err(BadInput::new(
            "a choice column is empty or duplicated",
            "provide each choice exactly once",
        ));
    }
    match answer.as_u64().or_else(|| answer.as_str()?.parse().ok()) {
        Some(index) if first == '0' && index < cells.len() as u64 => *answer = index.into(),
        Some(index) if index <= cells.len() as u64 => {
            let cause = format!(
                "`answer` {index} is ambiguous: 0-based index, 1-based index or choice text"
            );
            return Err(BadInput::new(cause, "set `answer` to the choice's letter"));
        }
        _ => {}
    }
    Ok(Some(cells.into_iter().map(|(_, text)| text).collect()))
}

/// Returns the letter or digit in the choice column `name`.
fn parse_column_label(name: &str) -> Option<char> {
    let name = name.to_lowercase();
    let prefixes = ["choices", "choice", "options", "option", ""];
    let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let label = rest.trim_start_matches([' ', '_', '-', '.']).parse().ok()?;
    matches!(label, 'a'..='j' | '0'..='9').then_some(label)
}

/// Parses MMLU's list of strings, or ARC's labels and texts in row or column layout.
fn parse_choice_list(list: Value) -> serde_json::Result<Choices> {
    #[derive(Deserialize)]
    struct LabelledText<T> {
        label: T,
        text: T,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum ChoiceList {
        Texts(Vec<String>),
        Rows(Vec<LabelledText<String>>),
        Columns(LabelledText<Vec<String>>),
    }
    Ok(match serde_json::from_value(list)? {
        ChoiceList::Texts(texts) => ('A'..='Z').map(String::from).zip(texts).collect(),
        ChoiceList::Rows(rows) => rows.into_iter().map(|row| (row.label, row.text)).collect(),
        ChoiceList::Columns(columns) => columns.label.into_iter().zip(columns.text).collect(),
    })
}

/// Parses the choices that `problem` lists inline, as "(A) … (B) …" or "(1) … (2) …".
pub(super) fn parse_inline_choices(problem: &str) -> Choices {
    let parse_with_labels = |labels: std::ops::RangeInclusive<char>| {
        let (mut labels, mut choices) = (labels.peekable(), Vec::new());
        let mut rest = problem.rsplit_once(&format!("({}) ", labels.peek()?)).map(|split| split.1);
        while let Some((label, text)) = labels.next().zip(rest) {
            let parts = labels.peek().and_then(|next| text.split_once(&format!("({next}) ")));
            choices
                .push((label.to_string(), parts.map_or(text, |split| split.0).trim().to_owned()));
            rest = parts.map(|split| split.1);
        }
        Some(choices).filter(|choices| choices.len() > 1)
    };
    parse_with_labels('A'..='Z').or_else(|| parse_with_labels('1'..='9')).unwrap_or_default()
}
