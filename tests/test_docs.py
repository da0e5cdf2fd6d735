"""The docs name only what exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_map_of_the_paper_names_real_files_and_functions():
    named = re.findall(r"`(\w+/[\w/.]*)`(?:: `([\w.]+)`)?", prose(ROOT / "docs/architecture.md"))
    assert len(named) > 50
    for path, name in named:
        [found] = [folder / path for folder in (ROOT, ROOT / "twbr_rllib") if (folder / path).exists()]
        for part in filter(None, name.split(".")):
            assert re.search(rf"(def|class) {part}\b", found.read_text()), name
