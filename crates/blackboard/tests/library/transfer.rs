//! Tests exporting runs from one store and importing them into another.

use blackboard::{Overrides, QuoteState};

use crate::fixtures::PROBLEM;
use crate::stored::{FakeModel, StoreFixture};

#[tokio::test]
async fn export_import_round_trips_and_imported_run_is_untrusted() {
    let (source, destination, round_trip) = (
        StoreFixture::with_url(None).await,
        StoreFixture::new().await,
        StoreFixture::with_url(None).await,
    );
    let outcome = source.build_team(&FakeModel::default()).solve("Why\0 \u{1b} é?").await.unwrap();
    let exported = source.store.export("last").await.unwrap();
    assert_eq!(
        destination.store.import(&format!("{exported:#}")).await.unwrap(),
        (outcome.run.clone(), true)
    );
    assert!(!destination.store.import(&exported.to_string()).await.unwrap().1);
    round_trip
        .store
        .import(&destination.store.export("last").await.unwrap().to_string())
        .await
        .unwrap();
    assert_eq!(round_trip.store.export("last").await.unwrap(), exported);

    let ledger = destination.store.ledger("last").await.unwrap();
    assert_eq!(ledger.replay().await.unwrap(), outcome);
    assert!(ledger.restore_team(None, &Overrides::default()).unwrap_err().help.contains("`team`"));
    assert_eq!(ledger.check_citations().await.unwrap()[0].state, QuoteState::Recorded);
    let second = source
        .build_team(&FakeModel::default())
        .store(destination.store.clone())
        .solve("Why\0 \u{1b} é?")
        .await;
    assert!(!second.unwrap().reused);
}

#[tokio::test]
async fn imported_run_resumes_and_modified_export_is_rejected() {
    let (source, destination) = (StoreFixture::with_url(None).await, StoreFixture::new().await);
    let original = source.build_team(&FakeModel::default()).solve(PROBLEM).await.unwrap();
    let finished = source.store.export("last").await.unwrap().to_string();
    for (old, new, expected) in [
        ("too small", "too large", "damaged or was changed"),
        ("\"format\":2", "\"format\":99", "a newer version"),
        ("{", "[", "not an exported run"),
        ("too small", &format!("\\\"{}", "[".repeat(300)), "levels"),
    ] {
        let error = destination.store.import(&finished.replace(old, new)).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    source.truncate_records(12);
    destination
        .store
        .import(&source.store.export("last").await.unwrap().to_string())
        .await
        .unwrap();
    assert!(
        destination
            .store
            .import(&finished)
            .await
            .unwrap_err()
            .to_string()
            .contains("already exists")
    );
    let resumed = source
        .build_team(&FakeModel::default())
        .store(destination.store.clone())
        .resume("last")
        .outcome()
        .await;
    assert_eq!(resumed.unwrap().board, original.board);
}
