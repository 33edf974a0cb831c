"""Each view of the page, by real key presses and clicks."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import photo_folder
from PIL import Image
from playwright.sync_api import expect
from review_pages import (
    current_id,
    decide_next,
    download,
    downloaded_labels,
    expect_decided,
    press,
    settle,
    vectors,
    write_page,
)

from lnl_jax.data import readers
from lnl_jax.data.dataset import Kind
from lnl_jax.review import decisions, decisions_file, pictures, report, selection

LONG = "a very long name of a class that differs only "
AWKWARD = ("<img src=x onerror=alert(1)>", '=green "a", b', "{{script}}<!--</script>", "+٣", "\x1c@a", " -1")


def test_the_first_visit_is_a_blind_spot_check_that_ends_in_a_range(tabs, tmp_path):
    data, truth = vectors(400)
    page = tabs(write_page(tmp_path, data, truth, spot_check=range(24)))
    expect(page.locator("#overview")).to_contain_text(
        "At least 12.5% of the labels are wrong; the audit estimates 25.0%"
    )
    shown = page.locator(".question").text_content()
    assert "dog" in shown and not any(word in shown for word in ("cat", "relabel", "suggest", "%"))
    press(page, "a")  # there is no suggestion to accept
    expect_decided(page, 0)

    press(page, "uuuuu" + "r" * 14)
    expect(page.locator("#range")).to_have_count(0)
    page.click("#answer-r")
    expect(page.locator("#range")).to_have_text("11.2% to 46.9% of the labels are wrong.")  # Wilson's, for 5 of 20
    press(page, "rrrr")
    page.click("text=See what to do with the result")
    # For 5 of 24 the range is 9.24% to 40.47%, of 1,200 rows, less the 5 found.
    expect(page.locator("#remaining")).to_have_text("About 106 to 481 errors remain unreviewed.")
    expect(page.locator("#view")).to_contain_text("--verified decisions.csv")


def test_typing_into_a_filter_filters_and_decides_nothing(tabs, tmp_path):
    page = tabs(write_page(tmp_path, *vectors(100, ("aardvark", "rural", "zebra"))))
    page.click("#search")
    page.keyboard.type("29")
    assert current_id(page) == "29"  # before 292 and 296, which are more suspect
    expect(page.locator("#chip-all")).to_have_text("all 13")
    expect(page.locator("#chip-flagged")).to_have_text("flagged 2")
    press(page, ["Backspace", "Backspace", "Shift+Tab", "Shift+Tab"])
    expect(page.locator("#given")).to_be_focused()
    page.keyboard.type("rural")
    expect(page.locator("#position")).to_have_text("1–10 of 100")
    expect_decided(page, 0)
    press(page, ["Escape", "a"])
    expect_decided(page, 1)


def test_keys_act_on_a_row_in_view_and_a_reload_keeps_the_place(tabs, tmp_path):
    data, truth = vectors(200)
    page = tabs(write_page(tmp_path, data, truth))
    page.click("#chip-all")
    press(page, ["ArrowRight", *"j" * 8])
    before = current_id(page)
    page.reload()
    expect(page.locator("#position")).to_have_text("11–20 of 600")
    assert current_id(page) == before
    expect(page.locator(".current")).to_be_in_viewport(ratio=0.9)

    page.mouse.move(500, 400)
    page.mouse.wheel(0, -5000)
    expect(page.locator(".card").first).to_be_in_viewport()
    expect(page.locator(".current")).to_be_in_viewport(ratio=0.7)
    decided = decide_next(page, "u")
    assert decided != [before]
    assert downloaded_labels(page, tmp_path, data) == {decided[0]: ""}


def test_the_mouse_alone_decides_once_undoes_and_withdraws(tabs, tmp_path):
    page = tabs(write_page(tmp_path, *vectors()))
    page.dblclick("#row-12-a")
    expect_decided(page, 1)
    page.click("#row-4-l")
    page.click(".option >> text=fox")
    expect(page.locator("#row-4 .decision")).to_have_text("✓ decided: fox")
    page.click("#undo")
    expect_decided(page, 1)
    page.reload()
    page.click("#row-12-w")
    expect_decided(page, 0)
    page.reload()
    page.click("#undo")
    expect(page.locator("#row-12 .decision")).to_have_text("✓ decided: cat")


def test_a_held_key_decides_one_row(tabs, tmp_path):
    page = tabs(write_page(tmp_path, *vectors()))
    for _ in range(4):
        page.keyboard.down("a")
    page.keyboard.up("a")
    expect_decided(page, 1)


def test_the_chooser_assigns_only_what_was_chosen(tabs, tmp_path):
    data, truth = vectors(20, ("beef_tartare", "cre\u0300me bru\u0302le\u0301e", LONG + "here", LONG + "there"))
    page = tabs(write_page(tmp_path, data, truth))
    press(page, ["l", "Enter"])
    expect(page.locator(".option").first).to_be_visible()
    page.click("#cancel")
    press(page, ["l", "ArrowDown", "Escape"])
    expect_decided(page, 0)
    for typed in ("creme", "Beef tartare"):
        press(page, "l")
        page.keyboard.type(typed + "\n")
    press(page, ["l", *["ArrowDown"] * 3, "ArrowUp", "Enter"])
    assert downloaded_labels(page, tmp_path, data) == {"0": truth[20], "4": "beef_tartare", "8": LONG + "there"}


def test_long_names_stay_distinct_when_shortened(tabs, tmp_path):
    names = (
        LONG + "at the end 1",
        LONG + "at the end 2",
        LONG + "north of the same tail",
        LONG + "south of the same tail",
    )
    page = tabs(write_page(tmp_path, *vectors(10, names)))
    page.click("#to-grid")
    shown = page.locator(".pair > .name").all()
    short = [text for _, text in sorted({(each.get_attribute("title"), each.text_content()) for each in shown})]
    assert len(set(short)) == 4 and max(map(len, short)) < 25
    assert "north" in short[2] and short[0].endswith("1")


def test_awkward_names_stay_text_and_come_back_whole(tabs, tmp_path):
    data, truth = vectors(4, AWKWARD)
    data = replace(data, ids=[f"{AWKWARD[row % 6]}{row}" for row in range(24)])
    page = tabs(write_page(tmp_path, data, truth))
    assert page.locator("#given option").all_text_contents() == ["any", *sorted(AWKWARD)]
    press(page, "a" * 6)
    assert downloaded_labels(page, tmp_path, data) == {data.ids[row]: truth[row] for row in range(0, 24, 4)}
    assert decisions_file.is_as_written(tmp_path / "downloaded.csv")  # so the two writers follow one rule


@pytest.mark.parametrize("shows", ["pictures", "texts"])
def test_a_thousand_rows_of_a_pair_take_forty_actions_and_one_for_each_exception(tabs, tmp_path, shows):
    data, truth = vectors(2000, ("cat", "dog"), every=2)
    data = data.take(np.r_[0:2000, 2001:2100:2])
    truth = truth[:2050]
    pixels = np.random.default_rng(0).integers(0, 255, (len(data), 2, 2, 3), np.uint8)
    content = {"pictures": pixels} if shows == "pictures" else {"texts": [f"row {row} " * 30 for row in data.ids]}
    data = replace(data, **content)
    page = tabs(write_page(tmp_path, data, truth))
    page.clock.install()
    page.click("#tab-classes")
    page.click("#pairs >> text=1,000 flagged")
    expect(page.locator("#position")).to_contain_text("of 1,000")
    expect(page.locator(".cell").last).to_be_in_viewport(ratio=0.99)
    page.click("#cell-2")
    press(page, ["ArrowRight", "Space"])
    for _ in range(38):
        settle(page, "a")
    expect(page.locator("#view")).to_contain_text("You passed over 2 rows")
    assert downloaded_labels(page, tmp_path, data) == {str(row): "cat" for row in [0, *range(6, 2000, 2)]}
    page.click("text=Review them one by one")
    assert page.locator(".card .id").all_text_contents() == ["2", "4"]


def test_the_grid_settles_one_screen_a_click_and_undoes_it_whole(tabs, tmp_path):
    page = tabs(write_page(tmp_path, *vectors(400)))
    page.click("#to-grid")
    cells = page.locator(".cell").count()
    page.click("#cell-8")
    page.reload()
    # Playwright's double click reaches Firefox as two single ones, even on a plain button.
    page.click("#settle-u", click_count=1 if page.context.browser.browser_type.name == "firefox" else 2)
    expect_decided(page, cells)
    press(page, ["Space", "z"])  # unticks; it must not press the button again
    expect_decided(page, cells)
    page.click("#undo")
    expect_decided(page, 1)
    expect(page.locator("#cell-8")).to_have_attribute("aria-checked", "false")


def test_the_matrix_names_its_cells_and_agrees_with_their_rows(tabs, tmp_path):
    page = tabs(write_page(tmp_path, *vectors(12, [f"class {number:02}" for number in range(100)])))
    page.click("#tab-classes")
    expect(page.locator("#matrix")).to_be_in_viewport(ratio=0.99)
    press(page, ["ArrowDown", "ArrowRight"])
    expect(page.locator("#matrix-note")).to_have_text("Labelled class 02, suggested class 01: 3 flagged")
    cell = page.locator("#matrix-cursor").bounding_box()
    press(page, ["ArrowRight"])
    page.mouse.click(cell["x"] + 2, cell["y"] + 2)
    expect(page.locator("#position")).to_have_text("1–3 of 3")
    assert page.locator(".cell .text").all_text_contents() == ["12", "16", "20"]


def test_a_region_of_the_map_holds_the_rows_of_no_class(tabs, tmp_path):
    data, truth = vectors(200, ("cat", "dog", "fox", "hen", "owl"))
    strangers = [row for row in range(1000) if truth[row] in ("hen", "owl")]
    data = replace(data, labels=[("cat", "dog", "fox")[row % 3 if row >= 600 else row // 200] for row in range(1000)])
    page = tabs(write_page(tmp_path, data, truth[:600] + [""] * 400))
    page.click("#tab-map")
    page.click("#chip-all")
    expect(page.locator("#legend")).to_contain_text("probably of no class")
    box = page.locator("#map").bounding_box()
    places = np.array([report.read(tmp_path / "report.html").content[axis] for axis in "xy"]).T[strangers] / 10000
    pixels = [box["x"] + 14, box["y"] + 14] + places * [box["width"] - 28, box["height"] - 28]
    page.mouse.move(*pixels[0])
    expect(page.locator("#map-preview")).to_contain_text("unknown")
    page.mouse.move(*pixels.min(0) - 2)
    page.mouse.down()
    page.mouse.move(*pixels.max(0) + 2, steps=3)
    page.mouse.up()
    expect(page.locator("#selected")).to_have_text("400 rows selected")
    page.click("#region-grid")
    expect(page.locator("#position")).to_contain_text("of 400")

    press(page, ["4", "Escape", *"+" * 16])  # by keyboard, a region that grows over the whole map
    expect(page.locator("#selected")).to_have_text("1,000 rows selected")
    page.click("#chip-flagged")
    page.click("text=Take all 1,000 rows inside")
    expect(page.locator("#selected")).to_have_text("1,000 rows selected")
    before = page.locator("#map").screenshot()
    press(page, "1u4")
    assert page.locator("#map").screenshot() != before


def test_a_picture_enlarges_from_its_file_and_past_the_budget_loads_from_there(tabs, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "THUMBNAIL_BYTES", 1)
    monkeypatch.setattr(pictures, "BATCH", 14)
    truth = photo_folder(tmp_path / "photos", ("a#1", "b%20", "c?"))
    for name in truth:
        Image.open(tmp_path / "photos" / name).resize((400, 300)).save(tmp_path / "photos" / name, compress_level=1)
    data = readers.read(tmp_path / "photos")
    page = tabs(write_page(tmp_path / "audit", data, [truth[name] for name in data.ids]))
    expect(page.locator(".current > .preview img")).to_have_js_property("naturalWidth", 224)
    expect(page.locator(".card > .preview img").nth(3)).to_have_js_property("naturalWidth", 400)
    press(page, "e")
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 400)
    assert page.locator("#viewer img").bounding_box()["height"] > 500
    press(page, ["a", "Escape"])
    expect_decided(page, 0)


def test_texts_and_table_rows_stand_beside_their_nearest_trusted_rows(tabs, tmp_path):
    data, truth = vectors(20)
    texts = replace(data, kind=Kind.TEXT, texts=[f"<b>a {name}</b>" for name in truth])
    page = tabs(write_page(tmp_path / "texts", texts, truth))
    assert page.locator(".current .text").all_text_contents() == ["<b>a cat</b>"] * 4
    assert page.locator(".current .neighbour .name").all_text_contents() == ["cat"] * 3

    features = {"legs": np.r_[np.nan, np.full(59, 4.0)], "sound": np.array(truth, object)}
    page = tabs(write_page(tmp_path / "table", replace(data, kind=Kind.TABLE, features=features), truth))
    assert page.locator(".current td").all_text_contents() == ["", "cat"] + ["4", "cat"] * 3
    expect(page.locator(".current td.differs")).to_have_count(3)


def test_copies_show_conflicts_and_leaks_first_and_settle_together(tabs, tmp_path):
    data, truth = vectors(20)
    data = replace(data, splits=["test" if row == 7 else "train" for row in range(60)])
    copies = [np.array(group) for group in ([2, 3], [6, 7], [0, 1])]
    page = tabs(write_page(tmp_path, data, truth, copies=copies))
    page.click("#tab-copies")
    assert page.locator("#toolbar .chips button").all_text_contents()[:3] == ["all 3", "conflicting 1", "leaking 1"]
    assert page.locator(".group .id").all_text_contents() == list("107623")  # the one to keep comes first
    page.click(".current >> text=All are cat")
    press(page, "ju")
    assert downloaded_labels(page, tmp_path, data) == {"0": "cat", "1": "cat", "6": "", "7": ""}
    expect(page.locator("#settled")).to_have_text("2 of 3 groups settled. No leak remains.")
    page.click("#copies-unsettled")
    press(page, "ou")  # the second key is one too many
    assert decisions.load([download(page, tmp_path / "d.csv")], data).labels["3"] == decisions_file.LEFT_OUT
    expect_decided(page, 5)


def test_a_page_that_cannot_hold_every_row_keeps_the_sample_and_says_so(tabs, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_ROWS", 50)
    page = tabs(write_page(tmp_path, *vectors(), spot_check=[299, 298]))
    assert current_id(page) == "299"
    page.click("#tab-list")
    assert current_id(page) == "0"
    expect(page.locator(".current .neighbour")).to_have_count(3)
    page.click("#tab-result")
    expect(page.locator("#view")).to_contain_text("This page holds the 50 rows most in need")


def test_a_key_too_many_settles_no_unseen_screen_and_overwrites_no_last_row(tabs, tmp_path):
    data, truth = vectors(400)
    page = tabs(write_page(tmp_path, data, truth))
    page.clock.install(time=0)
    page.clock.pause_at(10)
    page.click("#to-grid")
    cells = page.locator(".cell").count()
    press(page, "aa")
    expect_decided(page, cells)
    page.click("#chip-decided")
    expect(page.locator(".cell .keep")).to_have_count(cells)

    page.go_back()
    expect(page.locator("#tab-list")).to_have_attribute("aria-pressed", "true")
    page.fill("#search", "1199")
    press(page, ["Enter", "r", "u"])
    expect(page.locator("#view")).to_contain_text("That was the last row")
    assert downloaded_labels(page, tmp_path, data)["1199"] == "fox"


def test_a_wide_table_shows_every_cell_as_typed_and_keeps_its_ticks_in_view(tabs, tmp_path):
    long = "word " * 300 + "end"
    columns = {f"c{number:02}": [f"{row}.50" for row in range(40)] for number in range(69)}
    table = {
        "amount": ["1124459.24"] + ["007"] * 39,
        "remark": [long, "short", "brief", "short"] * 10,
        **columns,
        "label": list("ab" * 20),
    }
    data = readers.read(table)
    page = tabs(write_page(tmp_path, data, list("ba" * 20)))
    press(page, "e")
    cells = page.locator("#viewer dd").all_text_contents()
    assert len(cells) + page.locator("#viewer .text").count() == 71 and {"1124459.24", "0.50"} < set(cells)
    expect(page.locator("#viewer")).to_contain_text(long)
    press(page, ["Escape", "2"])
    page.locator(".grid").evaluate("grid => grid.scrollLeft = 1e6")
    expect(page.locator(".cell .tick").first).to_be_in_viewport(ratio=1)
    page.fill("#search", "37.50")
    expect(page.locator(".cell")).to_have_count(1)


def test_texts_in_the_grid_end_after_a_whole_line(tabs, tmp_path):
    data, truth = vectors(100)
    page = tabs(write_page(tmp_path, replace(data, kind=Kind.TEXT, texts=["many words " * 80] * 300), truth))
    page.click("#to-grid")
    text, room = (page.locator(name).first.bounding_box()["height"] for name in (".cell .text", ".cell .content"))
    assert text % 16 == 0 and room - 16 < text <= room
