import base64
import copy
import email.utils
import hashlib
import json
import logging
import time

import numpy as np
import pytest

import ubias_cli
from tests.server import serve
from tests.support import pictures
from ubias_mm import Endpoint, UbiasError, verify
from ubias_mm.datasets.images import encode_png
from ubias_mm.errors import UbiasWarning
from ubias_mm.evaluation.answers import Answer, Scores
from ubias_mm.evaluation.suspects import Preprocessing, open_model

ROW = [0.1, 1 / 3, 0.5]
TOP = [dict(label="c", score=0.5), dict(label="b", score=1 / 3)]
TOP_SCORES = Scores(["c", "b"], np.array([0.5, 1 / 3]))


@pytest.fixture
def own_key(key, tmp_path):
    """Its default journals lie in this test's folder."""
    own = copy.copy(key)
    own.path = tmp_path / "owner.key"
    return own


def numbers(image):
    return dict(label=int(image[0, 0, 0]))


def opened(key, url, **options):
    defaults = dict(max_rate=1e6, backoff=0.001, retries=2)
    return open_model(Endpoint(url, **defaults | options), None, key, Preprocessing())


def labels(suspect, count=3):
    return [answer.label for answer in suspect.answers(pictures(count))]


@pytest.mark.parametrize("send", ["multipart", "raw", "json"])
def test_each_way_of_sending_and_a_nested_label(own_key, send):
    with serve(lambda image: dict(top=[numbers(image)])) as server:
        assert labels(opened(own_key, server.url, send=send, label_path="top.0.label")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        (dict(label=ROW), {}, Answer(2, Scores(range(3), np.array(ROW)))),
        (dict(label=1, probs=ROW), {}, Answer(1, Scores(range(3), np.array(ROW)))),
        (dict(logits=[ROW]), {}, Answer(2, Scores(range(3), np.array(ROW)))),
        (dict(label="c", score=0.5, predictions=TOP), {}, Answer("c", TOP_SCORES)),
        (dict(label="c", scores=dict(c=0.5, b=1 / 3)), {}, Answer("c", TOP_SCORES)),
        (TOP, {}, Answer("c", TOP_SCORES)),
        (dict(best=TOP), dict(label_path="best.0.label"), Answer("c", TOP_SCORES)),
        (dict(label="c", x=dict(y=TOP)), dict(scores_path="x.y"), Answer("c", TOP_SCORES)),
        (dict(label="c", scores="hidden", predictions=[7, 3]), {}, Answer("c")),
    ],
    ids=str,
)
def test_scores_are_found_and_journalled_exactly(own_key, reply, options, expected):
    with serve(lambda image: reply) as server:
        for _ in range(2):
            suspect = opened(own_key, server.url, **options)
            assert list(suspect.answers(pictures(1))) == [expected]
    assert suspect.identity["answers taken from the journal"] == "1"


def as_png(mask):
    return base64.b64encode(encode_png(mask.astype(np.uint8))).decode()


@pytest.mark.parametrize("encode", [np.ndarray.tolist, as_png])
def test_masks_come_as_rows_or_png_and_are_journalled(seg_key, tmp_path, encode):
    mask = np.arange(6).reshape(2, 3)
    with serve(lambda image: dict(label=encode(mask))) as server:
        for _ in range(2):
            suspect = opened(seg_key, server.url, journal=tmp_path / "journal")
            np.testing.assert_array_equal(labels(suspect, 1), [mask])
    assert suspect.identity["answers taken from the journal"] == "1"


@pytest.mark.parametrize(
    "fault",
    [
        (429, {}, b""),
        (500, {}, b'{"label": 0}'),
        (200, {}, b"<html>garbage"),
        (200, {}, b'{"error": "busy"}'),
        (200, {}, b'{"code": 503, "wait": 5}'),
        (200, {}, b'{"label": 0.37}'),
        (200, {}, b'{"label": {"a": 1}}'),
        "die",
    ],
    ids=str,
)
def test_a_failing_endpoint_stops_the_audit_and_it_resumes(own_key, tmp_path, fault, monkeypatch):
    monkeypatch.setattr("ubias_mm.evaluation.suspects.endpoint.RECHECKS", 2)
    failing = {2, 6, 7, 8}  # One failure is retried; three in a row stop the audit.
    with serve(numbers, lambda number: fault if number in failing else None) as server:
        suspect = opened(own_key, server.url, journal=tmp_path / "journal")
        with pytest.raises(UbiasError, match="no verdict yet: 4 of 6"):
            labels(suspect, 6)
        with open(tmp_path / "journal", "a") as journal:
            journal.write('{"file": "cut sho')
        assert labels(suspect, 6) == list(range(6))
        assert suspect.identity["answers taken from the journal"] == "4"
        assert len(server.requests) == 6 + len(failing) + 2
        assert labels(suspect, 2) == [0, 1]
    assert suspect.identity["answers taken from the journal"] == "2"


@pytest.mark.parametrize("fault", ["hang", "trickle"])
def test_the_timeout_bounds_the_whole_request(own_key, fault):
    with serve(numbers, lambda number: fault) as server:
        with pytest.raises(UbiasError, match=r"over 0\.15 s|Timeout"):
            labels(opened(own_key, server.url, timeout=0.15, retries=0))
        assert time.monotonic() - server.requests[0][0] < 3


@pytest.mark.parametrize(
    "header", [lambda: "60", lambda: email.utils.formatdate(time.time() + 61, usegmt=True)]
)
def test_retry_after_and_the_rate_limit_are_honoured(own_key, header, monkeypatch):
    def fault(number):
        return {2: (429, {"Retry-After": header()}, b""), 3: (401, {}, b"")}.get(number)

    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with serve(numbers, fault) as server, pytest.raises(UbiasError, match="status 401"):
        labels(opened(own_key, server.url, max_rate=0.05))
    assert waits == pytest.approx([0, 20, 60], abs=3)


def test_a_very_long_retry_after_stops_the_audit(own_key):
    busy = serve(None, lambda _: (503, {"Retry-After": 86400}, b""))
    with busy as server, pytest.raises(UbiasError, match="asks to wait 86400 s"):
        labels(opened(own_key, server.url))


@pytest.mark.parametrize("change", ["header", "query", "send", "image_field", "scores_path"])
def test_other_requests_never_get_a_journals_answers(own_key, monkeypatch, change):
    monkeypatch.setenv("MODEL", "A")
    options = dict(header_env={"X-Model": "MODEL"})
    with serve(lambda image: dict(label=0, probs=ROW)) as server:
        labels(first := opened(own_key, server.url, **options), 1)
        monkeypatch.setenv("MODEL", "B" if change == "header" else "A")
        url = server.url + "?model=B" * (change == "query")
        others = dict(send="raw", image_field="image", scores_path="probs")
        options |= {name: value for name, value in others.items() if name == change}
        labels(second := opened(own_key, url, **options), 1)
        assert "answers taken from the journal" not in second.identity
        with pytest.raises(UbiasError, match="another key, or from requests"):
            labels(opened(own_key, url, journal=first.identity["journal"], **options))


def test_a_journals_name_cannot_be_computed_without_the_secret(own_key):
    other = copy.copy(own_key)
    other.secret = bytes(32)
    first, second = (opened(k, "http://127.0.0.1/").journal_identity for k in (own_key, other))
    assert first.path != second.path and first.audit != second.audit


def test_a_new_model_at_the_same_url_is_asked_afresh(own_key, tmp_path):
    with serve(numbers) as server:
        default, named = (opened(own_key, server.url, journal=j) for j in (None, tmp_path / "j"))
        assert labels(default) == labels(named) == [0, 1, 2]
        server.model = lambda image: dict(label=min(1, int(image[0, 0, 0])))
        with pytest.warns(UbiasWarning, match="asked afresh"):
            assert labels(default) == [0, 1, 1]
        with pytest.raises(UbiasError, match="may serve another model"):
            labels(named)
        server.fault = lambda number: (404, {}, b"")
        with pytest.warns(UbiasWarning, match="the model that it served at"):
            assert labels(named) == [0, 1, 2]
    assert len(list(tmp_path.glob("*.jsonl"))) == 2


def test_a_journal_in_the_first_format_resumes_only_plain_requests(own_key, tmp_path):
    with serve(numbers) as server:
        digest = hashlib.sha256(f"{server.url} label".encode()).hexdigest()[:12]
        header = dict(audit=dict(key=own_key.fingerprint, endpoint=digest), started="then")
        lines = [json.dumps(line) + "\n" for line in (header, dict(file="q0.png", label=0))]
        (tmp_path / f"owner.key.{digest}.jsonl").write_text("".join(lines))
        for send, reused in (("raw", None), ("multipart", "1"), ("multipart", "3")):
            assert labels(suspect := opened(own_key, server.url, send=send)) == [0, 1, 2]
            assert suspect.identity.get("answers taken from the journal") == reused


def test_a_file_that_is_no_journal_is_refused_and_kept(key):
    before = key.path.read_bytes()
    with serve(numbers) as server, pytest.raises(UbiasError, match="not a journal"):
        labels(opened(key, server.url, journal=key.path))
    assert key.path.read_bytes() == before


def test_credentials_are_sent_and_recorded_nowhere(key, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setenv("SUSPECT_TOKEN", "Bearer hunter2")
    caplog.set_level(logging.DEBUG)
    refusal = (403, {"Location": "/?token=hunter2"}, b"hunter2")
    with serve(lambda image: dict(label=0), lambda n: refusal if n == 5 else None) as server:
        arguments = ["verify", "--key", key.path, "--model", f"{server.url}?token=hunter2"]
        arguments += ["--header-env", "Authorization=SUSPECT_TOKEN", "--max-rate", 1e6]
        for flag in ("journal", "json", "report"):
            arguments += [f"--{flag}", tmp_path / flag]
        assert ubias_cli.main(list(map(str, arguments))) == 2
        assert not (tmp_path / "report").exists()
        assert ubias_cli.main(list(map(str, arguments))) == 0
    assert server.requests[0][1]["Authorization"] == "Bearer hunter2"
    recorded = [*capsys.readouterr(), caplog.text, *(p.read_text() for p in tmp_path.iterdir())]
    assert len(recorded) == 6 and not any("hunter2" in text for text in recorded)


@pytest.mark.parametrize(
    "name",
    [
        "127.0.0.1/p?token=hunter2",
        "127.0.0.1/p?token=hunter2&model=m.onnx",
        "htp://me:hunter2@127.0.0.1/p",
        "me:hunter2@127.0.0.1/p",
    ],
)
def test_a_mistyped_url_is_refused_without_its_secrets(key, name):
    for attempt in (
        lambda: verify(key, model=name),
        lambda: verify(key, answers=name),
        lambda: Endpoint(name),
    ):
        with pytest.raises(UbiasError) as refusal:
            attempt()
        assert "hunter2" not in str(refusal.value)
