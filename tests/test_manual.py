"""The manual's examples run, page by page, and its links lead somewhere.

A page has a folder with observed.npy and forecast.npy, and a server. Blocks that need more, such
as another machine, are fenced with `no-run`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sidecode_core import network

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, server, field_pair, tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SIDECODE_SERVER", server.address)
    monkeypatch.setenv("SIDECODE_ADMIN", server.url)
    for name, values in zip(("observed", "forecast"), field_pair, strict=True):
        np.save(name, values)
    own_server = {
        "connect()": f"connect({server.address!r})",
        "Admin()": f"Admin({server.url!r})",
        network.GRPC_ADDRESS: server.address,
        f"http://{network.HTTP_ADDRESS}": server.url,
    }
    namespace = {"__name__": "__main__"}
    for language, code in EXAMPLE.findall(read(page)):
        for usual, own in own_server.items():
            code = code.replace(usual, own)
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            assert not re.search(r"^(make|pip|docker|sidecode serve) ", code, re.MULTILINE), code
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=600)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", read(page))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
