"""`probes`: write the images to put to a suspect."""

from pathlib import Path

from ubias_mm.datasets.images import encode_png
from ubias_mm.datasets.release import require_private_place, staged
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.probe import Probe


def probes(out: str | Path, key: str | Path | Key, *, queries: int | None = None) -> list[Path]:
    """Write the key's probes to OUT as PNG files with opaque names, and nothing else.

    They are always the same for a key, and they disclose the marks and the twins to whoever
    receives them. So OUT is private, and may not lie in the dataset or a release.

    Args:
        queries: Write only this many, the best. Give `verify` the same number.
    """
    out, key = Path(out).expanduser(), Key.load(key)
    require_private_place(out, key)
    plan = plan_probes(key, queries)
    with staged(out) as stage:

        def write(probe: Probe) -> Path:
            (stage / probe.name).write_bytes(encode_png(probe.image()))
            return out / probe.name

        return list(parallel_map(write, plan, "Writing the probes"))
