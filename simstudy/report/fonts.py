"""Fonts for the characters that a figure's own font lacks, such as Chinese."""

from contextlib import suppress
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from matplotlib.text import Text


def add_fallbacks(figure: Figure) -> str:
    """Give each text the installed fonts that it needs, and return the characters that none has."""
    lacking = ""
    for text in figure.findobj(Text):
        for character in dict.fromkeys(text.get_text()):
            if character.isascii() or _has(findfont(text.get_fontproperties()), character):
                continue
            if not (family := _family_with(character)):
                lacking += character
            elif family not in text.get_fontfamily():
                text.set_fontfamily([*text.get_fontfamily(), family])
    return "".join(dict.fromkeys(lacking))


@cache
def _family_with(character: str) -> str | None:
    _list_new_fonts()
    # A last-resort font has a box for every character.
    fonts = [font for font in fontManager.ttflist if "lastresort" not in font.name.lower().replace(" ", "")]
    fonts.sort(key=lambda font: (font.style != "normal", font.weight != 400, font.name))
    return next((font.name for font in fonts if _has(font.fname, character)), None)


@cache
def _list_new_fonts() -> None:
    """Matplotlib knows only the fonts that were installed when it first ran."""
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # Such as a font of coloured pictures.
            fontManager.addfont(path)


def _has(path: str, character: str) -> bool:
    with suppress(OSError):  # The font may have been removed since.
        return bool(get_font(path).get_char_index(ord(character)))
    return False
