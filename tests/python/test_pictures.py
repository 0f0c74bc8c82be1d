"""Pictures in chats. test_against_transformers.py has the other towers."""

import base64
import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from servers import serving
from towers import Tower, decoder, file_of, painting

import tilewright as tw

MODEL = decoder()
TOWER = Tower(MODEL.width)
PICTURE = painting(90, 40)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return MODEL.write(folder / "model.gguf"), TOWER.write(folder / "mmproj.gguf")


@pytest.fixture(scope="module")
def lm(paths):
    return pickle.loads(pickle.dumps(tw.LanguageModel(paths[0], projector=paths[1])))


def asking(*parts, text="What?"):
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def ask(lm, picture, **options):
    return lm.chat(
        asking({"type": "image", "image": picture}, **options), max_tokens=8, logprobs=20
    )


def url_of(file):
    return {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + base64.b64encode(file).decode()},
    }


def test_a_picture_is_tiled_and_resized_as_pillow_does_it(lm):
    def resized(picture, *size):
        return picture.resize(size, Image.Resampling.LANCZOS)

    whole = resized(resized(PICTURE, 64, 28), 64, 32)
    tiles = [whole.crop((0, 0, 32, 32)), whole.crop((32, 0, 64, 32)), resized(whole, 32, 32)]
    fence, cells = "<fake_token_around_image>", "<image>" * 4
    tokens = lm.tokenize(
        f"{fence}<row_1_col_1>{cells}{fence}<row_1_col_2>{cells}\n\n{fence}<global-img>{cells}{fence}What?;"
    )
    logits = TOWER.logits(MODEL, tokens, tiles)
    reply = ask(lm, PICTURE)
    top = reply.logprobs[0].top
    assert reply.usage.prompt_tokens == len(tokens)
    np.testing.assert_allclose(
        list(top.values()), (logits - np.logaddexp.reduce(logits))[list(top)], atol=2e-3
    )


def test_each_form_of_a_picture_gives_the_same(lm, tmp_path):
    PICTURE.save(path := tmp_path / "picture.bmp")
    expected = ask(lm, PICTURE).logprobs
    for given in (path, str(path), file_of(PICTURE)):
        assert ask(lm, given).logprobs == expected
    assert lm.chat(asking(url_of(file_of(PICTURE))), max_tokens=8, logprobs=20).logprobs == expected
    assert (
        ask(lm, Image.new("RGBA", (9, 9))).logprobs == ask(lm, Image.new("L", (9, 9), 255)).logprobs
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(lm, orientation, tmp_path):
    # Grey squares of eight pixels come out of every decoder of JPEG alike.
    stored = painting(5, 3).convert("L").resize((40, 24), Image.Resampling.NEAREST)
    exif = Image.Exif()
    exif[0x112] = orientation
    stored.save(path := tmp_path / "photo.jpg", exif=exif, quality=100)
    with Image.open(path) as photo:
        assert ask(lm, path).logprobs == ask(lm, ImageOps.exif_transpose(photo)).logprobs
        assert ask(lm, path).logprobs == ask(lm, photo).logprobs


def test_sixteen_bits_are_scaled(lm):
    grey = PICTURE.convert("L")
    deep = Image.fromarray(np.asarray(grey, np.uint16) * 257)
    assert ask(lm, deep).logprobs == ask(lm, grey).logprobs


@pytest.mark.parametrize("ending", ["bmp", "gif", "jpg"])
def test_a_file_is_read_whole_or_refused(lm, ending, tmp_path):
    PICTURE.save(path := tmp_path / f"picture.{ending}")
    ask(lm, path)
    with pytest.raises(tw.Error, match="cut short"):
        ask(lm, path.read_bytes()[: path.stat().st_size * 3 // 4])


def test_no_picture_is_passed_over(lm):
    with pytest.raises(tw.Error, match="not 'video'"):
        lm.chat(asking({"type": "video", "video": "a.mp4"}))
    with pytest.raises(tw.Error, match='not "images"'):
        lm.chat([{"role": "user", "content": "What?", "images": [PICTURE]}])


def test_texts_share_pages_only_if_they_show_the_same_picture(paths, lm):
    one, other = painting(50, 20), painting(51, 20)
    first = ask(lm, one)
    assert ask(lm, one, text="Why?").usage.cached_tokens > first.usage.prompt_tokens - 6
    fresh = tw.LanguageModel(paths[0], projector=paths[1], threads=1)
    assert first.logprobs != ask(lm, other).logprobs == ask(fresh, other).logprobs


def test_text_stays_text(lm):
    assert lm.render("Hi") == "Hi;"
    lengths = [ask(lm, PICTURE, text=text).usage.prompt_tokens for text in ("<image>", "(image)")]
    assert lengths[0] == lengths[1]


def test_image_tokens_bounds_the_tiles(paths):
    lm = tw.LanguageModel(paths[0], projector=paths[1], image_tokens=11)
    assert ask(lm, PICTURE, text="").usage.prompt_tokens == 4 + 4


def test_the_server_and_the_command(lm, paths, program, tilewright, tmp_path):
    expected = ask(lm, PICTURE)
    with serving(program, paths[0], f"--projector={paths[1]}") as server:

        def call(part):
            return server.call(
                "/v1/chat/completions",
                {"messages": asking(part), "max_tokens": 8, "temperature": 0},
            )

        assert (
            json.loads(call(url_of(file_of(PICTURE)))[1])["choices"][0]["message"]["content"]
            == expected
        )
        for url, message in [
            (server.url, "fetches no URL"),
            ("data:;base64,!", "base64 is damaged"),
        ]:
            status, body = call({"type": "image_url", "image_url": {"url": url}})
            assert status == 400 and message in body
    PICTURE.save(tmp_path / "p.png")
    assert (
        tilewright(f"chat {paths[0]} What? --projector {paths[1]} --image p.png -n 8").splitlines()
        == (expected + "\n").splitlines()
    )


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (b"", "not a PNG, JPEG, GIF or BMP file"),
        (file_of(PICTURE)[:20], "picture 1: its header is damaged"),
        (file_of(PICTURE)[:200], "damaged or cut short"),
        (file_of(Image.new("1", (12000, 12000))), "12000 x 12000 pixels"),
        (Image.new("L", (300, 1)), "more than 200 times"),
        ("missing.png", "cannot read the picture 'missing.png'"),
        ("https://localhost/a.png", "No other is fetched"),
        (7, "must be a path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pictures(lm, picture, message):
    with pytest.raises(tw.Error, match=message):
        ask(lm, picture)


def test_models_that_cannot_take_it(paths, tmp_path):
    for options, message in [
        ({}, "takes no pictures"),
        ({"projector": paths[0]}, "it is no projector"),
        (
            {"projector": Tower(32).write(tmp_path / "narrow.gguf")},
            "for a model of width 32, not 64",
        ),
        ({"projector": paths[1], "context": 20}, "the context holds 20"),
        ({"projector": paths[1], "chat_template": "{{ 1 }}"}, "must write the token '<image>'"),
    ]:
        with pytest.raises(tw.Error, match=message):
            ask(tw.LanguageModel(paths[0], **options), PICTURE)
