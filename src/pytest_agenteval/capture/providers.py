"""The environment variables from which providers' SDKs read their address and key."""

import os
from typing import NamedTuple


class Provider(NamedTuple):
    key_variable: str
    address_variables: tuple[str, ...]
    usual_address: str | None = None

    def address(self) -> str | None:
        """Where its SDK sends calls in this environment."""
        return next(filter(None, map(os.environ.get, self.address_variables)), self.usual_address)


PROVIDERS = {
    "openai": Provider("OPENAI_API_KEY", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "azure": Provider("AZURE_OPENAI_API_KEY", ("AZURE_OPENAI_ENDPOINT",)),
    "anthropic": Provider(
        "ANTHROPIC_API_KEY", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), "https://api.anthropic.com"
    ),
    "gemini": Provider(
        "GEMINI_API_KEY", ("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"
    ),
}
