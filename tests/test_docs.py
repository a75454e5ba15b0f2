import re
from pathlib import Path

import pytest

import gcso
from gcso import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec("\n".join(blocks(page, "python")), names)
    if page.name == "README.md":
        data, probs = names["data"], names["probs"]
        assert probs[data.ood_mask, -1].mean() > 0.7 > 0.1 > probs[~data.ood_mask, -1].mean()
    if page.name == "extending.md":
        eces = names["results"].query("metric == 'ece'")
        assert eces.method.value_counts().to_dict() == {"gcn+ts": 2, "cosine+ts": 2}
        assert eces.value.nunique() == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
    for command in re.findall(r"^gcso (.*)", "\n".join(blocks(page, "sh")), re.MULTILINE):
        assert cli._parser().parse_args(command.split()).command


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in gcso.__all__ if name not in page] == []
