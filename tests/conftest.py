from pathlib import Path

import pytest
from hypothesis import settings
from project import Project
from standin import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def provider(project):
    """A stand-in that the project's OpenAI and Anthropic settings point at."""
    provider = Provider()
    project.env |= {
        "OPENAI_BASE_URL": provider.url,
        "OPENAI_API_KEY": "sk-openai-test-key",
        "ANTHROPIC_BASE_URL": provider.root,
        "ANTHROPIC_API_KEY": "sk-ant-test-key",
    }
    yield provider
    provider.close()


@pytest.fixture(scope="session")
def public_data():
    """Public data sets, which are kept beside the repository and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder
