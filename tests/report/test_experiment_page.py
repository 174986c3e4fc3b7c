from xml.etree import ElementTree

import pytest

MARKUP = "<img src=x onerror=alert(1)>"
EXPERIMENT = f"""
data = "experiment.csv"
noise = [0, 10, 20]
test.folds = 2
model = [{{ model = "sshmm", name = "{MARKUP}" }}, {{ steps = 4, widths = 8, depth = 2 }}]
"""


@pytest.fixture(scope="module")
def results(wattsplit, folder):
    wattsplit("simulate", "-o", "experiment.csv", "--days", "2")
    (folder / "experiment.toml").write_text(EXPERIMENT)
    wattsplit("experiment", "experiment.toml", "-o", "results")
    return folder / "results"


@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_fits_and_names_stay_text(browser, results, width):
    page, faults = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: faults.append(message.text))
    page.goto((results / "report.html").as_uri())
    assert page.locator("th", has_text=MARKUP).count() and page.locator("svg text", has_text=MARKUP).count()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    with page.expect_download() as saved:
        page.get_by_text("Save as SVG").first.click()
    assert (
        saved.value.path().read_bytes() == (results / "figures" / saved.value.suggested_filename).read_bytes()
    )
    page.close()
    assert not faults


def test_figures_are_svg(results):
    tags = {ElementTree.parse(figure).getroot().tag for figure in (results / "figures").iterdir()}
    assert tags == {"{http://www.w3.org/2000/svg}svg"}
