//! A mock HTTP server on loopback that sends scripted responses, including malformed ones.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

/// An HTTP request that the mock server received.
#[derive(Debug, Clone)]
pub struct ReceivedRequest {
    /// The HTTP method and path, such as `POST /v1/messages`.
    pub target: String,
    /// The headers, by lowercase name.
    pub headers: HashMap<String, String>,
    /// The JSON body, or null if the body is not JSON.
    pub body: Value,
}

impl ReceivedRequest {
    /// Returns the text of the first message.
    pub fn get_prompt(&self) -> &str {
        self.body["messages"][0]["content"]
            .as_str()
            .or(self.body["contents"][0]["parts"][0]["text"].as_str())
            .unwrap()
    }

    /// Returns the actor that the prompt addresses: `control`, `critic` or a specialist's name.
    pub fn get_actor(&self) -> &str {
        self.get_prompt()
            .rsplit("You are the ")
            .next()
            .unwrap()
            .split([':', '.', ',', ' '])
            .next()
            .unwrap()
    }
}

/// An HTTP response for the mock server to send.
#[derive(Debug, Clone)]
pub enum Response {
    /// A well-formed response.
    Complete {
        /// The HTTP status code.
        status: u16,
        /// Extra header lines, each ending in CRLF.
        headers: String,
        /// The response body.
        body: String,
    },
    /// Status 200 with a body shorter than its `content-length`.
    Truncated,
    /// Status 200 with a body that streams one newline every 20 ms for 60 s.
    Endless,
}

impl Response {
    /// Builds a complete response with `status` and `body`.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::Complete { status, headers: String::new(), body: body.to_string() }
    }

    /// Appends the header `line` to a complete response.
    pub fn header(mut self, line: &str) -> Self {
        if let Self::Complete { headers, .. } = &mut self {
            *headers += &format!("{line}\r\n");
        }
        self
    }

    /// Builds a Chat Completions response whose message is `content`.
    pub fn from_content(content: impl ToString) -> Self {
        Self::from_choice(
            json!({"message": {"role": "assistant", "content": content.to_string()}, "finish_reason": "stop"}),
        )
    }

    /// Builds a Chat Completions response with `choice`, 100 input and 10 output tokens.
    pub fn from_choice(choice: Value) -> Self {
        Self::new(
            200,
            json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}),
        )
    }

    /// Builds a response that is a stream of server-sent `events`.
    pub fn from_events(events: impl IntoIterator<Item = Value>) -> Self {
        let body: String =
            events.into_iter().map(|event| format!("data: {event}\r\n\r\n")).collect();
        Self::new(200, format!(": keep-alive\n\n{body}"))
            .header("content-type: text/event-stream; charset=utf-8")
    }

    /// Builds a JSON error response with `status` and `message`.
    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"error": {"message": message}}))
    }
}

/// Builds a valid reply to `request`. These replies solve the problem in one round.
pub fn build_valid_reply(request: &ReceivedRequest) -> Value {
    match request.get_actor() {
        "control" if request.get_prompt().contains("- log-analyst: ") => {
            json!({"activate": ["log-analyst", "critic"], "why": "It may be enough."})
        }
        "control" => json!({"activate": ["db", "analyst", "critic"], "why": "It may be enough."}),
        "recruiter" => json!({"specialists": [{"name": "analyst", "capability": "analyses"}]}),
        "planner" => json!({"questions": ["What changed?"]}),
        "cleaner" => json!({"repeats": []}),
        "critic" if request.get_prompt().contains("meets this schema") => {
            json!({"solved": true, "solution": {"choice": "Harbour", "reasons": ["So."]}, "entries": [2]})
        }
        "critic" if request.get_prompt().contains("<quote>") => {
            json!({"solved": true, "solution": "The pool's connections time out.", "entries": [2]})
        }
        "critic" => {
            json!({"solved": true, "solution": "The pool is too small (entry 2).", "entries": [2]})
        }
        _ if request.get_prompt().contains("\"finding\"") => {
            json!({"add": "So.", "finding": 84, "confidence": 1})
        }
        _ => json!({"add": "The pool is full."}),
    }
}

/// A running mock server that records its requests.
pub struct Mock {
    /// The base URL, with no trailing slash.
    pub url: String,
    requests: Arc<Mutex<Vec<ReceivedRequest>>>,
}

impl Mock {
    /// Starts a server that calls `handler` with each request and its zero-based index.
    pub fn new(
        handler: impl Fn(&ReceivedRequest, usize) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, handler) = (mock.requests.clone(), Arc::new(handler));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, handler) = (requests.clone(), handler.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    let mut recorded = requests.lock().unwrap();
                    let index = recorded.len();
                    recorded.push(request.clone());
                    drop(recorded);
                    write_response(stream, handler(&request, index)).ok()
                });
            }
        });
        mock
    }

    /// Starts a server that sends `responses` in order, then valid replies.
    pub fn with_initial_responses(responses: impl Into<Vec<Response>>) -> Self {
        let responses = responses.into();
        Self::new(move |request, index| {
            responses
                .get(index)
                .cloned()
                .unwrap_or_else(|| Response::from_content(build_valid_reply(request)))
        })
    }

    /// Returns the requests received so far, in arrival order.
    pub fn list_requests(&self) -> Vec<ReceivedRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<ReceivedRequest> {
    let mut reader = BufReader::new(stream);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next()?.strip_suffix(" HTTP/1.1")?.to_owned();
    let parse_header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(parse_header).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(ReceivedRequest {
        target,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn write_response(mut stream: TcpStream, response: Response) -> std::io::Result<()> {
    let format_head = |status| format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n");
    match response {
        Response::Complete { status, headers, body } => stream.write_all(
            format!("{}{headers}content-length: {}\r\n\r\n{body}", format_head(status), body.len())
                .as_bytes(),
        ),
        Response::Truncated => {
            write!(stream, "{}content-length: 999\r\n\r\n{{\"choices\": [", format_head(200))
        }
        Response::Endless => {
            write!(stream, "{}\r\n", format_head(200))?;
            (0..3000).try_for_each(|_| {
                std::thread::sleep(Duration::from_millis(20));
                stream.write_all(b"\n")
            })
        }
    }
}
