"""Running a verb with parsed arguments. Each imports only what it needs."""

import io
import json
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import ubias_mm
from ubias_mm import opencv_check  # noqa: F401
from ubias_mm.apis.info import info
from ubias_mm.apis.mark import mark
from ubias_mm.apis.probes import probes
from ubias_mm.apis.trace import trace
from ubias_mm.cli import summaries
from ubias_mm.datasets.release import (
    require_outside,
    require_private_place,
    require_replaceable,
    write_private,
)
from ubias_mm.errors import UbiasError, UbiasWarning, root_cause
from ubias_mm.watermark.key import Key

Outcome = tuple[str, dict[str, Any] | None]
"""A summary for people, and the same for --json."""


def run(verb: str, options: dict[str, Any]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    json_path = options.pop("json", None)
    try:
        if verb in ("train", "test"):  # The runner's log is all that these print.
            os.environ.setdefault("LOCAL_RANK", str(options.pop("local_rank")))
            overrides = _overrides(options.pop("cfg_options", ()))
            getattr(ubias_mm, verb)(**options, cfg_options=overrides)
            return 0
        if json_path:
            _check_json_path(Path(json_path), options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", UbiasWarning)
            warnings.showwarning = lambda text, *_, **__: print(f"note: {text}", file=sys.stderr)
            summary, record = _VERBS[verb](**options)
        if options.get("launcher", "none") != "none" and os.environ["RANK"] != "0":
            return 0
        print(summary)
        if json_path:
            write_private(json_path, f"{json.dumps(record, indent=2)}\n".encode())
    except (UbiasError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        if isinstance(error.__cause__, ImportError):
            print(f"  The cause: {root_cause(error)!r}", file=sys.stderr)
        return 2
    return 0


def _check_json_path(path: Path, options: dict[str, Any]) -> None:
    for name, reason in (("data", "it would change the source"), ("out", "it would be published")):
        if name in options:
            require_outside(path, Path(options[name]), reason)
    require_replaceable(path, ".json")
    options["key"] = Key.load(options["key"])  # Kept for the verb, since a key may be large.
    require_private_place(path, options["key"])


def _tell(text: str) -> None:
    print(text, flush=True)


def _overrides(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    from mmengine.config import DictAction

    return {name: DictAction._parse_iterable(value) for name, value in pairs}


def _fit(cfg_options: Sequence[tuple[str, str]] = (), **options: Any) -> Outcome:
    if len(overrides := _overrides(cfg_options)) < len(cfg_options):
        repeated = Counter(name for name, _ in cfg_options).most_common(1)[0][0]
        raise UbiasError(f"--cfg-options {repeated}: given more than once. Keep one.")
    key = ubias_mm.fit(**options, cfg_options=overrides, tell=_tell)
    return summaries.of_key(info(key), f"Wrote the key {key.path}"), None


def _mark(**options: Any) -> Outcome:
    result = mark(**options)
    return summaries.of_release(result), asdict(result)


def _rehearse(**options: Any) -> Outcome:
    result = ubias_mm.rehearse(**options)
    return summaries.of_rehearsal(result), asdict(result)


def _probes(**options: Any) -> Outcome:
    return summaries.of_probes(probes(**options)), None


def _verify(**options: Any) -> Outcome:
    from ubias_mm.apis.verify import verify
    from ubias_mm.evaluation.suspects import Endpoint, is_url

    http = {f.name: options.pop(f.name) for f in fields(Endpoint) if f.name in options}
    if is_url(options.get("model", "")):
        http["header_env"] = dict(http.get("header_env", ()))
        options["model"] = Endpoint(options["model"], **http)
    elif http:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in http)
        raise UbiasError(f"{flags}: only for an endpoint. Give a URL as --model, or leave it out.")
    verdict = verify(**options)
    return summaries.of_verdict(verdict), verdict.as_dict()


def _trace(**options: Any) -> Outcome:
    result = trace(**options)
    return summaries.of_trace(result), asdict(result)


def _info(key: str | Key) -> Outcome:
    key = Key.load(key)
    result = info(key)
    return summaries.of_key(result, f"The key {key.path}"), asdict(result)


def _demo(**options: Any) -> Outcome:
    return summaries.of_demo(ubias_mm.demo(**options, tell=_tell)), None


_VERBS: dict[str, Callable[..., Outcome]] = dict(
    fit=_fit,
    mark=_mark,
    rehearse=_rehearse,
    probes=_probes,
    verify=_verify,
    trace=_trace,
    info=_info,
    demo=_demo,
)
