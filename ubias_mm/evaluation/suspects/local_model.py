"""Running a model on this machine, in batches of equal shapes."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.suspects.base import Query, Suspect
from ubias_mm.evaluation.suspects.mask_outputs import MaskReader
from ubias_mm.evaluation.suspects.outputs import LabelReader

Prepared = tuple[Any, tuple[int, int]]
"""A model's input for one image, and its height and width."""

_MOST_IN_A_BATCH = 64
_BATCH_PIXELS = dict(cls=16 * 224**2, seg=256**2)  # A segmenter's output is large too.
_WAITING_PIXELS = 128 * 224**2
_MOST_WAITING = 256


class LocalModel(Suspect):
    """Images are never padded to share a batch, since that would change their answers.

    Attributes:
        class_axis: Where a segmenter's scores for an image have the classes, if that is known.
    """

    class_axis: int | None = None

    @abstractmethod
    def prepare(self, query: Query) -> Prepared: ...

    @abstractmethod
    def predict(self, inputs: list[Any]) -> Sequence[Any]:
        """For each of the equally shaped inputs, an output that the task's reader takes."""

    def batch_size(self, shape: tuple[int, int]) -> int:
        fitting = _BATCH_PIXELS[self.dataset.task] // (shape[0] * shape[1])
        return max(1, min(fitting, _MOST_IN_A_BATCH))

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        return self._finished(self._run(queries))

    def _run(self, queries: Sequence[Query]) -> Iterator[Answer]:
        labels = LabelReader(self.dataset.classes, self.dataset.multilabel)
        masks = MaskReader(self.dataset.classes, len(self.classes or ()), self.class_axis)
        ready: dict[int, Answer] = {}
        given = 0
        try:
            for shape, batch in self._batches(queries):
                with torch.no_grad() if (torch := sys.modules.get("torch")) else nullcontext():
                    outputs = self.predict(list(batch.values()))
                for place, output in zip(batch, outputs, strict=True):
                    is_mask = self.dataset.task == "seg"
                    ready[place] = masks.read(output, shape) if is_mask else labels.read(output)
                while given in ready:
                    yield ready.pop(given)
                    given += 1
        except Exception as error:
            raise UbiasError(
                f"{self.identity['model']} failed on a probe ({str(error) or repr(error)}). Check "
                "that it is a model for the key's task, and its input size (--size)."
            ) from error
        if masks.outputs and self.classes is None:
            self.classes = range(masks.outputs)

    def _batches(
        self, queries: Sequence[Query]
    ) -> Iterator[tuple[tuple[int, int], dict[int, Any]]]:
        """Inputs by their places. A rare shape waits for company only while memory allows."""
        waiting: dict[tuple[int, int], dict[int, Any]] = {}
        for place, query in enumerate(queries):
            inputs, shape = self.prepare(query)
            waiting.setdefault(shape, {})[place] = inputs
            if len(waiting[shape]) >= self.batch_size(shape):
                yield shape, waiting.pop(shape)
            while len(waiting) > 1 and (
                sum(map(len, waiting.values())) > _MOST_WAITING
                or sum(h * w * len(batch) for (h, w), batch in waiting.items()) > _WAITING_PIXELS
            ):
                oldest = next(iter(waiting))
                yield oldest, waiting.pop(oldest)
        yield from waiting.items()
