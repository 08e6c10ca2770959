//! Collects a namespace's objects, events and logs, and the nodes, through the user's `kubectl`.

use blackboard_core::BadInput;
use blackboard_sources::static_regex;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::collection::{format_seconds, list_items};
use super::{CONCURRENT_REQUEST_COUNT, CollectResult, Collection, TimeRange, run_client};

/// Secrets and ConfigMaps are absent, because even a list of their names downloads their values.
const RESOURCES: [&str; 16] = [
    "pods",
    "events",
    "nodes",
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
    "services",
    "endpointslices",
    "ingresses",
    "networkpolicies",
    "persistentvolumeclaims",
    "resourcequotas",
    "serviceaccounts",
];
const MAX_LOG_COUNT: usize = 200;
const MAX_LOG_LINE_COUNT: usize = 5000;
const MAX_LOG_BYTES: usize = 4 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Target {
    context: Option<String>,
    /// `None` for the context's namespace.
    namespace: Option<String>,
}

struct LogRequest {
    pod: String,
    container: String,
    is_previous: bool,
    is_healthy: bool,
}

impl Target {
    /// Parses `[CONTEXT/]NAMESPACE`. A context, such as an ARN, may itself contain slashes.
    pub fn parse(text: &str) -> Result<Self, BadInput> {
        let (context, namespace) = text.rsplit_once('/').unwrap_or(("", text));
        if !static_regex!(r"^[a-z0-9-]{0,63}$").is_match(namespace) {
            let cause = format!("`{namespace}` is not the name of a Kubernetes namespace");
            return Err(BadInput::new(
                cause,
                "write kubernetes:NAMESPACE or kubernetes:CONTEXT/NAMESPACE",
            ));
        }
        let [context, namespace] =
            [context, namespace].map(|name| (!name.is_empty()).then(|| name.to_owned()));
        Ok(Self { context, namespace })
    }

    async fn run_kubectl(&self, arguments: Vec<String>) -> CollectResult<String> {
        let context = self.context.iter().map(|name| format!("--context={name}"));
        let namespace = self.namespace.iter().map(|name| format!("--namespace={name}"));
        let argv =
            ["kubectl".to_owned()].into_iter().chain(context).chain(namespace).chain(arguments);
        match run_client(argv.collect()).await? {
            (_, true) => Err("the output exceeds the size limit".into()),
            (text, false) => Ok(text),
        }
    }

    pub async fn collect_state(&self, range: TimeRange, output: &mut Collection) -> CollectResult {
        let get_resource = async |resource: &'static str| {
            (
                resource,
                self.run_kubectl(vec!["get".into(), resource.into(), "--output=json".into()]).await,
            )
        };
        let results: Vec<_> = RESOURCES.map(get_resource).into();
        let results: Vec<_> =
            stream::iter(results).buffered(CONCURRENT_REQUEST_COUNT).collect().await;
        if let (_, Err(error)) = &results[0]
            && results.iter().all(|(_, result)| result.is_err())
        {
            return Err(error.to_string().into());
        }
        let mut log_requests = Vec::new();
        for (resource, result) in results {
            match result.and_then(|text| Ok((serde_json::from_str::<Value>(&text)?, text))) {
                Err(error) => output.add_warning(format!("{resource} were not collected: {error}")),
                Ok((list, _)) if list_items(&list["items"]).len() == 0 => output
                    .warnings
                    .extend((resource == "pods").then(|| "the namespace has no pods".into())),
                Ok((list, text)) => {
                    log_requests.extend(list_items(&list["items"]).flat_map(list_log_requests));
                    output.files.insert(format!("{resource}.json"), text);
                }
            }
        }
        self.collect_logs(log_requests, range, output).await;
        Ok(())
    }

    async fn collect_logs(
        &self,
        mut requests: Vec<LogRequest>,
        range: TimeRange,
        output: &mut Collection,
    ) {
        requests.sort_by_key(|request| request.is_healthy);
        if requests.len() > MAX_LOG_COUNT {
            let count = requests.len();
            output.add_warning(format!("only {MAX_LOG_COUNT} of {count} logs were collected, those of unhealthy containers first"));
            requests.truncate(MAX_LOG_COUNT);
        }
        let read_log = async |request: LogRequest| {
            let arguments = vec![
                "logs".into(),
                format!("pod/{}", request.pod),
                format!("--container={}", request.container),
                format!("--previous={}", request.is_previous),
                format!("--since-time={}", format_seconds(range.start)),
                format!("--tail={MAX_LOG_LINE_COUNT}"),
                format!("--limit-bytes={MAX_LOG_BYTES}"),
                "--timestamps".into(),
            ];
            (self.run_kubectl(arguments).await, request)
        };
        let reads: Vec<_> = requests.into_iter().map(read_log).collect();
        let mut results = stream::iter(reads).buffered(CONCURRENT_REQUEST_COUNT);
        let (mut failures, end) = (Vec::new(), format_seconds(range.end + 1));
        while let Some((result, LogRequest { pod, container, is_previous, .. })) =
            results.next().await
        {
            let path = format!(
                "{}/{container}/{pod}.log",
                if is_previous { "previous-logs" } else { "logs" }
            );
            let Ok(text) = result.map_err(|error| failures.push(format!("{path}: {error}"))) else {
                continue;
            };
            if text.lines().count() >= MAX_LOG_LINE_COUNT || text.len() >= MAX_LOG_BYTES {
                output.add_warning(format!(
                    "{path} is cut at its last {MAX_LOG_LINE_COUNT} lines or {} MiB",
                    MAX_LOG_BYTES >> 20
                ));
            }
            // `kubectl logs` has no end time. Its timestamps are in UTC, so they sort as text.
            let lines =
                text.split_inclusive('\n').take_while(|line| line.get(..19) < end.get(..19));
            let text: String = lines.collect();
            output.files.extend((!text.is_empty()).then_some((path, text)));
        }
        if let Some(first) = failures.first() {
            output.add_warning(format!(
                "{} logs were not collected, such as {first}",
                failures.len()
            ));
        }
    }
}

/// Lists the logs that exist for `pod`: of each container that has started, and of its previous run.
fn list_log_requests(pod: &Value) -> Vec<LogRequest> {
    let status = &pod["status"];
    let containers = list_items(&status["initContainerStatuses"])
        .chain(list_items(&status["containerStatuses"]));
    let mut requests = Vec::new();
    for container in containers {
        let has_restarted = container["lastState"]["terminated"].is_object();
        let has_current_log = container["state"]["waiting"].is_null();
        for (is_previous, _) in [(false, has_current_log), (true, has_restarted)]
            .into_iter()
            .filter(|(_, exists)| *exists)
        {
            requests.push(LogRequest {
                pod: pod["metadata"]["name"].as_str().unwrap_or("").to_owned(),
                container: container["name"].as_str().unwrap_or("").to_owned(),
                is_previous,
                is_healthy: container["ready"] == true && !has_restarted,
            });
        }
    }
    requests
}
