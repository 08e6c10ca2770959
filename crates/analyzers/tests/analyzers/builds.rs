//! Failed builds, in the logs of several CI systems.

use crate::incident::diagnose_files;

#[test]
fn failed_build_reports_test_or_step_and_error() {
    let noise: String = (0..300)
        .map(|index| format!("Downloading package-{index} (error-chain optional)\n"))
        .collect();
    for (start, failure, component, reason) in [
        (
            "##[group]Run go test ./...\n##[endgroup]\n",
            "--- FAIL: TestRefund (0.02s)\n    refund_test.go:41: balance is 7, expected 9\nFAIL\n##[error]Process completed with exit code 1.\n",
            "TestRefund",
            "balance is 7, expected 9",
        ),
        (
            "Running with gitlab-runner 17.0\n$ cargo build\n",
            "error[E0425]: cannot find value `limit` in this scope\n --> src/lib.rs:4:9\nERROR: Job failed: exit code 101\n",
            "cargo build",
            "cannot find value `limit`",
        ),
        (
            "travis_fold:start:install\n$ pytest\n",
            "E   AssertionError: assert 3 == 4\nFAILED tests/test_tax.py::test_rounding\nThe command \"pytest\" exited with 1.\n",
            "tests/test_tax.py::test_rounding",
            "assert 3 == 4",
        ),
        (
            "[Pipeline] { (Package)\n",
            "[ERROR] Could not resolve dependencies for project shop:api\nERROR: script returned exit code 1\nFinished: FAILURE\n",
            "Package",
            "Could not resolve dependencies",
        ),
    ] {
        let diagnosis =
            diagnose_files(&[("job", &format!("{start}{noise}{failure}Cleaning up\n"))]);
        diagnosis.assert_cause(component, reason);
        assert!(diagnosis.quotes.iter().any(|quote| quote.contains(reason)));
    }
}

#[test]
fn passed_build_has_no_hypothesis() {
    let log = "##[group]Run make test\nerror: retrying the download\nok 1 - parses\nCleaning up orphan processes\n";
    assert_eq!(diagnose_files(&[("job", log)]).hypotheses, []);
}
