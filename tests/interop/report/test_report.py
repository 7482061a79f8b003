"""The report in Debian's Chromium."""

import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from tokens import TEXTS

MARKUP = """</script></span></style><script>document.title="run"</script><img src=x> "'& \u202e"""
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
CONTRAST = """selector => {
    const light = colour => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map(value => (value / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    let element = document.querySelector(selector), behind = element;
    while (getComputedStyle(behind).backgroundColor.startsWith("rgba")) behind = behind.parentNode;
    return light(getComputedStyle(element).color) / light(getComputedStyle(behind).backgroundColor);
}"""


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        root = [] if os.geteuid() == 0 else ["sudo"]
        subprocess.run([*root, "apt-get", "update", "-qq"], check=True)
        packages = ["--no-install-recommends", "chromium", "fonts-dejavu-core"]
        subprocess.run([*root, "apt-get", "install", "-qqy", *packages], check=True)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def show(browser, tokmill, tmp_path):
    """Opens the report of a mix in which a source, a file and documents have markup."""
    for name, texts in [("a", TEXTS[:600]), ("<i>", [f"{MARKUP} {n}" for n in range(400)] * 2)]:
        lines = (json.dumps({"text": text, "q": "Q: "}) + "\n" for text in [*texts, ""])
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    (tmp_path / "mix.toml").write_text(f"""
        val = 0.1
        dedup = "exact"
        seq-len = 1024
        pack = "best-fit"
        [[source]]
        name = "stories"
        inputs = "a.jsonl"
        weight = 3
        [[source]]
        name = {json.dumps(MARKUP)}
        inputs = "<i>.jsonl"
        prompt-field = "q"
        loss-mask = true
        weight = 1
    """)

    def show(*flags, **options):
        tokmill("build", "--recipe", "mix.toml", "-o", "<b>data", "--overwrite", *flags)
        tokmill("report", "<b>data", "-o", "report.html")
        page, requests = browser.new_page(offline=True, **options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        return page, json.loads((tmp_path / "<b>data/manifest.json").read_text())

    return show


def test_users_text_stays_text(show):
    page, _ = show()
    assert page.title() == "<b>data: tokmill report"
    assert page.locator("script, img, h1 b, bdi *, .text span *").count() == 0
    shown = MARKUP.replace("\u202e", "\\u{202e}")
    assert page.locator("#sources tbody th").all_text_contents() == ["stories", shown]
    sample = page.locator(".text:has(.masked)").last
    assert sample.text_content().startswith(f"Q: {shown}")
    assert "".join(sample.locator(".masked").all_text_contents())[:2] == "Q:"
    assert any(shown in text for text in page.locator("#dropped .text").all_text_contents())


def test_a_near_copy_stands_beside_its_original(show):
    page, _ = show("--dedup", "near", "--similarity", "0.5", viewport={"width": 900, "height": 700})
    own, original = page.locator("#dropped details[open] .pair").first.locator(".text").all()
    assert own.bounding_box()["y"] == original.bounding_box()["y"]
    assert own.bounding_box()["x"] < original.bounding_box()["x"]
    assert page.locator("#dropped :is(script, img)").count() == 0


def test_the_ledger_adds_up_to_the_manifests_counts(show):
    page, manifest = show()
    for section, counts in [("records", manifest["documents"]), ("tokens", manifest["tokens"])]:
        total = 0
        for row in page.locator(f"#{section} tr").all_inner_texts():
            count = int(re.search(r"\t([\d,]+)\t", row)[1].replace(",", ""))
            if row.startswith("="):
                assert total == count == counts["written"]
                break
            total += -count if row.startswith("−") else count
        else:
            pytest.fail(f"{section} has no sum")
    reasons = page.locator("#records").inner_text()
    assert all(reason in reasons for reason in ["Empty", "Duplicates", "Not needed by the mix"])
    assert page.locator("#overlap dd").inner_text() == "0%"


@pytest.mark.parametrize("shuffle", ["documents", "none"])
def test_the_chart_shows_whether_it_is_shuffled(show, shuffle):
    page, _ = show("--shuffle", shuffle)
    shares = page.locator(".order div").evaluate_all(
        "all => all.map(one => (one.querySelector('.c0')?.offsetHeight ?? 0) / one.offsetHeight)"
    )
    assert sum(shares) / len(shares) == pytest.approx(0.75, abs=0.05)
    assert (sum(shares[-8:]) / 8 < 0.2) == (shuffle == "none")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_on_a_narrow_screen(show, scheme):
    page, _ = show(color_scheme=scheme, viewport={"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    for selector in ["h1", ".soft", "dd", "td", ".token", ".masked", ".masked:nth-child(even)"]:
        contrast = page.evaluate(CONTRAST, selector)
        assert (contrast if scheme == "dark" else 1 / contrast) >= 4.5, selector
