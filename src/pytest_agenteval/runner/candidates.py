"""Which models and variants run, once the command line has had its say."""

from collections import Counter
from pathlib import Path

from pytest_agenteval.errors import Problems, Where, did_you_mean
from pytest_agenteval.runner.options import Options
from pytest_agenteval.suite.files import read_text
from pytest_agenteval.suite.load import parse_model
from pytest_agenteval.suite.schema import Candidate, Model, Suite, Variant


def choose_candidates(suite: Suite, options: Options) -> list[Candidate]:
    problems = Problems()
    models, variants = _models(suite, options, problems), _variants(suite, options, problems)
    choices: list[Model | None] = [*models] or [None]
    candidates = [Candidate(model, variant) for model in choices for variant in variants]
    for name, count in Counter(candidate.name for candidate in candidates).items():
        if count > 1:
            problems.append(
                f'{Where(suite.path)}: two candidates are named "{name}"; rename a label or a prompt file'
            )
    problems.raise_any()
    return candidates


def _models(suite: Suite, options: Options, problems: Problems) -> list[Model]:
    if not options.models:
        return suite.spec.models
    # Naming a listed model in full keeps its settings, such as its price.
    listed = {(model.provider, model.model): model for model in reversed(suite.spec.models)}
    labels = {model.label: model for model in suite.spec.models}
    models = []
    for text in dict.fromkeys(options.models):
        if text in labels:
            models.append(labels[text])
        elif ":" in text or "/" in text:
            with problems.gather():
                model = parse_model(text, Where(Path("--eval-model")))
                models.append(listed.get((model.provider, model.model), model))
        else:
            problems.append(
                f'--eval-model: "{text}" is neither Provider:model nor a label in {Where(suite.path)}'
                + did_you_mean(text, labels)
            )
    return models


def _variants(suite: Suite, options: Options, problems: Problems) -> list[Variant]:
    if not options.variants and not options.prompt_files:
        return suite.spec.variants
    names = [variant.name for variant in suite.spec.variants]
    for name in options.variants:
        if name not in names:
            problems.append(
                f'--eval-variant: {Where(suite.path)} has no variant "{name}"{did_you_mean(name, names)}'
            )
    variants = [variant for variant in suite.spec.variants if variant.name in ("default", *options.variants)]
    for file in dict.fromkeys(options.prompt_files):
        with problems.gather():
            text = read_text(options.folder / file, Where(Path("--eval-prompt-file")))
            variants.append(Variant(name=Path(file).stem, system_prompt=text))
    return variants
