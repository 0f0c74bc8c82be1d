"""The server's chat page in Chromium, if Selenium is installed."""

import pytest
from gguf_models import reciter
from javascript import open_chromium
from servers import serving

waiting = pytest.importorskip("selenium.webdriver.support.wait", reason="needs selenium")
pytestmark = pytest.mark.programs("chromium", "chromedriver")

MARKUP = "<img src=x onerror=\"document.title='run'\"> é <b>&amp;</b>"
# It refuses a third question, and so shows that the page sends the whole conversation.
TEMPLATE = "{{ raise_exception('Enough: ' ~ messages[1].content[:4]) if messages[4] }}."


@pytest.fixture(scope="module")
def browser():
    with open_chromium() as driver:
        yield driver


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = reciter(["<think>Hm.", "</think>", MARKUP[:9], MARKUP[9:]], template=TEMPLATE)
    return model.write(tmp_path_factory.mktemp("page") / "reciter.gguf")


def expect(browser, selector, texts):
    def holds(_):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return browser.execute_script(script, selector) == texts

    waiting.WebDriverWait(browser, 30, 0.05).until(holds, f"{selector} is not {texts}")


def ask(browser, question):
    expect(browser, "#send", ["Send"])
    browser.find_element("id", "question").send_keys(question + "\n")


def test_a_conversation_is_shown_as_text(browser, program, path):
    with serving(program, path) as server:
        browser.get(server.url)
        for turn in (1, 2):
            ask(browser, "<i>Hi</i>")
            expect(browser, ".assistant", [MARKUP] * turn)
        expect(browser, ".user", ["<i>Hi</i>"] * 2)
        expect(browser, ".thoughts", ["Hm."] * 2)
        expect(browser, "#log div *", [])
        assert browser.title == "Tilewright"
        ask(browser, "More")
        expect(browser, ".error", ["the chat template: line 1: Enough: <img"])
        assert browser.find_element("id", "question").get_property("value") == "More"
        browser.find_element("id", "clear").click()
        ask(browser, "")
        expect(browser, "#log div", ["More", "Hm.", MARKUP])


def test_the_page_asks_for_the_key(browser, program, path):
    with serving(program, path, "--api-key=secret") as server:
        browser.get(server.url)
        expect(browser, ".error", ["Enter this server's API key above."])
        browser.find_element("id", "key").send_keys("secret\t")
        ask(browser, "Hi")
        expect(browser, ".assistant", [MARKUP])


def test_another_sites_page_gets_no_work_done(browser, program, path):
    post = """const [url, done] = arguments;
        fetch(url, {method: "POST", mode: "no-cors", body: '{"prompt": "a"}'}).then(() => done())"""
    with serving(program, path) as server, serving(program, path) as other:
        # Unlike the chat page, this one has no policy that would keep the request in.
        browser.get(other.url + "/health")
        browser.execute_async_script(post, server.url + "/v1/completions")
        assert server.metric("steps_total") == 0
        browser.execute_async_script(post, other.url + "/v1/completions")
        assert other.metric("steps_total") > 0
