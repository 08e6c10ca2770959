//! The content of an overview, and the exactness of its counts.

use crate::fixture::{Fixture, format_overview, generate_line, generate_log};

#[test]
fn small_sources_are_shown_whole() {
    let view = Fixture::with_file("a.txt", "one\n\nthree\n")
        .add_file("b/c.py", "def f():\n    pass")
        .load_view();
    let expected =
        "== a.txt (3 lines)\n1: one\n3: three\n== b/c.py (2 lines)\n1: def f():\n2:     pass";
    assert!(format_overview(&view, 2000).ends_with(expected));
}

#[test]
fn outliers_without_failure_keywords_are_shown() {
    let outliers = [
        (23_456, "INFO leader is now node b"),
        (50_001, "INFO cache hit for item 17 in region moon"),
        (77_777, "INFO GET /items/5 status=200 took 912 ms"),
        (90_000, "INFO GET /items/5 status=302 took 21 ms"),
    ];
    let get_line = |index| match outliers.iter().find(|(number, _)| *number == index) {
        Some((_, text)) => format!("{} {text}\n", &generate_line(index)[..20]),
        None => generate_line(index),
    };
    let overview = format_overview(
        &Fixture::with_file("app.log", (1..=100_000).map(get_line).collect::<String>()).load_view(),
        2000,
    );
    for (number, _) in outliers {
        assert!(
            overview.contains(&format!("\n{number}: {}", get_line(number).trim_end())),
            "{overview}"
        );
    }
}

#[test]
fn access_log_counts_are_disjoint() {
    let groups = [
        (223, "/item", 200),
        (106, "/buy", 200),
        (81, "/item", 500),
        (47, "/buy", 500),
        (5, "/buy", 504),
    ];
    let requests =
        groups.iter().flat_map(|(count, path, status)| std::iter::repeat_n((path, status), *count));
    let format = |(index, (path, status))| {
        format!(
            "10.0.0.{} - - [02/Jan/2027:02:{:02}:{:02} +0000] \"GET {path} HTTP/1.1\" {status} {} \"-\" \"curl/8.5\"\n",
            index % 9,
            index / 60,
            index % 60,
            100 + index
        )
    };
    let overview = format_overview(
        &Fixture::with_file(
            "access.log",
            (0_usize..).zip(requests).map(format).collect::<String>(),
        )
        .load_view(),
        2000,
    );
    assert_eq!(overview.matches("\"GET ").count(), groups.len(), "{overview}");
    for (count, path, status) in groups {
        assert!(
            overview.lines().any(|line| line.contains(&format!(" ({count}x, "))
                && line.contains(&format!("{path} HTTP/1.1\" {status}"))),
            "{overview}"
        );
    }
}

#[test]
fn stack_trace_is_shown_with_its_cause() {
    let failure = "2027-01-01T00:05:00Z ERROR request failed\njava.lang.IllegalStateException: no pool\n\tat shop.Pool.take(Pool.java:40)\n";
    let frames = "\tat shop.Filter.next(Filter.java:9)\n".repeat(60);
    let cause = "Caused by: java.net.ConnectException: db:5432\n\tat java.net.Socket.connect(Socket.java:1)\n";
    let view = Fixture::with_file(
        "app.log",
        generate_log(3000) + &[failure, &frames, cause].concat().repeat(12),
    )
    .load_view();
    let overview = format_overview(&view, 500);
    let expected = ["3001 (12x, ", "no pool", "Pool.take", "ConnectException", "Socket.connect"];
    assert!(expected.map(|text| overview.find(text).expect(&overview)).is_sorted(), "{overview}");
}

#[test]
fn variable_words_are_merged_into_one_pattern() {
    let format = |index: u32| {
        format!(
            "2027-01-01T00:00:00Z INFO user {} logged in\n",
            index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>()
        )
    };
    let view =
        Fixture::with_file("app.log", (0..30_000).map(format).collect::<String>()).load_view();
    let patterns = view.get_sources()[0].get_patterns().unwrap();
    assert_eq!(
        patterns.iter().map(|pattern| (&*pattern.template, pattern.count)).collect::<Vec<_>>(),
        [("INFO user * logged in", 30_000)]
    );
}

#[test]
fn diff_is_shown_by_whole_hunks() {
    let format_hunk = |index| {
        format!(
            "@@ -{index}0,2 +{index}0,3 @@\n context {index}\n+    check(first, {index});\n+    check(second, {index});\n"
        )
    };
    let diff = "diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n".to_owned()
        + &(1..200).map(format_hunk).collect::<String>();
    let overview = format_overview(&Fixture::with_file("change", diff).load_view(), 600);
    let counts = ["@@ -", "check(first", "check(second"].map(|text| overview.matches(text).count());
    assert!(
        counts[0] > 3 && counts == [counts[0]; 3] && overview.contains("+++ b/a.rs"),
        "{overview}"
    );
}

#[test]
fn document_is_outlined_and_searched_by_relevance() {
    let format_section = |title: &str| {
        format!("## {title}\n\n{}\n", "An error in this paragraph fails nothing.\n".repeat(40))
    };
    let text = ["Billing", "Backups", "Refunds"].map(format_section).concat()
        + "Snapshots are retained for 35 days.\n";
    let view = Fixture::with_file("handbook.md", text).load_view();
    let overview = format_overview(&view, 200);
    assert!(
        ["## Billing", "## Backups", "## Refunds"].iter().all(|heading| overview.contains(heading)),
        "{overview}"
    );
    assert!(
        view.search_passages("How long is a snapshot's retention, in days?")
            .unwrap()
            .starts_with("== handbook.md\n130: Snapshots are retained")
    );
}

#[test]
fn overview_never_exceeds_its_budget() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20 {
        let mut fixture = Fixture::with_file("t.csv", "a,b\n1,2\n3,4\n");
        for file_index in 0..random.usize(..12) {
            let generate = |_| match random.usize(..4) {
                3 => generate_line(random.u64(..900_000)),
                kind => {
                    let letters = (0..random.usize(..150))
                        .map(|_| random.choice(['a', 'é', ' ', ':', '7']).unwrap());
                    format!("{} {}\n", ["ERROR", "", "  at"][kind], String::from_iter(letters))
                }
            };
            fixture = fixture.add_file(
                &format!("{file_index}.log"),
                (0..file_index * 40).map(generate).collect::<String>(),
            );
        }
        let max_tokens = random.u64(100..3000);
        assert!(format_overview(&fixture.load_view(), max_tokens).len() as u64 <= 3 * max_tokens);
    }
}
