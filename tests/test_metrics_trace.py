"""What is measured always, and checks of tools and mocks."""

import asyncio

import pytest
from metric_table import Row, check_rows
from standin import Reply, refusal

PRICED = {
    "provider": "OpenAI",
    "model": "priced",
    "pricing": {"input_per_million": 1000, "output_per_million": 2000},
}
TOOLS = [
    {"name": "search_recipes", "behaviour": {"returns": "soup"}},
    {"name": "get_profile", "behaviour": {"returns": "vegan"}},
    {"name": "order", "behaviour": {"raises": {"message": "closed"}}},
]
SOME = {"min": 1}


def test_checks_of_tools(project, provider):
    search = ("search_recipes", {"q": "soup", "max": "6", "filters": {"vegan": True, "hot": False}})
    turns = [[search, search], [("get_profile", {})], [("order", {})]]
    provider.answer = lambda r: Reply(calls=turns[r.step]) if "busy" in r.text and r.step < 3 else "Done"

    def busy(type, params, value, status, says="", threshold=None):
        return Row(type, params, {"ask": "busy"}, value, status, says, threshold=threshold)

    def count(args, value, says="", **more):
        params = {"name": "search_recipes", "args": args} | more
        return busy("tool_called", params, value, "passed" if value else "failed", says, SOME)

    def order(sequence, strict, value):
        return busy(
            "tool_order", {"sequence": sequence, "strict": strict}, value, "passed" if value else "failed"
        )

    rows = {
        "same_call_twice": count(None, 2),
        "some_args": count({"filters": {"vegan": True}}, 2),
        "true_for_1": count({"filters": {"vegan": 1}}, 0, "called only with"),
        "text_for_number": count({"max": 6}, 0),
        "coerced": count({"max": 6}, 2, coerce=True),
        "absent_for_null": count({"page": None}, 0),
        "too_many": busy("tool_called", {"name": "search_recipes"}, 2, "failed", threshold={"max": 1}),
        "forbidden": busy("tool_not_called", {"name": "order"}, False, "failed", "it called order"),
        "not_offered": busy("tool_not_called", {"name": "refund"}, True, "passed"),
        "misspelt": Row(
            "tool_not_called", {"name": "search_recipe"}, {"ask": "idle"}, None, "failed", "did you mean"
        ),
        "seen_idle": Row("tool_not_called", {"name": "order"}, {"ask": "idle"}, True, "passed"),
        "in_order": order(["search_recipes", "order"], False, True),
        "with_a_gap": order(["search_recipes", "order"], True, False),
        "adjacent": order(["search_recipes", "get_profile"], True, True),
        "backwards": order(["order", "get_profile"], False, False),
        "one_call_for_two": order(["order", "order"], False, False),
        "tool_error": busy("trace_event", {"event": "tool_error"}, True, "passed", "closed"),
        "no_retry": busy("trace_event", {"event": "retry"}, False, "passed", threshold={"equals": False}),
    }
    runs = check_rows(project, rows, {"prompt": "{ask}", "tools": TOOLS}, models=[PRICED])
    values = {name: each["value"] for name, each in runs["in_order"]["metrics"].items()}
    wanted = {"llm_calls": 4, "tool_calls": 4, "input_tokens": 40, "output_tokens": 20, "cost_usd": 0.08}
    assert values.items() >= (wanted | {"attempts": 1, "failure_code": "none", "judge_cost_usd": 0}).items()


def test_retries_are_attempts_and_events(project, provider):
    project.write(
        "evals/demo/rules.py",
        """
        from pytest_agenteval import Rejected

        def safe(output):
            if "nut" in output:
                raise Rejected("No nuts", code="allergen")
        """,
    )
    provider.answer = lambda request: "rice" if request.step else "nuts"
    ask = {"ask": "food"}
    rows = {
        "retry": Row("trace_event", {"event": "retry"}, ask, True, "passed"),
        "any_code": Row("trace_event", {"event": "validator_failed"}, ask, True, "passed"),
        "its_code": Row("trace_event", {"event": "validator_failed:allergen"}, ask, True, "passed"),
        "other_code": Row("trace_event", {"event": "validator_failed:allerg"}, ask, False, "failed"),
        "tries": Row("attempts", {}, ask, 2, "failed", threshold={"max": 1}),
        "first": Row("first_attempt_success", {}, ask, False, "failed"),
    }
    check_rows(project, rows, {"prompt": "{ask}", "validators": ["rules:safe"]}, models=[PRICED])


def test_an_agent_whose_calls_were_not_seen_has_no_figures_and_passes_no_check_of_them(project):
    def blind(type, params, threshold=None):
        return Row(type, params, {"say": "hi"}, None, "failed", "seen", threshold=threshold)

    counted = ("cost_usd", "input_tokens", "output_tokens", "llm_calls", "tool_calls")
    rows = {f"most_{name}": blind(name, {}, {"max": 5}) for name in counted}
    rows |= {
        "never": blind("tool_not_called", {"name": "refund"}),
        "few": blind("tool_called", {"name": "refund"}, {"max": 0}),
        "no_error": blind("trace_event", {"event": "tool_error"}, {"equals": False}),
    }
    runs = check_rows(project, rows)
    assert [runs["never"]["metrics"][name]["value"] for name in counted] == [None] * 5


def test_one_call_of_unknown_cost_makes_the_total_unknown_and_a_refused_one_does_not(project, provider):
    async def answer(request):
        if not request.step:
            return Reply(calls=[("get_profile", {})])
        if "stall" in request.text:
            await asyncio.sleep(60)
        return (
            refusal(400)
            if "refuse" in request.text
            else Reply("ok", tokens=None if "mute" in request.text else (10, 5))
        )

    provider.answer = answer
    project.suite(
        agent={"prompt": "{ask}", "tools": TOOLS},
        models=[PRICED, "OpenAI:unpriced"],
        timeout_s=2,
        cases=[{"id": id, "input": {"ask": id}} for id in ("whole", "mute", "refuse", "stall")],
    )
    project.pytest("evals")
    names = ("cost_usd", "input_tokens", "llm_calls", "execution_succeeded")
    got = {
        (run["case_id"], run["candidate"]): [run["metrics"][n]["value"] for n in names]
        for run in project.runs()
    }
    assert got["whole", "priced/default"] == [pytest.approx(0.04), 20, 2, True]
    assert got["whole", "unpriced/default"] == [None, 20, 2, True]
    assert got["mute", "priced/default"] == [None, None, 2, True]
    assert got["refuse", "priced/default"] == [pytest.approx(0.02), 10, 1, None]
    assert got["stall", "priced/default"] == [None, None, 2, None]


SHOP = """
class Shop:
    def __init__(self, orders):
        self.orders = orders

    def create_order(self, items, express=False):
        if not items:
            raise ValueError("nothing to order")
        self.orders.append({"items": items, "status": "Open"})

    def cancel(self, number): ...

async def agent(orders, shop: Shop):
    for order in orders:
        try:
            shop.create_order(**order)
        except ValueError:
            pass
"""
SHOP_MOCK = [{"class": "shop:Shop", "config": {"data": {"orders": []}}}]


def test_checks_of_mocks(project):
    project.write("evals/demo/shop.py", SHOP)
    mug, cup = {"sku": "MUG", "n": 2}, {"sku": "CUP", "n": 1}
    made = {"orders": [{"items": [mug, cup], "express": True}, {"items": []}, {"items": [mug]}]}

    def called(params, value):
        return Row("mock_called", params, made, value, "passed")

    def calls(params, expected, value):
        wanted = {"mock_calls": {"create_order": expected}}
        return Row("mock_calls", {"method": "create_order"} | params, made, value, "passed", "", wanted)

    def state(params, expected, value):
        return Row("final_state", params, made, value, "passed", "", {"state": {"orders": expected}})

    whole = [{"items": [mug]}, {"items": [mug, cup], "express": True}]
    rows = {
        "every_call": called({"method": "create_order"}, 3),
        "qualified": called({"method": "Shop.create_order", "args": {"express": False}}, 2),
        "never": called({"method": "cancel"}, 0),
        "with_a_failed_call": calls({}, whole, 0.8),
        "without_it": calls({"skip_failed": True}, whole, 1),
        "fullest_first": calls({}, [{"express": False}, {"express": False, "items": []}], 0.8),
        "one_argument": calls({"arg": "items", "key": "sku", "fields": "n"}, [mug, cup], 0.8),
        "written_as_calls": calls({"arg": "items"}, whole, 1),
        "keys_alone": calls({"arg": "items", "key": "sku"}, ["MUG", "MUG", "CUP"], 1),
        "none_expected": calls({}, [], 0),
        "half": state({}, [{"status": "Open"}, {"status": "open"}], 0.5),
        "modes": state({"modes": {"orders.*.status": "ci"}}, [{"status": "OPEN"}], 1),
        "untouched": state({}, [], 0),
    }
    check_rows(project, rows, {"python": "shop:agent"}, integrations=SHOP_MOCK)


def test_a_misspelt_method_or_argument_is_invalid(project):
    project.write("evals/demo/shop.py", SHOP)
    project.suite(
        agent={"python": "shop:agent"},
        integrations=SHOP_MOCK,
        cases=[{"id": "a", "input": {"orders": []}}],
        metrics=[
            {"name": "a", "type": "mock_called", "params": {"method": "cancle"}},
            {"name": "b", "type": "mock_called", "params": {"method": "cancel", "args": {"numbr": 1}}},
            {"name": "c", "type": "mock_calls", "params": {"method": "create_order", "arg": "item"}},
            {"name": "d", "type": "final_state", "pass_threshold": SOME},
        ],
    )
    outcome = project.pytest("evals")
    assert outcome.code == 2
    for hint in ('mean "cancel"', 'mean "number"', 'mean "items"', "needs `expected.state`"):
        assert hint in outcome.out
