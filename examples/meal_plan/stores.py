"""The assistant's integrations: profiles and recipes in SQLite."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

DATA = Path(__file__).with_name("diet.sql").read_text(encoding="utf-8")


class Profile(TypedDict):
    calories: int  # the target for a day
    vegan: bool
    allergies: list[str]


class Recipe(TypedDict):
    name: str
    meal: str
    calories: int
    vegan: bool
    allergens: list[str]


class Profiles:
    def get(self, user_id: int) -> Profile | None:
        for calories, vegan, allergies in _query(
            "SELECT calories, vegan, allergies FROM users WHERE id = ?", user_id
        ):
            return Profile(calories=calories, vegan=bool(vegan), allergies=json.loads(allergies))
        return None


class Recipes:
    def get(self, name: str) -> Recipe | None:
        return next((_recipe(*row) for row in _query("SELECT * FROM recipes WHERE name = ?", name)), None)

    def for_meal(self, meal: str) -> list[Recipe]:
        return [_recipe(*row) for row in _query("SELECT * FROM recipes WHERE meal = ?", meal)]


def _recipe(name: str, meal: str, calories: int, vegan: int, allergens: str) -> Recipe:
    return Recipe(name=name, meal=meal, calories=calories, vegan=bool(vegan), allergens=json.loads(allergens))


def _query(sql: str, *values: object) -> list[tuple]:
    # A database this small is quick to build, and then runs on different threads share no connection.
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(DATA)
        return database.execute(sql, values).fetchall()
