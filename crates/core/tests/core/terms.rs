//! Tests the tracing of a claim's numbers, times and identifiers to its evidence.

use blackboard_core::{Citation, ClaimBasis, ClaimTrace};
use proptest::prelude::*;
use serde_json::json;

const QUOTE: &str = "2027-01-02T14:00:31.055Z ERROR checkoutService v2.14.1 (ab35071b2e) timed out \
    after 30 s on port 8080: latency_ms=2004 was 3, memory 512Mi, cpu 500m, ratio 0.97, 18,240 due";

fn trace_claim(claim: &str, citations: &[Citation]) -> ClaimTrace {
    let premises = vec!["Why did eu-west-1 fail?"];
    ClaimBasis { citations: citations.iter().collect(), premises, ..ClaimBasis::default() }
        .trace_claim(claim)
}

fn trace_to_line(claim: &str, quote: &str) -> ClaimTrace {
    trace_claim(claim, &[Citation::new("logs/app.log", Some(123), quote)])
}

fn create_tool_citation(tool: &str, arguments: serde_json::Value, quote: &str) -> Citation {
    let mut citation = Citation::new(tool, None, quote);
    citation.arguments = Some(arguments);
    citation
}

#[test]
fn rounded_converted_and_respelled_terms_are_verified() {
    for claim in [
        "It took 2 s, or two seconds, or 2,000 ms.",
        "A 30-second timeout, which is 0.5 minutes.",
        "About 18k were due: roughly 18,000, or 18240.",
        "97% failed with 0.5 GB, or 512 MB, and 0.5 cores.",
        "At 14:00, 14:01, 14:00:31 UTC, 2:00 pm or 2pm on Jan 2, 2027.",
        "`checkout-service` 2.14.1 at commit ab35071, in app.log:123 (entries 7, 8 and 9).",
        "From 3 to 2004, nearly 670x, which is 2001 more.",
        "1. Port 8080/TCP in eu-west-1 [4].",
    ] {
        let trace = trace_to_line(claim, QUOTE);
        assert!(trace.is_supported && trace.unverified.is_empty(), "{claim}: {trace:?}");
    }
}

#[test]
fn altered_terms_are_listed_as_written() {
    for term in [
        "8000",
        "30 ms",
        "v2.14.2",
        "2.1.41",
        "14:05",
        "2 am",
        "Jan 3",
        "2026-01-02",
        "ab35072",
        "4,812",
        "79%",
        "db-9",
        "pool_size",
        "/var/lib/data",
        "CrashLoopBackOff",
        "5x",
        "31",
    ] {
        let trace = trace_to_line(&format!("It timed out with {term} then."), QUOTE);
        assert_eq!((trace.unverified, trace.is_supported), (vec![term.to_owned()], false));
    }
}

#[test]
fn claim_without_terms_needs_a_shared_content_word() {
    for (claim, is_supported) in [
        ("A long-running, end-to-end PostgreSQL call timed out, e.g. one of two.", true),
        ("The root cause was that the disk is full.", false),
        ("连接池从30降低", true),
    ] {
        let trace = trace_to_line(claim, QUOTE);
        assert_eq!((trace.is_supported, trace.unverified.len()), (is_supported, 0), "{claim}");
    }
}

#[test]
fn term_that_is_only_in_the_problem_supports_nothing() {
    let trace = trace_to_line("eu-west-1 timed out.", QUOTE);
    assert!(!trace.is_supported && trace.unverified.is_empty());
}

#[test]
fn calculation_verifies_its_result_only_if_its_operands_are_verified() {
    for (expression, result, is_verified) in
        [("18240/30*60", "36480", true), ("36479+1", "36480", false)]
    {
        let calculation =
            create_tool_citation("calculate", json!({"expression": expression}), result);
        let citations = [Citation::new("app.log", Some(1), QUOTE), calculation];
        let trace = trace_claim("That is 36,480 a minute.", &citations);
        assert_eq!((trace.is_supported, trace.unverified.is_empty()), (is_verified, is_verified));
    }
}

#[test]
fn query_literal_is_verified_only_if_it_is_a_filter() {
    for (query, unverified) in [
        ("SELECT host, count(*) AS n FROM t WHERE host = 'db-9'", &[][..]),
        ("SELECT 'db-9' AS host, count(*) AS n FROM t", &["db-9"]),
    ] {
        let citation = create_tool_citation("sql", json!({"query": query}), "host=db-9, n=27");
        assert_eq!(trace_claim("db-9 has 27 errors.", &[citation]).unverified, unverified);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: prop::test_runner::RngSeed::Fixed(19), failure_persistence: None, ..ProptestConfig::default() })]

    /// The evidence has only the digits 1 to 4, the letters a to f, and morning hours.
    #[test]
    fn term_found_nowhere_is_always_listed(
        evidence in prop::collection::vec("[a-f]{2,8}|[1-4]{1,6}|[a-f]{2,5}-[1-4]|0[1-4]:[1-4]{2}", 1..30),
        term in "[5-8]{2,9}|[5-8]{2},[5-8]{3}|[5-8]{2}\\.[5-8]{2}|[p-w]{2,6}[-_.][0-9]{1,3}|[p-w]{3,6}_[p-w]{3,6}|1[5-9]:[0-5][0-9]",
        words in prop::collection::vec("[a-f]{4,8}", 2),
        template in prop::sample::select(vec!["{} ", "({}) ", "`{}`, ", "\"{}\". ", "**{}**; "]),
    ) {
        let claim = format!("{} {}{}", words[0], template.replace("{}", &term), words[1]);
        let trace = trace_to_line(&claim, &evidence.join(" "));
        prop_assert_eq!((trace.unverified, trace.is_supported), (vec![term], false));
    }

    #[test]
    fn term_copied_from_a_quote_is_never_listed(
        tokens in prop::collection::vec("[1-9][0-9]{0,8}|[0-9]\\.[0-9]{1,3}|[p-w]{2,6}[-_./][a-z0-9]{1,5}|[01][0-9]:[0-5][0-9]|v[0-9]\\.[0-9]\\.[0-9]", 1..12),
        index in any::<prop::sample::Index>(),
    ) {
        let trace = trace_to_line(&format!("It was {}.", index.get(&tokens)), &tokens.join("; "));
        prop_assert_eq!(trace.unverified, Vec::<String>::new());
    }

    #[test]
    fn any_text_is_traced_to_substrings_of_itself(claim in "(\\PC|[0-9:,./%×µ -]|entry |Jan ){0,40}", quote in "\\PC{0,40}") {
        prop_assert!(trace_to_line(&claim, &quote).unverified.iter().all(|term| claim.contains(term)));
    }
}
