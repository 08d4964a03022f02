"""The live page and the API's page, in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.service import changed, onboard, serving
from support.stream import until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)>"
PIXEL = "([x, y]) => [...waterfall.getContext('2d').getImageData(x, y, 1, 1).data]"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser):
    """It may raise no error, open no dialog, and ask nothing of another host."""
    faults = []
    with browser.new_context(viewport={"width": 1000, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        own = re.compile(r"data:|http://([^/]*@)?127\.0\.0\.1:")
        page.on("request", lambda request: own.match(request.url) or faults.append(request.url))
        yield page
    assert not faults


def test_an_operators_flight(page, model, survey, flight, tmp_path):
    path = changed(model, tmp_path / "model.hsw", classes=(MARKUP, "red tarp"))
    with onboard(path, survey) as pair:
        page.goto(str(pair.client.base_url))
        expect(page.locator("#stopped")).to_contain_text("waiting for a camera")
        with pair.camera(flight) as camera:
            camera.send(flight.counts)
            expect(page.locator("#stopped")).to_contain_text("The stream has stopped")
        expect(page.locator("#state")).to_have_text("Ended")
        expect(page.locator("#latency")).to_contain_text("ms")
        expect(page.locator("#lost")).to_have_text("0")

        area = page.locator("#waterfall").bounding_box()
        zoom = area["width"] / flight.counts.shape[1]

        def inside(line, sample):
            return (sample + 0.5) * zoom, (len(flight.counts) - line - 0.5) * zoom

        def point_at(line, sample):
            x, y = inside(line, sample)
            page.mouse.move(area["x"] + x, area["y"] + y)

        line, sample, label = flight.targets[flight.targets[:, 0].argmax()].tolist()
        x, y = inside(line, sample)
        ring = [x, y + zoom / 2 + 6]
        until(lambda: page.evaluate(PIXEL, ring)[1] > 190)  # a confirmed detection's green
        assert page.evaluate(PIXEL, [x, y])[3] == 255

        point_at(line, sample)
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#pixel")).to_contain_text(f"line {line} · sample {sample} · score")
        expect(page.locator("#legend")).to_contain_text(f"learned: {(MARKUP, 'red tarp')[label]}")

        for mode, route in (("Context Mode", "context"), ("STIM", "stim")):
            page.get_by_role("radiogroup").get_by_text(mode).click()
            point_at(line - 4, sample - 3)
            page.mouse.down()
            point_at(line + 4, sample + 3)
            page.mouse.up()
            expect(page.locator("#result-title")).to_contain_text(f"{mode}, 9 ")
            box = {"line": line - 4, "lines": 9, "sample": sample - 3, "samples": 7}
            found = pair.post(route, box).json()["found"]
            assert found or route == "stim"
            words = f"line {line}, sample {sample}." if found else "Nothing is over"
            expect(page.locator("#result-text")).to_contain_text(words)
            assert page.evaluate("document.getElementById('result-picture').naturalWidth")
            page.click("#result-close")

        page.locator(".row", has_text=MARKUP).filter(has_text="confirmed").first.click()
        expect(page.locator("#legend")).to_contain_text(f"learned: {MARKUP}")
        assert not page.locator("img[src=x]").count()

        page.locator("#alarm-rate").fill("-6")
        until(lambda: pair.get("/v1/status")["runtime"]["false_alarm_rate"] == 1e-6)
        (camera := pair.camera(flight)).wait_until_ready()
        camera.__exit__(RuntimeError)
        expect(page.locator(".row")).to_have_count(0)
        pair.runtime.process.kill()
        expect(page.locator("#stopped")).to_contain_text("the runtime is not answering")
    expect(page.locator("#state")).to_have_text("Offline")


def test_both_pages_work_offline_and_with_a_token(page, model_path):
    with serving(model_path, token=(token := "0123456789abcdef")) as service:
        page.goto(f"http://anyone:{token}@127.0.0.1:{service.port}/")
        expect(page.locator("#state")).to_have_text("No stream")
        expect(page.locator("#legend")).to_contain_text("learned: red tarp")
        page.goto(f"http://127.0.0.1:{service.port}/docs")
        expect(page.locator(".opblock", has_text="/v1/context")).to_be_visible()
