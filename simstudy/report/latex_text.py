"""Users' text in LaTeX, for a document that loads no package for it."""

import re
import unicodedata

_SMALL_GREEK = "alpha beta gamma delta zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon chi psi omega"
_CAPITAL_GREEK = "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega"
_LIKE_LATIN = "alpha=A beta=B epsilon=E zeta=Z eta=H iota=I kappa=K mu=M nu=N omicron=O rho=P tau=T chi=X"
_SIGNS = """λ=lambda Λ=Lambda ε=epsilon ϵ=epsilon φ=phi ϕ=phi ϑ=vartheta ς=varsigma ∞=infty ≤=le ≥=ge ≠=ne ≈=approx
    ≃=simeq ≅=cong ≡=equiv ∝=propto ≪=ll ≫=gg ∈=in ∉=notin ∑=sum ∏=prod √=surd ∂=partial ∆=Delta ∓=mp ⋅=cdot ⊥=perp
    ↔=leftrightarrow ⇒=Rightarrow"""
_MATHEMATICS = (
    {unicodedata.lookup(f"greek small letter {name}"): f"\\{name}" for name in _SMALL_GREEK.split()}
    | {unicodedata.lookup(f"greek capital letter {name}"): f"\\{name}" for name in _CAPITAL_GREEK.split()}
    | {
        unicodedata.lookup(f"greek capital letter {pair[:-2]}"): f"\\mathrm{{{pair[-1]}}}"
        for pair in _LIKE_LATIN.split()
    }
    | {pair[0]: f"\\{pair[2:]}" for pair in _SIGNS.split()}
    | {sign: f"_{digit}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {sign: f"^{digit}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {"<": "<", ">": ">", "|": "|", "\N{MINUS SIGN}": "-", "\N{PRIME}": "'", "\N{DOUBLE PRIME}": "''"}
    | {"\N{TILDE OPERATOR}": r"\sim", "\N{SCRIPT SMALL L}": r"\ell", "\N{GREEK SMALL LETTER OMICRON}": "o"}
)
_COMMANDS = str.maketrans(
    {character: "\\" + character for character in "&%$#{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "_": r"\_", "`": r"\`{}"}
    | {character: f"${formula}$" for character, formula in _MATHEMATICS.items()}
)
# Latin letters, dashes, quotation marks and arrows compile as they are, but for those that the default fonts lack.
_LACKING = re.compile(
    r"[^\n -~\xa1-\u017e\u0218-\u021b\u2010-\u2015\u2018\u2019\u201c\u201d†‡•…‰€™←↑→↓]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]"
)


def latex_escaped(text: str) -> str:
    # macOS may write a letter and its accent as two characters.
    composed = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", composed.translate(_COMMANDS))


def beyond_pdflatex(source: str) -> str:
    """Return the characters that need another engine or font, once each."""
    return "".join(dict.fromkeys(_LACKING.findall(source)))
