"""Chat templates give what jinja2 gives, or an error."""

import datetime
import pickle
from pathlib import Path

import pytest
from chats import QUESTION, compare_on_all_chats, render_with_jinja2, say
from gguf_models import byte_vocabulary, layerless

import tilewright as tw

TEMPLATES = Path(__file__).parent / "templates"
EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, -7 % 3, 7.5 % -2, 2 ** 10, 2 ** -1, -2 ** 2
1.0, 1e16, 1e-5, 0.1 + 0.2, 123456789.125, 1_000, 10 / 4, 3 * 1.0
1 < 2 < 3, 1 == 1.0, true == 1, 'a' < 'b', [1, 2] < [1, 3], none == false
0 or '' or [] or 'last', 1 and 'a' and 0, not none, 'x' if 0, 'x' if 0 else 'y' if 1 else 'z'
'a' ~ 1 ~ none ~ true ~ [1, 'b'] ~ missing, 'ab' * 2, [0] * 3 + [1], 'a' "b"
'b' in 'abc', 2 not in [1], 'k' in {'k': 0}, 'x' in missing
(1,), (), [none, true, 'it\'s', "a\"b'", '\n\u00e9\x01'], {'a': {'b': [1.5]}, 2: none}
'héllo'[1], 'héllo'[-2:], 'héllo'[::-1], [1, 2, 3, 4][1:-1], [1, 2, 3][::2], [1][5] is undefined
messages.0.role, messages[0]['role'], messages[0].nothing is defined, {'items': 1}['items']
' a b '.strip(), 'xxaxx'.lstrip('x'), 'a\n'.rstrip('\n'), '\u00a0a\u2003' | trim
'a,b,,c'.split(','), ' a  b '.split(), 'a b c'.split(' ', 1), 'a b c'.rsplit(' ', 1)
'a\nb\r\nc'.splitlines(), 'a=b=c'.partition('='), 'a=b=c'.rpartition('='), '-'.join(['a', 'b'])
'éab'.find('b'), 'aXa'.replace('a', 'b', 1), 'abc'.startswith(('x', 'a')), 'abc'.endswith('bc')
'straße É'.upper(), 'ÉA' | lower, 'one two-three' | title, "it's ok".title(), 'aBC' | capitalize
'{} and {}'.format(1, 'b'), '%s: %d' % ('a', 3), '%s!' | format('x')
{'b': 1, 'a': 2}.items() | list, {'b': 1}.keys() | list, {'b': 1}.get('c', 3)
{'b': 1, 'A': 2} | dictsort
{'é': [1, {'b': none}], 'a': '<"\\\n>'} | tojson, [] | tojson(indent=2), 1.0 | tojson
{'b': [1, {}], 'a': 'é'} | tojson(indent=2, sort_keys=true, ensure_ascii=true)
{'a': [1, 2]} | tojson(separators=(',', ':'))
[3, 1, 2] | sort, ['b', 'A'] | sort(reverse=true), [1, 1, 2] | unique | list
[1, 2] | reverse | list, 'ab' | reverse
[1, 2, 3] | select('odd') | list, [0, 1] | reject | list, [1, 2.5] | sum, [1, 5] | max, 'abc' | list
messages | selectattr('role', 'in', ['user']) | map(attribute='role') | first
[] | first is defined, [] | last is defined
['a ', ' b'] | map('trim') | join(', '), [{'a': 1}, {}] | map(attribute='a', default=0) | list
'12' | int, 'x' | int(7), 3.9 | int, '1.5' | float, 2.675 | round(2), -3 | abs, 'é' | length
missing | default('d'), none | default('d'), '' | default('d', true)
missing | length, missing | list
'a\nb\n\nc' | indent(2), 'a\nb' | indent(first=true), '<&>' | e, ('<' | safe) + '<', 5 | string
1 is number, true is integer, 'a' is sequence, {} is mapping, none is none, 4 is divisibleby 2
range(3) | list, range(5, 0, -2) | list, dict(a=1), namespace(a=2).a
strftime_now('%A %Y-%m-%d %H:%M')
""".strip().splitlines()
STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a  {%- if true -%}  b  {%+ endif +%}\n  {{- 1 -}}  {# gone #}\n{{ 2 }}\r\nd\n\n",
    "{% raw %}{{ kept }}{% endraw %} {{ '}}' }} {{ {'a': {'b': 1}} }}",
    "{% for x in 'abc' if x != 'b' %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.length }}"
    "{{ loop.first }}{{ loop.cycle('-', '+') }}{% else %}none{% endfor %}",
    "{% for a, b in [(1, 2), (3, 4)] %}{% for c in [a, b] %}{{ c }}{{ loop.last }}"
    "{% endfor %}{{ loop.index0 }}{% endfor %}",
    "{% set x = 1 %}{% for i in range(3) %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}",
    "{% set n = namespace(sum=0) %}{% for i in range(9) %}{% if i is odd %}{% continue %}"
    "{% elif i > 5 %}{% break %}{% endif %}{% set n.sum = n.sum + i %}{% endfor %}{{ n.sum }}",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ outer }}{% endmacro %}{% set outer = 0 %}"
    "{{ f(1) }}{{ f(b=3, a=4) | length }}{{ f() }}",
    "{% set text %} a {{ 1 }} {% endset %}[{{ text | trim }}]{% filter upper %}b{% endfilter %}",
    "{% set odd = [1, 2] | select('odd') %}{{ odd | list }}{{ odd | list }}",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return layerless().write(tmp_path_factory.mktemp("templates") / "model.gguf")


def render(path, template, messages=(QUESTION,), **variables):
    return tw.LanguageModel(path, chat_template=template).render(messages, **variables)


@pytest.mark.parametrize("template", [f"{{{{ {text} }}}}" for text in EXPRESSIONS] + STATEMENTS)
def test_the_language(path, template):
    expected = render_with_jinja2(template, [QUESTION])
    assert render(path, template, now="2025-03-09T14:05:01") == expected


@pytest.mark.parametrize("name", ["tagged", "dated", "typed"])
def test_whole_templates(path, name):
    assert compare_on_all_chats(path, (TEMPLATES / f"{name}.jinja").read_text()) >= 36


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n\n{{ raise_exception('Take turns') }}", "line 3: Take turns"),
        ("{{ missing.part }}", "'missing' is undefined"),
        ("{{ 'a' + 1 }}", "a string"),
        ("{{ 1 // 0 }}", "zero"),
        ("{{ 2 ** 70 }}", "64 bits"),
        ("{{ messages.append(1) }}", "would change a list"),
        ("{{ 'a' | wordwrap }}", "the filter 'wordwrap' is not supported"),
        ("{% include 'other' %}", "include"),
        ("{% if true %}", "endif"),
        ("chatml.jinja", "not a path or a name"),
        ("{{ 'a }}", "line 1"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "deep"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
        ("{{ 'a' * 10 ** 10 }}", "too much work"),
        ("{{ 'a' * 40_000_000 }}", "MiB"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "never"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_run_is_an_error(path, template, message):
    with pytest.raises(tw.Error, match=message):
        render(path, template)


def test_a_file_with_a_broken_template_still_continues_texts(load_model):
    lm = load_model(layerless(template="{% for"))
    assert lm.generate("a", regex="b") == "b"
    with pytest.raises(tw.Error, match="the chat template"):
        lm.chat("a")


def test_a_file_may_have_another_template_for_tools(load_model):
    lm = load_model(layerless(metadata={"tokenizer.chat_template.tool_use": "{{ tools[0].name }}"}))
    assert lm.render("a", [{"name": "f"}]) == "f"
    assert lm.render("a").startswith("<|im_start|>user")


def test_the_date_is_today_unless_it_is_pinned(path):
    template = "{{ strftime_now('%Y-%m-%d') }}"
    before, told, after = datetime.date.today(), render(path, template), datetime.date.today()
    assert told in (str(before), str(after))
    assert render(path, template, now=datetime.date(2020, 2, 29)) == "2020-02-29"
    with pytest.raises(tw.Error, match="now must be a date"):
        render(path, template, now="noon")


def test_a_reply_can_be_started_for_the_model(path):
    lm = tw.LanguageModel(path)
    messages = [QUESTION, say("assistant", "It is ")]
    prompt = lm.render(messages, continue_final_message=True)
    assert prompt == lm.render([QUESTION]) + "It is "
    reply = lm.chat(messages, continue_final_message=True, max_tokens=9)
    assert reply == lm.generate(prompt, max_tokens=9)


@pytest.mark.parametrize("token_type", [1, 3, 4])
@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ messages[0].content }}", "<|turn|>"),
        ("{{ ('x' ~ messages[0].content)[1:] | trim | lower }}", "<|TURN|>"),
        ("<|{{ messages[0].content }}", "turn|>"),
        ("{{ '{}'.format(messages[0].content.split('-') | join) }}", "<|tu-rn|>"),
        ("{{ tools[0].name }}", ""),
    ],
)
def test_only_the_template_writes_control_tokens(load_model, token_type, template, text):
    vocabulary = byte_vocabulary()
    vocabulary["tokens"].append("<|turn|>")
    vocabulary["token_type"].append(token_type)
    lm = load_model(layerless(vocabulary=vocabulary), chat_template="<|turn|>" + template)
    tools = None if text else [{"name": "<|turn|>"}]
    assert lm.render(text, tools) == "<|turn|><|turn|>"
    assert lm.chat(text, tools=tools, max_tokens=1).usage.prompt_tokens == 1 + len("<|turn|>")


def test_a_pickle_keeps_the_template(path):
    lm = tw.LanguageModel(path, chat_template="{{ messages | length }}")
    assert pickle.loads(pickle.dumps(lm)).render("a") == "1"
