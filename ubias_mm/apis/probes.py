"""`probes`: write the images to put to a suspect."""

from pathlib import Path

from ubias_mm.datasets.images import encode_png
from ubias_mm.datasets.release import staged
from ubias_mm.evaluation.probes import Probe, plan_probes
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark.key import Key


def probes(out: str | Path, key: str | Path | Key) -> list[Path]:
    """Write the key's probes to OUT as PNG files with opaque names, and nothing else.

    They are always the same for a key, and they disclose the marks to whoever receives them.
    """
    out, plan = Path(out).expanduser(), plan_probes(Key.load(key))
    with staged(out) as stage:

        def write(probe: Probe) -> Path:
            (stage / probe.name).write_bytes(encode_png(probe.image()))
            return out / probe.name

        return list(parallel_map(write, plan, "Writing the probes"))
