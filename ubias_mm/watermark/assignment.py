"""Which marks go with which classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.evidence import RELEASE_FLOOR

NONE = -1
"""Stands for no mark, no group or no class."""

IGNORE = 255
"""A mask's value for pixels that have no class."""


def count_assignments(marks: int, groups: int, marks_per_group: int) -> int:
    return math.perm(marks, groups * marks_per_group) // math.factorial(marks_per_group) ** groups


def group_classes(marked_classes: Sequence[int], num_classes: int, marks: int) -> np.ndarray:
    """Each class's group, or NONE. With more classes than marks, they share groups by modulo."""
    groups = np.full(num_classes, NONE)
    groups[list(marked_classes)] = np.arange(len(marked_classes)) % marks
    return groups


def pool_size(classes: int) -> int:
    """As few pairs of marks as give ten marks' worth of assignments, from 10 marks to 20.

    A mark is learned sooner if its opposite is used too, so decoys are kept few.
    """
    enough = count_assignments(10, 10, 1)
    sizes = (size for size in range(10, 20, 2) if size >= classes)
    return next((size for size in sizes if count_assignments(size, classes, 1) >= enough), 20)


def marks_needed_per_group(marks: int, groups: int) -> int:
    """One if that reaches the release floor, since more would dilute each.

    Otherwise the groups share half of the pool: a suspect must give every decoy to one of its few
    classes, so decoys tie with the real marks, and a key that barely reaches the floor would fail.
    """
    if count_assignments(marks, groups, 1) >= RELEASE_FLOOR:
        return 1
    return max(1, marks // 2 // groups)


@dataclass(frozen=True, eq=False)
class Assignment:
    """Marks for groups of classes. Marks that no group holds are decoys.

    Attributes:
        class_groups: (classes,) each class's group, or NONE for a class that stays unmarked.
        group_marks: (groups, marks per group) the secret part.
        num_marks: The size of the pool, decoys included.
        randomised: False for the paper's pairing by label.
    """

    class_groups: np.ndarray
    group_marks: np.ndarray
    num_marks: int
    randomised: bool = True

    @classmethod
    def draw(cls, secret: bytes, class_groups: np.ndarray, num_marks: int) -> Assignment:
        groups = int(class_groups.max()) + 1
        each = marks_needed_per_group(num_marks, groups)
        order = draws.permutation(secret, "assignment", num_marks)
        return cls(class_groups, order[: groups * each].reshape(groups, each), num_marks)

    @classmethod
    def by_label(cls, class_groups: np.ndarray, num_marks: int) -> Assignment:
        groups = int(class_groups.max()) + 1
        return cls(class_groups, np.arange(groups)[:, None], num_marks, randomised=False)

    @property
    def num_groups(self) -> int:
        return self.group_marks.shape[0]

    @property
    def marks_per_group(self) -> int:
        return self.group_marks.shape[1]

    @property
    def membership(self) -> np.ndarray:
        """(classes, groups) bool."""
        return self.class_groups[:, None] == np.arange(self.num_groups)

    @property
    def possibilities(self) -> int:
        """How many assignments were equally likely."""
        if not self.randomised:
            return 1
        return count_assignments(self.num_marks, self.num_groups, self.marks_per_group)

    def mark_of(self, label: int, choice: float) -> int:
        """A class's mark or NONE. `choice` in [0, 1) picks among its group's marks."""
        group = self.class_groups.item(label)
        return (
            NONE
            if group == NONE
            else self.group_marks.item(group, int(choice * self.marks_per_group))
        )

    def __repr__(self) -> str:
        return f"Assignment({self.group_marks.size} of {self.num_marks} marks)"
