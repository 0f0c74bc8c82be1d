"""Whatever a model would rather write, its text matches the schema, the grammar or the pattern."""

import json
import re

import jsonschema
import pytest
from gguf_models import byte_vocabulary, layerless, reciter

import tilewright as tw

TREE = {
    "type": "object",
    "properties": {"name": {"enum": ["a", "é"]}, "kids": {"$ref": "#/$defs/kids"}},
    "required": ["name"],
    "$defs": {"kids": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}},
}
PETS = [
    {"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]}
    for kind in ("cat", "dog")
]
SCHEMAS = [
    TREE,
    {"oneOf": PETS},
    {"type": "integer", "minimum": -12, "exclusiveMaximum": 1305},
    {"type": "number", "exclusiveMinimum": 0.25, "maximum": 7.5},
    {"type": ["number", "null", "boolean"]},
    {"type": "string", "minLength": 2, "maxLength": 4},
    {"type": "string", "pattern": r'^[A-C]{2}["\\]\d+$'},
    {"anyOf": [{"type": "string", "format": name} for name in ("date", "uuid", "ipv4")]},
    {"enum": [1.5, None, "x\n", [1], {"a": True}]},
    {"type": "array", "prefixItems": [{"const": 0}], "items": {"type": "boolean"}, "minItems": 3},
    {"type": "object", "additionalProperties": {"type": "integer", "minimum": 0, "maximum": 9}},
    {"allOf": [PETS[0], {"properties": {"age": {"type": "integer"}}, "required": ["age"]}]},
]
REGEXES = [
    r"\d{3}-\d{2,4}",
    r"(yes|no|né|漢字)!?",
    r"[^\x00-\x7f]{2}[a-c\]-]+",
    r"^(?:a|bc*)*?\.\s\w$",
    r".\D\S\W|",
]
# With a pattern for their short texts.
GRAMMARS = {
    'root ::= "(" root ")" | "x"': r"x|\(x\)|\(\(x\)\)|\({3,}x\){3,}",
    '# Cells\nroot ::= c ("," c){1,2}\nc ::= [0-9]+ |\n "\\u00e9"': r"(\d+|é)(,(\d+|é)){1,2}",
    'root ::= a? [^a-z]\na ::= "a" a?': r"a*[^a-z]",
}


@pytest.fixture(scope="module")
def lm(load_model):
    merges = ['" :', '" ,', '{ "', "] }", '" }', "1 2", "Ã ©", "© Ã", "æ ¼", "x )", "0 ."]
    return load_model(layerless(vocabulary=byte_vocabulary(merges)))


def finished_texts(lm, **constraint):
    closers = dict.fromkeys(b'"]}', 8)
    options = {"temperature": 3.0, "max_tokens": 300, "logit_bias": closers}
    replies = [lm.generate("a", seed=seed, **options, **constraint) for seed in range(150)]
    texts = [reply for reply in replies if reply.finish_reason == "stop"]
    assert len(texts) > 100 and len(set(texts)) > 3
    return texts


@pytest.mark.parametrize("schema", SCHEMAS)
def test_schemas(lm, schema):
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    for text in finished_texts(lm, schema=schema):
        validator.validate(json.loads(text))


@pytest.mark.parametrize("regex", REGEXES)
def test_regular_expressions(lm, regex):
    for text in finished_texts(lm, regex=regex):
        assert re.fullmatch(regex, text, re.ASCII)


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_grammars(lm, grammar):
    for text in finished_texts(lm, grammar=grammar):
        assert re.fullmatch(GRAMMARS[grammar], text, re.ASCII)


def test_a_range_has_all_its_numbers(lm):
    texts = finished_texts(lm, schema={"type": "integer", "minimum": -2, "maximum": 11})
    assert set(map(int, texts)) >= {-2, -1, 0, *range(2, 12)}


def test_a_text_that_matches_is_left_as_it_is(load_model):
    pieces = ['{\n  "name', '": "é",', ' "kids": [{"', 'name":"a"}', "]\n}"]
    lm = load_model(reciter(pieces))
    assert lm.chat("a", schema=TREE) == "".join(pieces)
    cut = lm.chat("a", schema=TREE, max_tokens=2)
    assert (cut, cut.finish_reason) == ("".join(pieces[:2]), "length")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"schema": {"not": {}}}, "the keyword 'not' is not supported"),
        ({"schema": {"oneOf": [{"type": "number"}, {"type": "integer"}]}}, "Try 'anyOf'"),
        ({"schema": {"$ref": "#"}}, "leads to itself"),
        ({"schema": {"$ref": "https://example.com/a"}}, "leads outside the schema"),
        ({"schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "no text"),
        ({"schema": {"description": "x" * 300_000}}, "longer than 256 KiB"),
        ({"schema": {"format": "date", "maxLength": 9, "type": "string"}}, "beside a length"),
        ({"schema": {"name": "string"}}, "would allow anything"),
        ({"schema": "[" * 5000}, "deep"),
        ({"regex": "(?=a)"}, "looking around"),
        ({"regex": "(a"}, "a group has no end"),
        ({"regex": "((a{999}){999}){999}"}, "expands to more than"),
        ({"grammar": "root ::= other"}, "the rule 'other' is not defined"),
        ({"grammar": 'root ::= root "a" | "b"'}, "starts with itself"),
    ],
)
def test_what_cannot_be_kept_is_an_error(lm, constraint, message):
    with pytest.raises(tw.Error, match=message):
        lm.generate("a", **constraint)
