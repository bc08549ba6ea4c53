"""Content-Encoding, undone in one place for every transport.

Neither libcurl's decoder nor urllib3's will do: the first refuses bodies that browsers read, and
the second passes a stream that was cut off as whole. Output comes in small pieces, so a
compression bomb meets the size limit before it meets the end of memory.
"""

import itertools
import zlib
from collections.abc import Iterator

from fetcher.errors import FetchError, TransientError

ACCEPT_ENCODING = "gzip, deflate, br"
PIECE = 64 * 1024
GZIP_MAGIC = b"\x1f\x8b"
_CUT_OFF = "the compressed body was cut off"


def decode(chunks: Iterator[bytes], content_encoding: str) -> Iterator[bytes]:
    codings = [coding.strip() for coding in content_encoding.lower().split(",")]
    if len(codings) > 5:
        raise FetchError("more than 5 content encodings")
    for coding in reversed(codings):
        if coding in ("gzip", "x-gzip", "deflate"):
            chunks = inflate(chunks)
        elif coding == "br":
            chunks = _unbrotli(chunks)
        elif coding in ("zstd", "compress"):
            raise FetchError(f"the server used {coding} compression, which was not offered")
        # Any other name, such as "identity" or "utf-8", means nothing to a browser either.
    return chunks


def inflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """gzip, zlib or bare deflate.

    Further gzip members are read, and other trailing bytes ignored.
    """
    data = _at_least_two(b"", chunks)
    while data:
        is_zlib = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
        inflater = zlib.decompressobj(31 if data[:2] == GZIP_MAGIC else 15 if is_zlib else -15)
        while not inflater.eof:
            try:
                piece = inflater.decompress(data, PIECE)
            except zlib.error as error:
                raise TransientError(f"the compressed body is damaged: {error}") from None
            if piece:
                yield piece
            data = inflater.unconsumed_tail
            if not (piece or data or inflater.eof) and not (data := next(chunks, b"")):
                raise TransientError(_CUT_OFF)
        data = _at_least_two(inflater.unused_data, chunks)
        if data[:2] != GZIP_MAGIC:
            return


def _at_least_two(data: bytes, chunks: Iterator[bytes]) -> bytes:
    while len(data) < 2 and (more := next(chunks, b"")):
        data += more
    return data


def _unbrotli(chunks: Iterator[bytes]) -> Iterator[bytes]:
    import brotli

    if not (first := next(chunks, b"")):
        return
    inflater = brotli.Decompressor()
    try:
        for chunk in itertools.chain([first], chunks):
            piece = inflater.process(chunk, output_buffer_limit=PIECE)
            while piece:
                yield piece
                more = not inflater.is_finished()
                piece = inflater.process(b"", output_buffer_limit=PIECE) if more else b""
    except brotli.error as error:
        raise TransientError(f"the compressed body is damaged: {error}") from None
    if not inflater.is_finished():
        raise TransientError(_CUT_OFF)
