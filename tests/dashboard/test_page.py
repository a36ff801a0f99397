"""The dashboard in Chromium, against a real server."""

import re

import numpy as np
import pandas as pd
import pytest
from dashboard.browser import chromium
from playwright.sync_api import Error, expect
from programs import find

import sidecode
from sidecode_core.network import Address

PATIENCE_MS = 60_000
QUICK = {"max_error": 0.01, "codec": "direct"}
AWKWARD_NAMES = [
    "<img src=x onerror=alert(1)>",
    "\"'><script>alert(1)",
    "a?b=c&d#e %2F+\\",
    "__proto__",
    "שלום 🌊 " + "long" * 45,
]

expect.set_options(PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium(find("chromium")) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Whatever the test does, no script may fail, and nothing may be asked of another host."""
    faults, hosts = [], set()
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda it: faults.append(it.error.stack))
        context.on("dialog", lambda it: faults.append(it.message) or it.dismiss())
        context.on("console", lambda it: it.type == "error" and faults.append(it.text))
        context.on("request", lambda it: hosts.add(it.url.split("/")[2]))
        yield context.new_page()
    assert [it for it in faults if not it.startswith("Failed to load resource")] == []
    assert len(hosts) == 1


def choose(page, panel, name):
    page.locator(panel).get_by_role("button", name=name, exact=True).first.click()


def rows(page, panel):
    return page.locator(f"{panel} tbody tr")


def test_it_starts_empty_and_follows_transfers_live(page, server, admin, link, field_pair):
    page.goto(server.url)
    expect(page.get_by_text("No transfers yet")).to_be_visible()
    expect(page.get_by_role("button", name="Log out")).to_be_hidden()

    source, side = field_pair
    admin.put("forecast", side)
    report = link.send(source, "forecast", name="observed", max_error=0.01, codec="polar")
    saved = (source.nbytes - report.uplink_bytes) / 1000
    expect(page.locator("#totals .figure").first).to_have_text(f"{saved:.3g} kB")
    expect(page.get_by_text("No transfers yet")).to_be_hidden()
    expect(page.locator("#scatter .mark")).to_have_count(1)
    expect(page.locator("#timeline .dot")).to_have_count(3)
    captions = ["Stored: observed", "Side: forecast", "Stored − forecast"]
    expect(page.locator("figcaption")).to_have_text(captions)

    rounds = admin.rounds(admin.transfers()[0]["number"])
    bars = page.locator("#transfer .chart").first.locator(".bar")
    heights = np.array(bars.evaluate_all("bars => bars.map(it => it.height.baseVal.value)"))
    sizes = np.array([it["uplink_bytes"] for it in rounds])
    assert heights / heights.max() == pytest.approx(sizes / sizes.max(), abs=1e-4)


def test_the_plot_shows_a_measurement_beside_its_estimate(page, server, admin, link, field_pair):
    source, side = (it[:4] for it in field_pair)
    admin.put("side", side)
    link.send(source, "side", name="fused", noise=0.02, fuse=True)
    link.send(source, name="exact", lossless=True, codec="direct")
    page.goto(server.url)
    marks = page.locator("#scatter .mark")
    fused, exact = (marks.filter(has_text=name) for name in ("fused", "exact"))
    expect(fused.locator(".ring")).to_have_count(1)
    expect(fused.locator(".dot")).to_have_count(0)
    expect(rows(page, "#transfers").last).to_contain_text("≈")
    left, right = fused.bounding_box(), exact.bounding_box()
    assert left["x"] < right["x"]
    assert left["y"] < right["y"]

    measured = admin.measure("fused", source)["measured_distortion"]
    expect(fused.locator(".dot")).to_have_count(1)
    fused.click()
    expect(page.locator("#transfer")).to_contain_text(f"from the source{measured:.3g}")


def test_lines_go_by_sender_or_by_feed(page, server):
    for sender, frames in (("north", 3), ("south", 2)):
        with (
            sidecode.connect(server.address, token=server.token(sender, writes=["*"])) as link,
            link.stream(f"{sender}-buoy", **QUICK) as stream,
        ):
            for frame in range(frames):
                stream.send(np.full(4, float(frame)))
    page.goto(f"{server.url}/login#{server.token()}")
    expect(rows(page, "#legend")).to_contain_text(["north3", "south2"])
    expect(page.locator("#timeline .chart").first.locator(".curve")).to_have_count(2)
    choose(page, "#legend", "south")
    expect(rows(page, "#transfers")).to_have_count(2)

    page.get_by_label("By").first.select_option("feed")
    expect(rows(page, "#legend")).to_contain_text(["north-buoy3", "south-buoy2"])
    page.get_by_label("Only").fill("north-buoy")
    page.keyboard.press("Enter")
    expect(page.locator("#scatter .mark")).to_have_count(3)
    page.reload()
    expect(rows(page, "#legend")).to_contain_text(["north-buoy3"])
    page.go_back()
    expect(page.locator("#scatter .mark")).to_have_count(5)


def test_awkward_names_stay_text_on_a_narrow_dark_screen(page, server):
    token = server.token("<b>admin")
    with sidecode.Admin(server.url, token=token) as admin:
        for name in AWKWARD_NAMES:
            table = pd.DataFrame({name: np.sin(np.arange(9.0)), "<i>": np.cos(np.arange(9.0))})
            admin.put(f"{name}!", table)
            with sidecode.connect(server.address, token=server.token(name)) as link:
                link.send(table, f"{name}!", name=name, replace=True, **QUICK)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{server.url}/login#{token}")
    for name in AWKWARD_NAMES:
        choose(page, "#legend", name)
        expect(rows(page, "#transfers")).to_have_count(1)
        expect(page.locator("#transfer bdi")).to_have_text([name, name, f"{name}!"])
        expect(page.locator("#preview option")).to_have_text([name, "<i>"])
        expect(page.locator("figcaption bdi")).to_have_text([name, f"{name}!", f"{name}!"])
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        choose(page, "#legend", name)
    expect(page.locator("body").locator("img, script, i")).to_have_count(0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")


def test_the_browser_refuses_text_as_markup_and_inline_styles(browser, server):
    with browser.new_page() as page:
        page.goto(server.url)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")
        page.evaluate("document.body.setAttribute('style', 'float: left')")
        expect(page.locator("body")).to_have_css("float", "none")


def test_arrays_of_every_form_have_a_preview(page, server, admin):
    ramp = np.arange(600.0)
    forms = {
        "series": (np.where(ramp % 100 < 20, np.nan, ramp), ".curve[d*=L]", 1),
        "constant": (np.zeros(5), ".curve[d*=L]", 1),
        "scalar": (np.array(3), ".dot", 1),
        "extreme": (np.array([-1.7e308, 0, 1.7e308, np.inf]), ".chart", 1),
        "last digit": (1 + 2.0**-52 * np.arange(3), ".chart", 1),
        "tiny": (np.array([-5e-324, 5e-324]), ".chart", 1),
        "narrow": (ramp.reshape(200, 3), ".curve[d*=L]", 3),
        "cube": (ramp.reshape(2, 10, 30), "figure > canvas", 1),
        "gaps": (np.full(4, np.nan), ".nothing", 1),
        "empty": (np.zeros((0, 3)), ".nothing", 1),
    }
    for name, (values, _, _) in forms.items():
        admin.put(name, values)
    page.goto(server.url)
    for name, (_, selector, count) in forms.items():
        choose(page, "#arrays", name)
        expect(page.locator("#preview b")).to_have_text(name)
        expect(page.locator(f"#preview {selector}")).to_have_count(count)
    admin.remove("empty")
    expect(page.locator("#preview")).to_have_text("the server has no array named 'empty'")


def test_only_a_feed_is_set_against_the_first_rows_of_a_longer_side(page, server, admin, link):
    side = np.arange(30.0).reshape(10, 3)
    admin.put("side", side)
    link.send(side[6:], "side", rows=6, name="batch", **QUICK)
    with link.stream("feed", side="side", **QUICK) as stream:
        stream.send(side[0])
    page.goto(server.url)
    captions = page.locator("figcaption")
    expect(captions).to_have_text(["Stored: feed", "Side: side", "Stored − side"])
    choose(page, "#arrays", "batch")
    expect(captions).to_have_text(["Stored: batch", "Side: side"])


def test_an_axis_has_two_ticks_to_show_its_scale(page, server, admin, link):
    admin.put("side", np.linspace(275.5, 284.5, 9))
    link.send(np.linspace(275.5, 284.5, 9), "side", name="air", **QUICK)
    page.goto(server.url)
    ticks = page.locator("#preview .chart").first.locator("text[text-anchor=end]")
    expect(ticks).to_have_text(["276", "278", "280", "282", "284"])


def test_the_keyboard_pages_and_chooses_and_keeps_its_place(page, server, link):
    for number in range(12):
        link.send(np.ones(3), name=f"array-{number:02}", **QUICK)
    page.goto(server.url)
    page.locator("#transfers").get_by_role("button", name="Next").press("Enter")
    expect(rows(page, "#transfers")).to_contain_text(["array-01", "array-00"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#transfer b")).to_have_text("array-00")
    expect(page.locator(":focus")).to_have_text("array-00")

    page.get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Paused")
    page.get_by_label("Names that begin").fill("array-1")
    page.keyboard.press("Enter")
    expect(rows(page, "#arrays")).to_contain_text(["array-10", "array-11"])


def test_it_says_when_a_login_is_needed_or_has_lapsed(page, server):
    token = server.token("operator")
    page.goto(server.url)
    expect(page.get_by_role("alert")).to_contain_text("needs an admin token")
    page.get_by_role("link", name="Log in").click()
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Live")
    server.server.store.tokens.remove("operator")
    expect(page.get_by_role("alert")).to_contain_text("Your login has lapsed")

    page.goto(f"{server.url}/login#{server.token('next')}")
    page.get_by_role("button", name="Log out").click()
    expect(page).to_have_url(re.compile("/login$"))
    assert page.context.cookies() == []


def test_it_says_when_the_server_is_unreachable_and_recovers(page, start_server):
    with start_server() as server:
        page.goto(server.url)
        expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("#totals")).to_be_visible()
    with start_server(http=Address.parse(server.url.removeprefix("http://"))):
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_empty()
