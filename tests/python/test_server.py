"""The server, under OpenAI's client and under clients that misbehave."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from chats import TOOLS, say
from gguf_models import Model, byte_vocabulary, reciter
from servers import serving

import tilewright as tw

CHAT = "/v1/chat/completions"
HELLO = [say("user", "Hello")]
NEVER_ENDS = {byte_vocabulary()["eos_token_id"]: -100}
# It would take hours, as each token attends to all before it.
ENDLESS = {"messages": HELLO, "logit_bias": NEVER_ENDS}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    sizes = {"layers": 1, "width": 32, "heads": 1, "cache_heads": 1, "hidden": 32}
    model = Model(**sizes, keys={"context_length": 1 << 20})
    return model.write(tmp_path_factory.mktemp("server") / "tiny.gguf")


@pytest.fixture(scope="module")
def lm(path):
    return tw.LanguageModel(path)


@pytest.fixture(scope="module")
def server(program, path):
    with serving(program, path) as running:
        yield running


def client_of(server):
    return openai.OpenAI(base_url=server.url + "/v1", api_key="none", max_retries=0)


def test_each_caller_gets_what_the_library_gives(server, lm):
    client = client_of(server)

    def ask(seed):
        messages = [say("system", "The same start. " * 9), say("user", "x" * 40 * seed)]
        options = {"temperature": 0.8, "top_p": 0.9, "seed": seed, "max_tokens": 40}
        expected = lm.chat(messages, logprobs=0, **options)
        options |= {"model": "any", "messages": messages, "logprobs": True}
        reply = client.chat.completions.create(**options)
        choice = reply.choices[0]
        assert (choice.message.content, choice.finish_reason) == (expected, expected.finish_reason)
        logprobs = [each.logprob for each in choice.logprobs.content]
        assert logprobs == [each.logprob for each in expected.logprobs]
        *chunks, last = client.chat.completions.create(
            stream=True, stream_options={"include_usage": True}, **options
        )
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
        assert chunks[-1].choices[0].finish_reason == expected.finish_reason
        assert last.usage.total_tokens == reply.usage.total_tokens == expected.usage.total_tokens
        assert last.usage.prompt_tokens_details.cached_tokens == last.usage.prompt_tokens - 1

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(ask, range(12)))


def test_completions(server, lm):
    create = client_of(server).completions.create
    reply = create(model="", prompt=["ab", "cd"], n=2, seed=5, max_tokens=6)
    assert [choice.text for choice in reply.choices] == [
        lm.generate(prompt, temperature=1.0, seed=seed, max_tokens=6)
        for prompt in ("ab", "cd")
        for seed in (5, 6)
    ]
    scored = create(model="", prompt=[*b"abc"], echo=True, logprobs=1, max_tokens=0).choices[0]
    logits = lm.session().feed(b"ab")
    assert (scored.text, scored.logprobs.tokens) == ("abc", ["a", "b", "c"])
    assert scored.logprobs.token_logprobs[0] is None
    expected = logits[ord("c")] - np.log(np.exp(logits).sum())
    assert scored.logprobs.token_logprobs[2] == pytest.approx(expected, abs=1e-5)


def test_embeddings_and_models(server, lm):
    client, texts = client_of(server), [f"text {'x' * count}" for count in range(40)]
    for options in ({}, {"encoding_format": "float"}):
        data = client.embeddings.create(model="", input=texts, **options).data
        assert np.array_equal([each.embedding for each in data], [lm.embed(text) for text in texts])
    (model,) = client.models.list()
    assert client.models.retrieve(model.id).id.startswith("tiny")
    assert server.call("/health") == (200, '{"status":"ok"}')


def test_tools_and_thoughts(program, tmp_path):
    call = '<tool_call>{"name": "tide_table", "arguments": {"port": "Sète"}}</tool_call>'
    port = "messages[1].tool_calls[0].function.arguments.port"
    template = "{{ tools | length }}{{ " + port + " if messages[1] }}."
    model = reciter(["<think>Hm.", "</think>", call], template=template)
    with serving(program, model.write(tmp_path / "m.gguf")) as server:
        chat = client_of(server).chat.completions
        options = {"model": "", "tools": TOOLS, "temperature": 0}
        choice = chat.create(messages=HELLO, **options).choices[0]
        assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Hm.")
        (made,) = choice.message.tool_calls
        assert json.loads(made.function.arguments) == {"port": "Sète"}
        chunks = chat.create(messages=HELLO, stream=True, **options)
        (streamed,) = [each for chunk in chunks for each in chunk.choices[0].delta.tool_calls or []]
        assert (streamed.id, streamed.function.arguments) == (made.id, made.function.arguments)
        messages = [*HELLO, choice.message, say("tool", "6:10", tool_call_id=made.id)]
        assert chat.create(messages=messages, **options).usage.prompt_tokens == len(
            "2Sète.".encode()
        )


@pytest.mark.parametrize(
    ("path_", "body", "status", "message"),
    [
        (CHAT, "{", 400, "the body"),
        (CHAT, b'{"messages": "\xff"}', 400, "the body"),
        (CHAT, "[" * 100_000, 400, "deep"),
        (CHAT, " " * (9 << 20), 413, "8 MiB"),
        (CHAT, {}, 400, "'messages' must be a list"),
        (CHAT, {"messages": HELLO, "temperature": "warm"}, 400, "'temperature' must be a number"),
        (CHAT, {"messages": HELLO, "n": 999}, 400, "more replies than the queue holds"),
        (CHAT, {"messages": HELLO, "mirostat": 2}, 400, "'mirostat' is not supported"),
        (CHAT, {"messages": HELLO, "json_schema": {"not": {}}, "stream": True}, 400, "'not'"),
        (
            CHAT,
            {"messages": [say("user", [{"type": "image_url"}])]},
            400,
            "must come as a data URL",
        ),
        (CHAT, {"messages": [say("user", [{"type": "file"}])]}, 400, "'text' or 'image_url'"),
        ("/v1/completions", {"prompt": "a " * 600_000}, 400, "context_length_exceeded"),
        ("/v1/completions", {"prompt": [999]}, 400, "there is no token 999"),
        ("/v1/embeddings", {"input": ""}, 400, "no tokens"),
        ("/v1/nothing", {}, 404, "there is no POST /v1/nothing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_cause(server, path_, body, status, message):
    found, text = server.call(path_, body)
    assert found == status and message in text and json.loads(text)["error"]["message"]


def test_a_call_that_the_template_would_drop_goes_into_its_message(server):
    def length(message):
        body = {"messages": [*HELLO, message, *HELLO], "max_tokens": 0}
        return json.loads(server.call(CHAT, body)[1])["usage"]["prompt_tokens"]

    call = {"function": {"name": "moon", "arguments": "{}"}}
    text = '<tool_call>\n{"name": "moon", "arguments": {}}\n</tool_call>'
    assert length(say("assistant", None, tool_calls=[call])) == length(say("assistant", text))


def test_clients_that_say_nothing_hold_nobody_up(server):
    silent = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(100)]
    silent[0].sendall(b"\x00nonsense\r\n\r\n")
    assert silent[0].recv(12) == b"HTTP/1.1 400"
    assert server.call(CHAT, {"messages": HELLO, "max_tokens": 1})[0] == 200
    for connection in silent:
        connection.close()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_frees_its_pages(server, stream):
    before = server.metric("hang_ups_total")
    connection = server.send(CHAT, ENDLESS | {"stream": stream})
    server.await_metric("texts_running", 1)
    assert server.metric("cache_held_bytes") > 0
    connection.close()
    server.await_metric("cache_held_bytes", 0)
    assert server.metric("hang_ups_total") == before + 1


def test_a_full_queue_refuses_at_once(program, path):
    with serving(program, path, "--queue=2") as server:
        connections = [server.send(CHAT, ENDLESS) for _ in range(2)]
        server.await_metric("texts_running", 2)
        response = server.send(CHAT, ENDLESS).getresponse()
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        for connection in connections:
            connection.close()


def test_only_those_with_the_key_and_from_trusted_pages_get_in(program, path):
    with serving(program, path, "--api-key=secret", "--allow-origin=https://app.example") as server:
        assert server.url.startswith("http://127.0.0.1:")
        key = {"Authorization": "Bearer secret"}
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer secre"}, 401),
            (key, 200),
            ({"Authorization": "bearer secret"}, 200),
            (key | {"Origin": server.url}, 200),
            (key | {"Origin": "https://app.example"}, 200),
            (key | {"Origin": "https://other.example"}, 403),
            (key | {"Origin": "null"}, 403),
            (key | {"Sec-Fetch-Site": "cross-site"}, 403),
            (key | {"Host": "other.example", "Origin": "http://other.example"}, 403),
        ]:
            assert server.call(CHAT, {"messages": HELLO, "max_tokens": 1}, headers)[0] == status
            assert server.call("/metrics", None, headers)[0] == status
        assert server.call("/health")[0] == server.call("/")[0] == 200


def test_sigterm_lets_running_requests_finish(program, path):
    with serving(program, path) as server:
        holder = server.send(CHAT, ENDLESS)
        server.await_metric("texts_running", 1)
        running = server.send(CHAT, ENDLESS | {"stream": True, "max_tokens": 5000}).getresponse()
        server.process.terminate()
        while server.call("/health")[0] == 200:
            pass
        assert server.call(CHAT, ENDLESS)[0] == 503
        holder.close()
        assert running.read().endswith(b'"finish_reason":"length"}]}\n\ndata: [DONE]\n\n')
        assert server.process.wait(60) == 0


def test_a_port_that_is_taken_is_an_error(server, path, tilewright):
    assert "already in use" in tilewright(f"serve {path} --port {server.port}", status=1)
