"""A server with the tools, resources and prompts that the conformance suite asks for, made with the official SDK.

`python -m tests.conformance.server PORT`. It answers in the SDK's wire form, which keeps each fixture to a line or two.
"""

import asyncio
import hmac
import json
import logging
import secrets
import sys
import warnings

import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRiYAAABXQVZF", "mimeType": "audio/wav"}
SECRET = secrets.token_bytes()
BUS = InMemorySubscriptionBus()


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def form(**properties):
    return {"type": "object", "properties": properties}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


STRING = {"type": "string"}
OPTIONS = STRING | {"enum": ["option1", "option2", "option3"]}
ELICIT = {"method": "elicitation/create", "params": {"message": "Say?", "requestedSchema": form(name=STRING)}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Hi")}], "maxTokens": 9},
}
ROOTS = {"method": "roots/list", "params": {}}

FIXED = {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Several kinds:"), IMAGE, embedded("test://mixed-content-resource")],
    "json_schema_2020_12_tool": [text("Read.")],
    "test_custom_headers": [text("Routed.")],
    "greet": [text("Hello, World!")],
}
# The SDK has no tasks extension. These answer at once, so that its unscored scenarios meet no unknown tool.
FIXED |= dict.fromkeys(
    ("slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input", "test_tool_with_task"),
    (text("Done."),),
)
FORMS = {
    "test_elicitation": form(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": form(
        name=STRING | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": form(
        untitledSingle=OPTIONS,
        titledSingle=STRING | {"oneOf": titled("value1", "value2")},
        legacyEnum=STRING | {"enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": OPTIONS},
        titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2")}},
    ),
}
ROUNDS = {
    "test_streaming_elicitation": [{"user_name": ELICIT}],
    "test_input_required_result_elicitation": [{"user_name": ELICIT}],
    "test_input_required_result_sampling": [{"capital_question": SAMPLE}],
    "test_input_required_result_capabilities": [{"capital_question": SAMPLE}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": ELICIT}],
    "test_input_required_result_tampered_state": [{"confirm": ELICIT}],
    "test_input_required_result_multiple_inputs": [{"user_name": ELICIT, "greeting": SAMPLE, "client_roots": ROOTS}],
    "test_input_required_result_multi_round": [{"step1": ELICIT}, {"step2": ELICIT}],
}
SCHEMAS = {
    "test_custom_headers": form(region=STRING | {"x-mcp-header": "Region"}),
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", **form(street=STRING, city=STRING)}},
        **form(name=STRING, address={"$ref": "#/$defs/address"}, contactMethod=STRING, phone=STRING, email=STRING),
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
}
PROMPTS = {
    "test_simple_prompt": lambda _: [text("A simple prompt.")],
    "test_prompt_with_arguments": lambda given: [text(f"arg1='{given['arg1']}', arg2='{given['arg2']}'")],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"]), text("Read it.")],
    "test_prompt_with_image": lambda _: [IMAGE, text("Look at it.")],
    "test_input_required_result_prompt": lambda _: [text("With context.")],
}


async def logs(ctx):
    for words in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.session.send_log_message("info", words, related_request_id=ctx.request_id)
        await asyncio.sleep(0.05)


async def progresses(ctx):
    for step in (0, 50, 100):
        await ctx.session.report_progress(step, 100)
        await asyncio.sleep(0.05)


async def samples(ctx):
    question = types.SamplingMessage(role="user", content=types.TextContent(text="Hi"))
    return await ctx.session.create_message([question], max_tokens=100, related_request_id=ctx.request_id)


async def needs_sampling(ctx):
    raise MCPError(-32021, "This needs sampling.", {"requiredCapabilities": {"sampling": {}}})


ACTS = {
    "test_tool_with_logging": logs,
    "test_logging_tool": logs,
    "test_tool_with_progress": progresses,
    "test_sampling": samples,
    "test_missing_capability": needs_sampling,
    "test_reconnection": lambda ctx: asyncio.sleep(0.1),
    "test_trigger_tool_change": lambda ctx: BUS.publish(ToolsListChanged()),
    "test_trigger_prompt_change": lambda ctx: BUS.publish(PromptsListChanged()),
}


def sealed(done):
    return f"{done}.{hmac.new(SECRET, str(done).encode(), 'sha256').hexdigest()}"


def still_to_ask(rounds, params):
    """The next round of questions, if one is left."""
    states = {sealed(done): done for done in range(len(rounds))}
    if (done := states.get(params.request_state or sealed(0))) is None:
        raise MCPError(-32602, "The request's state was changed.")
    done += rounds[done].keys() <= (params.input_responses or {}).keys()
    if done == len(rounds):
        return None
    return types.InputRequiredResult.model_validate({"inputRequests": rounds[done], "requestState": sealed(done)})


async def call_tool(ctx, params):
    name = params.name
    if name in ROUNDS:
        return still_to_ask(ROUNDS[name], params) or {"content": [text("Hello! state-ok")]}
    if name in FORMS:
        return {"content": [text(str(await ctx.session.elicit_form("Say?", FORMS[name], ctx.request_id)))]}
    if name in ACTS:
        return {"content": [text(f"Done: {await ACTS[name](ctx)}")]}
    if name == "test_error_handling":
        return {"content": [text("This tool intentionally returns an error for testing")], "isError": True}
    if name not in FIXED:
        raise MCPError(-32602, f"Unknown tool: {name}")
    return {"content": FIXED[name]}


async def read_resource(ctx, params):
    uri = str(params.uri)
    if uri.startswith("test://template/"):
        return {
            "contents": [{"uri": uri, "mimeType": "application/json", "text": json.dumps({"id": uri.split("/")[3]})}]
        }
    if uri not in RESOURCES:
        raise MCPError(-32602, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri, **RESOURCES[uri]}]}


async def get_prompt(ctx, params):
    if params.name.startswith("test_input") and (asking := still_to_ask([{"user_context": ELICIT}], params)):
        return asking
    return {"messages": [{"role": "user", "content": block} for block in PROMPTS[params.name](params.arguments)]}


def typed(kind, handler):
    async def handle(ctx, params):
        result = await handler(ctx, params) if callable(handler) else handler
        return kind.model_validate(result) if isinstance(result, dict) else result

    return handle


def described(name, **more):
    return {"name": name, "description": f"The suite's {name}.", **more}


def build():
    names = [*FIXED, *FORMS, *ROUNDS, *ACTS, "test_error_handling"]
    tools = [described(name, inputSchema=SCHEMAS.get(name, form())) for name in names]
    template = described("template", uriTemplate="test://template/{id}/data")
    return Server(
        "conformance",
        version="1",
        on_list_tools=typed(types.ListToolsResult, {"tools": tools}),
        on_call_tool=typed(types.CallToolResult, call_tool),
        on_list_resources=typed(
            types.ListResourcesResult, {"resources": [described(uri, uri=uri) for uri in RESOURCES]}
        ),
        on_list_resource_templates=typed(types.ListResourceTemplatesResult, {"resourceTemplates": [template]}),
        on_read_resource=typed(types.ReadResourceResult, read_resource),
        on_subscribe_resource=typed(types.EmptyResult, {}),
        on_unsubscribe_resource=typed(types.EmptyResult, {}),
        on_subscriptions_listen=ListenHandler(BUS),
        on_list_prompts=typed(types.ListPromptsResult, {"prompts": [described(name) for name in PROMPTS]}),
        on_get_prompt=typed(types.GetPromptResult, get_prompt),
        on_completion=typed(types.CompleteResult, {"completion": {"values": ["paris"]}}),
        on_set_logging_level=typed(types.EmptyResult, {}),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the suite covers logging and sampling, which the SDK calls deprecated
    logging.disable()
    uvicorn.run(build().streamable_http_app(), port=int(sys.argv[1]), log_level="critical", timeout_graceful_shutdown=1)
