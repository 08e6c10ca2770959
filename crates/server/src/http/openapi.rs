//! Builds the OpenAPI document, with schemas derived from the routes' request and response types.

use blackboard::service::{Accepted, AlertGroup, CreateRunRequest, RunLimits, ServedTeam, Service};
use blackboard::{Fork, Outcome, Status, Summary};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::openai::Chat;
use super::runs::{Hint, MAX_PAGE_SIZE, Question, Retraction};

const ERROR_RESPONSES: [(u16, &str); 9] = [
    (400, "The request is invalid."),
    (401, "The token is missing or invalid."),
    (403, "The Host or the Origin is not allowed."),
    (404, "There is no such run, round or team."),
    (409, "The request conflicts with the state of the run or team."),
    (413, "The body is too large."),
    (429, "The queue is full."),
    (502, "The run was interrupted by an error."),
    (503, "The store or a model failed."),
];

struct Schemas(SchemaGenerator);

impl Schemas {
    fn get_schema<T: JsonSchema>(&mut self) -> Value {
        self.0.subschema_for::<T>().to_value()
    }
}

fn build_json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn build_parameter(name: &str, location: &str, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": location, "required": location == "path", "description": description,
        "schema": schema})
}

/// Builds the document, including the limits and sources of the teams of `service`.
pub fn build_document(service: &Service) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = Schemas(settings.into_generator());
    let (text, object) = (|| json!({"type": "string"}), || json!({"type": "object"}));
    let integer_schema =
        |maximum: u32| json!({"type": "integer", "minimum": 0, "maximum": maximum});
    let key = || {
        build_parameter("Idempotency-Key", "header", "The same key returns the same run.", text())
    };
    let (accepted, empty_accepted) = (
        (202, build_json_content(generator.get_schema::<Accepted>())),
        (202, build_json_content(object())),
    );
    let ok = |schema| (200, build_json_content(schema));
    let event = json!({"type": "object", "properties": {"id": text(), "data": text()}});
    let stream = json!({"text/event-stream": {"schema": event}});
    let report_content =
        json!({"text/html": {"schema": text()}, "text/markdown": {"schema": text()}});
    let chat =
        json!({"application/json": {"schema": object()}, "text/event-stream": {"schema": event}});

    let team_name = json!({"type": "string", "examples": [service.get_served_teams().first().map(|team| &team.name)]});

    #[rustfmt::skip]
    let routes = [
        ("get /health", "health", "Reports that the server is running.", vec![], None, ok(object())),
        ("get /v1/teams", "listTeams", "Lists the served teams.", vec![], None, ok(generator.get_schema::<Vec<ServedTeam>>())),
        ("get /v1/runs", "listRuns", "Lists runs, newest first.", vec![
            build_parameter("limit", "query", "The page size; 100 by default.",
                integer_schema(MAX_PAGE_SIZE)),
            build_parameter("before", "query", "Only runs created before this run.", text()),
            build_parameter("search", "query", "Only runs whose id, problem or solution has each word.", text()),
            build_parameter("status", "query", "Only runs with this status.", generator.get_schema::<Status>()),
        ], None, ok(generator.get_schema::<Vec<Summary>>())),
        ("post /v1/runs", "startRun", "Starts a run, which is stored before the response.",
            vec![key()], Some((generator.get_schema::<CreateRunRequest>(), true)),
                accepted.clone()),
        ("get /v1/runs/{run}", "getRun", "Returns the current outcome.",
            vec![build_parameter("round", "query", "The outcome after this round.", integer_schema(u32::MAX))],
            None, ok(generator.get_schema::<Outcome>())),
        ("get /v1/runs/{run}/events", "followRun", "Streams each record as an event, until the run ends.",
            vec![build_parameter("Last-Event-ID", "header", "Only the records after this one.", integer_schema(u32::MAX))],
            None, (200, stream)),
        ("get /v1/runs/{run}/view", "viewRun", "Returns the web board's view of the run. Unstable.",
            vec![], None, ok(object())),
        ("get /v1/runs/{run}/quotes", "getQuotes", "Returns each quote with its context lines.",
            vec![], None, ok(json!({"type": "array", "items": object()}))),
        ("get /v1/runs/{run}/report", "getReport", "Returns the run's report.",
            vec![build_parameter("format", "query", "HTML by default.", json!({"type": "string", "enum": ["html", "markdown"]})),
                build_parameter("transcript", "query", "Whether to add every round.", json!({"type": "boolean"}))],
            None, (200, report_content)),
        ("post /v1/runs/{run}/hints", "hintRun", "Posts a hint for the next round.",
            vec![], Some((generator.get_schema::<Hint>(), true)), empty_accepted.clone()),
        ("post /v1/runs/{run}/retractions", "retractEntry", "Retracts an entry before the next round.",
            vec![], Some((generator.get_schema::<Retraction>(), true)), empty_accepted.clone()),
        ("post /v1/runs/{run}/cancel", "cancelRun", "Cancels the current round.", vec![], None, empty_accepted),
        ("post /v1/runs/{run}/resume", "resumeRun", "Resumes a run.",
            vec![], Some((generator.get_schema::<RunLimits>(), false)), accepted.clone()),
        ("post /v1/runs/{run}/ask", "askRun", "Starts a run that follows up on this one.",
            vec![key()], Some((generator.get_schema::<Question>(), true)), accepted.clone()),
        ("post /v1/runs/{run}/fork", "forkRun", "Starts a run from this one's board.",
            vec![key()], Some((generator.get_schema::<Fork>(), false)), accepted.clone()),
        ("post /v1/runs/{run}/shares", "shareRun", "Returns a token that can read only this run.", vec![], None, ok(object())),
        ("delete /v1/runs/{run}/shares", "revokeShares", "Revokes every share token of this run.", vec![], None, ok(object())),
        ("post /v1/diagnoses", "startDiagnosis", "Diagnoses the uploaded files, or else the team's sources.", vec![key()], None, accepted.clone()),
        ("post /v1/alerts", "receiveAlerts", "Diagnoses an alert group of Alertmanager's webhook, once.",
            vec![build_parameter("team", "query", "A team's name; the first by default.", team_name.clone())],
            Some((generator.get_schema::<AlertGroup>(), true)), accepted),
        ("get /v1/models", "listModels", "Lists the teams as OpenAI models.", vec![], None, ok(object())),
        ("get /v1/models/{model}", "getModel", "Returns one team as an OpenAI model.",
            vec![build_parameter("model", "path", "A team's name.", team_name)],
            None, ok(object())),
        ("post /v1/chat/completions", "chat", "Runs a team as an OpenAI model.",
            vec![key()], Some((generator.get_schema::<Chat>(), true)), (200, chat)),
    ];

    let mut paths = json!({});
    for (route, id, summary, mut parameters, body, (status, content)) in routes {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let run = "The run id, a unique prefix of it, or `last`.";
        let name = json!({"type": "string", "examples": ["last"]});
        parameters
            .extend(path.contains("{run}").then(|| build_parameter("run", "path", run, name)));
        let error = |(status, _)| {
            (format!("{status}"), json!({"$ref": format!("#/components/responses/E{status}")}))
        };
        let mut responses = Value::Object(ERROR_RESPONSES.into_iter().map(error).collect());
        responses[status.to_string()] = json!({"description": summary, "content": content});
        let operation = &mut paths[path][method];
        *operation = json!({"operationId": id, "summary": summary, "parameters": parameters, "responses": responses});
        if let Some((schema, is_required)) = body {
            operation["requestBody"] =
                json!({"required": is_required, "content": build_json_content(schema)});
        }
    }
    paths["/v1/alerts"]["post"]["responses"]["200"] =
        json!({"description": "No alert is firing.", "content": build_json_content(object())});
    let files = json!({"type": "array", "items": {"type": "string", "format": "binary"}});
    let fields = json!({"file": files, "team": text(), "problem": text(), "onset": text()});
    let form = json!({"type": "object", "properties": fields, "additionalProperties": false});
    paths["/v1/diagnoses"]["post"]["requestBody"] =
        json!({"required": true, "content": {"multipart/form-data": {"schema": form}}});
    paths["/health"]["get"]["security"] = json!([]);

    let error = blackboard::build_object_schema([(
        "error",
        blackboard::build_object_schema([
            ("message", text()),
            ("type", text()),
            ("summary", text()),
        ]),
    )]);
    let response = |(status, description)| {
        (
            format!("E{status}"),
            json!({"description": description, "content": build_json_content(error.clone())}),
        )
    };
    let mut schemas = Value::Object(generator.0.take_definitions(true));
    restrict_schemas(&mut schemas, service.get_served_teams());
    json!({
        "openapi": "3.1.0",
        "info": {"title": "blackboard", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": ERROR_RESPONSES.into_iter().map(response).collect::<Map<_, _>>(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

/// Restricts the request `schemas` to the limits and sources of `teams`.
fn restrict_schemas(schemas: &mut Value, teams: &[ServedTeam]) {
    for name in ["CreateRunRequest", "RunLimits"] {
        let fields = &mut schemas[name]["properties"];
        fields["rounds"]["maximum"] = json!(teams.iter().map(|team| team.rounds).max());
        fields["max_tokens"]["maximum"] = json!(teams.iter().map(|team| team.max_tokens).max());
    }
    let sources: std::collections::BTreeSet<_> =
        teams.iter().flat_map(|team| &team.sources).collect();
    match &mut schemas["CreateRunRequest"]["properties"]["sources"] {
        schema if sources.is_empty() => schema["maxItems"] = json!(0),
        schema => schema["items"]["enum"] = json!(sources),
    }
    let text =
        json!({"type": "string", "pattern": schemas["Hint"]["properties"]["hint"]["pattern"]});
    let parts = json!({"type": "array", "contains": {"properties": {"text": text}}});
    schemas["Chat"]["properties"]["messages"]["contains"] =
        json!({"required": ["content"], "properties": {"content": {"anyOf": [text, parts]}}});
    schemas["EntryId"]["maximum"] = json!(u32::MAX);
    schemas["Fork"]["properties"]["round"]["maximum"] = json!(u32::MAX);
}
