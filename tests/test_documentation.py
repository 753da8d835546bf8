"""The examples in docstrings and in the manual run, and print what they show."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest

import graveslai

ROOT = Path(__file__).parents[1]
MODULES = [
    importlib.import_module(found.name) for found in pkgutil.walk_packages(graveslai.__path__, "graveslai.")
]
DOCSTRINGS = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in page.read_text("utf-8")
]


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring(docstring):
    assert doctest.DocTestRunner().run(docstring).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = page.read_text("utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
