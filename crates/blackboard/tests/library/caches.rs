//! Tests prompts against mocks of Anthropic's and OpenAI's prompt caching rules.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use blackboard::{Mode, ModelSettings, NamedModel, Team};
use serde_json::{Value, json};

use crate::fixtures::{LOGS, build_team};
use test_support::mock::{Mock, ReceivedRequest, Response};

/// The minimum cacheable prefix: 1,024 tokens.
const MIN_PREFIX_BYTES: usize = 4096;
const MODELS: [&str; 2] = ["anthropic/m", "openai/gpt-5.6"];

#[derive(Default)]
struct PromptCache {
    /// Maps each cached prefix to `(size, was_read)`.
    entries: HashMap<String, (usize, bool)>,
    /// `[total, read, written]` bytes of each call.
    calls: Vec<[usize; 3]>,
}

impl PromptCache {
    /// A prefix consists of the tools, the schema and whole blocks, and is written only at a
    /// breakpoint. Anthropic looks up to 20 blocks before a breakpoint; OpenAI only at it.
    fn handle_request(&mut self, body: &Value, is_anthropic: bool) {
        let mut prefix = json!([body["tools"], body["output_config"], body["text"]]).to_string();
        let (mut text, mut blocks) = (String::new(), Vec::new());
        let messages = &body[if is_anthropic { "messages" } else { "input" }];
        for content in messages.as_array().unwrap().iter().map(|message| &message["content"]) {
            for block in content.as_array().cloned().unwrap_or(vec![json!({"text": content})]) {
                let block_text = block["text"].as_str().map_or(block.to_string(), str::to_owned);
                (prefix, text) = (prefix + "\0" + &block_text, text + &block_text);
                let breakpoint =
                    if is_anthropic { "cache_control" } else { "prompt_cache_breakpoint" };
                blocks.push((prefix.clone(), text.len(), block[breakpoint].is_object()));
            }
        }
        let breakpoints: Vec<_> = (0..blocks.len()).filter(|index| blocks[*index].2).collect();
        assert!(if is_anthropic {
            breakpoints.len() <= 4
        } else {
            body["prompt_cache_options"]["mode"] == "explicit"
        });
        let is_reachable = |index: usize| {
            breakpoints.iter().any(|breakpoint| {
                (index..=index + 20 * usize::from(is_anthropic)).contains(breakpoint)
            })
        };
        let hit = (0..blocks.len())
            .rfind(|index| is_reachable(*index) && self.entries.contains_key(&blocks[*index].0));
        let read_bytes = hit.map_or(0, |index| blocks[index].1);
        for (prefix, ..) in &blocks[..hit.map_or(0, |index| index + 1)] {
            self.entries.entry(prefix.clone()).and_modify(|entry| entry.1 = true);
        }
        let mut end = read_bytes;
        for (prefix, size, _) in breakpoints.iter().rev().take(4).rev().map(|index| &blocks[*index])
        {
            if *size > read_bytes && *size >= MIN_PREFIX_BYTES {
                self.entries.insert(prefix.clone(), (size - end, false));
                end = *size;
            }
        }
        self.calls.push([text.len(), read_bytes, end - read_bytes]);
    }

    fn count_unread_bytes(&self) -> usize {
        self.entries.values().filter(|entry| !entry.1).map(|entry| entry.0).sum()
    }
}

/// Runs a team on `replies`, one per call. A reply with a `tool` key is a native tool call.
async fn run_with_cache(
    name: &str,
    replies: Vec<Value>,
    configure: fn(Team) -> Team,
) -> PromptCache {
    let (cache, is_anthropic) =
        (Arc::new(Mutex::new(PromptCache::default())), name.starts_with("anthropic"));
    let (shared_cache, call_count) = (cache.clone(), replies.len());
    let mock = Mock::new(move |request: &ReceivedRequest, index| {
        shared_cache.lock().unwrap().handle_request(&request.body, is_anthropic);
        let (text, tool) = (replies[index].to_string(), &replies[index]["tool"]);
        let block = match tool.is_null() {
            true => json!({"type": "text", "text": text}),
            false => {
                json!({"type": "tool_use", "id": "a", "name": tool, "input": {"pattern": "pool"}})
            }
        };
        let call =
            json!({"type": "function_call", "call_id": "a", "name": tool, "arguments": "{}"});
        let message =
            json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
        match (is_anthropic, tool.is_null()) {
            (true, _) => Response::new(
                200,
                json!({"content": [block], "stop_reason": "end_turn", "usage": {}}),
            ),
            (false, true) => Response::new(200, json!({"output": [message]})),
            (false, false) => Response::new(200, json!({"output": [call]})),
        }
    });
    let (base_url, api_key) = (Some(mock.url.clone()), Some("key".into()));
    let model = NamedModel::new(name, ModelSettings { base_url, api_key, ..Default::default() });
    configure(build_team(model.unwrap())).solve("Checkout stalls. ".repeat(470)).await.unwrap();
    let cache = std::mem::take(&mut *cache.lock().unwrap());
    assert_eq!(cache.calls.len(), call_count);
    cache
}

fn build_selection(names: &[&str]) -> Value {
    json!({"activate": names, "why": "To go on."})
}

fn build_addition(number: usize) -> Value {
    json!({"add": format!("Fact {number}. ").repeat(70)})
}

fn build_solution() -> Value {
    json!({"solved": true, "solution": "The pool.", "entries": [2]})
}

#[tokio::test]
async fn growing_board_is_cached_once_and_every_write_is_read() {
    for name in MODELS {
        let mut replies =
            vec![build_selection(&["logs", "db"]), build_addition(0), build_addition(1)];
        replies
            .extend((2..7).flat_map(|number| [build_selection(&["net"]), build_addition(number)]));
        replies.extend([build_selection(&["db", "critic"]), build_addition(7), build_solution()]);
        let cache = run_with_cache(name, replies, |team| team).await;
        for [total, read, written] in &cache.calls[1..] {
            assert!(
                *read > 7900 && total - read - written < 1300 && *written < 1300,
                "{name}: {:?}",
                cache.calls
            );
        }
        assert_eq!(cache.count_unread_bytes(), 0, "{name}");
    }
}

#[tokio::test]
async fn revision_or_removal_invalidates_only_cache_suffix() {
    for name in MODELS {
        let build_objection = |text: &str| json!({"solved": false, "objection": text});
        let mut replies: Vec<_> =
            (0..3).flat_map(|number| [build_selection(&["net"]), build_addition(number)]).collect();
        replies.extend([
            build_selection(&["db", "critic"]),
            build_addition(3),
            build_objection("Why?"),
        ]);
        replies.extend([
            build_selection(&["db", "critic"]),
            build_addition(4),
            build_objection("When?"),
        ]);
        replies.extend([
            build_selection(&["db"]),
            json!({"revise": 4, "content": "Not so.", "reason": "New."}),
        ]);
        replies.extend([build_selection(&["critic"]), build_solution()]);
        let cache = run_with_cache(name, replies, |team| team).await;
        // The first two findings never change, so they stay cached.
        assert!(
            cache.calls[5..].iter().all(|call| call[1] > 7990 + 2 * 560),
            "{name}: {:?}",
            cache.calls
        );
        assert_eq!(cache.count_unread_bytes(), 0, "{name}");
    }
}

#[tokio::test]
async fn witness_calls_and_retries_write_no_cache() {
    for name in MODELS {
        let reply = json!({"add": "So.", "finding": 84, "confidence": 1});
        let cache = run_with_cache(name, vec![reply; 3], |team| team.mode(Mode::Witness)).await;
        assert!(cache.entries.is_empty(), "{name}");
        let cache = run_with_cache(
            name,
            vec![
                build_selection(&["critic"]),
                json!("Hm."),
                json!({"solved": true, "solution": "The pool."}),
            ],
            |team| team,
        )
        .await;
        assert_eq!((cache.calls[2][2], cache.count_unread_bytes()), (0, 0), "{name}");
    }
}

#[tokio::test]
async fn tool_loop_reads_overview_from_cache() {
    for name in MODELS {
        let tool = json!({"tool": "search"});
        let replies =
            vec![build_selection(&["db"]), tool.clone(), tool, build_addition(0), build_solution()];
        let cache = run_with_cache(name, replies, |team| team.source(LOGS).rounds(1)).await;
        let first_call_bytes = cache.calls[1][0];
        assert_eq!([cache.calls[2][1], cache.calls[3][1]], [first_call_bytes; 2], "{name}");
    }
}
