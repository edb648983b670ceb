"""What the model can call. The stores are handed in by their type; the model chooses the rest."""

from meal_plan.stores import Profile, Profiles, Recipes

MEALS = ("breakfast", "lunch", "dinner")


def get_profile(user_id: int, profiles: Profiles) -> Profile:
    """Get a user's daily calories, diet and allergies."""
    profile = profiles.get(user_id)
    if profile is None:
        raise LookupError(f"There is no user {user_id}. Call stop_execution.")
    return profile


def search_recipes(calories: int, vegan: bool, allergies: list[str], recipes: Recipes) -> str:
    """Find a breakfast, a lunch and a dinner for a day's calories."""
    found = []
    for meal in MEALS:
        suitable = [
            recipe
            for recipe in recipes.for_meal(meal)
            if (recipe["vegan"] or not vegan) and set(recipe["allergens"]).isdisjoint(allergies)
        ]
        if not suitable:
            raise LookupError(f"No {meal} suits this diet. Call stop_execution.")
        nearest = min(suitable, key=lambda recipe: abs(recipe["calories"] - calories / len(MEALS)))
        found.append(f"{meal.title()}: {nearest['name']}.")
    # Without the last sentence, a small model searches again and again.
    return " ".join([*found, "Now answer with the plan."])
