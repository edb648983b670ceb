"""The nutrition assistant in its two forms: a planner with a typed answer, and a chat."""

from pathlib import Path

from pydantic import BaseModel

from meal_plan.checks import MealPlan, on_target, safe_to_eat
from meal_plan.stores import Profiles, Recipes
from meal_plan.tools import get_profile, search_recipes
from pytest_agenteval import Agent

PROMPTS = Path(__file__).with_name("prompts")


class PlanRequest(BaseModel):
    user_id: int


planner = Agent(
    system_prompt=(PROMPTS / "worked-example.txt").read_text(encoding="utf-8"),
    prompt="Plan a day of meals for user {user_id}.",
    input=PlanRequest,
    output=MealPlan,
    tools=[get_profile, search_recipes],
    validators=[safe_to_eat, on_target],
    max_retries=1,
    max_steps=6,
    stop_execution=True,
    integrations=[Profiles(), Recipes()],
)

chat = Agent(
    system_prompt=(PROMPTS / "chat.txt").read_text(encoding="utf-8"),
    tools=[search_recipes],
    max_steps=4,
    integrations=[Recipes()],
)
