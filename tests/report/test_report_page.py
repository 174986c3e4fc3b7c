"""The report page in Chromium. Its figures are worked out again here, from the table."""

import csv
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
START = datetime(2024, 3, 30, tzinfo=UTC)


@pytest.fixture(scope="module")
def year(wattsplit):
    wattsplit("simulate", "--days", "365", "-o", "year.csv")
    wattsplit("report", "year.csv", "year.csv", "--tariff", "0.3", "--currency", "€", "-o", "year.html")
    return "year.html"


@pytest.fixture
def report_of(wattsplit, folder):
    """The report on rows of (minutes from the start, watts...), which are also its truth."""

    def report_of(names, rows, *options):
        with (folder / "table.csv").open("w", newline="") as file:
            timed = [[(START + timedelta(minutes=minute)).isoformat(), *watts] for minute, *watts in rows]
            csv.writer(file).writerows([["time", *names], *timed])
        wattsplit("report", "table.csv", "table.csv", "-o", "table.html", *options)
        return "table.html"

    return report_of


def shown(page):
    """The stretch of time on the timeline, once it is drawn."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    ends = page.locator("#shown").inner_text().split(" · ")[0].split(" to ")
    return [datetime.strptime(end, "%a %d %b %Y, %H:%M") for end in ends]


def days_shown(page):
    start, end = shown(page)
    return (end - start) / timedelta(days=1)


def along(page, canvas, share):
    """The point that far along a chart, past its axis."""
    page.locator(canvas).scroll_into_view_if_needed()
    box = page.locator(canvas).bounding_box()
    return box["x"] + 44 + share * (box["width"] - 44), box["y"] + box["height"] / 2


def pixels_of(page, canvas, colour):
    return page.locator(canvas).evaluate(
        """(canvas, colour) => {
          const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
          copy.drawImage(canvas, 0, 0);
          const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
          const pixel = new Uint32Array(new Uint8Array([...colour, 255]).buffer)[0];
          return new Uint32Array(data.buffer).filter((each) => each === pixel).length;
        }""",
        list(bytes.fromhex(colour)),
    )


def cells(page, rows):
    script = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return [[cell.replace("\xa0", " ") for cell in row] for row in page.locator(rows).evaluate_all(script)]


def number(text):
    return float(re.sub(r"[^\d.]", "", text))


def test_a_year_zooms_by_button_drag_key_and_double_click(visit, year):
    page = visit(year)
    assert days_shown(page) == 3
    page.get_by_role("button", name="All", exact=True).click()
    assert days_shown(page) == 365
    page.mouse.move(*along(page, "#stack", 0.5))
    page.mouse.down()
    page.mouse.move(*along(page, "#stack", 0.6))
    page.mouse.up()
    assert days_shown(page) == pytest.approx(36.5, abs=1)
    assert abs(shown(page)[0] - datetime(2024, 9, 2, 12)) < timedelta(days=1)
    page.get_by_role("button", name="Week").click()
    page.get_by_label("Zoom in", exact=True).click()
    assert days_shown(page) == pytest.approx(3.5, abs=0.001)
    start = shown(page)[0]
    page.locator("#stack").press("ArrowLeft")
    assert start - shown(page)[0] == timedelta(hours=21)
    page.mouse.dblclick(*along(page, "#stack", 0.3))
    assert days_shown(page) == 365


def test_on_a_phone_it_fits_and_a_pinch_zooms(visit, year):
    page = visit(year, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for table in ["#appliances", "#runs"]:
        assert page.locator(f"{table} .scroll").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    assert days_shown(page) == 1
    screen = page.context.new_cdp_session(page)
    for kind, shares in [("touchStart", [0.4, 0.6]), ("touchMove", [0.1, 0.9]), ("touchEnd", [])]:
        fingers = [dict(zip("xy", along(page, "#stack", share), strict=True)) for share in shares]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert days_shown(page) == pytest.approx(0.25, abs=0.02)


def test_dark_mode_reaches_the_page_and_its_charts(visit, year):
    page, light_rule, dark_rule = visit(year), "e2e5ea", "30363f"
    assert pixels_of(page, "#stack", light_rule) and not pixels_of(page, "#stack", dark_rule)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    shown(page)
    assert pixels_of(page, "#stack", dark_rule) and not pixels_of(page, "#stack", light_rule)


def test_the_legend_hides_an_appliance_in_every_chart(visit, year):
    page, charts, largest = visit(year), ["#stack", "#days canvas", "#hours canvas"], "3b82c4"
    assert all(pixels_of(page, chart, largest) > 1000 for chart in charts)
    page.locator(".legend button").first.click()
    shown(page)
    assert not any(pixels_of(page, chart, largest) for chart in charts)


def test_markup_in_names_stays_text(visit, report_of):
    names = ["<img/src=x/onerror=alert(1)>", "</script><b>bold", "a\"'&amp<!--"]
    title = "</title><b>Home"
    rows = [(minute, *[minute % 60 // 50 * watts for watts in (900, 800, 700)]) for minute in range(300)]
    page = visit(report_of(names, rows, "--title", title, "--tariff", "1", "--currency", "<b>"))
    page.get_by_label("Order").select_option("Latest first")
    page.mouse.move(*along(page, "#stack", 0.99))
    for place in ["#appliances", ".legend", "#truth h3", "#tip", "#runs tbody"]:
        assert set(page.locator(f"{place} .name").all_inner_texts()) - {"total"} == set(names), place
    assert page.title() == page.locator("h1").inner_text() == title
    assert page.locator("img, b").count() == 0


def test_days_and_costs_follow_the_homes_clock_through_daylight_saving(visit, report_of):
    zone, days, cost = ZoneInfo("Europe/Amsterdam"), Counter(), 0
    rows = [(minute, 150 + minute * 37 % 900, minute * 37 % 900) for minute in range(3 * 1440)]
    for minute, _, watts in rows:
        local = (START + timedelta(minutes=minute)).astimezone(zone)
        days[f"{local:%Y-%m-%d}"] += watts / 60_000
        cost += watts / 60_000 * (2 if local.weekday() == 6 else 1 if 7 <= local.hour < 23 else 0.5)
    tariff = "1, 23:00-07:00=0.5, sun=2"
    page = visit(report_of(["mains", "pump"], rows, "--timezone", zone.key, "--tariff", tariff))
    pump, other = cells(page, "#appliances tbody tr")
    assert number(pump[3]) == pytest.approx(days.total(), abs=0.05)
    assert number(pump[4]) == pytest.approx(cost, abs=0.005)
    assert other[3] == "10.8 kWh"
    listed = {day: number(energy) for day, energy, *_ in cells(page, "#daily tbody tr")}
    assert listed == pytest.approx(days, rel=0.005)
    assert shown(page) == [datetime(2024, 3, 30, 1), datetime(2024, 4, 2, 2)]


def test_a_run_is_listed_and_leads_to_its_readings(visit, report_of):
    oven = [2000 * (600 <= minute < 645) + 1000 * (6000 <= minute < 6030) for minute in range(5 * 1440)]
    page = visit(report_of(["mains", "oven"], [(n, watts + 80, watts) for n, watts in enumerate(oven)]))
    assert cells(page, "#runs tbody tr") == [
        ["oven", "Sat 30 Mar, 10:00", "45 min", "2,000 W", "1.5 kWh"],
        ["oven", "Wed 3 Apr, 04:00", "30 min", "1,000 W", "0.5 kWh"],
    ]
    expect(page.locator(".cards div", has_text="Always on")).to_contain_text("80.0 W")
    page.get_by_role("button", name="Sat 30 Mar, 10:00").click()
    assert shown(page) == [datetime(2024, 3, 30, 9, 15), datetime(2024, 3, 30, 11, 30)]
    page.mouse.move(*along(page, "#stack", 0.5))
    assert cells(page, "#tip tr") == [["oven", "2,000 W"], ["other", "80 W"], ["total", "2,080 W"]]


def test_a_few_minutes_count_in_watt_hours_and_say_nothing_of_a_year(visit, report_of):
    page = visit(report_of(["mains", "lamp"], [(minute, 50, 30) for minute in range(10)]))
    assert cells(page, "#appliances tbody tr")[0][3] == "5.00 Wh"
    assert "a year" not in page.locator(".cards").inner_text()


def test_it_opens_on_readings_and_not_on_a_gap(visit, report_of):
    minutes = [*range(4 * 1440), 20 * 365 * 1440]
    page = visit(report_of(["fridge"], [(minute, 100) for minute in minutes]))
    assert shown(page) == [datetime(2024, 3, 31), datetime(2024, 4, 3)]


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 0, 0), (1, 0, 0)],
        [(0, -500, ""), (1, "", 20), (2, -400, 20)],
        [(60 * hour, 1e9, 1e-9) for hour in range(30)],
    ],
    ids=["nothing drawn", "export and empty cells", "extremes"],
)
def test_odd_tables_show_no_broken_number(visit, report_of, rows):
    page = visit(report_of(["mains", "fridge"], rows, "--tariff", "0.3"))
    page.mouse.move(*along(page, "#hours canvas", 0.01))
    assert not re.search(r"NaN|undefined|\binf|Infinity", page.locator("body").inner_text())


def test_a_longer_truth_is_drawn_at_the_estimates_times(visit, wattsplit, folder):
    truth = [f"2024-01-01T{hour:02}:00:00Z,{100 * hour}" for hour in range(24)]
    (folder / "truth.csv").write_text("\n".join(["time,oven", *truth]))
    (folder / "guess.csv").write_text("\n".join(["time,oven", *(row + "1" for row in truth[6:18])]))
    wattsplit("report", "guess.csv", "truth.csv", "-o", "guess.html")
    page = visit("guess.html")
    point = along(page, "#truth canvas", 0.3)
    shown(page)
    page.mouse.move(*point)
    assert cells(page, "#tip tr") == [["estimated", "9,001 W"], ["measured", "900 W"]]
