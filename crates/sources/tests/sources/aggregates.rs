//! Aggregate queries over large tables, which are answered from partial aggregates.

use fastrand::Rng;

use crate::fixture::{Fixture, query_rows};

/// Every value is a multiple of 0.25, so that sums do not depend on their order.
fn generate_table(random: &mut Rng, last_rows: &str) -> String {
    let generate_row = |index: u32| {
        let service = ["api", "API", "db", "", "N/A"][random.usize(..5)];
        let bytes =
            if random.u8(..9) == 0 { String::new() } else { random.i32(-99..999).to_string() };
        let latency = if service == "db" {
            "n/a".to_owned()
        } else {
            format!("{} ms", f64::from(random.u16(..)) / 4.0)
        };
        format!(
            "2027-01-02T{:02}:00:00Z,{service},{},{bytes},{latency},{}\n",
            index / 1000,
            [200, 503][random.usize(..2)],
            random.bool()
        )
    };
    format!(
        "time,service,status,bytes,latency,cached\n{}{last_rows}",
        (0..12_000).map(generate_row).collect::<String>()
    )
}

#[test]
fn aggregates_equal_those_of_a_full_import() {
    let aggregates = [
        "count(*)",
        "COUNT(bytes)",
        "sum(bytes)",
        "total(latency)",
        "avg( \"latency\" )",
        "min(bytes)",
        "max(latency)",
        "round(100.0 * sum(bytes) / count(1), 2)",
        "max(bytes + status)",
        "sum(status = 503)",
        "count(DISTINCT status)",
        "max(time)",
        "group_concat(DISTINCT 1)",
    ];
    let filters = [
        "",
        "WHERE status >= 500",
        "WHERE service = 'none'",
        "WHERE cached = 'true' AND bytes > 900",
        "WHERE service IN ('api', 'sum(x)')",
    ];
    let keys =
        ["service", "status, cached", "strftime('%H', time)", "lower(service)", "status / 100"];
    // The last rows change the type that the first ones suggest.
    for (seed, last_rows) in [
        "",
        "2027-01-02T12:00:00Z,api,0200,0.5,2 s,true\n",
        "2027-01-02T12:00:00Z,api,200,9007199254740993,,true\n",
    ]
    .into_iter()
    .enumerate()
    {
        let mut random = Rng::with_seed(seed as u64);
        let fixture = Fixture::with_file("requests.csv", generate_table(&mut random, last_rows));
        let (view, reference_view) = (fixture.load_view(), fixture.load_view());
        query_rows(&reference_view, "SELECT * FROM requests LIMIT 1");
        for _ in 0..15 {
            let [first, second] = [(); 2].map(|()| aggregates[random.usize(..aggregates.len())]);
            let (filter, key) =
                (filters[random.usize(..filters.len())], keys[random.usize(..keys.len())]);
            let query = match random.u8(..4) {
                0 => format!("SELECT {first}, {second} FROM \"requests\" {filter}"),
                _ => format!(
                    "SELECT {key}, {first}, {second} AS other FROM requests {filter} GROUP BY {key} HAVING count(*) > 2 ORDER BY other DESC, {key}"
                ),
            };
            // A query with a comment is never rewritten.
            assert_eq!(
                view.query_sql(&query).unwrap(),
                reference_view.query_sql(&format!("/**/ {query}")).unwrap(),
                "{query}"
            );
        }
    }
}

#[test]
fn key_that_first_occurs_late_is_a_column() {
    let lines =
        "{\"service\": \"api\", \"took\": 1, \"message\": \"served a request\"}\n".repeat(6000);
    let view = Fixture::with_file(
        "log.jsonl",
        lines + "{\"service\": \"api\", \"took\": 2.5, \"retries\": 3}\n",
    )
    .load_view();
    assert_eq!(
        query_rows(&view, "SELECT sum(took), max(retries) FROM log"),
        "sum(took)=6002.5, max(retries)=3"
    );
    assert!(
        view.query_sql("SELECT sum(took), missing FROM log")
            .unwrap_err()
            .to_string()
            .contains("retries")
    );
}

#[test]
fn concurrent_query_does_not_wait_for_a_slow_one() {
    let view = Fixture::with_file("t.csv", "n,m\n1,2\n3,4\n").load_view();
    let endless =
        "WITH RECURSIVE r(n) AS (SELECT n FROM t UNION ALL SELECT n FROM r) SELECT count(*) FROM r";
    let slow_view = view.clone();
    let slow_query = std::thread::spawn(move || slow_view.query_sql(endless));
    for _ in 0..100 {
        assert_eq!(query_rows(&view, "SELECT sum(n) FROM t"), "sum(n)=4");
    }
    assert!(!slow_query.is_finished());
}

#[test]
fn alias_is_never_rewritten_or_shadowed() {
    let view =
        Fixture::with_file("requests.csv", generate_table(&mut Rng::with_seed(1), "")).load_view();
    for alias in ["row count", "bytes sum", "Avg (bytes)", "count(*)", "it's", "from requests"] {
        let query = format!(
            "SELECT status, avg(bytes) AS \"{alias}\" FROM requests GROUP BY status HAVING \"{alias}\" < 999"
        );
        assert_eq!(query_rows(&view, &query).matches(&format!("{alias}=4")).count(), 2, "{alias}");
    }
}

#[test]
fn generated_column_names_are_distinct() {
    let view = Fixture::with_file("t.csv", "a,a,a_2,b\n1,2,3,100\n4,5,6,200\n").load_view();
    assert!(crate::fixture::format_overview(&view, 2000).contains("b 100 to 200"));
    assert_eq!(query_rows(&view, "SELECT * FROM t LIMIT 1"), "a=1, a_2=2, a_2_3=3, b=100");
}
