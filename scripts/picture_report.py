"""Makes docs/guide/report.png, the top of a report. Needs the test extra and Chromium.

python scripts/picture_report.py adjudicated.csv sweep_models.json
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from demur.report.page.writing import write_report
from demur.runs.store.sources import open_sources
from support.browser import chromium, opened
from support.data import ROOT

WIDTH, ROWS = 1240, 7


def main(labels, models):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        runs, to = open_sources([labels], print, Path(models)), Path(folder, "report.html")
        write_report(runs, to, title="RefusalBench, from its authors’ labels")
        options = {"viewport": {"width": WIDTH, "height": 1200}, "device_scale_factor": 1.5}
        with opened(browser, to, **options) as page:
            height = page.locator(".board tbody tr").nth(ROWS).bounding_box()["y"]
            shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    picture = Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(ROOT / "docs/guide/report.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
