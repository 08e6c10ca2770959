//! Implements `blackboard config`.

use std::io::Write;
use std::path::Path;

use blackboard::text::{escape_control_chars, read_file};
use blackboard::{BadInput, UserConfig};
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::output::events::format_notice;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr, print_stdout};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  blackboard config set model compatible/NAME
  blackboard config set base_url http://localhost:8080/v1
  blackboard config set reasoning_effort low                    # for the default model
  blackboard config set models.ollama/NAME.context_window 32768")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set `model`, `base_url` or a model setting
    Set {
        key: String,
        /// Text, or a TOML value such as 4096 or ["llm", "prompt"]
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting
    Unset { key: String },
}

pub fn run_command(args: Args) -> Result<u8, CommandError> {
    let path = UserConfig::get_path().ok_or_else(|| {
        BadInput::new("the user has no home directory", "set BLACKBOARD_CONFIG to a file path")
    })?;
    let text = if path.exists() { read_file(&path)? } else { String::new() };
    let (key, value) = match args.action {
        Some(Action::Set { key, value }) => {
            (key, Some(value.parse().unwrap_or(Value::from(value))))
        }
        Some(Action::Unset { key }) => (key, None),
        None => {
            print_stdout(&escape_control_chars(&format!("# {}\n{text}", path.display())))?;
            UserConfig::parse_toml(&text, &path)?;
            return Ok(EXIT_SUCCESS);
        }
    };
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        BadInput::new(
            format!("{}: {}", path.display(), error.message()),
            "correct or delete the file",
        )
    })?;
    let removes_url =
        changes_provider(&document, &key, value.as_ref()) && document.remove("base_url").is_some();
    update_setting(&mut document, &key, value)?;
    UserConfig::parse_toml(&document.to_string(), &path)?;
    write_atomically(&path, &document.to_string())?;
    if removes_url {
        print_stderr(&format_notice("removed `base_url`, which was for another provider"));
    }
    print_stdout(&format!("Updated {}.", path.display()))?;
    Ok(EXIT_SUCCESS)
}

/// Whether setting `key` to `value` would apply `base_url` to another provider and its API key.
fn changes_provider(document: &DocumentMut, key: &str, value: Option<&Value>) -> bool {
    let get_provider = |name: &str| name.split('/').next().map(str::to_lowercase);
    let current = document.get("model").and_then(Item::as_str).map(get_provider);
    key == "model"
        && current.is_some()
        && current != value.and_then(Value::as_str).map(get_provider)
}

/// Sets `key` to `value`, or removes it. A model setting with no model applies to the default one.
fn update_setting(
    document: &mut DocumentMut,
    key: &str,
    value: Option<Value>,
) -> Result<(), BadInput> {
    let default_model = document.get("model").and_then(Item::as_str).map(str::to_owned);
    let (table_path, name) =
        match key.strip_prefix("models.").and_then(|rest| rest.rsplit_once('.')) {
            Some((model, name)) => (vec!["models", model.trim_matches(['"', '\''])], name),
            None if matches!(key, "model" | "base_url") => (Vec::new(), key),
            None => {
                let cause =
                    format!("`{key}` is not `model` or `base_url`, and no default model is set");
                let help = "set `model` first, or write models.PROVIDER/NAME.KEY";
                (vec!["models", default_model.as_deref().ok_or(BadInput::new(cause, help))?], key)
            }
        };
    let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
    for table_name in table_path {
        let mut empty_table = Table::new();
        empty_table.set_implicit(true);
        let item = table.entry(table_name).or_insert(empty_table.into());
        table = item.as_table_like_mut().ok_or_else(|| {
            BadInput::new(format!("`{table_name}` is not a table"), "correct the file")
        })?;
    }
    match value {
        Some(value) => table.insert(name, value.into()),
        None => table.remove(name),
    };
    Ok(())
}

/// Replaces the file at `path`, or the target of a symbolic link there, readable only by its owner.
fn write_atomically(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.persist(&path)?;
    Ok(())
}
