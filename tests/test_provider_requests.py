"""Validates the requests of a run with tools against the types of each provider's official SDK."""

import binascii
import json
import ssl
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import botocore.session
import ollama
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters
from conftest import BINARY, LOGS
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

ARGUMENTS = {"pattern": "pool_size"}
# A tool call, an invalid reply, and the answer to the retry, which has a schema.
TEXTS = [None, "Hm.", '{"add": "The pool shrank.", "finding": "pool", "confidence": 0.9}']
TEAM = """
mode = "witness"
temperature = 0.5
seed = 7
[[specialist]]
name = "db"
capability = "knows pools"
[models."{model}"]
reasoning_effort = "low"
"""
AWS_ENV = {
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "a-secret-for-tests",
    "AWS_SESSION_TOKEN": "a-session-token",
}


def build_chat_response(text):
    function = {"name": "search", "arguments": json.dumps(ARGUMENTS)}
    calls = None if text else [{"id": "c1", "type": "function", "function": function}]
    return {"choices": [{"message": {"role": "assistant", "content": text, "tool_calls": calls}}]}


def build_responses_response(text):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
    call = {"type": "function_call", "call_id": "c1", "name": "search"}
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return {"output": [reasoning, message if text else call | {"arguments": json.dumps(ARGUMENTS)}]}


def build_anthropic_response(text):
    call = {"type": "tool_use", "id": "c1", "name": "search", "input": ARGUMENTS}
    thinking = {"type": "redacted_thinking", "data": "opaque"}
    return {"content": [thinking, {"type": "text", "text": text} if text else call]}


def build_gemini_response(text):
    call = {"functionCall": {"name": "search", "args": ARGUMENTS}, "thoughtSignature": "c2lnbmVk"}
    return {"candidates": [{"content": {"parts": [{"text": text} if text else call]}}]}


def build_ollama_response(text):
    calls = [] if text else [{"function": {"name": "search", "arguments": ARGUMENTS}}]
    message = {"role": "assistant", "content": text or "", "tool_calls": calls}
    return {"message": message, "done": True}


def encode_aws_event(event_type, payload):
    name, value = b":event-type", event_type.encode()
    headers = bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", binascii.crc32(prelude)) + headers + body
    return message + struct.pack(">I", binascii.crc32(message))


def build_bedrock_stream(text):
    def encode_delta(index, delta):
        return encode_aws_event("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})

    start = {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "c1", "name": "search"}}}
    arguments = json.dumps(ARGUMENTS)
    call_events = [
        encode_aws_event("contentBlockStart", start),
        *(encode_delta(1, {"toolUse": {"input": part}}) for part in (arguments[:5], arguments[5:])),
    ]
    return b"".join(
        [
            encode_delta(0, {"reasoningContent": {"text": "Look."}}),
            encode_delta(0, {"reasoningContent": {"signature": "signed"}}),
            *([encode_delta(1, {"text": text})] if text else call_events),
            encode_aws_event("messageStop", {"stopReason": "end_turn" if text else "tool_use"}),
            encode_aws_event("metadata", {"usage": {"inputTokens": 900, "outputTokens": 30}}),
        ]
    )


def capture_requests(directory, model, build_response, env):
    """Runs one specialist's turn, and returns the URL, headers and body of each request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            response = build_response(TEXTS[len(requests)])
            requests.append((url + self.path, self.headers, body))
            is_stream = isinstance(response, bytes)
            self.send_response(200)
            self.send_header(
                "content-type", f"application/{'vnd.amazon.eventstream' if is_stream else 'json'}"
            )
            self.end_headers()
            self.wfile.write(response if is_stream else json.dumps(response).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    (directory / "team.toml").write_text(TEAM.format(model=model))
    command = [BINARY, "solve", "Why?", "--team", "team.toml", "--source", LOGS, "--no-store"]
    command += ["--model", model, "--base-url", url]
    result = subprocess.run(
        command, cwd=directory, env=env, capture_output=True, text=True, check=False
    )
    server.shutdown()
    assert "The pool shrank." in result.stdout + result.stderr and len(requests) == 3, result
    return requests


def create_validator(parameter_type):
    adapter = TypeAdapter(parameter_type)

    def consume_iterators(value):
        """Pydantic validates an `Iterable` field only as it is consumed."""
        if isinstance(value, dict):
            return {key: consume_iterators(item) for key, item in value.items()}
        is_iterable = hasattr(value, "__iter__") and not isinstance(value, str)
        return [consume_iterators(item) for item in value] if is_iterable else value

    def validate_body(body):
        # Validation drops unknown fields, so equality shows that there are none.
        assert consume_iterators(adapter.validate_python(body)) == body

    return validate_body


def validate_anthropic_body(body):
    # The SDK's API version has no `temperature`. The version that is requested does.
    assert body.pop("temperature") == 0.5
    if body.pop("anthropic_version", None):
        body["model"] = "in the URL"
    create_validator(MessageCreateParamsStreaming)(body)


def validate_gemini_body(body):
    assert body.keys() <= {"contents", "tools", "generationConfig"}
    gemini.GenerationConfig.model_validate(body["generationConfig"])
    TypeAdapter(list[gemini.Content]).validate_json(json.dumps(body["contents"]))
    TypeAdapter(list[gemini.Tool]).validate_python(body.get("tools", []))


def validate_ollama_body(body):
    ollama._types.ChatRequest.model_validate(body)


@pytest.mark.parametrize(
    ("model", "key_name", "build_response", "validate_body", "path"),
    [
        (
            "openai/gpt-5.1",
            "OPENAI_API_KEY",
            build_chat_response,
            create_validator(CompletionCreateParamsStreaming),
            "/chat/completions",
        ),
        (
            "openai/gpt-6.2-sol",
            "OPENAI_API_KEY",
            build_responses_response,
            create_validator(ResponseCreateParamsStreaming),
            "/responses",
        ),
        (
            "anthropic/claude-x",
            "ANTHROPIC_API_KEY",
            build_anthropic_response,
            validate_anthropic_body,
            "/v1/messages",
        ),
        (
            "vertex/claude-x",
            "CLOUDSDK_AUTH_ACCESS_TOKEN",
            build_anthropic_response,
            validate_anthropic_body,
            "/publishers/anthropic/models/claude-x:streamRawPredict",
        ),
        (
            "gemini/x",
            "GEMINI_API_KEY",
            build_gemini_response,
            validate_gemini_body,
            "/v1beta/models/x:streamGenerateContent?alt=sse",
        ),
        (
            "vertex/x",
            "CLOUDSDK_AUTH_ACCESS_TOKEN",
            build_gemini_response,
            validate_gemini_body,
            "/publishers/google/models/x:streamGenerateContent?alt=sse",
        ),
        ("ollama/x", "OLLAMA_API_KEY", build_ollama_response, validate_ollama_body, "/api/chat"),
    ],
)
def test_requests_match_sdk_types(tmp_path, model, key_name, build_response, validate_body, path):
    for url, _, body in capture_requests(tmp_path, model, build_response, {key_name: "a-key"}):
        assert url.endswith(path)
        validate_body(json.loads(body))


@pytest.mark.parametrize(
    "model", ["us.anthropic.claude-x-v1:0", "arn:aws:bedrock:eu-west-1:1:inference-profile/x"]
)
def test_bedrock_requests_match_botocore_model_and_signature(tmp_path, model):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    credentials = Credentials(*list(AWS_ENV.values())[1:])
    requests = capture_requests(tmp_path, f"bedrock/{model}", build_bedrock_stream, AWS_ENV)
    for url, headers, body in requests:
        assert unquote(url).endswith(f"/model/{model}/converse-stream")
        parameters = json.loads(body) | {"modelId": model}
        validate_parameters(parameters, service.operation_model("ConverseStream").input_shape)
        signed_headers = {name: headers[name] for name in ("x-amz-date", "x-amz-security-token")}
        request = AWSRequest("POST", url, signed_headers, body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(credentials, "bedrock", AWS_ENV["AWS_REGION"])
        text_to_sign = signer.string_to_sign(request, signer.canonical_request(request))
        assert headers["authorization"].endswith(signer.signature(text_to_sign, request))
    assert json.loads(requests[1][2])["messages"][1]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "Look.", "signature": "signed"}}},
        {"toolUse": {"toolUseId": "c1", "name": "search", "input": ARGUMENTS}},
    ]


def test_unknown_certificate_authority_fails_without_retry(tmp_path):
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    (tmp_path / "team.toml").write_text(TEAM.format(model="compatible/m"))
    command = [BINARY, "solve", "Why?", "--no-store", "--json", "--team", tmp_path / "team.toml"]
    command += ["--model", "compatible/m", "--base-url", f"https://127.0.0.1:{server.server_port}"]
    result = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    server.shutdown()
    assert "SSL_CERT_FILE" in result.stderr and json.loads(result.stdout)["usage"]["calls"] == 1
