"""HTTP requests with one deadline each, and with nothing private in logs or messages."""

import logging
import re
import threading
from concurrent.futures import Future
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from ubias_mm.errors import UbiasError

MOST_REPLY_BYTES = 2**26
_THREAD = "ubias request"
_LOGGERS = (
    "httpx",
    *(f"httpcore.{n}" for n in ("connection", "http11", "http2", "proxy", "socks")),
)


class TryAgain(Exception):
    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def public_part(address: str) -> str:
    """Without a query, fragment or password, even if the URL is malformed."""
    before_query = re.split(r"[?#]", address)[0]
    return re.sub(r"^(\s*\w+:/+).*@|^[^/\\]*:[^/\\]*@", r"\1", before_query, flags=re.DOTALL)


class Connection:
    """httpx times each read, so a reply that trickles never ends; here a thread is timed."""

    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self.url, self.headers, self.timeout = url, headers, timeout
        self._client: httpx.Client | None = None
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_is_not_ours)

    def post(self, request: dict[str, Any]) -> bytes:
        self._client = self._client or httpx.Client(headers=self.headers, timeout=self.timeout)
        reply: Future[bytes] = Future()
        arguments = (self._client, request, reply)
        threading.Thread(target=self._deliver, args=arguments, name=_THREAD, daemon=True).start()
        try:
            return reply.result(min(self.timeout, threading.TIMEOUT_MAX))
        except TimeoutError:
            self.close()  # The thread ends at its next read.
            raise TryAgain(f"it takes over {self.timeout:g} s; check --timeout") from None

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _deliver(self, client: httpx.Client, request: dict[str, Any], reply: Future[bytes]) -> None:
        try:
            reply.set_result(self._exchange(client, request))
        except (TryAgain, UbiasError) as error:
            reply.set_exception(error)
        except Exception as error:
            # The error's own text may quote the request.
            reply.set_exception(TryAgain(f"the request fails with {type(error).__name__}"))

    def _exchange(self, client: httpx.Client, request: dict[str, Any]) -> bytes:
        body = bytearray()
        with client.stream("POST", self.url, **request) as reply:
            status = f"it answers with status {reply.status_code}"
            if reply.status_code in (408, 429) or reply.is_server_error:
                raise TryAgain(status, _retry_after(reply.headers.get("Retry-After", "")))
            if not reply.is_success:
                raise UbiasError(f"{status}; check the URL, --header-env and --send")
            for chunk in reply.iter_bytes():
                body += chunk
                if len(body) > MOST_REPLY_BYTES:
                    raise TryAgain("its reply is too long")
        return bytes(body)


def _is_not_ours(record: logging.LogRecord) -> bool:
    """httpx logs each URL whole. The rest of the program's requests are logged as before."""
    return threading.current_thread().name != _THREAD


def _retry_after(header: str) -> float:
    """The header holds seconds or a date."""
    try:
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except ValueError, TypeError:
        return 0
