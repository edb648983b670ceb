"""Runs an Agent: the model and its tools in turn, until there is an answer that the validators accept."""

import asyncio
import functools
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.agents.attachments import with_files
from pytest_agenteval.agents.blueprint import Blueprint, Settings, prompt_values
from pytest_agenteval.agents.calls import call_agent
from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.mcp_tools import Servers
from pytest_agenteval.agents.output import INVALID_OUTPUT, takes_schema_beside_tools
from pytest_agenteval.agents.subject import Turn
from pytest_agenteval.agents.tools import STOP, STOP_TOOL, Tool, ToolError
from pytest_agenteval.errors import AgentFailure, Refused, Rejected, RunError, did_you_mean
from pytest_agenteval.llm.client import chat
from pytest_agenteval.llm.messages import arguments_of, text_of, without_attachments
from pytest_agenteval.mocks.behaviour import error_text
from pytest_agenteval.records import Event, Message, ToolCall, plain
from pytest_agenteval.suite.schema import CaseSpec, Model
from pytest_agenteval.templates import as_text, fill
from pytest_agenteval.threads import call_user


@asynccontextmanager
async def start_loop(
    blueprint: Blueprint, settings: Settings, servers: Servers, run: RunContext, case: CaseSpec
) -> AsyncIterator[Turn]:
    live = run._live
    live.applied |= {"model", "system_prompt"}
    typed = (
        await call_user(blueprint.typed_input, case.input)
        if blueprint.input
        else blueprint.typed_input(case.input)
    )
    run.input = typed
    values = {name: plain(value) for name, value in prompt_values(settings, typed, run.config).items()}
    tools = blueprint.tools | ({STOP: STOP_TOOL} if settings.stop_execution else {})
    async with AsyncExitStack() as stack:
        for server in blueprint.servers:
            for tool in await stack.enter_async_context(servers.tools(server, live)):
                if tools.setdefault(tool.name, tool) is not tool:
                    raise RunError("MCP server", f'it has a tool named "{tool.name}", and so has the agent')
        dialogue = Dialogue(
            blueprint, settings, live.candidate.model or settings.model, tools, values, run, case
        )
        try:
            yield dialogue.turn
        finally:
            if live.trace.conversation is None:
                live.trace.messages = (
                    without_attachments(dialogue.messages) if run.files else dialogue.messages
                )


def _heed(returned: Any, validator: str, output: Any) -> None:
    """A returned text or count may mean either "fine" or "wrong", so it is taken for neither."""
    if isinstance(returned, Rejected):
        raise returned
    if returned is None or returned is output or plain(returned) is True:
        return
    if plain(returned) is False:
        raise Rejected(f"It fails the check {validator}.", validator)
    raise RunError("validator", f"{validator} returned {returned!r:.80}; return a boolean, or raise Rejected")


@dataclass
class Dialogue:
    """One run's exchange with the model."""

    blueprint: Blueprint
    settings: Settings
    model: Model
    tools: dict[str, Tool]
    values: dict[str, Any]  # for the prompts
    run: RunContext
    case: CaseSpec
    messages: list[Message] = field(default_factory=list)

    async def turn(self) -> Any:
        if self.messages:
            self.messages.append(self.run.messages[-1])
        else:
            await self._begin()
        retries, misshapen = 0, False
        for steps_left in reversed(range(self.settings.max_steps)):
            reply = (await chat(self.model, self._request(misshapen))).reply or {}
            misshapen = False
            if reply.get("tool_calls"):
                await self._use_tools(reply)
                continue
            self.messages.append(reply)
            try:
                return await self._accept(text_of(reply) or reply.get("refusal") or "")
            except Rejected as rejection:
                self._note("validator_failed", rejection.code, rejection.feedback)
                if not rejection.retry:
                    raise AgentFailure("validation_failed", rejection.feedback) from None
                if retries == self.settings.max_retries:
                    message = f"answer {retries + 1} was rejected too: {rejection.feedback}"
                    raise AgentFailure(
                        "max_retries_exceeded", message if retries else rejection.feedback
                    ) from None
                if steps_left:
                    retries, misshapen = retries + 1, rejection.code == INVALID_OUTPUT
                    self._note("retry", rejection.code, rejection.feedback)
                    feedback = f"Your answer was rejected: {rejection.feedback}\nCorrect it and answer again."
                    self.messages.append({"role": "user", "content": feedback})
        raise AgentFailure(
            "max_steps_exceeded", f"no accepted answer in {self.settings.max_steps} model calls"
        )

    async def _begin(self) -> None:
        settings, output, run = self.settings, self.blueprint.output, self.run
        system = [fill(settings.system_prompt or "", self.values)]
        first: Any = None if settings.prompt is None else fill(settings.prompt, self.values)
        if run.messages:  # in a conversation the user speaks first, and the prompt is background
            system.append(first)
            first = run.messages[-1]["content"]
        elif first is None:
            given = plain(run.input)
            lone = next(iter(given.values())) if isinstance(given, dict) and len(given) == 1 else None
            first = lone if isinstance(lone, str) else "" if run.files and given == {} else as_text(given)
        if text := "\n\n".join(filter(None, [*system, output.instruction if output else None])):
            self.messages.append({"role": "system", "content": text})
        content = await call_user(with_files, first, run.files) if run.files else first
        self.messages.append({"role": "user", "content": content})

    def _request(self, misshapen: bool) -> dict[str, Any]:
        request: dict[str, Any] = {"messages": self.messages}
        shape = self.blueprint.output.response_format(self.model) if self.blueprint.output else None
        # Most servers can call no tool while they hold the model to a schema. There the schema is
        # enforced only on a model that has finished with its tools, and then got the answer's form wrong.
        both = shape and takes_schema_beside_tools(self.model)
        if shape and (both or misshapen or not self.tools):
            request["response_format"] = shape
        if self.tools and (both or "response_format" not in request):
            request["tools"] = [tool.offer for tool in self.tools.values()]
        return request

    async def _use_tools(self, reply: Message) -> None:
        live = self.run._live
        steps: list[ToolCall] = []
        echoed = []
        for call in reply["tool_calls"]:
            call_id = call.get("id") or f"call_{len(self.messages)}_{len(steps)}"
            name, args = call["function"].get("name") or "", arguments_of(call)
            steps.append(ToolCall(name=name, args=args, call_id=call_id, at=live.clock.wall()))
            # Providers refuse a history that holds arguments other than the text of a JSON object.
            written = call["function"].get("arguments")
            if not (written and isinstance(written, str) and isinstance(args, dict)):
                written = json.dumps(args if isinstance(args, dict) else {})
            echoed.append(call | {"id": call_id, "function": {"name": name, "arguments": written}})
        self.messages.append(reply | {"tool_calls": echoed})
        live.trace.steps += steps
        await self._call_all(steps)
        for step in steps:
            content = as_text(step.result) if step.error is None else f"Error: {step.error}"
            self.messages.append({"role": "tool", "tool_call_id": step.call_id, "content": content})
        for step in steps:
            if self.tools.get(step.name) is STOP_TOOL and step.error is None:
                reason = as_text(step.args.get("reason", ""))
                self._note(STOP, None, reason)
                raise AgentFailure("validation_failed", f"the model gave up: {reason}")

    async def _call_all(self, steps: list[ToolCall]) -> None:
        """Async tools overlap. Plain ones keep the model's order: threads would race on the run's mocks."""
        in_order = [step for step in steps if step.name not in self.tools or self.tools[step.name].blocks]

        async def one_by_one(steps: list[ToolCall]) -> None:
            for step in steps:
                await self._use_tool(step)

        if len(steps) in (1, len(in_order)):
            await one_by_one(steps)
            return
        others = [self._use_tool(step) for step in steps if not any(step is each for each in in_order)]
        for error in await asyncio.gather(one_by_one(in_order), *others, return_exceptions=True):
            if error:
                raise error

    async def _use_tool(self, step: ToolCall) -> None:
        step.at = self.run._live.clock.wall()
        try:
            if step.name not in self.tools:
                raise ToolError(f'there is no tool named "{step.name}"{did_you_mean(step.name, self.tools)}')
            if not isinstance(step.args, dict):
                raise ToolError(f"the arguments must be a JSON object, not {as_text(step.args):.500}")
            step.result = plain(await self.tools[step.name].call(self.run, step.args))
        except BaseException as error:
            step.error = str(error) if isinstance(error, ToolError) else error_text(error)
            if isinstance(error, AgentFailure | Refused | RunError) or not isinstance(error, Exception):
                raise
        finally:
            step.duration_s = self.run._live.clock.wall() - step.at

    async def _accept(self, text: str) -> Any:
        output = await call_user(self.blueprint.output.read, text) if self.blueprint.output else text
        for validator, arguments in self.blueprint.validators:
            keywords = functools.partial(arguments.bind, self.run, self.case.input, self.run.input)
            _heed(await call_agent(functools.partial(validator, output), keywords), arguments.name, output)
        return output

    def _note(self, name: str, code: str | None, message: str) -> None:
        live = self.run._live
        live.trace.steps.append(
            Event(name=name, code=plain(code), message=str(message), at=live.clock.wall())
        )
