//! The benchmark's scripted server, and its baseline: a minimal client that makes the same calls.
//!
//! `rig serve MILLISECONDS [CAPTURE_FILE]` prints its URL. `rig floor URL CAPTURE_FILE RUNS CONCURRENCY`

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", delay, capture @ ..] => {
            let capture = capture.first().map(File::create).transpose()?;
            run_server(Duration::from_millis(delay.parse()?), Arc::new(capture)).await
        }
        ["floor", url, capture, run_count, concurrency] => {
            run_baseline_client(url, capture, run_count.parse()?, concurrency.parse()?).await
        }
        _ => {
            Err("usage: rig serve MILLISECONDS [CAPTURE] | rig floor URL CAPTURE RUNS CONCURRENCY"
                .into())
        }
    }
}

async fn run_server(delay: Duration, capture: Arc<Option<File>>) -> Result {
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(4096)?;
    println!("http://{}/v1", listener.local_addr()?);
    loop {
        tokio::spawn(handle_connection(listener.accept().await?.0, delay, capture.clone()));
    }
}

async fn handle_connection(
    stream: TcpStream,
    delay: Duration,
    capture: Arc<Option<File>>,
) -> Result {
    stream.set_nodelay(true)?;
    let (mut stream, mut line, mut body) =
        (BufReader::with_capacity(1 << 16, stream), String::new(), Vec::new());
    while stream.read_line(&mut line).await? > 0 {
        if let Some(length) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            body.resize(length.trim().parse()?, 0);
        }
        if std::mem::take(&mut line) != "\r\n" {
            continue;
        }
        stream.read_exact(&mut body).await?;
        let request = str::from_utf8(&body)?;
        if let Some(mut file) = (*capture).as_ref() {
            writeln!(file, "{request}")?;
        }
        let (text, tokens) = (build_reply_text(request), request.len() / 4);
        let reply = json!({
            "id": "1", "object": "chat.completion", "created": 0, "model": "gpt-4o-2024-08-06",
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant",
                "content": text}}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 120,
                "total_tokens": tokens + 120},
        })
        .to_string();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let headers = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length:";
        stream.write_all(format!("{headers} {}\r\n\r\n{reply}", reply.len()).as_bytes()).await?;
    }
    Ok(())
}

/// Scripts the standard job: logs and db, then net, then the critic. It is stateless: the reply
/// depends only on `request`.
fn build_reply_text(request: &str) -> String {
    let specialists = ["logs", "db", "net"].into_iter();
    let find_next_specialist =
        || specialists.clone().find(|name| !request.contains(&format!("Finding of {name}")));
    let role = request.rsplit_once("You are the ").map_or("", |(_, role)| role);
    match role.split([' ', ':', '.']).next().unwrap_or_default() {
        // AutoGen's selector picks one speaker at a time.
        _ if request.contains("select the next role") => {
            find_next_specialist().unwrap_or("critic").to_owned()
        }
        // For bench/scale.py: a board that grows to the last round.
        "control" if request.contains("Endless?") => {
            json!({"activate": ["db"], "why": "More."}).to_string()
        }
        "control" => {
            let names = find_next_specialist().map_or(vec!["critic"], |name| {
                if name == "logs" { vec!["logs", "db"] } else { vec![name] }
            });
            json!({"activate": names, "why": "They have not been heard."}).to_string()
        }
        "critic" => {
            json!({"solved": true, "solution": "The pool is too small (entry 2)."}).to_string()
        }
        name => {
            let text =
                format!("Finding of {name}: {}{}", request.len(), " pool waits rose".repeat(32));
            json!({"add": text}).to_string()
        }
    }
}

/// Sends one captured run's requests for each run, encoding each and decoding each reply.
async fn run_baseline_client(
    url: &str,
    capture: &str,
    run_count: usize,
    concurrency: usize,
) -> Result {
    let bodies = std::fs::read_to_string(capture)?;
    let bodies =
        bodies.lines().map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>()?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let url = reqwest::Url::parse(&format!("{url}/chat/completions"))?;
    let send_request =
        async |body| client.post(url.clone()).json(body).send().await?.json::<Value>().await;
    let execute_run = async |_| {
        for concurrent_range in [0..1, 1..3, 3..4, 4..5, 5..6, 6..7] {
            try_join_all(bodies[concurrent_range].iter().map(send_request)).await?;
        }
        Ok(())
    };
    futures::stream::iter(0..run_count)
        .map(execute_run)
        .buffer_unordered(concurrency)
        .try_collect()
        .await
}
