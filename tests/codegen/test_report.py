"""The report, as a browser shows it."""

import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from small_classifier import small_data, small_model

from shiftloom import generate, run, write_report

HOSTILE = ('</text></svg><img src=x onerror="alert(1)">', "{{ 7*7 }} $\\x$ */ \"'\n`define 層")
CLASSES = ("<script>alert(2)</script>", "b & c", "$d$", "é")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("report") / "bundle", small_data()["images"]
    model = small_model(HOSTILE)
    return generate(model, folder, calibration=images, mean=0.5, std=0.25, cycles_per_image=500)


@pytest.fixture(scope="module")
def show():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(path):
            page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: requests.append(message.text))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert page.locator("script, [onerror]").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 420
            return page

        yield open_page
        browser.close()


def test_the_bundles_page_shows_the_plan_and_the_error(bundle, show):
    page = show(bundle.path / "report.html")
    names = page.locator("#pipeline tbody th").all_text_contents()
    assert names == [row.name for row in bundle.plan.rows]
    assert set(HOSTILE) <= set(names)
    assert page.inner_text("#planned-rate") == f"{bundle.plan.cycles_per_image:,}"
    assert page.locator("#quantization svg").is_visible()
    assert page.locator("#accuracy, #confusion, #activity").count() == 0


def test_a_runs_page_shows_scores_mistakes_and_cycles(bundle, show, tmp_path):
    images, labels = small_data(20).values()
    result = run(bundle.path, images, labels)
    result = replace(result, dataset=replace(result.dataset, class_names=CLASSES))
    write_report(bundle.path, tmp_path / "run.html", result)
    page = show(tmp_path / "run.html")

    wrong = np.flatnonzero(result.predictions != labels)
    assert page.inner_text("#accuracy") == f"{100 - 5 * len(wrong)}%"
    assert page.locator("figcaption").all_text_contents() == [
        f"{CLASSES[labels[n]]} {CLASSES[result.predictions[n]]}" for n in wrong
    ]
    first = page.locator("figure img").first
    assert first.evaluate("image => image.naturalWidth") == images.shape[2]
    png = base64.b64decode(first.get_attribute("src").partition(",")[2])
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), images[wrong[0]])

    cells = [text for text in page.locator("#confusion text").all_text_contents() if text.isdigit()]
    _, counts = np.unique(labels * len(CLASSES) + result.predictions, return_counts=True)
    assert list(map(int, cells)) == counts.tolist()
    busiest = max(result.activity, key=lambda layer: layer.busy)
    assert page.text_content("#activity b") == busiest.layer


def test_a_run_without_labels_or_cycles_has_a_page_too(bundle, show, tmp_path):
    result = run(bundle.path, small_data(1)["images"], backend="model")
    write_report(bundle.path, tmp_path / "run.html", result)
    assert show(tmp_path / "run.html").locator("#accuracy, #rate, #activity").count() == 0
