"""Random draws from a key's secret.

They come from a keyed hash, since a library's generator may change its stream between versions.
Stored keys depend on these functions bit for bit. Draws for different purposes are independent.
"""

import hashlib
import hmac
import secrets

import numpy as np

SECRET_BYTES = 32


def new_secret() -> bytes:
    return secrets.token_bytes(SECRET_BYTES)


def words(secret: bytes, purpose: str, count: int) -> np.ndarray:
    """`count` uniform 64-bit integers."""
    return np.frombuffer(_stream(secret, purpose, 8 * count), "<u8")


def bit(secret: bytes, purpose: str) -> int:
    return _stream(secret, purpose, 1)[0] & 1


def _stream(secret: bytes, purpose: str, length: int) -> bytes:
    return hashlib.shake_256(hmac.digest(secret, purpose.encode(), "sha256")).digest(length)


def uniform(secret: bytes, purpose: str, count: int) -> np.ndarray:
    """`count` uniform floats in [0, 1)."""
    return (words(secret, purpose, count) >> np.uint64(11)) * 2.0**-53


def permutation(secret: bytes, purpose: str, count: int) -> np.ndarray:
    return np.argsort(words(secret, purpose, count), kind="stable")
