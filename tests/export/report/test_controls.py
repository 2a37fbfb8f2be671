"""The slider, the pickers and the printed page, in real browsers."""

import re
import shlex
import string

import numpy as np
import pypdf
import pytest

from naively import NaiveBayes
from naively.export.report.markup import percent
from tests.answer.test_promises_for_a_class import claims
from tests.recipes import recipes, split

pytestmark = pytest.mark.slow

X, Y = claims(1500, 1)


@pytest.fixture(scope="module")
def model():
    return NaiveBayes().fit(*claims(3000, 0))


@pytest.fixture(scope="module")
def address(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    model.report(path, X, Y)
    return path.as_uri()


def assert_the_slider_agrees_with_decide(page, model):
    """Runs the flags that the page shows, and returns how many rows they flag."""
    _, positive, _, least = shlex.split(page.inner_text("#flags"))
    decided = model.decide(X, positive=positive, min_probability=float(least))
    flags, truth = np.array(decided.predictions) == positive, positive == Y
    shown = [page.inner_text(f"#{key}") for key in ("caught", "missed", "wrong")]
    counts = [int(text.split()[0].replace(",", "")) for text in shown]
    assert counts == [sum(flags & truth), sum(~flags & truth), sum(flags & ~truth)]
    return flags.sum()


def test_the_slider_counts_what_its_flags_give(chromium, address, model):
    page = chromium.new_page()
    page.goto(address)
    assert page.inner_text("#flags").startswith("--positive fraud")
    flagged = []
    for key in "Home", "PageUp", "ArrowRight", "PageUp", "End":
        page.press("#threshold", key)
        flagged.append(assert_the_slider_agrees_with_decide(page, model))
    assert flagged[0] == len(X)
    assert (np.diff(flagged) < 0).all()
    page.select_option("#flagged-class", "error")
    assert page.inner_text("#flags").startswith("--positive error")
    assert_the_slider_agrees_with_decide(page, model)


def test_a_keyboard_reaches_every_control_on_a_phone(chromium, address, model):
    page = chromium.new_page(viewport={"width": 390, "height": 700})
    page.goto(address)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    reached = []
    while "pick" not in reached and len(reached) < 40:
        page.keyboard.press("Tab")
        box = page.locator(":focus").bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 390
        assert -box["height"] < box["y"] < 700
        reached.append(page.evaluate("document.activeElement.id"))
    assert [*filter(None, reached)] == ["precision", "recall", "flagged-class", "threshold", "pick"]
    page.press("#recall", "ArrowUp")
    share = model.decide(X, positive="fraud", recall=0.7).promise.flagged
    visible = page.inner_text("#quality")
    assert re.findall(r"To catch (\d+)% of fraud, flag about ([\d.]+)%", visible) == [
        ("70", f"{round(100 * share, 1):g}")
    ]
    assert visible.count("% precision") == 1


@pytest.mark.parametrize("suffix", ["", " is a class with a long name"])
def test_a_printed_matrix_of_26_classes_keeps_every_column(chromium, tmp_path, suffix):
    labels = [letter + suffix for letter in string.ascii_uppercase]
    rows = [{"shape": f"s{number}"} for number in range(26)]
    model = NaiveBayes(plain=True).fit(rows * 2, labels * 2)
    # Only the last line of the matrix has these counts, one in each column.
    tested = [row for number, row in enumerate(rows) for _ in range(101 + number)]
    model.report(tmp_path / "r.html", rows + tested, labels + labels[-1:] * len(tested))
    page = chromium.new_page()
    page.goto((tmp_path / "r.html").as_uri())
    page.pdf(path=tmp_path / "r.pdf", format="A4", margin=dict.fromkeys(("left", "right"), "1cm"))
    text = " ".join(each.extract_text() for each in pypdf.PdfReader(tmp_path / "r.pdf").pages)
    assert "".join(map(str, [*range(101, 126), 127])) in "".join(text.split())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    assert (
        page.evaluate("(s => s.scrollWidth - s.clientWidth)(document.querySelector('.scroll'))")
        == 0
    )


def test_a_report_on_several_labels_is_readable_on_a_phone(chromium, tmp_path):
    rows, labels = split(recipes(400))
    model = NaiveBayes().fit(rows[:300], labels[:300])
    model.report(tmp_path / "report.html", rows[300:], labels[300:])
    page = chromium.new_page(viewport={"width": 390, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    recall = percent(model.test(rows[300:], labels[300:]).recall)
    assert page.inner_text(".verdict").startswith(f"The model finds {recall} of the rows' labels")
    lines = """(cells) => cells.map((cell) => {
      const range = new Range();
      range.selectNode(cell.firstChild);
      return range.getClientRects().length;
    })"""
    assert set(page.eval_on_selector_all("#each-label td", lines)) == {1}
    assert page.eval_on_selector(".labels", "(box) => box.scrollWidth <= box.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
