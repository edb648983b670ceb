"""Lays a variant's or a case's settings over the suite's."""

from collections.abc import Sequence
from typing import Any

from pytest_agenteval.suite.schema import CaseSpec, IntegrationSpec, Suite


def deep_merge(base: Any, over: Any) -> Any:
    """Mappings merge key by key, and anything else is replaced whole. The result shares parts with both."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: deep_merge(base.get(key), value) for key, value in over.items()}


def integrations_for(suite: Suite, case: CaseSpec) -> list[IntegrationSpec]:
    """The suite's mocks with this case's changes, and then those that the case adds."""
    merged = {spec.name: spec for spec in suite.spec.integrations}
    for own in case.integrations:
        if base := counterpart(own, suite.spec.integrations):
            merged[base.name] = _merged(base, own)
        else:
            merged[own.name] = own
    return list(merged.values())


def counterpart(own: IntegrationSpec, suite: Sequence[IntegrationSpec]) -> IntegrationSpec | None:
    """The suite's mock that a case's entry changes: by name, or else the only one of that class."""
    if named := [spec for spec in suite if spec.name == own.name]:
        return named[0]
    classes = {own.interface, own.class_} - {None}
    alike = [spec for spec in suite if classes & {spec.interface, spec.class_}]
    return alike[0] if len(alike) == 1 and own.name == own.class_name else None


def _merged(base: IntegrationSpec, own: IntegrationSpec) -> IntegrationSpec:
    data = deep_merge(base.config.data, own.config.data)
    config = base.config.model_copy(
        update={
            "data": data | {name: own.config.data[name] for name in own.config.files},  # a file is all of it
            "strict": (own if "strict" in own.config.model_fields_set else base).config.strict,
            "behaviour": base.config.behaviour | own.config.behaviour,
        }
    )
    changed = {key: value for key in ("interface", "class_", "patch") if (value := getattr(own, key))}
    return own.model_copy(update=dict(base) | changed | {"config": config})
