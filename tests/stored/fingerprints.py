"""What a stored key gives, reduced to figures that can be frozen. It uses only the public API."""

import hashlib

import numpy as np
from PIL import Image

import ubias_mm


def digest_of(folder):
    """Of names and decoded pixels: how a codec packs its bytes is not the key's doing."""
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg")):
        digest.update(path.relative_to(folder).as_posix().encode())
        digest.update(np.asarray(Image.open(path)).tobytes())
    return digest.hexdigest()


def arbitrary_model(key):
    """Answers from the pixels' digest, so one changed pixel changes the p-value."""

    def answer(image):
        numbers = np.frombuffer(hashlib.sha256(image.tobytes()).digest(), np.uint8)
        labels = numbers % len(key.classes)
        return key.classes[labels[0]] if key.task == "cls" else labels[:16].reshape(4, 4)

    return answer


def arbitrary_scores(key, salt=b""):
    def answer(image):
        numbers = np.frombuffer(hashlib.sha256(image.tobytes() + salt).digest(), np.uint8)
        scores = numbers / 32 - 4
        return scores[: len(key.classes)] if key.task == "cls" else scores[:18].reshape(2, 3, 3)

    return answer


def mostly_abstaining(key):
    def answer(image):
        return (
            None
            if hashlib.sha256(image.tobytes()).digest()[-1] % 3
            else arbitrary_model(key)(image)
        )

    return answer


def figures(case, scratch):
    key = ubias_mm.Key.load(case / "owner.key")
    marked = ubias_mm.mark(case / "data", scratch / "release", key).marked
    ubias_mm.probes(scratch / "probes", key)
    found = dict(
        fingerprint=key.fingerprint,
        marked=marked,
        release=digest_of(scratch / "release"),
        probes=digest_of(scratch / "probes"),
        p_value=ubias_mm.verify(key, model=arbitrary_model(key)).p_value,
    )
    for model in (arbitrary_model, arbitrary_scores) if key.twins else ():
        verdict = ubias_mm.verify(key, model=model(key))
        for name, kind in verdict.evidence.items():
            found[f"p_value of {name} from {verdict.answers}"] = kind["p_value"]
    if key.twins and key.twins.version >= 2:
        verdict = ubias_mm.verify(key, model=mostly_abstaining(key))
        found["p_value of twins with refusals"] = verdict.evidence["twins"]["p_value"]
    # With these salts, the stored key's second test gives the smaller p-value.
    for salt in ("96", "111") if key.twins and key.twins.version >= 3 else ():
        verdict = ubias_mm.verify(key, model=arbitrary_scores(key, salt.encode()))
        found[f"p_value of twins from scores {salt}"] = verdict.evidence["twins"]["p_value"]
    if key.twins and key.task == "seg":
        named = ubias_mm.verify(key, model=arbitrary_scores(key), licensee="Zoë").licensees
        found["p_value of a licensee"] = named["Zoë"]
    return found
