//! Table formats, and the restrictions on SQL queries.

use blackboard_sources::{Loader, Options, View};

use crate::fixture::{Fixture, format_overview, generate_log, query_rows};

const QUERY: &str = "SELECT count(*) n, sum(load) load, max(host) host FROM metrics";

fn query_file(content: impl AsRef<[u8]>, query: &str) -> String {
    query_rows(&Fixture::with_file("t.txt", content).load_view(), query)
}

#[test]
fn every_table_format_gives_the_same_query_result() {
    for content in [
        "host,load\na,1.5\nb,1200.25\n",
        "Host;Load\r\na;1,5\r\nb;1.200,25\r\n",
        "\u{feff}Load by host\n\nhost,load\n\na, 1.5\n,\nb,\"1,200.25\"",
        "Load by host;\nhost;load\na;1,5\nb;1200,25\n;\n",
        "host,load\na,\"1,5\"\nb,\"1200,25\"\n",
        "sep=|\nhost|load\na|1.5\nb|1200.25\n",
        "HOST\tLOAD\na\t1.5\nb\t1200.25\n",
        "host,load\na,$1.50\nhost,load\nb,\"$1,200.25\"\nTotal,\"$1,201.75\"\n",
        "host,load\na,1.5 ms\nb,1.20025 s\n",
        "{\"host\":\"a\",\"load\":1.5}\n\n{\"load\":1200.25,\"host\":\"b\"}\n",
        "[{\"host\":\"a\",\"load\":1.5},{\"load\":1200.25,\"host\":\"b\"}]",
        "{\"rows\": [\n  {\"host\": \"a\", \"load\": 1.5},\n  {\"host\": \"b\", \"load\": 1200.25}\n]}",
    ] {
        assert_eq!(
            query_rows(&Fixture::with_file("metrics.dat", content).load_view(), QUERY),
            "n=2, load=1201.75, host=b",
            "{content}"
        );
    }
}

#[test]
fn irregular_cells_and_rows_are_reported() {
    let describe = |content| {
        let (view, warnings) =
            Fixture::with_file("metrics.csv", content).load_path("", Options::default()).unwrap();
        format_overview(&view, 2000) + &warnings
    };
    assert!(
        describe("host,load\na,1\nb,2\n")
            .contains("table metrics, 2 rows: host a to b; load 1 to 2")
    );
    assert!(
        describe("host,load\na,1e-01\nb,timeout\nc,2\n")
            .contains("load 0.1 to 2, and text such as timeout")
    );
    assert!(
        describe("host;load\na;1,200\nb;3,400\n").contains("could be decimal or for thousands")
    );
    assert!(
        describe("host,load\na,1\nb,1\nc,1,5\n").contains("line 4 has more cells than the header")
    );
    assert!(describe("{\"a\":1}\n{\"a\":\n{\"a\":3}\n").contains("line 2 has invalid JSON"));
}

#[test]
fn irregular_cells_do_not_drop_rows() {
    let masked = "id,url,status\n1,/a,200\n2,/reset?token=abc123,500\n3,/reset?token=abc124,500\n";
    assert_eq!(query_file(masked, "SELECT count(*) n FROM t WHERE status = 500"), "n=2");
    assert_eq!(
        query_file(
            "host,status,ms\nweb-a,down,timeout\nweb-b,up,5\nweb-c,up,7\n",
            "SELECT host, ms_text FROM t WHERE status = 'down'"
        ),
        "host=web-a, ms_text=timeout"
    );
    for delimiter in [",", "\t"] {
        let rows = (0..1000)
            .map(|id| format!("{id},{},5\n", if id % 400 == 9 { "\"big screen" } else { "phone" }));
        assert_eq!(
            query_file(
                format!("id,item,price\n{}", rows.collect::<String>()).replace(',', delimiter),
                "SELECT count(*) n, sum(price) p FROM t"
            ),
            "n=1000, p=5000"
        );
    }
    assert_eq!(
        query_file("id,note\n1,\"two\nlines\"\n2,one\n", "SELECT count(*) n, max(note) m FROM t"),
        "n=2, m=two lines"
    );
    let deep = format!("{{\"n\":1,\"x\":{}{}}}\n", "[".repeat(10_000), "]".repeat(10_000));
    let lenient = [
        &b"{\"n\":1,\"x\":NaN}\n{\"n\":1,\"x\":\"\\ud800\"}\n{\"n\":1,\"x\":\"K\xf6ln\"}\n"[..],
        deep.as_bytes(),
    ]
    .concat();
    assert_eq!(query_file(lenient, "SELECT sum(n) n, sum(x = 'Köln') k FROM t"), "n=4, k=1");
}

#[test]
fn column_types_preserve_cell_values() {
    assert_eq!(
        query_file("id,ms\n1,100\n2,N/A\n3,50\n4,\n", "SELECT sum(ms > 1000) n, avg(ms) a FROM t"),
        "n=0, a=75"
    );
    assert_eq!(
        query_file(
            "{\"id\":18446744073709551614}\n{\"id\":18446744073709551615}\n",
            "SELECT count(DISTINCT id) n FROM t"
        ),
        "n=2"
    );
    assert_eq!(
        query_file("zip,version\n01234,1.10\n99999,1.9\n", "SELECT zip, version FROM t LIMIT 1"),
        "zip=01234, version=1.10"
    );
    assert_eq!(
        query_file("day,n\n9/30/2026,5\n10/1/2026,7\n", "SELECT max(day) d FROM t"),
        "d=2026-10-01"
    );
    assert_eq!(
        query_file(
            "{\"ok\":true}\n{\"ok\":false}\n",
            "SELECT sum(ok = true) a, sum(ok = 'true') b, sum(ok) c FROM t"
        ),
        "a=1, b=1, c=1"
    );
}

#[test]
fn unsampled_and_high_index_columns_resolve_and_unknown_columns_fail() {
    let view = Fixture::with_file(
        "t.jsonl",
        "{\"n\":1,\"padding\":\"0123456789012345678901234567890123456789\"}\n".repeat(80_000)
            + "{\"error_code\":\"E42\"}\n",
    )
    .load_view();
    assert_eq!(query_rows(&view, "SELECT count(*) n FROM t WHERE \"error_code\" = 'E42'"), "n=1");
    let error = view.query_sql("SELECT sum(\"total\") FROM t").unwrap_err().to_string();
    assert!(
        error.contains("no such column") && error.contains("n, padding, error_code"),
        "{error}"
    );
    let format_row = |prefix: &str| {
        (0..600).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(",") + "\n"
    };
    assert_eq!(
        query_file(["c", "", ""].map(format_row).concat(), "SELECT sum(\"c550\") n FROM t"),
        "n=1100"
    );
}

#[test]
fn logs_and_files_with_the_same_columns_are_tables() {
    let view = Fixture::with_file("a_load.csv", "host,load\na,1\n")
        .add_file("b_load.csv", "host,load\nb,2\n")
        .add_file("api.log", generate_log(900) + "2027-01-01T00:01:40Z ERROR pool 7 exhausted\n")
        .add_file(
            "web.log",
            "{\"time\":\"2027-01-01T00:01:41Z\",\"level\":50,\"msg\":\"boom\",\"user\":7}\n"
                .repeat(2),
        )
        .load_view();
    assert_eq!(
        query_rows(&view, "SELECT source, load FROM all_load"),
        "source=a_load.csv, load=1\nsource=b_load.csv, load=2"
    );
    assert_eq!(
        query_rows(
            &view,
            "SELECT substr(time, 12, 5) minute, count(*) n FROM all_logs WHERE severity = 'error' GROUP BY 1"
        ),
        "minute=00:01, n=3"
    );
    assert_eq!(
        query_rows(&view, "SELECT component, pattern FROM api WHERE line = 901"),
        "component=api, pattern=ERROR pool # exhausted"
    );
    assert_eq!(
        query_rows(&view, "SELECT sum(user) a, sum(fields ->> 'user') b FROM web"),
        "a=14, b=14"
    );
}

#[test]
fn sqlite_source_keeps_types_collations_and_views() {
    let fixture = Fixture::with_file("unrelated.txt", "");
    let schema = "CREATE TABLE users (a INTEGER, s TEXT COLLATE NOCASE, password TEXT); INSERT INTO users VALUES (5, 'Bob', 'SECRET');
        CREATE TABLE settings (name, value); INSERT INTO settings VALUES ('db_password', 'SECRET'), ('pool', 5);
        CREATE VIEW logins AS SELECT s, password AS p FROM users";
    rusqlite::Connection::open(fixture.0.path().join("shop.db"))
        .unwrap()
        .execute_batch(schema)
        .unwrap();
    let view = fixture.load_view();
    assert_eq!(query_rows(&view, "SELECT sum(a = '5') a, sum(s = 'bob') s FROM users"), "a=1, s=1");
    assert_eq!(query_rows(&view, "SELECT * FROM logins"), "s=Bob, p=[masked]");
    assert_eq!(query_rows(&view, "SELECT value FROM settings"), "value=[masked]\nvalue=5");
}

#[test]
fn sql_is_read_only_and_restricted_to_the_view() {
    let fixture = Fixture::with_file("other.csv", "a,b\n1,2\n");
    let path = fixture.0.path().join("shop.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch(
            "CREATE TABLE metrics (host, load); INSERT INTO metrics VALUES ('a', 1), ('b', 2)",
        )
        .unwrap();
    let original_bytes = std::fs::read(&path).unwrap();
    let mut loader = Loader::new(Options::default(), &[]).unwrap();
    let [view, other_view] = [&path, &fixture.0.path().join("other.csv")]
        .map(|path| View::new(loader.load_path(path).unwrap()));
    assert!(other_view.query_sql("SELECT * FROM other").is_ok());
    for query in [
        "SELECT * FROM other",
        "SELECT count(*) FROM Other",
        "SELECT * FROM sqlite_schema",
        "SELECT * FROM pragma_table_list",
        "DELETE FROM metrics",
        "SELECT 1; DROP TABLE metrics",
        "ATTACH ':memory:' AS other",
        "PRAGMA writable_schema = 1",
        "SELECT zeroblob(1e9) || 'x'",
    ] {
        assert!(view.query_sql(query).is_err(), "{query}");
    }
    let unbounded_query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, host FROM n, metrics";
    assert!(view.query_sql(unbounded_query).unwrap().contains("[cut after 50 rows"));
    assert_eq!(query_rows(&view, QUERY), "n=2, load=3, host=b");
    assert_eq!(std::fs::read(&path).unwrap(), original_bytes);
}

#[test]
fn title_total_and_comment_rows_are_excluded() {
    for content in [
        "Sales, March 2026\nhost,v\na,5\nb,7\n",
        "Account,ACME\nPeriod,March\n\nhost,zone,v\na,x,5\nb,y,7\n",
        "Report,,\nFrom:,2026-03-01,\n,,\nhost,zone,v\na,x,5\nb,y,7\n",
        ",Latency,Latency\nhost,v,w\na,5,1\nb,7,2\n",
        "host,v\n,ms\na,5\nb,7\n",
        "host,v\nTotal,12\na,5\nb,7\n",
        "host,v\na,5\nb,7\nTotal,12\n\nSource: finance\n",
        "host,v\na,5\nEast Total,5\nb,7\nWest Total,7\nGrand Total,12\n",
        "host,v\nShell,5\nTotal,7\n",
        "host,v\n\"say \\\"hi\\\", ok\",5\nb,7\n",
        "```csv\nhost,v\na,5\nb,7\n```\n",
        "// exported\n{\"v\":5}\n{\"v\":7}\n",
    ] {
        assert_eq!(
            query_rows(
                &Fixture::with_file("t", content).load_view(),
                "SELECT count(*) n, sum(v) s FROM t"
            ),
            "n=2, s=12",
            "{content}"
        );
    }
}

#[test]
fn numeric_identifiers_are_stored_as_text() {
    for cells in [
        ["3.10", "3.9", "3.11"],
        ["1234e56", "ab12cd3", "9876543"],
        ["+4915112345", "+4915112346", "+3312345678"],
    ] {
        let view = Fixture::with_file(
            "t",
            format!("n,v\n1,{}\n2,{}\n3,{}\n", cells[0], cells[1], cells[2]),
        )
        .load_view();
        assert_eq!(
            query_rows(&view, "SELECT group_concat(v, ' ') v FROM t"),
            format!("v={}", cells.join(" "))
        );
    }
}

#[test]
fn shorthand_durations_and_multiples_are_numbers() {
    let view = Fixture::with_file("t", "took,size\n45s,900M\n1m30s,1.5G\n12s,7k\n").load_view();
    assert_eq!(
        query_rows(&view, "SELECT max(took) = 90 a, max(size) = 1.5e9 b FROM t"),
        "a=1, b=1"
    );
}
