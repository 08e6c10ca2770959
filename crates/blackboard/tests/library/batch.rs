//! Tests batch execution and the parsing of case files.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use blackboard::{Batch, Case, CaseResult, Fault, Model, Reply, Request, Team, Window, read_cases};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::fixtures::build_team;
use crate::stored::{FakeModel, StoreFixture};

fn generate_cases(count: usize) -> impl futures::Stream<Item = Case> {
    stream::iter((0..count).map(|number| Case::new(number, format!("Why {number}?"))))
}

async fn run_batch(team: &Team, count: usize, batch: Batch) -> Vec<CaseResult> {
    team.batch(generate_cases(count), batch).await.unwrap().collect().await
}

#[tokio::test(start_paused = true)]
async fn batch_preserves_order_and_bounds_concurrency_and_read_ahead() {
    struct SlowModel(Arc<[AtomicUsize; 2]>);
    impl Model for SlowModel {
        async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
            self.0[1].fetch_max(self.0[0].fetch_add(1, SeqCst) + 1, SeqCst);
            let is_first = request.board.problem() == "Why 0?";
            tokio::time::sleep(Duration::from_secs(if is_first { 200 } else { 1 })).await;
            self.0[0].fetch_sub(1, SeqCst);
            let reply = json!({"activate": ["critic"], "why": "So.", "solved": true, "solution": request.board.problem()});
            Ok(Reply::new(reply.to_string()))
        }
    }
    let (counts, read_count) = (Arc::new([0, 0].map(AtomicUsize::new)), AtomicUsize::new(0));
    let cases = generate_cases(300).inspect(|_| _ = read_count.fetch_add(1, SeqCst));
    let batch = Batch { concurrency: 5.try_into().unwrap(), ..Batch::default() };
    let results = build_team(SlowModel(counts.clone())).batch(cases, batch).await.unwrap();
    let check_result = |(index, (id, result)): (usize, CaseResult)| {
        assert_eq!((id, result.unwrap().solution), (json!(index), Some(format!("Why {index}?"))));
        assert!(read_count.load(SeqCst) <= index + 41);
    };
    assert_eq!(results.enumerate().map(check_result).count().await, 300);
    assert_eq!(counts[1].load(SeqCst), 5);
}

#[tokio::test]
async fn resume_batch_skips_completed_calls_and_finished_batch_reruns() {
    // The team has a custom tool, so the gate never reuses its runs.
    let fixture = StoreFixture::new().await;
    let build_team =
        |model: &FakeModel| fixture.build_team(model).tool_for("db", model.build_restart_tool());
    let (failing_model, healthy_model) =
        (FakeModel { failing_actor: Some("critic"), ..FakeModel::default() }, FakeModel::default());
    assert!(
        run_batch(&build_team(&failing_model), 6, Batch::default())
            .await
            .iter()
            .all(|(_, result)| result.is_err())
    );
    let results =
        build_team(&healthy_model).batch(generate_cases(6), Batch::default()).await.unwrap();
    assert_eq!(results.take(6).count().await, 6);
    assert_eq!(
        (healthy_model.get_call_ids().len(), *healthy_model.restart_count.lock().unwrap()),
        (6, 0)
    );

    for is_reused in [true, false] {
        let results = run_batch(&build_team(&healthy_model), 6, Batch::default()).await;
        assert!(results.into_iter().all(|(_, result)| result.unwrap().reused == is_reused));
    }
    assert_eq!(
        (
            fixture.store.list_runs(99).await.unwrap().len(),
            *healthy_model.restart_count.lock().unwrap()
        ),
        (12, 6)
    );
}

#[tokio::test]
async fn finished_batch_resumes_on_higher_limit_but_reruns_on_new_window() {
    let (fixture, model) = (StoreFixture::new().await, FakeModel::default());
    let team = fixture.build_team(&model);
    let count_new_calls = async |team: Team| {
        let initial_count = model.get_call_ids().len();
        run_batch(&team, 1, Batch::default()).await;
        model.get_call_ids().len() - initial_count
    };
    let build_team_since = |time| team.clone().window(Window { since: Some(time), until: None });
    assert_eq!(
        [
            count_new_calls(build_team_since(1)).await,
            count_new_calls(build_team_since(1)).await,
            count_new_calls(build_team_since(2)).await
        ],
        [9, 0, 9]
    );
    let build_limited_team = || team.clone().rounds(1);
    assert_eq!(
        [
            count_new_calls(build_limited_team()).await,
            count_new_calls(build_limited_team()).await,
            count_new_calls(team.clone()).await
        ],
        [6, 0, 4]
    );

    // An interrupted batch keeps its runs even if `window` changes.
    assert_eq!(
        build_team_since(3)
            .batch(generate_cases(1), Batch::default())
            .await
            .unwrap()
            .take(1)
            .count()
            .await,
        1
    );
    assert_eq!(count_new_calls(build_team_since(4)).await, 0);
}

#[tokio::test]
async fn batch_budget_persists_across_restarts_until_raised() {
    let (fixture, model) = (StoreFixture::new().await, FakeModel::default());
    let team = fixture.build_team(&model);
    let build_batch = |tokens| Batch { total_tokens: Some(tokens), ..Batch::default() };
    for limit in [60_000, 60_000, 150_000] {
        let results = run_batch(&team, 40, build_batch(limit)).await;
        let error = results.iter().find_map(|result| result.1.as_ref().err()).unwrap().to_string();
        assert!(error.contains("for the whole batch, the limit of"), "{error}");
        assert!((limit - 10_000..=limit).contains(&model.count_tokens()));
    }
    let results = run_batch(&team, 40, build_batch(1_000_000)).await;
    assert!(results.into_iter().all(|(_, result)| result.unwrap().is_solved()));
    assert_eq!(model.get_call_ids().len(), 40 * 9);
    let cost_limited_batch = Batch { total_cost: Some(1.0), ..Batch::default() };
    assert!(team.batch(generate_cases(1), cost_limited_batch).await.is_err());
}

fn parse_cases(bytes: impl Into<Vec<u8>>) -> Vec<(Value, String)> {
    let cases = read_cases(Cursor::new(bytes.into())).unwrap();
    cases.map(|case| (case.id, case.problem.unwrap_or_else(|error| error.cause))).collect()
}

#[test]
fn read_cases_accepts_all_encodings_and_delimiters() {
    let expected =
        [(json!("a"), "Why, é;\nand \"how\"?".to_owned()), (json!("b"), "When?".to_owned())];
    let format_csv = |delimiter: &str| {
        format!(
            "id{delimiter}problem\na{delimiter}\"Why, é;\nand \"\"how\"\"?\"\nb{delimiter}When?"
        )
    };
    let lines =
        expected.clone().map(|(id, problem)| json!({"ID": id, "Problem": problem}).to_string());
    let encode_utf16 = |text: String| {
        ("\u{feff}".to_owned() + &text).encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let texts = [
        lines.join("\n"),
        format!("\u{feff}\r\n{}\r\n\r\n", lines.join("\r\n")),
        format_csv(","),
        format_csv(";").replace('\n', "\r\n") + "\r\n;\r\n",
        format!(
            "\u{feff}Open questions,\n\n{}\n",
            format_csv(",").replace("id,problem", "\"ID\", Problem ")
        ),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([encode_utf16(format_csv("\t"))]) {
        assert_eq!(parse_cases(bytes), expected);
    }
    assert_eq!(parse_cases("problem\nWhy, then?\n"), [(json!(2), "Why, then?".to_owned())]);
    for line_ending in ["\n", "\r\n"] {
        let ids = parse_cases("problem\nA\n\n\"B\nC\"\nD".replace('\n', line_ending))
            .into_iter()
            .map(|case| case.0);
        assert_eq!(ids.collect::<Vec<_>>(), [2, 4, 6]);
    }
    assert_eq!(parse_cases(""), []);
}

#[test]
fn read_cases_reports_invalid_line_in_order() {
    let format_cases = |bytes: &[u8]| {
        parse_cases(bytes)
            .into_iter()
            .map(|(id, text)| format!("{id} {text:.30}"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        format_cases(b"oops\n{\"id\": 7}\n{\"problem\": \"Why?\"}\n{\"problem\": \"\xff\"}"),
        [
            "1 line 1: it is not a JSON objec",
            "7 line 2: it has no text under `",
            "3 Why?",
            "4 line 4: it is not a JSON objec"
        ]
    );
    assert_eq!(
        format_cases(b"id,problem\na,Why, then?\nb,\xe9\nc,So?\nd,\"Open\ne,Lost\n"),
        [
            r#""a" line 2: it has more fields tha"#,
            r#""b" line 3: it is not UTF-8 text"#,
            r#""c" So?"#,
            r#""d" line 5: a quote is never close"#
        ]
    );
    for (text, expected) in [("[{}]", "JSON array"), ("id,question\n1,Why?", "`problem` column")] {
        assert!(read_cases(text.as_bytes()).err().unwrap().cause.contains(expected));
    }
}
