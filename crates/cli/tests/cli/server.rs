//! Spawns `blackboard serve` and provides an HTTP client for it.

use std::io::{BufRead, BufReader};
use std::process::Child;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::shell::{STARTER_TEAM_PATH, Shell};
use test_support::mock::Mock;

pub struct Server {
    pub process: Child,
    pub url: String,
    pub token: String,
    pub client: Client,
}

impl Server {
    pub fn spawn_process(shell: &Shell, mock: &Mock, args: &[&str]) -> Self {
        let serve_args = [
            "serve",
            "--listen=0",
            "--team",
            STARTER_TEAM_PATH,
            "--model=compatible/m",
            "--base-url",
            &mock.url,
        ];
        let (mut process, mut link) =
            (shell.spawn_command(&[&serve_args, args].concat(), ""), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut link).unwrap();
        let Some((url, token)) = link.trim().split_once("/#token=") else {
            panic!("{:?}", crate::shell::CommandOutput::from(process));
        };
        let client = Client::builder()
            .no_proxy()
            .timeout(std::time::Duration::from_secs(120))
            .build()
            .unwrap();
        Self { process, url: url.to_owned(), token: token.to_owned(), client }
    }

    pub fn build_request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/v1/{path}", self.url)).bearer_auth(&self.token)
    }

    pub fn get_json(&self, path: &str) -> Value {
        send_request(self.build_request(Method::GET, path)).1
    }

    pub fn post_json(&self, path: &str, body: Value) -> (u16, Value) {
        send_request(self.build_request(Method::POST, path).json(&body))
    }

    /// Posts `body` to `path`, asserts status 202 and returns the run id.
    pub fn submit_run(&self, path: &str, body: Value) -> String {
        let (status, body) = self.post_json(path, body);
        assert_eq!(status, 202, "{body}");
        body["run"].as_str().unwrap().to_owned()
    }

    /// Streams the id and record of each event after `last_event_id`, until `run` ends.
    pub fn stream_events(
        &self,
        run: &str,
        last_event_id: u32,
    ) -> impl Iterator<Item = (u32, Value)> + use<> {
        let request = self.build_request(Method::GET, &format!("runs/{run}/events"));
        let lines =
            BufReader::new(request.header("last-event-id", last_event_id).send().unwrap()).lines();
        let mut id = 0;
        lines.map(Result::unwrap).filter_map(move |line| {
            id = line.strip_prefix("id: ").map_or(id, |id| id.parse().unwrap());
            Some((id, serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
        })
    }

    pub fn wait_for_outcome(&self, run: &str) -> Value {
        self.stream_events(run, 0).count();
        self.get_json(&format!("runs/{run}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and(self.process.wait());
    }
}

pub fn send_request(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}
