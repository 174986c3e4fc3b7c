"""The page, in Chromium."""

import re
import shutil
import time

import pytest
from live_rig import METER, stamp
from playwright.sync_api import expect, sync_playwright


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(locale="en-GB")
        errors = []
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def test_it_shows_live_power_energy_and_health_and_keeps_names_as_text(rig, model, home, page):
    name = "<img src=x onerror=alert(1)>"
    plug = 'record = "days"\n[[meter.plug]]\nname = "a<b>c"\ntopic = "<script>x</script>"'
    rig.configure(METER.replace('"home"', f'"{name}"') + plug, model=model)
    service = rig.start()
    page.goto(service.url)
    expect(page.locator("h2")).to_have_text(name + "silent")

    start = time.time() // 60 * 60 - 120 * 60
    rows = [row | {"time": stamp(start + 60 * index)} for index, row in enumerate(home[:120])]
    rig.client.replay(rows)
    rig.client.send("meter", "<b>")
    state = rig.client.states(until=rows[-1]["time"], topic="wattsplit/_img_src_x_onerror_alert_1__/state")[
        -1
    ]

    expect(page.locator("h2")).to_have_text(name + "live")
    heater = page.locator(".appliances tr", has_text="heater").locator("td")
    power, total = f"{state['heater_power']:,.0f} W", f"{state['heater_energy']:.2f} kWh"
    expect(heater).to_have_text(["on", "", power, re.compile(r"\d\.\d\d kWh"), total])
    inputs = page.locator(".inputs tbody tr")
    expect(inputs).to_contain_text(["1 malformed", "<script>x</script> (a<b>c)never"])
    assert page.locator("main img, main b, main script").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    service.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_fleet_is_searched(rig, model, page):
    rig.configure("".join(METER.replace('"home"', f'"Flat {number}"') for number in range(30)), model=model)
    page.goto(rig.start().url)
    expect(page.locator("#count")).to_have_text("Showing 20 of 30")
    page.get_by_label("Find a meter").fill("flat 27")
    expect(page.locator("h2")).to_have_text(["Flat 27silent"])


def test_it_is_read_only_and_answers_only_to_its_own_names(rig, model):
    rig.configure(model=model)
    service = rig.start()
    assert service.get("/", method="POST")[0] == 405
    assert service.get("/../service.toml")[0] == 404
    assert service.get("/status.json", headers={"Host": "other.example"})[0] == 403
    assert service.get("/status.json", headers={"Host": "localhost:1"})[0] == 200
