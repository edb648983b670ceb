"""The job's agents in pytest-agenteval."""

import shop

from pytest_agenteval import Agent


class Catalogue:
    async def find(self, sku: str, field: str) -> str:
        raise ConnectionError("The suite must mock the catalogue.")


async def look_up(sku: str, field: str, catalogue: Catalogue) -> str:
    """Look up one fact about a product."""
    return await catalogue.find(sku, field)


assistant = Agent(system_prompt=shop.SYSTEM_PROMPT, prompt="{question}", tools=[shop.look_up])
chat_assistant = Agent(system_prompt=shop.SYSTEM_PROMPT, tools=[look_up])
