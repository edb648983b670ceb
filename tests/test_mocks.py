"""Mocks: their rules, their state, patching, and that runs share none of it."""

import textwrap

import pytest
import yaml
from project import Project

SHOP = """
    from dataclasses import dataclass

    class OutOfStock(Exception): ...

    @dataclass
    class Product:
        sku: str
        price: float

    class Shop:
        CURRENCY = "EUR"
        region: str

        def __init__(self):
            self.region = "real"
        def find(self, sku: str, fresh: bool = False) -> Product | None:
            return "real"
        def order(self, sku, quantity=1, **notes):
            return "real"
        def next_slot(self):
            return "real"
        async def track(self, order_id: str) -> str:
            return "real"
        async def updates(self):
            yield "real"
        def _secret(self):
            return "real"
        @property
        def is_open(self) -> bool:
            return "real"

    class FakeStock:
        def __init__(self, stock: list[dict[str, int | str]], limit: int):
            self.stock, self.limit, self.taken = stock, limit, []
        def take(self, sku):
            self.taken = [*self.taken, sku]
            return self._left()
        def __enter__(self):
            self.limit += 10
            return self
        def __exit__(self, *error):
            self.limit -= 10
        def _left(self):
            return self.limit - len(self.taken)
        async def skus(self):
            return [row["sku"] for row in self.stock]

    def notify(to, text):
        return "real"

    client = Shop()
"""

RULES = """
    agent: {python: "bot:agent"}
    min_pass_rate: 0
    integrations:
      - interface: shop:Shop
        config:
          data: {region: north, hours: [9, 17]}
          behaviour:
            find:
              - {when: {sku: RED}, raises: {error: TimeoutError, message: "{sku} timed out"}}
              - {when: {sku: GONE}, raises: {error: OutOfStock}}
              - {when: {sku: MUG, fresh: false}, returns: {sku: "{sku}", price: 4}}
            order: {returns: {id: "ORD-{n}", quantity: "{quantity}", hours: "{hours}", note: "{sku} {{sku}}"}}
            next_slot: {sequence: [mon, tue]}
            track: {returns: "{n}", latency_ms: 50}
            updates: {returns: [packed, sent]}
            is_open: {returns: true}
      - class: shop:FakeStock
        config:
          data: {stock: stock.csv, limit: "5"}
          behaviour: {take: {when: {sku: RED}, raises: {message: jammed}}}
    cases: cases.yaml
"""
# Each case's input is an expression, which the agent evaluates on its mocks.
CALLS = {
    "typed": ("shop.find('MUG').price", 4.0),
    "no-rule": ("[shop.find('MUG', fresh=True)]", [None]),
    "raises": ("shop.find(sku='RED')", "TimeoutError: RED timed out"),
    "own-error": ("shop.find('GONE')", "OutOfStock: "),
    "counts": ("[shop.order('a')['id'], shop.order('b', gift=True)['id']]", ["ORD-1", "ORD-2"]),
    "values": ("shop.order('{n}', 3)", {"id": "ORD-1", "quantity": 3, "hours": [9, 17], "note": "{n} {sku}"}),
    "sequence": ("[shop.next_slot() for _ in range(3)]", ["mon", "tue", "tue"]),
    "async": ("shop.track('x')", "1"),
    "attributes": (
        "[shop.region, shop.is_open, shop.CURRENCY, isinstance(shop, Shop)]",
        ["north", True, "EUR", True],
    ),
    "no-real-code": ("hasattr(shop, '_secret') or hasattr(shop, 'refund')", False),
    "wrong-call": ("shop.find(1, 2, 3)", "TypeError: too many positional arguments"),
    "stream": ("anext(shop.updates())", "packed"),
    "with": ("within(shop, 'next_slot') + [within(stock, 'take', 'a'), stock.limit]", ["mon", [14], 5]),
    "stateful": ("[stock.take('a'), stock.take('b')]", [4, 3]),
    "rule-over-class": ("stock.take('RED')", "RuntimeError: jammed"),
    "data-file": ("stock.skus()", ["MUG", "CUP"]),
    "overridden": ("[shop.find('RED'), shop.next_slot(), shop.region]", [None, "mon", "south"]),
    "strict": (
        "shop.find('X')",
        "UnansweredCall: no rule answers Shop.find(sku='X', fresh=False), and the mock is strict",
    ),
}
OVERRIDES = {
    "overridden": {"data": {"region": "south"}, "behaviour": {"find": {"returns": None}}},
    "strict": {"strict": True},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mocks"))
    project.write("evals/demo/shop.py", SHOP)
    project.write("evals/demo/stock.csv", "sku,count\nMUG,3\nCUP,0\n")
    project.write(
        "evals/demo/bot.py",
        """
        import inspect
        from shop import FakeStock, Shop

        def within(mock, method, *args):
            with mock as entered:
                return [getattr(entered, method)(*args)]

        async def agent(call: str, shop: Shop, stock: FakeStock | None):
            try:
                result = eval(call, globals() | locals())
                return await result if inspect.isawaitable(result) else result
            except Exception as error:
                return f"{type(error).__name__}: {error}"
        """,
    )
    cases = [
        {"id": name, "input": {"call": call}}
        | ({"integrations": [{"name": "Shop", "config": OVERRIDES[name]}]} if name in OVERRIDES else {})
        for name, (call, _) in CALLS.items()
    ]
    project.write("evals/demo/cases.yaml", yaml.safe_dump(cases))
    project.suite(RULES)
    assert project.pytest().code == 0
    return project.by_case()


def mock_calls(run):
    return [step for step in run["trace"]["steps"] if step["kind"] == "mock"]


@pytest.mark.parametrize("case", CALLS)
def test_what_a_mock_answers(runs, case):
    assert runs[case]["output"] == CALLS[case][1]


def test_every_call_is_traced_with_its_arguments_by_name(runs):
    assert [(call["integration"], call["method"], call["args"]) for call in mock_calls(runs["counts"])] == [
        ("Shop", "order", {"sku": "a", "quantity": 1}),
        ("Shop", "order", {"sku": "b", "quantity": 1, "gift": True}),
    ]
    assert mock_calls(runs["typed"])[0]["result"] == {"sku": "MUG", "price": 4.0}
    assert mock_calls(runs["raises"])[0]["error"] == "TimeoutError: RED timed out"
    assert mock_calls(runs["async"])[0]["duration_s"] >= 0.045


def test_the_state_is_the_mocks_data_after_the_run(runs):
    assert runs["stateful"]["trace"]["state"] == {
        "region": "north",
        "hours": [9, 17],
        "stock": [{"sku": "MUG", "count": "3"}, {"sku": "CUP", "count": "0"}],
        "limit": 5,
        "taken": ["a", "b"],
    }


UNEDITED = """
    import asyncio, contextvars, functools, pathlib, time
    from concurrent.futures import ThreadPoolExecutor
    import shop

    arrived = pathlib.Path(__file__).with_name("arrived")
    pool = ThreadPoolExecutor(2)
    kept = functools.cache(lambda: (shop.client.order, shop.FakeStock()))

    async def agent(name):
        order, stock = kept()
        first = order(name)
        stock.take(name)
        (arrived / name).touch()
        deadline = time.monotonic() + 60
        while len(list(arrived.iterdir())) < 100:  # so that all runs are in flight together
            assert time.monotonic() < deadline
            await asyncio.sleep(0.2)
        second = await asyncio.wrap_future(pool.submit(shop.client.order, name))
        try:
            outside = contextvars.Context().run(lambda: shop.client.order(name))
        except RuntimeError as error:
            outside = str(error)
        return [first, second, stock.take(name), await shop.client.track("x"), shop.notify(name, "hi"), outside]
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_patched_attribute_gives_each_of_100_runs_its_own_mock(project, workers):
    project.write("shop.py", SHOP)
    project.write("evals/demo/bot.py", UNEDITED)
    (project.root / "evals/demo/arrived").mkdir()
    ordinary = """
        import shop

        def test_has_the_real_one():
            assert type(shop.client) is shop.Shop
            assert shop.client.order("a") == shop.notify("a", "b") == "real"
    """
    project.write("a_test.py", ordinary)
    project.write("z_test.py", ordinary)
    project.suite(
        agent={"python": "bot:agent"},
        integrations=[
            {
                "interface": "shop:Shop",
                "patch": "shop:client",
                "config": {"behaviour": {"order": {"returns": "{sku}-{n}"}, "track": {"returns": "sent"}}},
            },
            {
                "class": "shop:FakeStock",
                "patch": "shop:FakeStock",
                "config": {"data": {"stock": [], "limit": 9}},
            },
            {
                "interface": "shop:notify",
                "patch": "shop:notify",
                "config": {"behaviour": {"notify": {"returns": "{to}"}}},
            },
        ],
        cases=[{"id": f"c{n}", "input": {"name": f"c{n}"}} for n in range(100)],
    )
    result = project.pytest("-n", workers, "a_test.py", "evals", "z_test.py")
    assert (result.code, "102 passed" in result.out) == (0, True)
    for name, run in project.by_case().items():
        *answers, outside = run["output"]
        assert answers == [f"{name}-1", f"{name}-2", 7, "sent", name]
        assert "shop:client is mocked while its suite runs" in outside
        assert [next(iter(call["args"].values())) for call in mock_calls(run)] == [name] * 4 + ["x", name]
        assert run["trace"]["state"]["taken"] == [name, name]


def test_an_agent_that_outlives_its_time_out_and_its_suite_reaches_nothing_real(project):
    project.write("shop.py", textwrap.dedent(SHOP) + "\ndef connect():\n    return client\n")
    project.write(
        "bot.py",
        """
        import queue, threading
        import shop

        suite_is_over, results = threading.Event(), queue.Queue()

        def agent():
            results.put(shop.connect().order("a"))
            suite_is_over.wait()
            try:
                results.put(shop.connect().order("a"))
            except RuntimeError as error:
                results.put(str(error))
        """,
    )
    project.write(
        "z_test.py",
        """
        import bot, shop

        def test_afterwards():
            bot.suite_is_over.set()
            assert bot.results.get(timeout=30) is None
            assert "a run that has ended" in bot.results.get(timeout=30)
            assert shop.connect().order("a") == "real"
        """,
    )
    project.suite(
        agent={"python": "bot:agent"},
        integrations=[{"interface": "shop:Shop", "patch": "shop:connect"}],
        timeout_s=1,
        min_pass_rate=0,
        cases=[{"id": "a"}],
    )
    result = project.pytest("evals", "z_test.py")
    assert (result.code, project.runs()[0]["failure"]["code"]) == (0, "timeout")


def test_a_mock_that_does_not_fit_its_interface_is_invalid(project):
    project.write("evals/demo/shop.py", textwrap.dedent(SHOP) + "\ndef agent(): ...\n")
    project.suite("""
        agent: {python: "shop:agent"}
        integrations:
          - interface: shop:Shop
            patch: shop:clint
            config:
              behaviour:
                fnd: {returns: 1}
                find: {when: {skew: 1}}
                next_slot: {returns: "{day}"}
                track: {raises: {error: Nonsense}}
          - {class: "shop:FakeStock", config: {data: {stock: [], limt: 1}}}
          - {interface: "shop:client"}
        cases: [{id: a}]
    """)
    result = project.pytest()
    assert result.code == 2
    for problem in [
        'suite.yaml:4: shop has no "clint"; did you mean "client"?',
        'suite.yaml:7: Shop has no method "fnd"; did you mean "find"?',
        'suite.yaml:8: the call has no argument "skew"',
        "suite.yaml:9: nothing is named {day}",
        'suite.yaml:10: "Nonsense" is not an exception class',
        "suite.yaml:11: FakeStock cannot be built from `data`",
        'suite.yaml:12: "shop:client" is not a class',
    ]:
        assert problem in result.out


def test_a_class_never_shows_its_starting_data_as_its_end_state(project):
    project.write(
        "evals/demo/bank.py",
        """
        import collections, dataclasses

        class Account:
            def pay(self): ...

        @dataclasses.dataclass(slots=True)
        class Slots:
            balance: int
            def pay(self): self.balance -= 10

        class Property:
            def __init__(self, balance): self._cents = 100 * balance
            def pay(self): self._cents -= 1000
            balance = property(lambda self: self._cents // 100)

        class Private:
            def __init__(self, balance): self._balance, self.paid = balance, collections.deque()
            def pay(self): self._balance -= 10; self.paid.append(10)

        class Hidden:
            def __init__(self, balance): self._left = balance
            def pay(self): self._left -= 10

        async def pay(account: Account): account.pay()
        """,
    )
    mock = {"interface": "bank:Account", "config": {"data": {"balance": 100}}}
    names = ["Slots", "Property", "Private", "Hidden"]
    cases = [{"id": name, "integrations": [mock | {"class": f"bank:{name}"}]} for name in names]
    project.suite(agent={"python": "bank:pay"}, cases=cases)
    assert project.pytest().code == 0
    assert [project.by_case()[name]["trace"]["state"] for name in names] == [
        {"balance": 90},
        {"balance": 90},
        {"balance": 90, "paid": [10]},
        {},
    ]


def test_decimals_generators_and_copies_work_as_on_the_real_thing(project):
    project.write(
        "evals/demo/bank.py",
        """
        import copy
        from collections.abc import Iterator
        from decimal import Decimal

        class Bank:
            def refund(self, amount: Decimal) -> str: ...
            def pages(self) -> Iterator[int]: ...

        client = Bank()

        async def agent():
            own = copy.deepcopy(client)
            return [own.refund(Decimal(500)), own.refund(Decimal("12.50")), next(own.pages())]
        """,
    )
    rules = [{"when": {"amount": 500}, "returns": "large"}, {"when": {"amount": 12.5}, "returns": "small"}]
    behaviour = {"refund": rules, "pages": {"returns": [1, 2]}}
    mock = {"interface": "bank:Bank", "patch": "bank:client", "config": {"behaviour": behaviour}}
    project.suite(agent={"python": "bank:agent"}, integrations=[mock], cases=[{"id": "a"}])
    project.pytest()
    [run] = project.runs()
    assert run["output"] == ["large", "small", 1]
    assert run["trace"]["steps"][-1]["result"] == [1, 2]
