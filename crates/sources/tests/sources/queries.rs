//! Tests folded search, counting, comparison and listing.

use blackboard_sources::{Grouping, Search, Timestamp, View, parse_time_argument};

use crate::fixture::{Fixture, search_pattern};

/// 60 minutes of data. Errors and the latency of `api` rise at minute 40.
fn load_incident() -> (Fixture, View) {
    let (mut log, mut metrics) = (String::new(), "time,service,latency_ms,cpu\n".to_owned());
    for minute in 0..60 {
        let time = format!("2027-01-02T02:{minute:02}:00Z");
        log += &format!("{time} INFO served order {minute} in 20 ms\n");
        if minute >= 40 {
            log += &format!("{time} ERROR order {minute} failed on db-{}\n", minute % 2);
        }
        metrics +=
            &format!("{time},api,{},7\n{time},web,5,7\n", if minute < 40 { 20 } else { 900 });
    }
    let fixture = Fixture::with_file("app.log", log).add_file("metrics.csv", metrics);
    let view = fixture.load_view();
    (fixture, view)
}

fn create_search(pattern: &str) -> Search {
    Search { pattern: pattern.into(), ..Search::default() }
}

#[test]
fn search_folds_near_identical_log_lines_only_if_they_do_not_fit() {
    let (_fixture, view) = load_incident();
    let folded = search_pattern(&view, "order");
    assert!(
        folded.contains("\n1 (60x, to line 79): ") && folded.contains("\n42 (20x, to line 80): "),
        "{folded}"
    );
    assert_eq!((folded.lines().count(), search_pattern(&view, "ERROR").lines().count()), (4, 22));
}

#[test]
fn cut_search_continues_until_every_row_is_shown_once() {
    let (_fixture, view) = load_incident();
    let (mut search, mut rows) = (create_search(",api,|,web,"), Vec::new());
    loop {
        let output = view.search(&search).unwrap();
        rows.extend(blackboard_sources::list_shown_lines(&output).iter().map(|line| line.number));
        let Some((_, skip)) = output.trim_end_matches(']').split_once("skip=") else { break };
        search.skip_count = skip.parse().unwrap();
    }
    assert_eq!(rows, (2..=121).collect::<Vec<_>>());
}

#[test]
fn counts_are_exact_in_every_grouping() {
    let (_fixture, view) = load_incident();
    for (pattern, grouping, expected) in [
        ("ERROR", Grouping::Source, "source=app.log, matches=20\ntotal_matches=20"),
        (
            r"on (db-\d)",
            Grouping::Match,
            "match=db-0, matches=10\nmatch=db-1, matches=10\ntotal_matches=20",
        ),
        (",900,", Grouping::Component, "component=api, matches=20\ntotal_matches=20"),
        ("absent", Grouping::Minute, "total_matches=0"),
    ] {
        assert_eq!(view.count_matches(&create_search(pattern), grouping).unwrap(), expected);
    }
    assert_eq!(
        view.count_matches(&create_search("ERROR"), Grouping::Minute).unwrap().lines().count(),
        21
    );
}

#[test]
fn comparison_ranks_the_changed_pattern_and_series_first() {
    let (_fixture, view) = load_incident();
    let time = Timestamp::from_seconds(parse_time_argument("2027-01-02T02:40Z").unwrap());
    let output = view.compare_periods(&create_search(""), time).unwrap();
    let lines: Vec<_> = output.lines().collect();
    assert!(lines[0].contains("failed on db-#, count_before=0, count_after=20"), "{output}");
    assert_eq!(lines[2], "component=api, series=latency_ms, mean_before=20, mean_after=900");
}

#[test]
fn listing_names_every_column_of_one_table() {
    let names: Vec<_> = (0..200).map(|index| format!("c{index}")).collect();
    let fixture =
        Fixture::with_file("wide.csv", format!("{}\n{}\n", names.join(","), ["1"; 200].join(",")));
    let fixture = fixture.add_file("notes.md", "# Notes\n");
    let view = fixture.load_view();
    let all = view.list_sources("", 0).unwrap();
    assert!(all.contains("document: notes.md") && all.contains("and 188 more"), "{all}");
    assert!(view.list_sources("wide", 0).unwrap().contains("; c199\n"));
}

#[test]
fn quote_from_a_diff_has_the_changed_file_and_line() {
    let diff = "diff --git a/a.sql b/a.sql\n--- a/a.sql\n+++ b/a.sql\n@@ -10,2 +20,2 @@\n--- a removed comment\n+-- an added comment\n a context line\n\
        diff --git a/b.py b/b.py\n--- a/b.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-a deleted file's line\n";
    let fixture = Fixture::with_file("change.diff", diff);
    let view = fixture.load_view();
    for (quote, expected) in [
        ("an added comment", Some("a.sql:20")),
        ("a context line", Some("a.sql:21")),
        ("6: +-- an added comment\n7:  a context line", Some("a.sql:20")),
        ("a deleted file's line", Some("b.py:1")),
        ("diff --git a/b.py", None),
    ] {
        assert_eq!(
            view.find_quote("change.diff", quote, None).unwrap().patched_line.as_deref(),
            expected,
            "{quote}"
        );
    }
}
