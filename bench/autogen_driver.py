"""The standard job as an AutoGen selector group chat: autogen_driver.py URL RUNS AT_ONCE"""

import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from job import CRITIC, PROMPTS, TEAM, run_benchmark

client = OpenAIChatCompletionClient(model="gpt-4o", base_url=sys.argv[1], api_key="none")


def build_agent(name: str, capability: str) -> AssistantAgent:
    # The chat history replaces the board.
    prompt = PROMPTS["critic" if name == "critic" else "specialist"]
    prompt = prompt.replace("<blackboard>\n{{board}}\n</blackboard>\n\n", "")
    prompt = prompt.replace("{{name}}", name).replace("{{capability}}", capability)
    return AssistantAgent(name, client, description=capability, system_message=prompt)


async def solve_problem(problem: str) -> bool:
    agents = [build_agent(*member) for member in {**TEAM, "critic": CRITIC}.items()]
    termination = TextMentionTermination('"solved":true')
    team = SelectorGroupChat([*agents], client, termination_condition=termination, max_turns=8)
    return len((await team.run(task=problem)).messages) == 5


run_benchmark(solve_problem)
