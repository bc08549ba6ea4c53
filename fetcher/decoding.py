"""Content-Encoding, undone in one place for every transport.

Neither libcurl's decoder nor urllib3's will do: the first refuses bodies that browsers read, and
the second passes a stream that was cut off as whole. Output comes in small pieces, so a
compression bomb meets the size limit before it meets the end of memory.
"""

import functools
import io
import itertools
import zlib
from collections.abc import Iterator
from typing import IO

from fetcher.errors import FetchError, TransientError, too_large
from model.http import Headers, HttpRequest

PIECE = 64 * 1024
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_WINDOW = 8 * 1024 * 1024  # the most that a browser allows
ZSTD_STEP = 128  # bytes of input, which can give no more than 4 MB of output
_CUT_OFF = "the compressed body was cut off"


def decode(request: HttpRequest, headers: Headers, stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the decoded body from its start, within the request's size limit and deadline."""
    if stream.seek(0, io.SEEK_END) > request.max_size:
        raise too_large(request)
    stream.seek(0)
    chunks: Iterator[bytes] = iter(functools.partial(stream.read, PIECE), b"")
    codings = [coding.strip() for coding in headers.get("content-encoding", "").lower().split(",")]
    if len(codings) > 5:
        raise FetchError("more than 5 content encodings")
    for coding in reversed(codings):
        if coding in ("gzip", "x-gzip", "deflate"):
            chunks = inflate(chunks)
        elif coding == "br":
            chunks = _unbrotli(chunks)
        elif coding == "zstd":
            chunks = _unzstd(chunks)
        elif coding == "compress":
            raise FetchError(f"the server used {coding} compression, which was not offered")
        # Any other name, such as "identity" or "utf-8", means nothing to a browser either.
    size = 0
    for chunk in chunks:
        if size:
            request.time_left()
        size += len(chunk)
        if size > request.max_size:
            raise too_large(request)
        yield chunk


def inflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Decode gzip, zlib or bare deflate. Further gzip members are read, and other bytes ignored."""
    data = _at_least_two(b"", chunks)
    while data:
        inflater = zlib.decompressobj(_window_bits(data))
        while not inflater.eof:
            try:
                piece = inflater.decompress(data, PIECE)
            except zlib.error as error:
                raise TransientError(f"the compressed body is damaged: {error}") from None
            if piece:
                yield piece
            data = inflater.unconsumed_tail
            if not (piece or data or inflater.eof):
                data = next(chunks, b"")
                if not data:
                    raise TransientError(_CUT_OFF)
        data = _at_least_two(inflater.unused_data, chunks)
        if data[:2] != GZIP_MAGIC:
            return


def _window_bits(data: bytes) -> int:
    """Return the number by which zlib knows the format that the first two bytes show."""
    if data[:2] == GZIP_MAGIC:
        return 31
    is_zlib = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
    return 15 if is_zlib else -15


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


def _unzstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """This decoder has no limit on its output, so it is given the input a little at a time."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=ZSTD_WINDOW)
    frame = None  # a body may hold several
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), ZSTD_STEP):
                data = chunk[start : start + ZSTD_STEP]
                while data:
                    if frame is None or frame.eof:
                        frame = decompressor.decompressobj()
                    if piece := frame.decompress(data):
                        yield piece
                    data = frame.unused_data
    except zstandard.ZstdError as error:
        raise TransientError(f"the compressed body is damaged: {error}") from None
    if frame and not frame.eof:
        raise TransientError(_CUT_OFF)
