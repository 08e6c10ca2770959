//! Runs one text through every parser and query of the sources crate.

use blackboard_sources::{Highlights, Loader, Options, Search, View, Window, mask};

/// Panics if a parser does, if masking changes the line count, or if pattern counts do not add up.
pub fn read_in_every_way(text: &str) -> Option<View> {
    assert_eq!(mask(text).split('\n').count(), text.split('\n').count());
    let window =
        Window { since: text.len().is_multiple_of(4).then_some(1_798_855_230), until: None };
    let mut loader = Loader::new(Options { window, mask: true }, &[]).ok()?;
    let view = View::new(loader.load_bytes("t", text.as_bytes()).ok()?);
    for source in view.get_sources() {
        let total_count: u64 =
            source.get_patterns().ok()?.iter().map(|pattern| pattern.count).sum();
        assert_eq!(total_count, source.get_summary().ok()?.record_count);
        drop((
            source.read_series(),
            source.read_spans(1),
            source.read_alerts(),
            source.read_changes(),
        ));
        for object in source.read_objects().ok()? {
            let quote = view.quote(object.location).ok()?;
            drop(view.find_quote("t", &quote.text, Some(quote.line)));
        }
    }
    drop(view.format_overview(&Highlights::default(), [200, 4000][text.len() % 2], |line| {
        line.len() as u64
    }));
    if text.len().is_multiple_of(8) {
        drop(view.search(&Search { pattern: "a|$".into(), context: 1, ..Search::default() }));
        drop(view.query_sql("SELECT * FROM t"));
    }
    Some(view)
}
