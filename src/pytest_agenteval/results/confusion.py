"""Crosses expected labels with actual ones."""

from collections import Counter

from pytest_agenteval.results.figures import OTHER, Confusion, LabelScores, Mixup

MOST_LABELS = 500  # a matrix grows with the square of this
MOST_MIXUPS = 20

Answers = Counter[tuple[str, str | None]]  # of (expected, actual); None is no answer


def cross(answers: Answers, labels: list[str]) -> Confusion:
    """`labels` holds every expected label."""
    place: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    columns = labels if all(actual in place for _, actual in answers) else [*labels, OTHER]
    matrix = [[0] * len(columns) for _ in labels]
    for (expected, actual), n in answers.items():
        matrix[place[expected]][place.get(actual, -1)] += n

    given = [sum(column) for column in zip(*matrix, strict=True)]
    scores = {label: _scores(matrix[i][i], sum(matrix[i]), given[i]) for i, label in enumerate(labels)}
    f1s = [each.f1 for each in scores.values() if each.f1 is not None]
    runs = answers.total()
    right = sum(matrix[i][i] for i in range(len(labels)))
    chance = sum(scores[label].support * given[i] for i, label in enumerate(labels))
    mixups = [
        Mixup(labels[i], columns[j], n)
        for i, row in enumerate(matrix)
        for j, n in enumerate(row)
        if n and i != j
    ]
    return Confusion(
        labels=labels,
        matrix=matrix,
        accuracy=right / runs,
        macro_f1=sum(f1s) / len(f1s),
        kappa=_share(right * runs - chance, runs * runs - chance),
        columns=columns,
        runs=runs,
        by_label=scores,
        most_confused=sorted(mixups, key=lambda mixup: -mixup.count)[:MOST_MIXUPS],
    )


def _scores(right: int, expected: int, given: int) -> LabelScores:
    return LabelScores(
        _share(right, given), _share(right, expected), _share(2 * right, expected + given), expected
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
