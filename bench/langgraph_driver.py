"""The standard job as a LangGraph graph: langgraph_driver.py URL RUNS AT_ONCE [board-first]"""

import json
import operator
import sys
from typing import Annotated, Any, TypedDict

from job import CRITIC, PROMPTS, TEAM, run_benchmark
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from pydantic import SecretStr

BOARD_TEMPLATE = "<blackboard>\n{{board}}\n</blackboard>\n\n"
ROSTER = "\n".join(f"- {name}: {text}" for name, text in {**TEAM, "critic": CRITIC}.items())
model = ChatOpenAI(model="gpt-4o", base_url=sys.argv[1], api_key=SecretStr("none"))


class State(TypedDict):
    board: Annotated[list[tuple[str, int, str]], operator.add]
    round: int
    selected: list[str]
    solved: bool


async def call_model(role: str, state: State, name: str = "") -> Any:
    prompt = PROMPTS[role]
    if "board-first" in sys.argv:
        prompt = BOARD_TEMPLATE + prompt.replace(BOARD_TEMPLATE, "")
    board = "\n".join(
        f'<entry id="{entry_id}" author="{author}" round="{round_number}">\n{text}\n</entry>'
        for entry_id, (author, round_number, text) in enumerate(state["board"], 1)
    )
    fields = {"name": name, "capability": TEAM.get(name, ""), "specialists": ROSTER, "board": board}
    for field, text in fields.items():
        prompt = prompt.replace("{{" + field + "}}", text)
    return json.loads((await model.ainvoke(prompt)).text)


async def run_control_unit(state: State) -> dict[str, Any]:
    return {
        "selected": (await call_model("control", state))["activate"],
        "round": state["round"] + 1,
    }


async def run_critic(state: State) -> dict[str, Any]:
    return {"solved": (await call_model("critic", state))["solved"]}


def build_specialist_node(name: str) -> Any:
    async def run_specialist(state: State) -> dict[str, Any]:
        return {
            "board": [(name, state["round"], (await call_model("specialist", state, name))["add"])]
        }

    return run_specialist


builder = StateGraph(State).add_node("control", run_control_unit).add_node("critic", run_critic)
builder.add_edge(START, "control")
for member in TEAM:
    builder.add_node(member, build_specialist_node(member)).add_edge(member, "control")
builder.add_conditional_edges("control", lambda state: state["selected"])
builder.add_conditional_edges("critic", lambda state: END if state["solved"] else "control")
graph = builder.compile()


async def solve_problem(problem: str) -> bool:
    initial_state = State(board=[("user", 0, problem)], round=0, selected=[], solved=False)
    final_state = await graph.ainvoke(initial_state)
    return bool(final_state["solved"]) and len(final_state["board"]) == 4


run_benchmark(solve_problem)
