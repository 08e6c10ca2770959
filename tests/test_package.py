"""Tests of the installed Python package."""

import asyncio
import contextvars
import functools
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import blackboard
import pydantic
import pytest
from blackboard import Evidence, Expert, Script, Specialist, Store, Team, Tool
from conftest import LOGS, PROBLEM, ROOT, SOLUTION, TEAM

DB_SPECIALIST = {"db": "knows pools"}


def generate_reply(prompt):
    return {
        "control": '{"activate": ["db", "critic"]}',
        "db": '{"add": "<b>Full</b>."}',
        "critic": '{"solved": true, "solution": "The pool (entry 2)."}',
    }[prompt.actor]


async def generate_reply_async(prompt):
    return generate_reply(prompt)


def test_team_file_solves_over_http_with_typed_results(model, tmp_path):
    (tmp_path / "team.toml").write_text(TEAM)
    options = {"model": "compatible/scripted", "base_url": model.url, "sources": LOGS}
    outcome = Team.from_file(tmp_path / "team.toml", **options).solve(PROBLEM)
    assert (str(outcome), outcome.grounded, outcome.score.links[0].scope) == (SOLUTION, True, "db")
    assert outcome.cited[-1].cites[0].line == 3 and outcome.usage.cost_usd > 0
    assert "Solved in 3 rounds" in repr(outcome) and outcome.to_dict()["stop"] == "critic"
    assert pickle.loads(pickle.dumps(outcome)) == outcome


@pytest.mark.parametrize(
    "function", [generate_reply, generate_reply_async, lambda prompt: generate_reply_async(prompt)]
)
def test_callable_is_accepted_as_model_and_solve_works_in_running_loop(function):
    team = Team(function, DB_SPECIALIST)

    async def run_notebook_cell():
        events = [record.event async for record in team.start("Why?")]
        assert events == [record.event for record in team.start("Why?")] and "added" in events
        return team.solve("Why?"), await team.solve_async("Why?")

    for outcome in asyncio.run(run_notebook_cell()):
        assert outcome.solved and "&lt;b&gt;Full" in outcome._repr_html_()


def test_async_functions_use_caller_event_loop_and_context():
    variable, observed_contexts = contextvars.ContextVar("variable"), set()

    async def record_context(prompt):
        observed_contexts.add((asyncio.get_running_loop(), variable.get()))
        return generate_reply(prompt)

    async def main():
        variable.set(7)
        await Team(record_context, DB_SPECIALIST).solve_async("Why?")
        assert observed_contexts == {(asyncio.get_running_loop(), 7)}

    asyncio.run(main())


def test_sync_functions_in_same_round_run_concurrently():
    barrier = threading.Barrier(2, timeout=30)
    experts = [
        Expert(lambda _: f"{barrier.wait()}", name=name, capability="waits") for name in "ab"
    ]
    outcome = Team(Script().selects("a", "b", "critic").solves("So."), experts).solve("Why?")
    assert not outcome.failed_turns and len(outcome.board) == 3


def test_expert_exception_fails_turn_and_records_traceback(tmp_path):
    def broken(board):
        """Breaks."""
        raise KeyError("password=hunter2hunter2")

    store = Store(tmp_path / "runs.db")
    script = Script().selects("broken", "critic").solves("So.")
    assert not Team(script, [broken], store=store, rounds=1).solve("Why?").solved
    [reason] = [record["reason"] for record in store.records("last") if record.event == "failed"]
    assert "Traceback" in reason and "in broken" in reason and "hunter2" not in reason


def test_tool_schema_derives_from_type_hints_and_validates_arguments():
    async def pods(zone: Literal["a", "b"], json: int = 3) -> dict[str, int]:
        """Counts pods.

        :param zone: Where to look.
        """
        return {zone: json}

    script = Script().selects("db").calls("db", "pods", {"zone": "c"})
    script.calls("db", "pods", {"zone": "a", "json": "4"}).adds("db", "So.").objects("No.", "None.")
    Team(script, [Specialist("db", "knows", tools=[Tool(pods)])], rounds=1).solve("Why?")
    prompt = script.prompts[-2]
    for expected_text in [
        "pods: Counts pods.",
        '"Where to look."',
        "should be 'a' or 'b'",
        '{"a":4}',
    ]:
        assert expected_text in prompt


def test_answer_type_accepts_pydantic_model():
    class Part(pydantic.BaseModel):
        size: int

    class Cause(pydantic.BaseModel):
        parts: list[Part]

    script = Script().selects("critic").solves('{"parts": 1}').solves('{"parts": [{"size": 5}]}')
    assert Team(script, DB_SPECIALIST, answer_type=Cause).solve("Why?").answer.parts == [
        Part(size=5)
    ]


def test_errors_have_specific_types_and_interrupted_run_resumes(tmp_path):
    def fail_on_critic(prompt):
        return generate_reply(prompt) if prompt.actor != "critic" else 1 / 0

    with pytest.raises(blackboard.Interrupted) as exc_info:
        Team(fail_on_critic, DB_SPECIALIST, store=tmp_path / "runs.db").solve("Why?")
    assert isinstance(exc_info.value.__cause__, ZeroDivisionError)
    called_actors = []
    team = Team(
        lambda prompt: called_actors.append(prompt.actor) or generate_reply(prompt),
        DB_SPECIALIST,
        store=tmp_path / "runs.db",
    )
    assert team.resume(exc_info.value.outcome.run).outcome().solved and called_actors == ["critic"]
    assert team.fork("last", hints=["Look."]).outcome().board[2].content == "Look."
    for invalid_call in [
        lambda: team.solve(" "),
        lambda: Team(generate_reply, DB_SPECIALIST, rounds=0),
        lambda: Team(generate_reply, DB_SPECIALIST, sources=tmp_path / "gone"),
        lambda: Team("nowhere/m", DB_SPECIALIST),
        lambda: Evidence(1, 1.5),
        lambda: Evidence(float("nan"), 1),
    ]:
        with pytest.raises(blackboard.BadInput):
            invalid_call()
    with pytest.raises(blackboard.BadInput, match="help: raise `max_tokens`"):
        Team(generate_reply, DB_SPECIALIST, max_tokens=1).solve("Why?")
    with pytest.raises(TypeError, match="round"):
        Team(generate_reply, DB_SPECIALIST, round=1)


def test_batch_preserves_order_reports_invalid_problems_and_reads_lazily():
    results = list(Team(generate_reply, DB_SPECIALIST).batch(["Why?", " ", ("c", "How?")]))
    assert [(result.id, bool(result.outcome), bool(result.error)) for result in results] == [
        (0, True, False),
        (1, False, True),
        ("c", True, False),
    ]
    infinite_problems = iter(lambda: "Why?", None)
    assert next(
        Team(generate_reply, DB_SPECIALIST).batch(infinite_problems, concurrency=2)
    ).outcome.solved

    async def main():
        return [
            result.id
            async for result in Team(generate_reply_async, DB_SPECIALIST).batch_async(
                {"a": "Why?", "b": "How?"}
            )
        ]

    assert asyncio.run(main()) == ["a", "b"]


def test_task_cancellation_stops_run_and_model_call(tmp_path):
    async def main():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def block_forever(_):
            started.set()
            try:
                await asyncio.Future()
            finally:
                stopped.set()

        task = asyncio.create_task(
            Team(block_forever, DB_SPECIALIST, store=tmp_path / "runs.db").solve_async("Why?")
        )
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(stopped.wait(), 30)

    asyncio.run(main())
    assert Store(tmp_path / "runs.db").outcome("last").stop == "cancelled"


def test_sigint_cancels_run_with_blocked_function(tmp_path):
    code = """if True:
        import blackboard, signal, time
        # A shell starts its background jobs with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = lambda _: print("asked", flush=True) or time.sleep(600)
        blackboard.Team(model, {"db": "knows"}, store="runs.db").solve("Why?")"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
    assert Store(tmp_path / "runs.db").outcome("last").stop == "cancelled"


def test_new_process_exports_all_public_names():
    code = """if True:
        import blackboard
        assert set(blackboard.__all__) <= set(dir(blackboard)) and not hasattr(blackboard, "build")
        assert blackboard.Team(None, ["math"], mode="witness").solve("6 * 7").solution == "42"
        from blackboard import *"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_evidence_api_and_builtin_experts_require_no_model():
    board = blackboard.Blackboard("What is 15 times 23?")
    answer = board.write_evidence("math", Evidence(345, 1.0))
    board.write_evidence("logic", Evidence("sound", 0.95, check=blackboard.Check(True, [answer])))
    board.lock()
    assert blackboard.Arbitrator(board).aggregate_confidence() == 0.975
    assert board.read_evidence(scope="logic")[0].timestamp.year >= 2025
    with pytest.raises(blackboard.BadInput, match="locked"):
        board.write_evidence("math", Evidence(1, 1))
    outcome = Team(None, ["math", "logic"], mode="witness").solve("What is 15 times 23?")
    assert (outcome.solution, outcome.confidence) == ("345", 0.975)


def test_wheel_installs_cli():
    command = [Path(sys.executable).with_name("blackboard"), "solve", "--no-store", "15 times 23"]
    assert "345" in subprocess.check_output(command, text=True)


DOCS_TEXT = "".join(
    page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
)


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", DOCS_TEXT, re.DOTALL))
def test_docs_examples_run_with_mock_model(code, model):
    code = code.replace('"anthropic/NAME",', '"compatible/scripted",')
    code = code.replace("    sources=", f"    base_url={model.url!r},\n    sources=")
    env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=env, check=True)


def test_tool_hides_bound_arguments_and_enforces_field_constraints():
    def query(table: str, /, rows: int = pydantic.Field(5, ge=1), *, key: object) -> "Gone":  # noqa: F821
        """Counts rows.

        Args:
            table: Which one,
                by its name.
        """
        return f"{table} {rows} {key == 'hunter2'}"

    script = Script().selects("db")
    for extra_arguments in ({"key": "other"}, {"rows": 0}, {}):
        script.calls("db", "query", {"table": "t", **extra_arguments})
    script.adds("db", "So.").objects("No.", "None.")
    tool = functools.partial(query, key="hunter2")
    Team(script, [Specialist("db", "knows", tools=[tool])], rounds=1).solve("Why?")
    prompt = script.prompts[-2]
    assert prompt.count("The tool failed") == 2 and "t 5 True" in prompt
    assert "Which one, by its name." in prompt and "hunter2" not in prompt


def test_concurrent_waiters_and_nested_solve_do_not_deadlock():
    async def await_outcome_twice():
        run = Team(generate_reply_async, DB_SPECIALIST).start("Why?")
        return await asyncio.gather(run.outcome_async(), run.outcome_async())

    async def nested(_):
        """Blocks."""
        return Team(generate_reply_async, DB_SPECIALIST).solve("How?").solution

    assert [outcome.solved for outcome in asyncio.run(await_outcome_twice())] == [True, True]
    script = Script().selects("nested", "critic").solves("So.")
    outcome = Team(script, [nested], rounds=1).solve("Why?")
    assert "solve_async" in outcome.failed_turns[0].reason


def test_only_named_batch_reuses_stored_runs(tmp_path):
    team = Team(
        lambda prompt: 1 / 0 if "Bad" in prompt else generate_reply(prompt),
        DB_SPECIALIST,
        store=tmp_path / "runs.db",
    )
    for options, expected_reused in [
        ({}, False),
        ({}, False),
        ({"name": "a"}, False),
        ({"name": "a"}, True),
    ]:
        assert list(team.batch(["Why?", "Bad?"], **options))[0].outcome.reused == expected_reused


def test_large_integers_preserve_precision():
    board = blackboard.Blackboard()
    for number in (1, 2):
        board.write_evidence(f"expert{number}", Evidence(2**70 + number, 1.0))
    assert len(blackboard.Arbitrator(board).synthesize_answer().answers) == 2


def test_diagnose_sources_requires_no_model():
    outcome = blackboard.diagnose_sources(LOGS, onset="2027-01-02T02:00Z", exclude="*.csv")
    assert (outcome.status, outcome.usage.calls) == ("solved", 0)
    assert outcome.hypotheses[0].component == "checkout"
    assert "pool_size 50 -> 5" in outcome.hypotheses[0].cause
    assert outcome.timeline[0].time == "2027-01-02T01:41:02Z"
    assert not any(cite.source == "metrics.csv" for entry in outcome.board for cite in entry.cites)
    with pytest.raises(blackboard.BadInput, match="missing.log"):
        blackboard.diagnose_sources("missing.log")
