//! Invariants of the pipeline, on seeded random input.

use blackboard_sources::Options;
use fastrand::Rng;

use crate::fixture::{
    Fixture, compress_gzip, generate_line, generate_log, list_records, query_rows,
};
use crate::secrets::list_secrets;

/// A log of ordinary lines, stack traces, escapes and secrets.
fn generate_mixed_log(random: &mut Rng, record_count: u64) -> String {
    let secrets = list_secrets();
    let generate = |index| {
        let line = generate_line(index);
        match random.u8(..12) {
            0 => format!(
                "{} ERROR failed\njava.io.IOException: closed\n{}",
                &line[..20],
                "\tat a.B.c(B.java:1)\n".repeat(random.usize(1..9))
            ),
            1 => format!(
                "{} \x1b[33mWARN\x1b[0m user {} is slow\r\n",
                &line[..20],
                (0..5).map(|_| random.lowercase()).collect::<String>()
            ),
            2 => format!("{} INFO {}\n", &line[..20], secrets[random.usize(..17)]),
            _ => line,
        }
    };
    (0..record_count).map(generate).collect()
}

#[test]
fn pattern_counts_sum_to_the_record_count() {
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let record_count = random.u64(20..12_000);
        let view = Fixture::with_file("app.log", generate_mixed_log(&mut random, record_count))
            .load_view();
        let source = &view.get_sources()[0];
        let total_count: u64 =
            source.get_patterns().unwrap().iter().map(|pattern| pattern.count).sum();
        assert_eq!(
            [total_count, source.get_summary().unwrap().record_count],
            [list_records(&view).len() as u64; 2]
        );
    }
}

#[test]
fn records_do_not_depend_on_size_or_transport() {
    for seed in 0..2 {
        let log = generate_mixed_log(&mut Rng::with_seed(seed), 9000);
        let expected = list_records(&Fixture::with_file("app.log", &log).load_view());
        let padded = list_records(
            &Fixture::with_file("app.log", log.clone() + &generate_log(70_000)).load_view(),
        );
        assert_eq!(padded[..expected.len()], expected);
        assert_eq!(
            list_records(&Fixture::with_file("app", compress_gzip(log.as_bytes())).load_view()),
            expected
        );

        // Other chunk boundaries must not split a record or a secret.
        let shifted =
            list_records(&Fixture::with_file("app.log", generate_log(1234) + &log).load_view());
        let drop_line_number = |record: &String| record.split_once(' ').unwrap().1.to_owned();
        assert!(
            shifted[1234..].iter().map(drop_line_number).eq(expected.iter().map(drop_line_number))
        );

        #[cfg(unix)]
        {
            use std::os::fd::AsRawFd;
            let (reader, mut writer) = std::io::pipe().unwrap();
            std::thread::spawn(move || std::io::Write::write_all(&mut writer, log.as_bytes()));
            let piped = Fixture::with_file("unused", "")
                .load_path(&format!("/dev/fd/{}", reader.as_raw_fd()), Options::default());
            assert_eq!(list_records(&piped.unwrap().0), expected);
        }
    }
}

#[test]
fn masking_changes_no_row_count_or_line_number() {
    let secrets: Vec<_> =
        list_secrets().into_iter().filter(|secret| !secret.contains('\n')).collect();
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let rows: Vec<_> = (0..40)
            .map(|id| (id, &secrets[random.usize(..secrets.len())], random.u32(100_000..)))
            .collect();
        let csv_rows = rows.iter().map(|(id, note, token)| {
            format!("{id},\"{}\",{token},500\n{}", note.replace('"', "\"\""), "\n".repeat(id % 2))
        });
        let json_rows = rows.iter().map(|(id, note, token)| {
            format!(
                "{}\n",
                serde_json::json!({"id": id, "note": note, "token": token, "status": 500})
            )
        });
        for content in
            [format!("id,note,token,status\n{}", csv_rows.collect::<String>()), json_rows.collect()]
        {
            let fixture = Fixture::with_file("t", &content);
            let [masked, unmasked] = [true, false].map(|mask| {
                fixture.load_path("", Options { mask, ..Options::default() }).unwrap().0
            });
            let list_lines = |view| {
                list_records(view)
                    .iter()
                    .map(|record| record.split(' ').next().unwrap().to_owned())
                    .collect::<Vec<_>>()
            };
            assert_eq!(list_lines(&masked), list_lines(&unmasked));
            assert_eq!(
                query_rows(&masked, "SELECT sum(status) s, max(token) t FROM t"),
                "s=20000, t=[masked]",
                "{content}"
            );
            assert_eq!(
                masked.query_sql("SELECT note FROM t WHERE instr(note, 'SECRET')").unwrap(),
                "[rows: 0]"
            );
        }
    }
}

#[test]
fn sql_aggregates_match_generated_data() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let (delimiter, newline) =
            (random.choice([",", ";", "\t", "|"]).unwrap(), random.choice(["\n", "\r\n"]).unwrap());
        let mut content = random.choice(["", "Orders by region\n\n"]).unwrap().to_owned()
            + &["id", "note", "amount"].join(delimiter);
        let (row_count, mut total, mut missing_count) =
            (if seed % 10 == 0 { 30_000 } else { random.usize(5..300) }, 0, 0);
        for id in 0..row_count {
            let note = random
                .choice([
                    "plain",
                    "",
                    "\"a, b; c|d\"",
                    "\"two\nlines\"",
                    "\"say \"\"hi\"\"\"",
                    "5\" screen",
                ])
                .unwrap();
            let amount = (id == 0 || random.u8(..8) > 0).then(|| random.i64(-500..500));
            total += amount.unwrap_or(0);
            missing_count += usize::from(amount.is_none());
            let amount = amount
                .map_or(random.choice(["", "N/A"]).unwrap().into(), |amount| amount.to_string());
            content += &format!(
                "\n{}{id}{delimiter}{note}{delimiter}{amount}",
                random.choice(["", "", "", "\n"]).unwrap()
            );
        }
        let view = Fixture::with_file("t", content.replace('\n', newline)).load_view();
        let expected = format!("n={row_count}, total={total}, missing={missing_count}");
        assert_eq!(
            query_rows(
                &view,
                "SELECT count(*) n, sum(amount) total, sum(amount IS NULL) missing FROM t"
            ),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn numbers_and_utc_times_equal_those_of_other_spellings() {
    let mut random = Rng::with_seed(1);
    let mut text = String::new();
    for _ in 0..2000 {
        let fraction: String = (0..random.usize(..12)).map(|_| random.digit(10)).collect();
        let number = format!("{}.{fraction}", random.u64(..10_000_000));
        assert_eq!(
            blackboard_sources::Quantity::parse(&number).unwrap().value,
            number.parse::<f64>().unwrap()
        );
        let time = blackboard_sources::Timestamp::from_seconds(random.i64(0..4_000_000_000))
            .format_utc("%FT%T");
        let fraction = if fraction.is_empty() { fraction } else { format!(".{fraction}") };
        text += &format!("{time}{fraction}Z INFO one\n{time}{fraction}+00:00 INFO other\n");
    }
    let mut times = Vec::new();
    Fixture::with_file("app.log", text).load_view().get_sources()[0]
        .for_each_record(|record| times.push(record.time.unwrap()))
        .unwrap();
    assert!(times.len() == 4000 && times.as_chunks().0.iter().all(|[one, other]| one == other));
}

#[test]
fn kind_of_whitespace_does_not_split_a_pattern() {
    let lines = [" ", "  ", "\t", "\u{a0}"]
        .map(|space| format!("2027-01-02T02:00:00Z ERROR job 7{space}failed{space}again\n"));
    let view = Fixture::with_file("app.log", lines.concat()).load_view();
    assert_eq!(view.get_sources()[0].get_patterns().unwrap().len(), 1);
}
