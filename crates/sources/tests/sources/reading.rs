//! Finding, snapshotting, searching and quoting sources.

use std::io::Write;

use blackboard_sources::{Error, Loader, Options, Search};

use crate::fixture::{
    Fixture, compress_gzip, format_overview, generate_line, generate_log, search_pattern,
};

pub const LOG: &str =
    "2027-01-02T01:41:02Z INFO pool_size 50 -> 5\n2027-01-02T02:00:31Z ERROR café timed out\nok\n";

#[test]
fn log_reads_the_same_in_every_encoding() {
    let encode_utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{LOG}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>()
    };
    let expected = format_overview(&Fixture::with_file("app.log", LOG).load_view(), 2000);
    for content in [
        LOG.replace('\n', "\r\n").into_bytes(),
        LOG.replace('\n', "\r").into(),
        format!("\u{feff}{LOG}").into(),
        format!("{}{LOG}", "\0".repeat(5000)).into(),
        LOG.replacen('\n', &format!("\n{}", "\0".repeat(4096)), 1).into(),
        LOG.replace("ERROR", "\x1b[31mERROR\x1b[0m\x1b[K").into(),
        LOG.replace("ERROR", "^[[31mERROR^[[0m").into(),
        LOG.trim_end().into(),
        LOG.chars().map(|character| character as u8).collect(),
        encode_utf16(u16::to_le_bytes),
        encode_utf16(u16::to_be_bytes),
        compress_gzip(&encode_utf16(u16::to_le_bytes)),
        [compress_gzip(&LOG.as_bytes()[..9]), compress_gzip(&LOG.as_bytes()[9..])].concat(),
    ] {
        assert_eq!(
            format_overview(&Fixture::with_file("app.log", content).load_view(), 2000),
            expected
        );
    }
}

#[test]
fn multi_megabyte_line_is_not_split() {
    let line = format!(
        "{} password=Fak3-pw-0000 needle in the middle {}\n",
        "x".repeat((5 << 20) - 12),
        "y".repeat(1000)
    );
    let view = Fixture::with_file("app.log", [LOG, &line, LOG].concat()).load_view();
    let matches = search_pattern(&view, "needle");
    assert!(matches.contains("\n4: …xxx") && matches.contains("password=[masked] needle"));
    assert_eq!(view.find_quote("app.log", "needle in the middle", None).unwrap().line, 4);
    assert_eq!(view.read_lines("app.log", 7, None).unwrap(), "== app.log\n7: ok");
}

#[cfg(unix)]
#[test]
fn credential_files_and_external_symlinks_are_skipped_with_a_warning() {
    let fixture = Fixture::with_file("outside.txt", "hidden text outside")
        .add_file("logs/.gitignore", "*.log")
        .add_file("logs/app.log", LOG)
        .add_file("logs/.git/config", "hidden")
        .add_file("logs/.env", "hidden")
        .add_file("logs/tls/server.KEY", "hidden")
        .add_file("logs/core", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0hidden");
    for (target, link) in [("../outside.txt", "link.log"), ("..", "up"), (".env", "env.txt")] {
        std::os::unix::fs::symlink(target, fixture.0.path().join("logs").join(link)).unwrap();
    }
    let (view, warnings) = fixture.load_path("logs", Options::default()).unwrap();
    let names: Vec<_> = view.get_sources().iter().map(|source| source.get_name()).collect();
    assert_eq!(names, [".gitignore", "app.log"]);
    for name in [".git", ".env", "server.KEY", "core", "link.log", "up", "env.txt"] {
        assert!(warnings.contains(&format!("{name}: the ")), "{warnings}");
    }
    for name in
        ["../outside.txt", "link.log", fixture.0.path().join("outside.txt").to_str().unwrap()]
    {
        assert!(
            view.read_lines(name, 1, None).is_err()
                && view.find_quote(name, "hidden text outside", None).is_err()
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_differ_only_in_invalid_bytes_stay_distinct() {
    use std::os::unix::ffi::OsStrExt;
    let fixture = Fixture::with_file("a.log", LOG);
    for byte in 0xf0..0xf4 {
        std::fs::write(fixture.0.path().join(std::ffi::OsStr::from_bytes(&[b'b', byte])), LOG)
            .unwrap();
    }
    assert!(search_pattern(&fixture.load_view(), "café").ends_with("[matching lines: 5]"));
}

#[test]
fn excluded_globs_match_names_paths_and_directories() {
    let fixture = ["a.log", "a.bak", "old/b.log", "x/debug/c.log", "x/d.log"]
        .into_iter()
        .fold(Fixture::with_file("z.log", LOG), |fixture, name| fixture.add_file(name, LOG));
    let mut loader =
        Loader::new(Options::default(), &["*.bak", "old/", "x/debug/*"].map(String::from)).unwrap();
    let sources = loader.load_path(fixture.0.path()).unwrap();
    assert_eq!(
        sources.iter().map(|source| source.get_name()).collect::<Vec<_>>(),
        ["a.log", "x/d.log", "z.log"]
    );
}

#[test]
fn lines_appended_after_loading_are_not_read() {
    for line_count in [10, 100_000] {
        let fixture = Fixture::with_file("app.log", generate_log(line_count));
        let view = fixture.load_view();
        writeln!(
            std::fs::File::options().append(true).open(fixture.0.path().join("app.log")).unwrap(),
            "written later"
        )
        .unwrap();
        assert_eq!(search_pattern(&view, "later"), "[matching lines: 0]");
    }
}

#[test]
fn rewritten_log_never_yields_its_new_content() {
    let log = generate_log(100_000);
    for new_content in [log.replace("east", "west"), "west\n".to_owned()] {
        let fixture = Fixture::with_file("app.log", &log).add_file("other.log", LOG);
        let view = fixture.load_view();
        std::fs::write(fixture.0.path().join("app.log"), new_content).unwrap();
        let matches = search_pattern(&view, "west|café");
        assert!(
            matches.contains("[not searched: app.log: the file was truncated")
                && matches.ends_with("[matching lines: 1]"),
            "{matches}"
        );
        assert!(matches!(
            view.find_quote("app.log", "in region west", None),
            Err(Error::InSource { .. })
        ));
    }
}

#[test]
fn search_returns_context_and_reports_truncation() {
    let view = Fixture::with_file("app.log", generate_log(100_000)).load_view();
    let matches = view.search(&Search {
        pattern: "JOB 99998$|job 99998$".into(),
        context: 1,
        ..Search::default()
    });
    let lines = (99_997..=99_999)
        .map(|number| format!("{number}: {}", generate_line(number)))
        .collect::<String>();
    assert_eq!(matches.unwrap(), format!("== app.log\n{lines}[matching lines: 1]"));
    assert!(search_pattern(&view, "info").contains("x, to line 100000): "));
    assert!(
        view.read_lines("app.log", 7, Some(900)).unwrap().ends_with("[cut: read on from line 107]")
    );
    assert!(view.read_lines("app.log", 7, None).unwrap().ends_with("[cut: read on from line 47]"));
    assert!(view.search(&Search { pattern: "(".into(), ..Search::default() }).is_err());
}

#[test]
fn quote_requires_a_whole_line_or_twelve_characters() {
    let view = Fixture::with_file("logs/app.log", LOG).load_view();
    let find =
        |quote| view.find_quote("app.log", quote, None).ok().map(|found| (found.line, found.text));
    assert_eq!(find(" pool_size  50\t-> 5 "), Some((1, LOG.lines().next().unwrap().into())));
    assert_eq!(find("ok"), Some((3, "ok".into())));
    assert_eq!(find("2: 2027-01-02T02:00:31Z ERROR café").unwrap().0, 2);
    for invalid_quote in [
        "",
        "timed out",
        "pool_size 50 -> 6",
        "POOL_SIZE 50 -> 5",
        "pool_size .* 5",
        "o            k 2",
    ] {
        assert_eq!(find(invalid_quote), None, "{invalid_quote}");
    }
}

#[test]
fn short_quote_in_minified_json_is_rejected() {
    let view = Fixture::with_file(
        "checks.json",
        format!("[{}{{}}]", r#"{"ok":false,"n":1},"#.repeat(50_000)),
    )
    .load_view();
    assert!(matches!(
        view.find_quote("checks.json", r#""ok":false"#, Some(1)),
        Err(Error::QuoteNotFound { is_short: true, .. })
    ));
}

#[test]
fn recorded_quote_is_found_under_newer_masking_rules() {
    let view = Fixture::with_file(
        "app.log",
        "ERROR failed to get token: x509: expired\n> Cookie: sessionid=FAKEfake0000\n",
    )
    .load_view();
    let find = |quote, line| {
        view.find_recorded_quote("app.log", quote, Some(line)).ok().map(|found| found.line)
    };
    assert_eq!(find("ERROR failed to get token: [masked] expired", 1), Some(1));
    assert_eq!(find("> Cookie: sessionid=FAKEfake0000", 2), Some(2));
    assert_eq!(find("ERROR failed to get token: x509:", 1), None);
}

#[test]
fn exact_quotes_are_found_and_altered_quotes_are_rejected() {
    let view = Fixture::with_file("app.log", generate_log(90_000)).load_view();
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..25 {
        let number = random.u64(1..=90_000);
        let line = generate_line(number);
        let part = &line[random.usize(..10)..];
        let found = view.find_quote("app.log", part, Some(number)).unwrap();
        assert_eq!((found.line, found.text + "\n"), (number, line.clone()));
        assert!(view.find_quote("app.log", &part.replace('Z', "Y"), Some(number)).is_err());
    }
}
