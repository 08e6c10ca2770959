//! Filtering sources by time.

use blackboard_sources::Window;

use crate::fixture::{Fixture, format_overview, query_rows, search_pattern};

/// `M0` is the minute, and `EPOCH` the Unix time, of 02:M0 on 2027-01-22.
const ZONED_FORMATS: &[&str] = &[
    "2027-01-22T02:M0:00.123456Z",
    "2027-01-22 07:M0:00,123 +0500",
    "2027-01-21 18:M0:00 PST",
    "2027-01-22 13:M0:00 AEDT",
    "2027-01-22 11:M0:00 KST",
    "2027-01-22 05:M0:00 MSK",
    "2027-01-22 03:M0:00 BST",
    "2027-01-22 10:M0:00 GMT+8",
    "2027-01-22 11:M0:00 Asia/Tokyo",
    "2027-01-22 10:M0:00.5+08",
    "10.0.0.1 - - [21/Jan/2027:21:M0:00 -0500]",
    "Fri, 22 Jan 2027 02:M0:00 GMT",
    "Fri Jan 22 02:M0:00 UTC 2027",
    "20270122T02M000Z",
    "[1/22/27 2:M0:00:120 GMT]",
    "EPOCH000",
    "EPOCH.250",
    "- EPOCH 2027.01.22 node-7 Jan 21 18:M0:00",
    "134681 node-246 unix.hw state_change EPOCH 1",
    "2 123456789010 eni-1 10.0.0.1 10.0.0.2 443 80 6 20 4249 EPOCH EPOCH ACCEPT",
    "level=info created=2020-01-01 ts=EPOCH",
    "expires=2020-01-01T00:00:00Z level=info ts=2027-01-22T02:M0:00Z",
    "2027-01-21 23:M0:00.120 -03 [71] LOG: ",
    "2027-01-22 11:M0:00 [Asia/Tokyo]",
    "2027-01-21 21:M0:00 COT",
    "date=2027-01-22 time=04:M0:00 tz=\"+0200\"",
];
const LOCAL_FORMATS: &[&str] = &[
    "2027/01/22 02:M0:00",
    "Jan 22 02:M0:00 host app[7]:",
    "[Fri Jan 22 02:M0:00.5 2027]",
    "E0122 02:M0:00.000001",
    "22.01.2027 02:M0:00",
    "1/22/2027 2:M0:00 AM",
    "1/22/2027 2:M0:00am",
    "22-JAN-2027 02:M0:00",
    "20270122-02:M0:00:606|",
    "27/01/22 02:M0:00",
    "270122 02M000 148",
    "01-22 02:M0:00.811  1702  2395 D",
    "[01.22 02:M0:00]",
    "2027-01-22\t02:M0:00\t",
    "22. Jän 2027 02:M0:00",
    "Jan 22, 2027 @ 02:M0:00.120",
    "date=2027-01-22 time=02:M0:00",
    "02:M0:00.120",
    "2027-01-22 02:M0:00,120-10432-INFO-",
    "nova.log.1.2027-01-23_13:53:08 2027-01-22 02:M0:00.008",
    "web-1  | 2027-01-22 02:M0:00",
    "1:M 22 Jan 2027 02:M0:00.654 *",
    "I20270122 02:M0:00.120000",
    "2027年01月22日 02:M0:00",
    "22-Jan-2027::02:M0:00",
    "22-JAN-27 02.M0.00.123456 AM",
    "2027-01-22\u{a0}02:M0:00",
];

#[test]
fn window_selects_the_same_lines_in_every_time_format() {
    let zoned = ZONED_FORMATS
        .iter()
        .map(|time_format| (time_format, "2027-01-22T02:20Z", "2027-01-22 03:40 +01:00"));
    for (time_format, since, until) in zoned.chain(
        LOCAL_FORMATS
            .iter()
            .map(|time_format| (time_format, "2027-01-22 02:20", "2027-01-22 02:40")),
    ) {
        let format_record = |tens: i64| {
            let time = time_format
                .replace("M0", &format!("{tens}0"))
                .replace("EPOCH", &(1_800_583_200 + tens * 600).to_string());
            format!("{time} event {tens}\n\tat detail(since 2020-01-01 00:00:00)\n")
        };
        let (view, _) = Fixture::with_file("app.log", [1, 3, 5].map(format_record).concat())
            .load_window(since, until);
        for output in [search_pattern(&view, "event|detail"), format_overview(&view, 2000)] {
            let numbers: Vec<_> = output
                .lines()
                .filter_map(|line| line.split(':').next()?.parse::<u8>().ok())
                .collect();
            assert_eq!(numbers, [3, 4], "{time_format}\n{output}");
        }
    }
}

#[test]
fn timestamp_in_a_second_format_is_parsed() {
    for (early_line, late_line) in [
        (
            "10.0.0.1 - - [22/Jan/2027:01:00:00 +0000] \"GET / HTTP/1.1\" 200 1",
            "2027/01/22 02:30:00 UTC [error] 3#3: marker",
        ),
        (
            "2027-01-22T01:00:00Z INFO started",
            "10.0.0.1 - - [22/Jan/2027:02:30:00 +0000] \"GET /marker HTTP/1.1\" 504 1",
        ),
        (
            "db-1     | 2027-01-22 01:00:00 UTC LOG: ready",
            "redis-1  | 1:M 22 Jan 2027 02:30:00.120 UTC # marker",
        ),
    ] {
        let log = format!("{}{late_line}\n", format!("{early_line}\n").repeat(300));
        let (view, _) = Fixture::with_file("app.log", log)
            .load_window("2027-01-22T02:00Z", "2027-01-22T03:00Z");
        assert_eq!(
            search_pattern(&view, "."),
            format!("== app.log\n301: {late_line}\n[matching lines: 1]")
        );
    }
}

#[test]
fn date_literals_in_code_and_manifests_are_not_filtered() {
    for line in [
        "INSERT INTO orders VALUES (1, '2020-01-01 00:00:00');",
        "- lastTransitionTime: 2020-01-01T00:00:00Z",
        "    (\"2020-01-01 00:00:00\", 5),",
    ] {
        let (view, _) =
            Fixture::with_file("text", format!("{}marker\n", format!("{line}\n").repeat(5)))
                .load_window("2027-01-01", "2027-01-09");
        assert!(search_pattern(&view, ".").ends_with("[matching lines: 6]"), "{line}");
    }
}

#[test]
fn unfilterable_source_is_kept_with_a_warning() {
    for (content, expected) in [
        ("01/02/2027 02:00:00 one\n01/02/2027 02:01:00 two\n", "day/month or month/day"),
        ("2027-03-01 02:00:00 IST one\n2027-03-01 02:01:00 IST two\n", "abbreviated IST"),
        ("INFO one\nERROR two\n", "no timestamps were found"),
        ("02:00:00 one\n02:01:00 two\n", "the times have no date"),
    ] {
        let (view, warnings) =
            Fixture::with_file("app.log", content).load_window("2027-01-05", "2027-01-09");
        assert!(
            warnings.contains("app.log is not filtered") && warnings.contains(expected),
            "{warnings}"
        );
        assert!(search_pattern(&view, "one|two").ends_with("[matching lines: 2]"));
        assert!(!format_overview(&view, 2000).contains("in the time window"));
    }
}

#[test]
fn unambiguous_date_after_sample_determines_date_order() {
    let log = "01/02/2027 02:00:00 INFO first of February\n".repeat(9000)
        + "13/02/2027 02:00:00 INFO later\n";
    let (view, warnings) =
        Fixture::with_file("app.log", log).load_window("2027-02-01", "2027-02-01");
    assert_eq!(
        (query_rows(&view, "SELECT count(*) n FROM app"), warnings),
        ("n=9000".into(), String::new())
    );
}

#[test]
fn inferred_year_does_not_depend_on_the_window() {
    let fixture = Fixture::with_file(
        "syslog",
        "Dec 31 01:00:00 box cron[1]: old\nJan  5 01:00:00 box cron[1]: new\n",
    );
    for since in ["2026-12-01", "2026-06-01", "2026-01-01"] {
        assert!(
            search_pattern(&fixture.load_window(since, "2027-02-01").0, "cron")
                .ends_with("[matching lines: 2]")
        );
    }
}

#[test]
fn table_is_filtered_by_its_time_column() {
    for content in [
        "id,user_created,event_time\n1,2020-01-01 00:00,2027-01-22 02:30\n2,2027-01-22 02:30,2027-01-25 00:00\n",
        "id,Date,Time\n1,22.01.2027,02:30:00\n2,22.01.2027,09:30:00\n",
        "id,day\n1,1/22/27\n2,12/30/26\n",
        "{\"id\":1,\"created\":\"2020-01-01T00:00:00\",\"ts\":\"2027-01-22T02:30:00\"}\n{\"id\":2,\"created\":\"2027-01-22T02:30:00\",\"ts\":\"2027-01-25T00:00:00\"}\n",
    ] {
        let (view, _) = Fixture::with_file("t.txt", content)
            .load_window("2027-01-22 02:20", "2027-01-22 02:40");
        assert_eq!(query_rows(&view, "SELECT id FROM t"), "id=1", "{content}");
    }
}

#[test]
fn quote_outside_the_window_is_rejected() {
    let (view, _) = Fixture::with_file("app.log", crate::reading::LOG)
        .load_window("2027-01-02T02:00Z", "2027-01-03");
    assert!(
        view.find_quote("app.log", "2027-01-02T01:41:02Z INFO pool_size 50 -> 5", Some(1)).is_err()
    );
}

#[test]
fn invalid_and_ambiguous_time_arguments_are_rejected() {
    for (since, until, expected) in [
        ("soon", None, "cannot parse"),
        ("1h", Some("2h"), "after"),
        ("01/02/2027", None, "ambiguous"),
    ] {
        assert!(Window::parse(Some(since), until).unwrap_err().to_string().contains(expected));
    }
}
