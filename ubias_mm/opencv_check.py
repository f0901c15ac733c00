"""Import this before OpenCV: it says what a bare server lacks."""

try:
    import cv2  # noqa: F401
except ImportError as error:
    if not any(library in str(error) for library in ("libGL", "libglib", "libgthread")):
        raise
    raise ImportError(
        f"OpenCV does not load ({error}). On a server without a desktop it needs two system "
        "packages: apt-get install libgl1 libglib2.0-0"
    ) from error
