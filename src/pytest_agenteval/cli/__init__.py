"""The `agenteval` command: all that is not a test run."""

import json
from importlib.resources import files
from pathlib import Path

import click

from pytest_agenteval.cli.results import calibrate, diff, history, view

STARTER = ("suite.yaml", "cases.csv", "agent.py")


@click.group(commands=[history, diff, view, calibrate])
@click.version_option(package_name="pytest-agenteval")
def main() -> None:
    """Set up, check and inspect evaluations. To run one, use pytest."""


@main.command()
@click.argument("folder", default="evals/starter", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a starter suite into FOLDER (evals/starter by default). It passes with no API key."""
    if taken := [str(folder / name) for name in STARTER if (folder / name).exists()]:
        raise click.UsageError(f"{', '.join(taken)} would be overwritten; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in STARTER:
            (folder / name).write_bytes(files(__name__).joinpath("starter", name).read_bytes())
            click.echo(f"Wrote {folder / name}")
    except OSError as error:
        raise click.ClickException(f"{folder}: {error.strerror}") from None
    click.echo(
        f"\nRun it:  pytest {folder}\nThen see {folder / STARTER[0]} for how to put a model in its place."
    )


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("suite", type=click.Path(exists=True))
@click.argument("pytest_options", nargs=-1, type=click.UNPROCESSED)
def validate(suite: str, pytest_options: tuple[str, ...]) -> None:
    """Check SUITE, a file or a folder, without calling a model or writing anything."""
    import pytest  # the conftests' agents, metrics and fixtures are part of what is checked

    raise SystemExit(pytest.main([suite, "--eval-validate", "-qq", *pytest_options]))


@main.command()
def metrics() -> None:
    """List every built-in metric with its params."""
    from pytest_agenteval.metrics.registry import describe_metrics

    click.echo(describe_metrics())


@main.command()
def schema() -> None:
    """Print the JSON Schema of suite.yaml, for editors."""
    from pytest_agenteval.suite.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
