//! Lets `--source` accept the files that a shell expands from one glob.

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;

/// Parses a command line in which `--source` may be followed by several paths. The last of them is
/// the positional argument if the command requires one, as in `batch --source logs problems.jsonl`.
pub fn parse_arguments<T: Parser>(arguments: Vec<OsString>) -> T {
    let mut indexes = find_additional_path_indexes(&arguments);
    let try_parse = |indexes: &[usize]| {
        let add_flag = |(index, argument): (usize, &OsString)| {
            indexes
                .binary_search(&index)
                .ok()
                .map(|_| "--source".into())
                .into_iter()
                .chain([argument.clone()])
        };
        T::try_parse_from(arguments.iter().enumerate().flat_map(add_flag))
    };
    let parsed = try_parse(&indexes).or_else(|_| {
        indexes.pop();
        try_parse(&indexes)
    });
    parsed.unwrap_or_else(|error| error.exit())
}

/// Returns the indexes of the existing paths that follow the value of a `--source`.
fn find_additional_path_indexes(arguments: &[OsString]) -> Vec<usize> {
    let is_path = |index: &usize| {
        let path = Path::new(&arguments[*index]);
        // A single-word problem may coincide with the name of a directory.
        path.exists() && (path.is_file() || path.components().count() > 1)
    };
    let flags = arguments.iter().enumerate().filter(|(_, argument)| *argument == "--source");
    flags.flat_map(|(index, _)| (index + 2..arguments.len()).take_while(is_path)).collect()
}
