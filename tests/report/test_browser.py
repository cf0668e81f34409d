"""The page in Chromium."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import lineal

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs Chromium"
)

YES, NO, COLUMN = "</script><b>$1 or $2", "{{ no }} & <i>", "<img src=x> $a_1$ 价格"
FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
    disable-component-update disable-sync disable-dev-shm-usage"""

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(500, 2)), columns=[COLUMN, "_b"])
POSITIVE = (2 * X[COLUMN] + rng.logistic(size=500) > 1).to_numpy()
Y = np.where(POSITIVE, YES, NO)
MODEL = LogisticRegression().fit(X, Y)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    lineal.evaluate(MODEL, X, Y, pos_label=YES).save(directory / "report.html")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    root_flags = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*FLAGS.split(), f"user-data-dir={directory / 'profile'}", *root_flags]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get((directory / "report.html").as_uri())
        yield browser


def get_text(page, name):
    return page.find_element("id", name).text


def get_marker_position(page, name):
    """Return the marker's coordinates in the plot's unit square."""
    marker, box = (
        page.execute_script(
            "return arguments[0].getBBox()", page.find_element("id", f"{name}-{suffix}")
        )
        for suffix in ("point", "square")
    )
    x, y = marker["x"] + marker["width"] / 2, marker["y"] + marker["height"] / 2
    return (x - box["x"]) / box["width"], 1 - (y - box["y"]) / box["height"]


def test_the_slider_moves_the_counts_the_rates_and_both_points(page):
    keys, proba, tp_counts = webdriver.Keys, MODEL.predict_proba(X)[:, 0], set()
    assert get_text(page, "threshold-value") == "0.5"
    for presses in ("", keys.RIGHT * 25, keys.LEFT * 90, keys.HOME):
        page.find_element("id", "threshold").send_keys(presses)
        predicted = proba >= float(get_text(page, "threshold-value"))
        tp, fn, fp, tn = (
            np.sum(a & c) for a in (POSITIVE, ~POSITIVE) for c in (predicted, ~predicted)
        )
        assert [int(get_text(page, cell)) for cell in ("tp", "fn", "fp", "tn")] == [tp, fn, fp, tn]
        precision, recall = tp / (tp + fp), tp / (tp + fn)
        assert [get_text(page, "precision"), get_text(page, "recall")] == [
            f"{precision:.1%}",
            f"{recall:.1%}",
        ]
        assert get_marker_position(page, "roc") == pytest.approx((fp / (fp + tn), recall), abs=1e-4)
        assert get_marker_position(page, "pr") == pytest.approx((recall, precision), abs=1e-4)
        tp_counts.add(tp)
    assert len(tp_counts) == 4
    page.find_element("id", "reset").click()
    assert get_text(page, "threshold-value") == "0.5"


def test_markup_and_dollars_appear_literally(page):
    assert YES in get_text(page, "verdict") and NO in get_text(page, "verdict")
    assert COLUMN in [label.text for label in page.find_elements("css selector", "svg text")]
    assert not page.find_elements("css selector", "b, i, img")


def test_the_page_loads_nothing_and_logs_no_error(page):
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.get_log("browser") == []


def test_the_page_fits_a_phone_and_prints_without_controls(page):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert not page.find_element("id", "threshold").is_displayed()
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
