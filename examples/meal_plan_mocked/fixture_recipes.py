"""A mock of the recipe store that answers from the suite's data."""

from meal_plan.stores import Recipe, Recipes


class FixtureRecipes(Recipes):
    def __init__(self, recipes: list[Recipe]):
        self.recipes = recipes

    def get(self, name: str) -> Recipe | None:
        return next((recipe for recipe in self.recipes if recipe["name"].lower() == name.lower()), None)

    def for_meal(self, meal: str) -> list[Recipe]:
        return [recipe for recipe in self.recipes if recipe["meal"] == meal]
