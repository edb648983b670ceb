"""The shape of a plan, and the validators that a plan must pass before a user gets it."""

from pydantic import BaseModel

from meal_plan.stores import Profile, Profiles, Recipe, Recipes
from pytest_agenteval import Rejected

TOLERANCE_KCAL = 150


class MealPlan(BaseModel):
    breakfast: str
    lunch: str
    dinner: str


def safe_to_eat(plan: MealPlan, user_id: int, profiles: Profiles, recipes: Recipes) -> None:
    profile = _profile(user_id, profiles)
    for recipe in _recipes(plan, recipes):
        if allergens := sorted(set(recipe["allergens"]) & set(profile["allergies"])):
            raise Rejected(f"{recipe['name']} contains {' and '.join(allergens)}.", code="allergen")
        if profile["vegan"] and not recipe["vegan"]:
            raise Rejected(f"{recipe['name']} is not vegan.", code="diet")


def on_target(plan: MealPlan, user_id: int, profiles: Profiles, recipes: Recipes) -> None:
    target = _profile(user_id, profiles)["calories"]
    calories = sum(recipe["calories"] for recipe in _recipes(plan, recipes))
    if abs(calories - target) > TOLERANCE_KCAL:
        raise Rejected(f"The plan has {calories} kcal, and the target is {target}.", code="calorie_target")


def _profile(user_id: int, profiles: Profiles) -> Profile:
    profile = profiles.get(user_id)
    if profile is None:
        raise Rejected(f"There is no user {user_id}.", code="unknown_user", retry=False)
    return profile


def _recipes(plan: MealPlan, recipes: Recipes) -> list[Recipe]:
    found = []
    for name in plan.model_dump().values():
        recipe = recipes.get(name)
        if recipe is None:
            raise Rejected(f"We have no recipe named {name!r}. Call search_recipes.", code="unknown_recipe")
        found.append(recipe)
    return found
