"""What a transport is: something that sends an HttpRequest, and that can be closed."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from fetcher.sniffing import turns_out_unwanted
from model.http import Headers, HttpRequest, HttpResponse


@runtime_checkable
class Transport(Protocol):
    """Moves the bytes of one exchange. Cookies, decoding and limits are the fetcher's work."""

    def send(self, request: HttpRequest) -> HttpResponse:
        """Return the status, the headers, and the body as the server sent it.

        Many threads call this at once. It must not follow a redirect, and it should use the
        request's proxy and end by its deadline. If there is no whole answer, it raises OSError or
        FetchError. It may stop reading a body that `request.wants_body` refuses, or that has grown
        past `request.max_size`, because the fetcher will then refuse the response.
        """

    def close(self) -> None:
        """Close the connections. The fetcher calls this when the crawl ends."""


def buffer_body(
    request: HttpRequest, status: int, headers: Headers, chunks: Iterable[bytes]
) -> HttpResponse:
    """Make a response of a body that comes in chunks. Read no more than the fetcher can accept."""
    stream = request.open_buffer()
    try:
        if request.wants_body(status, headers):
            for chunk in chunks:
                stream.write(chunk)
                if stream.tell() > request.max_size:
                    break
                if turns_out_unwanted(request, status, headers, stream, chunk):
                    break
                request.time_left()
    except BaseException:
        stream.close()
        raise
    return HttpResponse(request.url, status, headers, stream=stream)
