//! Names for SQL tables and columns.

use std::collections::HashMap;

/// Turns names into unique SQL identifiers that need no quoting.
#[derive(Debug, Default)]
pub(crate) struct NameAllocator {
    /// For each allocated name, the last numeric suffix that was appended to it.
    last_suffixes: HashMap<String, usize>,
}

impl NameAllocator {
    pub fn allocate(&mut self, name: &str) -> String {
        let words: Vec<_> = name
            .split(|character: char| !character.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let mut base = words.join("_").to_lowercase();
        if !base.starts_with(char::is_alphabetic) || base.starts_with("sqlite_") {
            base.insert(0, '_');
        }
        let mut candidate = base.clone();
        while self.last_suffixes.contains_key(&candidate) {
            let suffix = self.last_suffixes.entry(base.clone()).or_insert(1);
            *suffix += 1;
            candidate = format!("{base}_{suffix}");
        }
        self.last_suffixes.insert(candidate.clone(), 1);
        candidate
    }

    pub fn is_allocated(&self, name: &str) -> bool {
        self.last_suffixes.contains_key(name)
    }
}

pub(crate) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
