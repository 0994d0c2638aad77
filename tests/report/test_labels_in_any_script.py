"""Greek, mathematical signs and Chinese in labels are printed, or the user is told what they need."""

import io
import shutil
import subprocess
import unicodedata

import pytest

from simstudy.report import canvas, fonts, formats
from simstudy.report.latex_text import beyond_pdflatex, latex_escaped

CHINESE = "\u6a21\u578b"
GREEK = "".join(chr(code) for code in [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)] if code != 0x3A2)
pytestmark = pytest.mark.filterwarnings("error:Glyph")


def table(label):
    return formats.latex(formats.Grid("main", label, ["fit"], [[(label, 1)]], [[label]], [["0.1"]], [label]))


def drawn(label, kind="png"):
    figure, (axes,) = canvas.panels([label])
    canvas.add_legend(figure, axes.plot([0, 1]), [label])
    axes.set_xticks([0], [label])
    canvas.write_figure(figure, image := io.BytesIO(), kind)
    return image.getvalue()


def test_greek_signs_and_accents_need_no_package(capsys):
    assert latex_escaped("Δθ₁ ≈ Σ") == r"$\Delta$$\theta$$_1$ $\approx$ $\Sigma$"
    assert table(GREEK).isascii() and table(unicodedata.normalize("NFD", "Größe")) == table("Größe")
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_character_that_draws_no_warning_compiles(tmp_path):
    passed = "".join(chr(code) for code in range(0x3000) if not beyond_pdflatex(latex_escaped(chr(code))))
    assert set(GREEK + "≈±é") < set(passed)
    tables = [table(passed[start : start + 60]) + r"\clearpage" for start in range(0, len(passed), 60)]
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([opening, *tables, r"\end{document}"]), encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Missing character" not in (tmp_path / "paper.log").read_bytes(), done.stdout


def test_a_table_in_chinese_says_what_it_needs(capsys):
    comment, _, source = table(f"{CHINESE} Δ").partition("\n")
    advice = f"XeLaTeX or LuaLaTeX and a font that has {CHINESE},"
    assert comment.startswith("%") and advice in comment and advice in capsys.readouterr().err and CHINESE in source


@pytest.mark.parametrize("kind", canvas.FORMATS)
@pytest.mark.parametrize("label", ["\N{SCRIPT CAPITAL L}\N{MATHEMATICAL BOLD SMALL THETA}", CHINESE])
def test_a_figure_borrows_the_characters_that_its_font_lacks(capsys, label, kind):
    if label == CHINESE and not fonts._family_with(CHINESE[0]):
        pytest.skip("no Chinese font is installed")
    image = drawn(f"Δ ≈ {label}", kind)
    assert capsys.readouterr().err == "" and b"LastResort" not in image
    # Boxes would look the same in either order.
    assert kind != "png" or image != drawn(f"Δ ≈ {label[::-1]}")


def test_a_figure_says_once_which_characters_no_font_has(capsys):
    unassigned = "\u0378"
    drawn(f"a{unassigned}", "pdf")
    assert capsys.readouterr().err.count(f"boxes for {unassigned}, which no font here has") == 1
