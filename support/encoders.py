"""Turns text into a legacy encoding as a browser does, for a form or a link's query.

Python's codecs know other characters than the web's do. The Encoding Standard defines each encoder
as the inverse of its decoder, so the tables here are made from the decoders.
"""

import functools
import unicodedata

from frostwork.encoding import decode

# The first bytes of pairs that browsers read but never write.
_NEVER_WRITTEN = {"cp932": range(0xED, 0xFA), "big5hkscs": range(0x81, 0xA1)}
_LAST_OF_TWO = "═╞╡╪十卅"  # Big5 has two codes for these, and the later one is written
_JAPANESE = {"¥": "\\", "‾": "~", "−": "－"}
_WIDE_KATAKANA = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF61, 0xFF9E)}
_WIDE_KATAKANA |= {0xFF9E: "゛", 0xFF9F: "゜"}


def bytes_of(text: str, encoding: str) -> bytes:
    """Encode text. A character that the encoding lacks becomes a reference, such as "&#9829;"."""
    if text.isascii() or encoding in ("utf-8", "gb18030"):
        return text.encode(encoding, "xmlcharrefreplace")
    if encoding == "iso2022_jp":  # it switches between character sets, so it has no one table
        return text.translate(_WIDE_KATAKANA).encode(encoding, "xmlcharrefreplace")
    table = _table(encoding)
    return b"".join([table.get(each) or b"&#%d;" % ord(each) for each in text])


@functools.cache
def _table(encoding: str) -> dict[str, bytes]:
    codes = [bytes([byte]) for byte in range(256)]
    for first in range(0x81, 0xFF):
        is_half = decode(bytes([first]), encoding) == "\ufffd"
        if is_half and first not in _NEVER_WRITTEN.get(encoding, ()):
            codes += [bytes([first, second]) for second in range(0x40, 0xFF)]
    table: dict[str, bytes] = {}
    for code in codes:
        text = decode(code, encoding)
        is_free = text not in table or (encoding == "big5hkscs" and text in _LAST_OF_TWO)
        if is_free and len(text) == 1 and text != "\ufffd":
            table[text] = code
    if encoding in ("cp932", "euc_jp"):
        table |= {character: table[stand_in] for character, stand_in in _JAPANESE.items()}
    return table
