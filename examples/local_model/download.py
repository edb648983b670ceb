"""Fetches llama.cpp and the model's weights, once, into the user's cache folder."""

import asyncio
import os
import shutil
from pathlib import Path

from filelock import FileLock
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path
from rattler import VirtualPackage, install, solve

from local_model.convert import write_gguf

LLAMA_CPP = "llama.cpp >=9222 cpu*"
REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def llama_server() -> Path:
    """The llama-server program, from conda-forge."""
    prefix = _cache() / "llama.cpp"
    # A conda prefix cannot be renamed into place, so a marker says that it is complete.
    complete = prefix / ".complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            asyncio.run(_install(prefix))
            complete.touch()
    folders = os.pathsep.join(map(str, [prefix / "bin", prefix / "Library" / "bin"]))
    program = shutil.which("llama-server", path=folders)
    if program is None:
        raise FileNotFoundError(f"{prefix} holds no llama-server; delete that folder to fetch it again")
    return Path(program)


def weights() -> Path:
    """The model, in the format that llama.cpp reads."""
    path = _cache() / "SmolLM2-360M-Instruct-Q8_0.gguf"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            partial = path.with_suffix(".partial")
            write_gguf(Path(snapshot_download(REPOSITORY, allow_patterns=FILES)), partial)
            partial.replace(path)
    return path


def _cache() -> Path:
    return user_cache_path("pytest-agenteval", ensure_exists=True)


async def _install(prefix: Path) -> None:
    packages = await solve(["conda-forge"], [LLAMA_CPP], virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)
