"""What the example suites share: the agents that they name, and the local model."""

import pytest
from local_model import MODEL, serve
from meal_plan.assistant import chat, planner


def pytest_agenteval_agents():
    return {7: planner, "nutrition-assistant": planner, "nutrition-chat": chat}


@pytest.fixture(scope="session")
def local_model(request):
    """Serve the local model at $LOCAL_MODEL_URL, unless no run is going to call it."""
    option = request.config.getoption
    if MODEL not in (option("eval_model") or [MODEL]) or option("eval_rescore") or option("eval_replay"):
        yield
        return
    with serve() as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCAL_MODEL_URL", url)
        yield
