"""The keys of a model."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pytest_agenteval.suite.spec import Spec, shown


class Pricing(Spec):
    """What a model costs, where litellm's table is wrong or silent."""

    input_per_million: float = Field(ge=0, description="USD for a million input tokens.")
    output_per_million: float = Field(ge=0, description="USD for a million output tokens.")
    cached_input_per_million: float | None = Field(
        default=None, ge=0, description="USD for a million input tokens read from the cache."
    )


class Model(Spec):
    """A model. Also written `Provider:model` or `provider/model`."""

    provider: str = Field(min_length=1, description="Any provider that litellm knows, such as OpenAI.")
    model: str = Field(min_length=1, description="The model's name at that provider.")
    label: str = Field(default="", description="Its name in reports; the model's name by default.")
    params: dict[str, Any] = Field(default={}, description="Sent with each request, such as temperature.")
    api_base: str | None = Field(
        default=None, description="The endpoint's URL; ${VAR} reads the environment."
    )
    api_key_env: str | None = Field(default=None, description="The environment variable that holds the key.")
    max_concurrent: int | None = Field(default=None, ge=1, description="The most requests in flight at once.")
    timeout_s: float = Field(
        default=600, gt=0, description="Seconds for one request, which is then sent again."
    )
    pricing: Pricing | None = Field(default=None, description="Prices that override litellm's table.")

    def model_post_init(self, context: Any) -> None:
        if hasattr(self, "model"):
            self.provider = self.provider.lower()
            self.label = self.label or self.model

    def finish(self) -> Iterator[str]:
        if "api_key" in self.params:
            yield (
                f"{self.at('params', 'api_key')}: an api_key does not belong in a suite; put it in an "
                "environment variable, and name that with api_key_env"
            )
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            yield (
                f"{self.at('api_key_env')}: api_key_env is not a variable's name; write only the name, "
                "as in api_key_env: MY_API_KEY"
            )


def model_keys(value: Any) -> Any:
    """`Provider:model` as a mapping. The first `:` or `/` ends the provider, as the model may hold both."""
    if not isinstance(value, str):
        return value
    if not (parts := re.fullmatch(r"([^:/\s]+)\s*[:/]\s*(\S.*)", value.strip())):
        raise ValueError(f"the model {shown(value)} names no provider; write it as in OpenAI:gpt-4o-mini")
    return {"provider": parts[1], "model": parts[2]}


ModelOrText = Annotated[Model, BeforeValidator(model_keys, json_schema_input_type=Model | str)]
