"""Checks one entry of `integrations` against the class that it stands in for."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pydantic

from pytest_agenteval.errors import Invalid, Problems, did_you_mean
from pytest_agenteval.mocks.annotations import adapter_for, convert, mismatches, signature_of
from pytest_agenteval.mocks.behaviour import CheckedRule, check_rules
from pytest_agenteval.mocks.patching import SPECIAL_METHODS, Target, find_target
from pytest_agenteval.suite.imports import resolve
from pytest_agenteval.suite.schema import IntegrationSpec

_ANY_CALL = inspect.signature(lambda *args, **kwargs: None)


@dataclass(frozen=True)
class Method:
    """A method, or an attribute that is read rather than called."""

    name: str
    signature: inspect.Signature  # without `self`
    is_async: bool = False
    is_stream: bool = False  # an async generator
    is_iterator: bool = False  # a generator, or the like
    is_attribute: bool = False

    @functools.cached_property
    def returns(self) -> pydantic.TypeAdapter[Any] | None:
        return adapter_for(self.signature.return_annotation)

    @property
    def arguments(self) -> list[str] | None:
        """None where it takes any."""
        parameters = self.signature.parameters
        return (
            None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else list(parameters)
        )


@dataclass(frozen=True, kw_only=True)
class Design:
    """All that it takes to make one integration's mock for a run."""

    name: str
    interface: Any  # a class, or a function
    own_class: type | None
    kinds: tuple[type, ...]  # the classes that the mock passes for
    methods: dict[str, Method]
    rules: dict[str, list[CheckedRule]]
    data: dict[str, Any]
    strict: bool
    target: Target | None


def design_mock(spec: IntegrationSpec) -> Design:
    own_class = resolve(spec.class_, spec.at("class")) if spec.class_ else None
    interface = resolve(spec.interface, spec.at("interface")) if spec.interface else own_class
    if not inspect.isclass(own_class or interface) and (own_class or not inspect.isroutine(interface)):
        raise Invalid(
            f'{spec.at()}: "{spec.class_ or spec.interface}" is not a class; name the class, not an object'
        )
    methods = methods_of(interface) | (methods_of(own_class) if own_class else {})
    home = sys.modules.get(interface.__module__)
    problems = Problems()
    rules, target = {}, None
    for name, listed in spec.config.behaviour.items():
        if name not in methods:
            where = listed[0].at() if listed else spec.at()
            problems.append(f'{where}: {spec.name} has no method "{name}"{did_you_mean(name, methods)}')
            continue
        with problems.gather():
            rules[name] = check_rules(listed, methods[name].arguments, spec.config.data, home)
    with problems.gather():
        target = find_target(spec.patch, spec.at("patch"), interface) if spec.patch else None
    if own_class:
        try:
            constructor_arguments(own_class, spec.config.data)
        except pydantic.ValidationError as error:
            problems.append(
                f"{spec.at('config', 'data')}: {spec.name} cannot take this data: {mismatches(error)}"
            )
        except TypeError as error:
            problems.append(
                f"{spec.at('config', 'data')}: {spec.name} cannot be built from `data`: {error}; "
                "give its constructor a parameter for each key, or one named `data` for them all"
            )
    problems.raise_any()
    real = target and (target.real if inspect.isclass(target.real) else type(target.real))
    return Design(
        name=spec.name,
        interface=interface,
        own_class=own_class,
        kinds=tuple(kind for kind in (interface, own_class, real) if inspect.isclass(kind)),
        methods=methods,
        rules=rules,
        data=spec.config.data,
        strict=spec.config.strict,
        target=target,
    )


@functools.cache
def methods_of(interface: Any) -> dict[str, Method]:
    if not inspect.isclass(interface):
        return {interface.__name__: _method(interface.__name__, interface, bound=True)}
    methods = {
        name: Method(name, inspect.Signature(return_annotation=annotation), is_attribute=True)
        for parent in reversed(interface.__mro__)
        for name, annotation in inspect.get_annotations(parent).items()
        if name[0] != "_"
    }
    for name in dir(interface):
        member = inspect.getattr_static(interface, name, None)
        if name[0] == "_" and name not in SPECIAL_METHODS:
            continue
        if isinstance(member, property | functools.cached_property):
            getter: Any = member.fget if isinstance(member, property) else member.func
            signature = inspect.Signature(return_annotation=signature_of(getter).return_annotation)
            methods[name] = Method(name, signature, is_attribute=True)
        elif inspect.isroutine(member) and not inspect.isdatadescriptor(member):
            methods[name] = _method(
                name, getattr(interface, name), isinstance(member, staticmethod | classmethod)
            )
    return methods


def _method(name: str, function: Callable[..., Any], bound: bool) -> Method:
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):  # written in C
        return Method(name, _ANY_CALL)
    parameters = list(signature.parameters.values())
    if not bound and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        signature = signature.replace(parameters=parameters[1:])
    inner = inspect.unwrap(function)
    returns = typing.get_origin(signature.return_annotation) or signature.return_annotation
    return Method(
        name,
        signature,
        is_async=inspect.iscoroutinefunction(inner),
        is_stream=inspect.isasyncgenfunction(inner),
        is_iterator=inspect.isgeneratorfunction(inner) or returns in (Iterator, Generator),
    )


def constructor_arguments(own_class: type, data: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords to build the class with, and the copy of the data that they hold."""
    signature, adapters = _constructor(own_class)
    required = [
        name for name, each in signature.parameters.items() if each.default is each.empty and name in adapters
    ]
    whole = "data" if "data" in adapters else required[0] if len(required) == 1 else None
    if whole and not adapters.keys() & data.keys():
        copy = convert(adapters[whole], data)
        keywords, copy = {whole: copy}, copy if isinstance(copy, dict) else {}
    else:
        keywords = copy = {name: convert(adapters.get(name), value) for name, value in data.items()}
    signature.bind(**keywords)
    return keywords, copy


@functools.cache
def _constructor(own_class: type) -> tuple[inspect.Signature, dict[str, pydantic.TypeAdapter[Any] | None]]:
    signature = signature_of(own_class)
    named = [
        each
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    return signature, {each.name: adapter_for(each.annotation) for each in named}
