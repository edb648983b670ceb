"""A real model that needs no API key: SmolLM2-360M under llama.cpp, fetched on first use."""

from local_model.server import MODEL, serve

__all__ = ["MODEL", "serve"]
