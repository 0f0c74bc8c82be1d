"""Conversations of every kind, and jinja2 set up as transformers sets it up for chat templates."""

import datetime
import functools
import json
from itertools import product

import jinja2.ext
import jinja2.sandbox

import tilewright as tw

NOW = datetime.datetime(2025, 3, 9, 14, 5, 1)
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "tide_table",
            "description": 'Tells the tides of a "port", in <metres> & feet.\nÉté 潮',
            "parameters": {
                "type": "object",
                "properties": {
                    "port": {
                        "type": "string",
                        "description": "Its name",
                        "enum": ["Bergen", "Sète"],
                    },
                    "days": {
                        "type": "array",
                        "description": "From today",
                        "items": {"type": "integer"},
                    },
                    "datum": {"type": "number", "description": "An offset", "default": 0.5},
                },
                "required": ["port"],
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "moon",
            "description": "Tells the phase",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


QUESTION = say("user", "  When's high water in Sète?\n")
TIDES = call(1, "tide_table", port="Sète", days=[0, 1], datum=1.0, exact=True, note=None)
RESULT = say("tool", '{"high": "06:10"}', tool_call_id="call00001", name="tide_table")
CHATS = [
    [QUESTION],
    [say("system", "Be brief."), QUESTION, say("assistant", "At six. "), say("user", "Thanks")],
    [QUESTION, say("assistant", "<think>\nHm.\n</think>\n\nAt six."), say("user", "And low?")],
    [QUESTION, say("assistant", "At six.", reasoning_content="Hm.", thinking="Hm.")],
    [QUESTION, say("assistant", "", tool_calls=[TIDES]), RESULT],
    [QUESTION, say("assistant", None, tool_calls=[TIDES, call(2, "moon")]), RESULT, RESULT],
    [say("user", [{"type": "text", "text": "One "}, {"type": "text", "text": "two"}])],
]


class Generation(jinja2.ext.Extension):
    """transformers' tag for what the assistant wrote, which changes no text."""

    tags = frozenset(["generation"])

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def render_with_tilewright(path, template, cases):
    """What each case of (messages, tools, variables) gives, or None if it fails."""

    def render(messages, tools, variables):
        try:
            return lm.render(messages, tools, now=NOW, **variables)
        except tw.Error:
            return None

    lm = tw.LanguageModel(path, chat_template=template)
    return [render(*case) for case in cases]


def compare_on_all_chats(path, template):
    """Returns how many of them the template takes."""
    variables = [{}, {"enable_thinking": False, "add_generation_prompt": False}]
    variables.append({"enable_thinking": True, "reasoning_effort": "high"})
    cases = list(product(CHATS, [None, TOOLS], variables))
    expected = [render_with_jinja2(template, *case[:2], **case[2]) for case in cases]
    for ours, theirs in zip(render_with_tilewright(path, template, cases), expected, strict=True):
        assert ours == theirs
    return len(expected) - expected.count(None)


def refuse(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


@functools.cache
def compiled_by_jinja2(template):
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals |= {"raise_exception": refuse, "strftime_now": NOW.strftime}
    return environment.from_string(template)


def render_with_jinja2(template, messages, tools=None, **variables):
    """None if it fails."""
    usual = {"add_generation_prompt": True, "documents": None}
    usual |= {"bos_token": "<|bos|>", "eos_token": "<|im_end|>"}
    try:
        return compiled_by_jinja2(template).render(
            usual | variables, messages=messages, tools=tools
        )
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, AttributeError):
        return None
