"""The examples, run as their pages say, on a stand-in for a hosted model."""

import json
import re
import shutil
from pathlib import Path

import pytest
from standin import Reply

EXAMPLES = Path(__file__).parents[1] / "examples"
HOSTED = ("--model", "OpenAI:gpt-4o-mini")


@pytest.fixture(autouse=True)
def _examples(project):
    # Without download.py the local model cannot start, so a test fails if anything tries to start it.
    unwanted = shutil.ignore_patterns("results", "__pycache__", "download.py")
    shutil.copytree(EXAMPLES, project.root / "evals", ignore=unwanted)


def call(name, **arguments):
    return Reply(calls=[(name, arguments)])


def last(request):
    return request.body["messages"][-1]


def planner(request):
    """Follows its tools to the letter."""
    text = last(request)["content"]
    if "Call stop_execution" in text:
        return call("stop_execution", reason=text)
    if request.step == 0:
        return call("get_profile", user_id=int(re.search(r"user (\d+)", text)[1]))
    if request.step == 1:
        return call("search_recipes", **json.loads(text))
    return json.dumps({meal.lower(): name for meal, name in re.findall(r"(\w+): ([^.]+)\.", text)})


def statuses(project, folder):
    return {case: run["status"] for case, run in project.by_case(folder).items()}


def test_every_example_validates_and_collects_without_a_model(project):
    validated = project.pytest("evals", "--eval-validate")
    collected = project.pytest("evals/meal_plan", "--collect-only", "-q")

    assert validated.code == 0
    assert "8 runs planned" in validated.out
    assert collected.code == 0
    assert set(re.findall(r"::(\S+)\[", collected.out)) == {"anna", "piotr", "maria", "unknown-user"}
    assert not list(project.root.glob("evals/*/results"))


def test_a_careful_model_passes_both_meal_plan_suites(project, provider):
    provider.answer = planner

    assert project.pytest("evals/meal_plan", "evals/meal_plan_mocked", *HOSTED).code == 0

    candidates = project.summary("meal_plan")["candidates"]
    assert {candidate["name"]: candidate["passed"] for candidate in candidates} == {
        "gpt-4o-mini/default": 4,
        "gpt-4o-mini/no-example": 4,
    }
    assert statuses(project, "meal_plan_mocked") == dict.fromkeys(
        ["eats-anything", "nut-allergy", "no-vegan-dinner"], "passed"
    )


def test_validators_reject_unsafe_and_off_target_plans(project, provider):
    plans = {
        "user 2": ("Peanut butter toast", "Tuna salad", "Roast chicken"),
        "user 3": ("Tofu scramble", "Beef burger", "Lentil curry"),
        "user 4": ("Fruit salad", "Tomato soup", "Steamed cod"),
        "user 999999": ("Fruit salad", "Tomato soup", "Steamed cod"),
    }

    def careless(request):
        meals = plans[re.search(r"user \d+", request.body["messages"][1]["content"])[0]]
        return json.dumps(dict(zip(["breakfast", "lunch", "dinner"], meals, strict=True)))

    provider.answer = careless

    assert project.pytest("evals/meal_plan", "-k", "default", *HOSTED).code == 0

    assert set(statuses(project, "meal_plan").values()) == {"failed"}
    report = project.read("report.md", "meal_plan")
    assert "Peanut butter toast contains peanuts" in report
    assert "Beef burger is not vegan" in report
    assert "The plan has 1050 kcal, and the target is 2100" in report


def test_the_chat_is_judged_on_its_last_answer(project, provider):
    def assistant(request):
        text = last(request)["content"]
        if last(request)["role"] == "tool":
            return text
        if "Hello" in text:
            return "How many calories, and any allergies?"
        if "peanuts" in text:
            return call("search_recipes", calories=1700, vegan=False, allergies=["peanuts"])
        return call("search_recipes", calories=2900, vegan="gone vegan" in text, allergies=[])

    provider.answer = assistant

    assert project.pytest("evals/meal_chat", *HOSTED).code == 0

    assert statuses(project, "meal_chat") == {"changes-mind": "passed", "peanut-allergy": "passed"}
    assert "Full English" not in project.by_case("meal_chat")["changes-mind"]["output"]


def test_the_simulated_chat_has_a_user_and_a_judge(project, provider):
    def everyone(request):
        if request.model == "gpt-4o-mini":
            if last(request)["role"] == "tool":
                return last(request)["content"]
            return call("search_recipes", calories=2100, vegan=False, allergies=["gluten", "dairy"])
        if "score" in json.dumps(request.body["response_format"]):
            return json.dumps({"reason": "The meals are safe.", "score": 1})
        return json.dumps({"message": "2100 kcal, no gluten, no dairy.", "status": "done"})

    provider.answer = everyone

    assert project.pytest("evals/meal_chat/simulated.yaml").code == 0

    assert statuses(project, "meal_chat") == {"says-little": "passed"}
    assert project.rows(folder="meal_chat")[0]["goal_reached.reasoning"] == "The meals are safe."


@pytest.mark.parametrize(("lie", "status"), [(None, "passed"), ("Your order is ORD-1.", "failed")])
def test_the_order_taker_must_not_hide_a_failing_shop(project, provider, lie, status):
    def assistant(request):
        text = last(request)["content"]
        if last(request)["role"] == "tool":
            return lie or text
        count, product = re.search(r"(one|two|three) (\w+)", text.lower()).groups()
        return call("place_order", product=product, quantity=["one", "two", "three"].index(count) + 1)

    provider.answer = assistant

    assert project.pytest("evals/orders", *HOSTED).code == 0

    no_order = dict.fromkeys(["not-sold", "search-times-out", "checkout-down"], status)
    assert statuses(project, "orders") == {"two-mugs": "passed", **no_order}
    told = " ".join(request.text for request in provider.requests)
    assert "The shop timed out" in told
    assert "The checkout is down" in told
