//! Reads settings from the environment.

/// Returns the trimmed value of the environment variable `name`, or `None` if it is unset or blank.
pub fn read_env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
