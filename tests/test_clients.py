"""The official OpenAI and MCP clients, and schemathesis, against the blackboard binary."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pydantic
import pytest
from conftest import BINARY, LOGS, PROBLEM, SOLUTION, TOKEN
from mcp import Client, StdioServerParameters


def build_messages(text):
    return [{"role": "user", "content": text}]


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"{server}/v1", api_key=TOKEN)


def test_openai_api_exposes_team_as_model(client):
    assert [model.id for model in client.models.list()] == ["outage"]
    reply = client.chat.completions.create(model="outage", messages=build_messages(PROBLEM))
    text = reply.choices[0].message.content
    assert text.startswith(SOLUTION) and "deploy.log:3" in text and reply.usage.total_tokens > 0
    with client.chat.completions.stream(
        model="outage",
        messages=build_messages("Again: " + PROBLEM),
        stream_options={"include_usage": True},
    ) as stream:
        final_completion = stream.get_final_completion()
    assert (
        final_completion.choices[0].message.content == text
        and final_completion.usage.total_tokens > 0
    )
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_sdk_retries_after_timeout_share_one_run(client, model):
    model.block_call("control", 1)
    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(model="outage", messages=build_messages(PROBLEM), timeout=1)
    assert len(client.get("/runs", cast_to=object)) == 1


def test_openai_api_reports_unsolved_run_and_parses_typed_answer(client):
    class Cause(pydantic.BaseModel):
        setting: str

    reply = client.chat.completions.create(model="outage", messages=build_messages("Unsolvable?"))
    assert reply.choices[0].message.content.startswith("Unsolved after 8 rounds.")
    parsed_replies = [
        client.chat.completions.parse(
            model="outage", messages=build_messages(text), response_format=Cause
        )
        for text in (PROBLEM, "Unsolvable?")
    ]
    assert parsed_replies[0].choices[0].message.parsed == Cause(setting="pool_size")
    assert parsed_replies[1].choices[0].message.refusal.startswith("Unsolved")


def test_mcp_solves_with_progress_reads_runs_and_cancels(model, team_flags, env):
    async def run_session():
        server = StdioServerParameters(command=BINARY, args=["mcp", *team_flags], env=env)
        async with Client(server) as client:
            tool_names = [tool.name for tool in (await client.list_tools()).tools]
            assert tool_names[:4] == ["solve", "ask", "list_runs", "read_run"]
            messages = []

            async def record_progress(_done, _total, message):
                messages.append(message)

            result = await client.call_tool(
                "solve", {"problem": PROBLEM}, progress_callback=record_progress
            )
            assert result.structured_content["solution"] == SOLUTION
            assert "Round 2: calling db" in messages
            assert (
                "[^3]: `deploy.log:3`"
                in (await client.call_tool("read_run", {"run": "last"})).content[0].text
            )
            assert (await client.call_tool("solve", {"problem": "Why?", "rounds": 99})).is_error

            model.block_call("app", 1)
            messages.clear()
            call = client.call_tool("solve", {"problem": "Why?"}, progress_callback=record_progress)
            task = asyncio.create_task(call)
            while "Round 1: calling app" not in messages:
                await asyncio.sleep(0.01)
            task.cancel()
            stop_reason = None
            while stop_reason is None:
                stop_reason = (
                    await client.call_tool("read_run", {"run": "last"})
                ).structured_content["stop"]
            assert stop_reason == "cancelled"
            assert len((await client.call_tool("list_runs", {})).structured_content["runs"]) == 2

    asyncio.run(asyncio.wait_for(run_session(), 60))


def test_mcp_client_diagnoses_through_the_evidence_tools_without_a_model(env, tmp_path):
    served = shutil.copytree(LOGS, tmp_path / "served" / "logs").parent
    for path in [served / ".env", tmp_path / "outside.log"]:
        path.write_text("a line that is not served\n")
    (served / "link.log").symlink_to(tmp_path / "outside.log")

    async def run_session():
        arguments = ["mcp", "--source", str(served)]
        async with Client(StdioServerParameters(command=BINARY, args=arguments, env=env)) as client:

            async def call_tool(name, **arguments):
                result = await client.call_tool(name, {"paths": ["logs"], **arguments})
                assert not result.is_error, result.content
                return result.structured_content

            outcome = await call_tool("diagnose_sources")
            assert outcome["hypotheses"][0]["component"] == "checkout"
            assert outcome["usage"]["calls"] == 0
            assert "table metrics" in (await call_tool("get_overview"))["text"]
            assert "3: 2027-01-02" in (await call_tool("search_sources", pattern="pool"))["text"]
            query = "SELECT count(*) AS n FROM checkout WHERE severity = 'error'"
            assert (
                "n=0"
                in (await call_tool("query_sql", query=query, until="2027-01-02T01:59Z"))["text"]
            )
            quotes = [
                {"source": "deploy.log", "quote": text}
                for text in ["pool_size 50 -> 5", "no such text here"]
            ]
            report = await call_tool("verify_quotes", quotes=quotes, answer="50 became 5 on db-9.")
            assert (report["found"][0]["line"], len(report["errors"])) == (3, 1)
            assert report["unverified"] == ["db-9"]

            for path in ["../outside.log", str(tmp_path / "outside.log"), "link.log", ".env"]:
                result = await client.call_tool("search_sources", {"pattern": ".", "paths": [path]})
                assert result.is_error and "inside the served sources" in result.content[0].text

    asyncio.run(asyncio.wait_for(run_session(), 60))


def test_chat_completion_follows_up_on_an_earlier_one(client, model):
    first = client.chat.completions.create(model="outage", messages=build_messages(PROBLEM))
    assert first.blackboard["unverified"] == []
    second = client.chat.completions.create(
        model="outage",
        messages=build_messages("Unsolvable: who approved it?"),
        extra_body={"previous_completion_id": first.id},
    )
    assert second.blackboard["status"] == "unsolved"
    assert SOLUTION in model.prompts[-1]


# A schema cannot express which texts are times, and any value is the content of a file.
SCHEMATHESIS_CONFIG = """
[[operations]]
include-name = ["POST /v1/runs", "POST /v1/alerts"]
checks.positive_data_acceptance.expected-statuses = ["2xx", 400, 404, 409, 429, 503]
[[operations]]
include-name = "POST /v1/diagnoses"
checks.positive_data_acceptance.expected-statuses = ["2xx", 400, 404, 409, 429, 503]
checks.negative_data_rejection.expected-statuses = ["2xx", "4xx"]
"""


def test_schemathesis_reports_no_failures(server, client, tmp_path):
    client.chat.completions.create(model="outage", messages=build_messages(PROBLEM))
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG)
    command = [Path(sys.executable).with_name("st"), "run", f"{server}/openapi.json"]
    options = ["--checks", "all", "--seed", "1", "--max-examples", "20", "--request-timeout", "60"]
    auth_flags = ["--header", f"Authorization: Bearer {TOKEN}"]
    result = subprocess.run(
        [*command, *options, *auth_flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
