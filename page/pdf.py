"""Reads the text of a PDF with PDFium, which is Chrome's reader."""

import threading

import pypdfium2

from model.control import Skip

_lock = threading.Lock()  # PDFium allows one thread at a time, even on separate documents


def read_pdf(body: bytes) -> tuple[str | None, str]:
    """Return the title and the text. Raise `Skip`, with the reason, if there is no text to read."""
    try:
        with _lock, pypdfium2.PdfDocument(body) as document:
            title = _title_of(document)
            pages = [_text_of(page) for page in document]
    except pypdfium2.PdfiumError as error:
        locked = pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY
        problem = "encrypted" if error.err_code in locked else "damaged"
        raise Skip(f"the PDF is {problem}") from None
    if not any(pages):
        raise Skip("the PDF has no text, so it may be scanned")
    return title or None, "\n\n".join(filter(None, pages))


def _title_of(document: pypdfium2.PdfDocument) -> str:
    try:
        return " ".join(document.get_metadata_value("Title").split())
    except UnicodeDecodeError:
        return ""


def _text_of(page: pypdfium2.PdfPage) -> str:
    text: str = page.get_textpage().get_text_range()
    page.close()  # now, so that a long document is never in memory all at once
    # PDFium joins a word that was broken at the end of a line, and marks where the hyphen was.
    text = text.replace("\ufffe", "-").replace("\x02", "-").replace("\0", "")
    return "\n".join(line.rstrip() for line in text.splitlines()).strip()
