"""Calls of tools and thoughts come apart from the answer, in each family's way of writing them."""

import json

import jsonschema
import pytest
from chats import TOOLS
from gguf_models import layerless, reciter

import tilewright as tw

ARGUMENTS = '{"port": "Sète", "days": [1]}'
CALL = '{"name": "tide_table", "arguments": ' + ARGUMENTS + "}"
WIDE = "<\uff5ctool\u2581{}\uff5c>"
OPEN, CLOSE, SEPARATOR = (WIDE.format(name) for name in ("calls▁begin", "calls▁end", "sep"))
# What shows the family in its template, and the tokens of a call.
CALLS = {
    "qwen": ("<tool_call>", ["<tool_call>", "\n" + CALL + "\n", "</tool_call>"]),
    "llama": ("ipython", [CALL.replace("arguments", "parameters")]),
    "granite": ("<|tool_call|>", ["<|tool_call|>", f"[{CALL}]"]),
    "old mistral": ("[TOOL_CALLS]", ["[TOOL_CALLS]", f"[{CALL}]"]),
    "mistral": ("[ARGS]", ["[TOOL_CALLS]", "tide_table", "[ARGS]", ARGUMENTS]),
    "lfm2": (
        "<|tool_call_start|>",
        ["<|tool_call_start|>", "[tide_table(port='Sète', days=[1])]", "<|tool_call_end|>"],
    ),
    "gemma4": (
        "<|tool_call>",
        [
            "<|tool_call>",
            "call:tide_table{port:",
            '<|"|>',
            "Sète",
            '<|"|>',
            ",days:[1]}",
            "<tool_call|>",
        ],
    ),
    "gpt-oss": (
        "<|channel|>final<|message|>",
        [
            "<|channel|>",
            "commentary to=functions.tide_table ",
            "<|constrain|>",
            "json",
            "<|message|>",
            ARGUMENTS,
        ],
    ),
    "deepseek": (
        SEPARATOR,
        [
            *[OPEN, WIDE.format("call▁begin"), "function", SEPARATOR],
            *[f"tide_table\n```json\n{ARGUMENTS}\n```", WIDE.format("call▁end"), CLOSE],
        ],
    ),
}


def template(sign="", end=""):
    return f"{{# {sign} #}}{{{{ tools | length if tools }}}}{{{{ messages[0].content }}}}{end}"


@pytest.mark.parametrize("family", CALLS)
def test_a_call_comes_back_parsed(load_model, family):
    sign, pieces = CALLS[family]
    controls = [piece for piece in pieces if piece[0] == "<" or piece.isupper()]
    lm = load_model(reciter(pieces, controls, template=template(sign)))
    reply = lm.chat("a", tools=TOOLS)
    assert (reply, reply.finish_reason) == ("", "tool_calls")
    assert [call["function"] for call in reply.tool_calls] == [json.loads(CALL)]
    for options in ({}, {"tools": TOOLS, "tool_choice": "none"}):
        unasked = lm.chat("a", **options)
        assert (unasked, unasked.tool_calls) == (
            ARGUMENTS if family == "gpt-oss" else "".join(pieces),
            [],
        )


@pytest.mark.parametrize("family", CALLS)
def test_a_call_can_be_required(load_model, family):
    lm = load_model(layerless(), chat_template=template(CALLS[family][0]))
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
    options = {"temperature": 2.0, "logit_bias": dict.fromkeys([*b'"]}c', 263], 20)}
    for choice, names in [("required", set(schemas)), ("tide_table", {"tide_table"})]:
        replies = [
            lm.chat("a", tools=TOOLS, tool_choice=choice, seed=seed, **options)
            for seed in range(20)
        ]
        assert {reply.finish_reason for reply in replies} == {"tool_calls"}
        calls = [call["function"] for reply in replies for call in reply.tool_calls]
        assert {call["name"] for call in calls} == names
        for call in calls:
            jsonschema.validate(call["arguments"], schemas[call["name"]])


def test_thoughts_are_kept_apart(load_model):
    pieces = ["[THINK]", "\nHm, so.\n", "[/THINK]", "\n\nYes."]
    lm = load_model(reciter(pieces, pieces[::2], template=template("[/THINK]")))
    reply = lm.chat("a")
    assert (reply, reply.thoughts, reply.answer) == ("".join(pieces), "Hm, so.", "Yes.")
    # A constraint is for the answer alone.
    reply = lm.chat("a", regex="No")
    assert (reply, reply.thoughts) == ("No", "Hm, so.")


def test_channels_are_kept_apart(load_model):
    thoughts = [
        "<|channel|>",
        "analysis",
        "<|message|>",
        "Hm.",
        "<|end|>",
        "<|start|>",
        "assistant",
    ]
    pieces = [*thoughts, "<|channel|>", "final", "<|message|>", "Yes.", "<|return|>", "<|call|>"]
    controls = [piece for piece in pieces if piece[0] == "<"]
    lm = load_model(reciter(pieces, controls, template=template(CALLS["gpt-oss"][0])))
    for options, answer in [({}, "Yes."), ({"regex": "No"}, "No")]:
        reply = lm.chat("a", **options)
        assert (reply, reply.thoughts, reply.finish_reason) == (answer, "Hm.", "stop")


def test_the_template_may_open_the_thoughts(load_model):
    reply = load_model(
        reciter(["Hm.", "</think>", "Yes."], template=template(end="<think>\n"))
    ).chat("a")
    assert (reply.thoughts, reply.answer) == ("Hm.", "Yes.")


def test_only_strict_tools_are_held_to_their_schemas(load_model):
    lm = load_model(reciter(CALLS["qwen"][1], template=template()))
    tool = {"name": "tide_table", "parameters": {"properties": {"days": {"uniqueItems": True}}}}
    reply = lm.chat("a", tools=[tool, {"name": "other", "strict": True}])
    assert [call["function"] for call in reply.tool_calls] == [json.loads(CALL)]
    with pytest.raises(tw.Error, match="uniqueItems"):
        lm.chat("a", tools=[tool | {"strict": True}])
