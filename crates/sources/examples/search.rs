//! Loads a path and searches it once, as a specialist's tool does: `search PATTERN PATH`
//!
//! The last output line is the duration of the search in seconds, excluding loading.

use blackboard_sources::{Loader, Options, Search, View};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, pattern, path] = <[_; 3]>::try_from(Vec::from_iter(std::env::args()))
        .map_err(|_| "usage: search PATTERN PATH")?;
    let view = View::new(Loader::new(Options::default(), &[])?.load_path(path.as_ref())?);
    let start = std::time::Instant::now();
    let matches = view.search(&Search { pattern, ..Search::default() })?;
    println!("{matches}\n{}", start.elapsed().as_secs_f64());
    Ok(())
}
