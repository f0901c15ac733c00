import base64
import email.utils
import time

import numpy as np
import pytest

import ubias_cli
from tests.server import serve
from tests.support import Simulated, cheating_answer
from ubias_mm import Endpoint, UbiasError, verify
from ubias_mm.datasets.images import encode_png
from ubias_mm.evaluation.probes import plan_probes


def service(key, reply=lambda answer: dict(label=answer)):
    answers = {probe.image().tobytes(): cheating_answer(probe) for probe in plan_probes(key)}
    return lambda image: reply(answers[image.tobytes()])


def endpoint(server, tmp_path, **options):
    defaults = dict(max_rate=1e6, backoff=0.001, retries=2, journal=tmp_path / "journal")
    return Endpoint(server.url, **defaults | options)


def expected(key):
    return verify(key, model=Simulated(cheating_answer)).p_value


@pytest.mark.parametrize("send", ["multipart", "raw", "json"])
def test_each_way_of_sending_and_a_nested_label(key, tmp_path, send):
    with serve(service(key, lambda n: dict(top=[dict(name=key.classes[n])]))) as server:
        model = endpoint(server, tmp_path, send=send, label_path="top.0.name")
        assert verify(key, model=model).p_value == expected(key)


def as_png(mask):
    return base64.b64encode(encode_png(mask.astype(np.uint8))).decode()


@pytest.mark.parametrize("encode", [np.ndarray.tolist, as_png])
def test_masks_come_as_rows_or_png_and_are_journalled(seg_key, tmp_path, encode):
    with serve(service(seg_key, lambda mask: dict(label=encode(mask)))) as server:
        p_values = [verify(seg_key, model=endpoint(server, tmp_path)).p_value for _ in range(2)]
    assert p_values == [expected(seg_key)] * 2
    assert len(server.requests) == len(plan_probes(seg_key))


@pytest.mark.parametrize(
    "fault",
    [
        (429, {}, b""),
        (500, {}, b'{"label": 0}'),
        (200, {}, b"<html>garbage"),
        (200, {}, b'{"error": "busy"}'),
        (200, {}, b'{"label": 0.37}'),
        (200, {}, b'{"label": {"a": 1}}'),
        "die",
        "hang",
    ],
    ids=str,
)
def test_a_failing_endpoint_gives_no_verdict_and_the_audit_resumes(key, tmp_path, fault):
    failing = {10, 101, 102, 103}  # One failure is retried; three in a row stop the audit.
    with serve(service(key), lambda number: fault if number in failing else None) as server:
        model = endpoint(server, tmp_path, timeout=0.3 if fault == "hang" else 30)
        with pytest.raises(UbiasError, match="no verdict yet: 99 of 500"):
            verify(key, model=model, report=tmp_path / "report.html")
        assert not (tmp_path / "report.html").exists()
        with open(tmp_path / "journal", "a") as journal:
            journal.write('{"file": "cut sho')
        verdict = verify(key, model=endpoint(server, tmp_path))
    assert verdict.p_value == expected(key)
    assert verdict.suspect["answers taken from the journal"] == "99"
    assert len(server.requests) == 500 + len(failing)


@pytest.mark.parametrize(
    "header", [lambda: "1", lambda: email.utils.formatdate(time.time() + 2, usegmt=True)]
)
def test_retry_after_and_the_rate_limit_are_honoured(key, tmp_path, header):
    def fault(number):
        return {1: (429, {"Retry-After": header()}, b""), 12: (401, {}, b"")}.get(number)

    with serve(service(key), fault) as server, pytest.raises(UbiasError, match="status 401"):
        verify(key, model=endpoint(server, tmp_path, max_rate=20))
    times = [moment for moment, _ in server.requests]
    assert len(times) == 12 and times[1] - times[0] > 0.9 and times[-1] - times[1] > 0.4


def test_a_very_long_retry_after_stops_the_audit(key, tmp_path):
    busy = serve(None, lambda _: (503, {"Retry-After": 86400}, b""))
    with busy as server, pytest.raises(UbiasError, match="asks to wait 86400 s"):
        verify(key, model=endpoint(server, tmp_path))


def test_another_audits_journal_is_refused_and_kept(key, tmp_path):
    with serve(service(key), lambda number: (400, {}, b"") if number > 2 else None) as server:
        with pytest.raises(UbiasError, match="2 of 500"):
            verify(key, model=endpoint(server, tmp_path))
        for path, cause in ((tmp_path / "journal", "another key"), (key.path, "not a journal")):
            before = path.read_bytes()
            with pytest.raises(UbiasError, match=cause):
                verify(key, model=endpoint(server, tmp_path, label_path="other", journal=path))
            assert path.read_bytes() == before


def test_credentials_are_sent_and_recorded_nowhere(key, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SUSPECT_TOKEN", "Bearer hunter2")
    with serve(service(key), lambda n: (403, {}, b"hunter2") if n == 5 else None) as server:
        arguments = ["verify", "--key", key.path, "--model", f"{server.url}?token=hunter2"]
        arguments += ["--header-env", "Authorization=SUSPECT_TOKEN", "--max-rate", 1e6]
        for flag in ("journal", "json", "report"):
            arguments += [f"--{flag}", tmp_path / flag]
        assert [ubias_cli.main(list(map(str, arguments))) for _ in range(2)] == [2, 0]
    assert server.requests[0][1]["Authorization"] == "Bearer hunter2"
    recorded = [*capsys.readouterr(), *(path.read_text() for path in tmp_path.iterdir())]
    assert len(recorded) == 5 and not any("hunter2" in text for text in recorded)
