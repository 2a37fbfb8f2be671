"""A smoke test of the report in Firefox, under the page's own Content-Security-Policy."""

import base64
import hashlib
import json
import re
import shutil
import subprocess

import pytest

from naively import NaiveBayes
from tests.answer.test_promises_for_a_class import claims

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

# Playwright cannot drive a stock Firefox, so a script in the page prints what it finds.
SCRIPT = """
const slider = document.getElementById("threshold");
slider.value = 20;
slider.dispatchEvent(new Event("input"));
const ids = ["flags", "caught", "wrong", "what-if"];
dump(`FOUND ${JSON.stringify(ids.map((id) => document.getElementById(id).innerText))}\\n`);
"""


@pytest.mark.slow
@pytest.mark.skipif(FIREFOX is None, reason="firefox-esr is not on PATH")
def test_the_slider_and_the_form_work(tmp_path):
    model, (X, y) = NaiveBayes(plain=True).fit(*claims(1000, 0)), claims(500, 1)
    path = tmp_path / "report.html"
    model.report(path, X, y)
    digest = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
    page = path.read_text("utf-8").replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
    path.write_text(f'{page}<script type="module">{SCRIPT}</script>', "utf-8")
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    flags = ["--headless", "--profile", tmp_path, "--screenshot", tmp_path / "page.png"]
    printed = subprocess.check_output([FIREFOX, *flags, path.as_uri()], text=True, timeout=120)

    command, caught, wrong, form = json.loads(re.search("FOUND (.*)", printed)[1])
    answers = model.decide(X, positive="fraud", min_probability=float(command.split()[-1]))
    truths = y[[answer == "fraud" for answer in answers.predictions]]
    assert [caught, wrong] == [f"{sum(truths == 'fraud')} rows", f"{sum(truths != 'fraud')} rows"]
    assert "The model answers" in form
