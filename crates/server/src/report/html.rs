//! Renders the web board, and the HTML report, which is the same page with one run embedded.
//!
//! The script inserts board content only as text nodes, and the Content Security Policy blocks
//! other scripts, images and cross-origin requests.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use blackboard::{BadInput, CitationStatus, Ledger};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::markdown::render_markdown_report;
use crate::view::run::{build_run_view, build_summary_view};

/// The maximum size of the files of one diagnosis.
pub(crate) const MAX_UPLOAD_MIB: usize = 100;
const STYLE: &str =
    concat!(include_str!("../../web/page.css"), include_str!("../../web/answer.css"));
const SHARED_SCRIPT: &str = concat!(
    include_str!("../../web/dom.js"),
    include_str!("../../web/story.js"),
    include_str!("../../web/charts.js"),
    include_str!("../../web/board.js"),
    include_str!("../../web/views/figures.js"),
    include_str!("../../web/views/answer.js"),
);
const PAGE_SCRIPT: &str = concat!(
    include_str!("../../web/client.js"),
    include_str!("../../web/views/session.js"),
    include_str!("../../web/views/run_list.js"),
    include_str!("../../web/views/upload.js"),
    include_str!("../../web/views/run_controls.js"),
    include_str!("../../web/views/run_page.js"),
    include_str!("../../web/app.js"),
);

fn build_security_policy(script: &str, connect_source: &str) -> String {
    let [script, style] = [script, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
         connect-src {connect_source}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
}

fn render_page(script: &str, policy: &str, body: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>blackboard</title>
<style>{STYLE}</style>
<body>
{body}
<script type="module">{script}</script>
</html>
"#
    )
}

pub async fn get_board_page() -> impl IntoResponse {
    static PAGE: LazyLock<(String, String)> = LazyLock::new(|| {
        let script =
            format!("const MAX_UPLOAD_MIB = {MAX_UPLOAD_MIB};\n{SHARED_SCRIPT}{PAGE_SCRIPT}");
        let policy = build_security_policy(&script, "'self'");
        (render_page(&script, &policy, "<noscript>The board needs JavaScript.</noscript>"), policy)
    });
    ([(header::CONTENT_SECURITY_POLICY, &*PAGE.1)], Html(&*PAGE.0))
}

/// Renders `ledger` as a self-contained HTML file. Without JavaScript it shows the Markdown report.
/// With `transcript_quotes`, it also has every round, and the lines around each quote.
pub fn render_html_report(
    ledger: &Ledger,
    transcript_quotes: Option<&[CitationStatus]>,
) -> Result<String, BadInput> {
    let view = match transcript_quotes {
        Some(_) => build_run_view(ledger, None, 0)?,
        None => build_summary_view(ledger, &ledger.build_outcome()),
    };
    let data =
        json!({"view": view, "quotes": transcript_quotes}).to_string().replace('<', "\\u003c");
    let markdown = render_markdown_report(ledger, transcript_quotes.is_some());
    let markdown = markdown.replace('&', "&amp;").replace('<', "&lt;");
    let body = format!(
        r#"<noscript><pre>{markdown}</pre></noscript><script type="application/json" id="run">{data}</script>"#
    );
    let script = [SHARED_SCRIPT, include_str!("../../web/report.js")].concat();
    Ok(render_page(&script, &build_security_policy(&script, "'none'"), &body))
}
