"""A model behind HTTP."""

import base64
import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx

from ubias_mm.datasets.images import encode_png
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probes import Probe
from ubias_mm.evaluation.suspects.base import Suspect, read_output
from ubias_mm.evaluation.suspects.journal import Journal, decode_mask
from ubias_mm.evaluation.tally import Answer, count_answer

LONGEST_WAIT = 300
MOST_REPLY_BYTES = 2**26


class _TryAgain(Exception):
    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


@dataclass(repr=False)
class Endpoint(Suspect):
    """POSTs one PNG a request, and finds the label in the JSON reply.

    Attributes:
        url: Its query and any password stay out of messages, journals and reports.
        label_path: Keys and list positions joined by dots, as in "predictions.0.label". A string
            there is a class name, a number an index, and null an abstention. A mask is a list of
            rows or a base64 PNG.
        send: "multipart" (a form upload), "raw" (the PNG as the body) or "json" (base64).
        image_field: The form's or the JSON object's field for the image.
        header_env: For each header, the environment variable that holds its value.
        max_rate: The most requests a second.
        timeout: The seconds that one request may take.
        retries: How often a failed request is repeated.
        backoff: The seconds before the first repeat. They double, unless Retry-After asks more.
        journal: Where answers are saved. By default beside the key, named after the endpoint.
    """

    url: str
    _: KW_ONLY
    label_path: str = "label"
    send: str = "multipart"
    image_field: str = "file"
    header_env: Mapping[str, str] = field(default_factory=dict)
    max_rate: float = 5
    timeout: float = 30
    retries: int = 5
    backoff: float = 1
    journal: str | Path | None = None

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            raise UbiasError("The endpoint's URL is not valid. Check it.") from None
        self.identity = {"model": str(url.copy_with(userinfo=b"", query=None, fragment=None))}
        if self.send not in ("multipart", "raw", "json"):
            raise UbiasError("--send takes multipart, raw or json.")
        if not (self.max_rate > 0 and self.timeout > 0 and self.retries >= 0):
            raise UbiasError("--max-rate and --timeout must be positive, and --retries at least 0.")
        self._headers = {name: os.environ.get(v, "").strip() for name, v in self.header_env.items()}
        for name, value in self._headers.items():
            if not (value and value.isascii() and value.isprintable()):
                raise UbiasError(
                    f"The environment variable for the header {name} is unset or not one line of "
                    "ASCII. --header-env takes HEADER=VARIABLE; export the value in VARIABLE."
                )
        self._next_request = 0.0

    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        key = probes[0].key
        endpoint = hashlib.sha256(f"{self.url} {self.label_path}".encode()).hexdigest()[:12]
        path = Path(self.journal or f"{key.path}.{endpoint}.jsonl")
        journal = Journal(path, dict(key=key.fingerprint, endpoint=endpoint))
        self.identity |= {"first asked": journal.started, "journal": str(path)}
        if journal.answers:
            self.identity["answers taken from the journal"] = str(len(journal.answers))
        with httpx.Client(headers=self._headers, timeout=self.timeout) as client:
            for probe in probes:
                if probe.name not in journal.answers:
                    try:
                        journal.add(probe.name, self._ask_with_retries(client, probe))
                    except UbiasError as error:
                        raise UbiasError(
                            f"{self.identity['model']}: {error}. There is no verdict yet: "
                            f"{len(journal.answers)} of {len(probes)} answers are saved in {path}. "
                            "Run the command again to resume."
                        ) from None
                yield journal.answers[probe.name]

    def _ask_with_retries(self, client: httpx.Client, probe: Probe) -> Answer:
        for attempt in range(self.retries + 1):
            time.sleep(max(0, self._next_request - time.monotonic()))
            self._next_request = time.monotonic() + 1 / self.max_rate
            try:
                return self._read(self._post(client, probe), probe)
            except _TryAgain as failure:
                if failure.wait > LONGEST_WAIT:
                    raise UbiasError(f"{failure}, and asks to wait {failure.wait:.0f} s") from None
                cause = str(failure)
                wait = max(failure.wait, min(self.backoff * 2**attempt, 60))
                self._next_request = max(self._next_request, time.monotonic() + wait)
        raise UbiasError(f"{cause} (tried {self.retries + 1} times)")

    def _post(self, client: httpx.Client, probe: Probe) -> bytes:
        png = encode_png(probe.image())
        request: dict[str, Any] = dict(files={self.image_field: (probe.name, png, "image/png")})
        if self.send == "raw":
            request = dict(content=png, headers={"Content-Type": "image/png"})
        elif self.send == "json":
            request = dict(json={self.image_field: base64.b64encode(png).decode()})
        body, deadline = bytearray(), time.monotonic() + self.timeout
        try:
            with client.stream("POST", self.url, **request) as reply:
                status = f"it answers with status {reply.status_code}"
                if reply.status_code in (408, 429) or reply.is_server_error:
                    raise _TryAgain(status, _retry_after(reply.headers.get("Retry-After", "")))
                if not reply.is_success:
                    raise UbiasError(f"{status}; check the URL, --header-env and --send")
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > MOST_REPLY_BYTES or time.monotonic() > deadline:
                        raise _TryAgain("its reply is too long or too slow")
        except httpx.HTTPError as error:
            # The error's own text may quote the request.
            raise _TryAgain(f"the request fails with {type(error).__name__}") from None
        return bytes(body)

    def _read(self, body: bytes, probe: Probe) -> Answer:
        task = probe.key.task
        try:
            value = json.loads(body)
            for step in filter(None, self.label_path.split(".")):
                value = value[int(step)] if isinstance(value, list) else value[step]
            if task == "seg" and isinstance(value, str):
                value = decode_mask(value)
            answer, _ = read_output(value, task)
            count_answer(probe, answer)  # Only a usable answer may enter the journal.
        except (ValueError, LookupError, TypeError, RecursionError):
            raise _TryAgain(
                f"its reply is not JSON with a label at {self.label_path!r}; check --label-path"
            ) from None
        return answer


def _retry_after(header: str) -> float:
    """The header holds seconds or a date."""
    try:
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
