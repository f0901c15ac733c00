"""A model behind HTTP."""

import base64
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from ubias_mm.datasets.images import encode_png
from ubias_mm.errors import UbiasError, UbiasWarning
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.suspects.base import Query, Suspect
from ubias_mm.evaluation.suspects.connection import Connection, TryAgain
from ubias_mm.evaluation.suspects.journal import Journal, JournalIdentity, alike
from ubias_mm.evaluation.suspects.replies import DEFAULT_LABEL_PATH, ReplyReader

LONGEST_WAIT = 300
RECHECKS = 20
"""How many of a journal's answers are asked again, to see that the model is still the same."""


@dataclass(repr=False)
class Endpoint(Suspect):
    """POSTs one PNG a request, and finds the label and any scores in the JSON reply.

    Attributes:
        url: Its query and any password stay out of messages, journals and reports.
        label_path: Keys and list positions joined by dots, as in "predictions.0.label". A string
            there is a class name, a number an index, and null an abstention. A mask is a list of
            rows or a base64 PNG.
        scores_path: The same for the scores, if they are neither at `label_path` nor beside the
            label under a usual name.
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
    label_path: str = DEFAULT_LABEL_PATH
    scores_path: str | None = None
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
        if url.scheme not in ("http", "https") or not url.host:
            raise UbiasError("The endpoint's URL must start with http:// or https:// and a host.")
        self._address = str(url.copy_with(userinfo=b"", query=None, fragment=None))
        self.identity = {"model": self._address}
        if self.send not in ("multipart", "raw", "json"):
            raise UbiasError("--send takes multipart, raw or json.")
        if not (self.max_rate > 0 and self.timeout > 0 and self.retries >= 0):
            raise UbiasError("--max-rate and --timeout must be positive, and --retries at least 0.")
        self._headers = {name: os.environ.get(v, "").strip() for name, v in self.header_env.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):  # It may hold the value.
                raise UbiasError(
                    "A header's name is not valid. --header-env takes HEADER=VARIABLE."
                )
            if not (value and value.isascii() and value.isprintable()):
                raise UbiasError(
                    f"The environment variable for the header {name} is unset or not one line of "
                    "ASCII. --header-env takes HEADER=VARIABLE; export the value in VARIABLE."
                )
        self._next_request = 0.0
        self.journal_identity: JournalIdentity  # Given when it is opened.

    def request_summary(self) -> str:
        """All that could select a model or change what is read. It holds the credentials."""
        headers = sorted((name.lower(), value) for name, value in self._headers.items())
        paths = [self.label_path, self.scores_path]
        return json.dumps([self.url, headers, self.send, self.image_field, paths])

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        return self._finished(self._journalled(queries))

    def _journalled(self, queries: Sequence[Query]) -> Iterator[Answer]:
        journal = Journal(self.journal_identity)
        reader = ReplyReader(self.dataset, self.label_path, self.scores_path)
        self.identity, self.classes = {"model": self._address}, None
        with closing(Connection(self.url, self._headers, self.timeout)) as connection:

            def ask(query: Query) -> Answer:
                try:
                    return self._ask_with_retries(connection, reader, query)
                except UbiasError as error:
                    saved = sum(query.name in journal.answers for query in queries)
                    raise UbiasError(
                        f"{self._address}: {error}. There is no verdict yet: {saved} of "
                        f"{len(queries)} answers are saved in {journal.path}. Run the command "
                        "again to resume."
                    ) from None

            self._recheck(journal, queries, ask)
            self.identity |= {"first asked": journal.started, "journal": str(journal.path)}
            if reused := sum(query.name in journal.answers for query in queries):
                self.identity["answers taken from the journal"] = str(reused)
            for query in queries:
                if query.name not in journal.answers:
                    journal.add(query.name, ask(query))
                yield journal.answers[query.name]

    def _recheck(
        self, journal: Journal, queries: Sequence[Query], ask: Callable[[Query], Answer]
    ) -> None:
        """The same URL may serve a new model, which must not get the old one's answers."""
        saved = [query for query in queries if query.name in journal.answers]
        places = np.linspace(0, len(saved) - 1, min(RECHECKS, len(saved))).astype(int)
        for query in (saved[place] for place in places):
            try:
                answer = ask(query)
            except UbiasError:
                if len(saved) < len(queries) or not (journal.is_bound or journal.identity.is_plain):
                    raise
                note = (
                    f"the endpoint fails, so this is the model that it served at {journal.started}"
                )
                self.identity["journal not rechecked"] = note
                warnings.warn(f"{journal.path}: {note}.", UbiasWarning, stacklevel=1)
                return
            if alike(journal.answers[query.name], answer):
                continue
            change = f"{self._address} no longer answers as it did at {journal.started}"
            if not journal.identity.is_default:
                raise UbiasError(
                    f"{journal.path}: {change}, so it may serve another model. Give another "
                    "--journal, and count this audit in --looks."
                )
            warnings.warn(
                f"{change}, so it is asked afresh; count both audits in --looks. The old answers "
                f"are in {journal.set_aside()}.",
                UbiasWarning,
                stacklevel=1,
            )
            return
        journal.bind()

    def _ask_with_retries(
        self, connection: Connection, reader: ReplyReader, query: Query
    ) -> Answer:
        image = query.image()
        request = self._request(query.name, encode_png(image))
        for attempt in range(self.retries + 1):
            time.sleep(max(0, self._next_request - time.monotonic()))
            self._next_request = time.monotonic() + 1 / self.max_rate
            try:
                return self._read(reader, connection.post(request), image.shape[:2])
            except TryAgain as failure:
                if failure.wait > LONGEST_WAIT:
                    raise UbiasError(f"{failure}, and asks to wait {failure.wait:.0f} s") from None
                cause = str(failure)
                wait = max(failure.wait, min(self.backoff * 2**attempt, 60))
                self._next_request = max(self._next_request, time.monotonic() + wait)
        raise UbiasError(f"{cause} (tried {self.retries + 1} times)")

    def _request(self, name: str, png: bytes) -> dict[str, Any]:
        if self.send == "raw":
            return dict(content=png, headers={"Content-Type": "image/png"})
        if self.send == "json":
            return dict(json={self.image_field: base64.b64encode(png).decode()})
        return dict(files={self.image_field: (name, png, "image/png")})

    def _read(self, reader: ReplyReader, body: bytes, shape: Sequence[int]) -> Answer:
        try:
            return reader.read(body, shape)
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            cause = f" ({error})" if isinstance(error, ValueError) else ""
            raise TryAgain(
                f"its reply is not JSON with a label at {self.label_path!r}{cause}; check "
                "--label-path"
            ) from None
