"""This module counts the cases of a gtest item without expanding them."""

from collections.abc import Container, Mapping

from sweep.readers.rocm.gtest_yaml import Scalar, Span, Tree, YamlMapping, items

_LARGEST_COUNT = 10**18  # nested aliases could make a number with millions of digits


class CaseCounter:
    """A CaseCounter gives upper bounds on the number of cases.

    `order` is an Expander's. Where `keys` is given, the lists of other keys count as one value.
    """

    def __init__(self, order: Mapping[str, str | None], keys: Container[str] | None = None) -> None:
        self._order, self._keys = order, keys
        self._bounds: dict[int, int] = {}
        self._pair_bounds: dict[int, int] = {}

    def most_cases(self, case: Mapping[str, Tree]) -> int:
        """Returns the bound, which is too large where a later mapping overrides a list."""
        bound = 1
        for key, value in case.items():
            if self._keys is None or key in self._keys or key in self._order:
                choices = self._pairs_bound(value) if self._order.get(key) else self._bound(value)
                bound = min(bound * choices, _LARGEST_COUNT)
        return bound

    def _bound(self, tree: Tree) -> int:
        if isinstance(tree, Scalar):
            return len(tree.numbers) if isinstance(tree, Span) else 1
        if id(tree) not in self._bounds:
            bound = sum(map(self._bound, tree)) if isinstance(tree, list) else self.most_cases(tree)
            self._bounds[id(tree)] = max(1, bound)
        return self._bounds[id(tree)]

    def _pairs_bound(self, tree: Tree) -> int:
        """Bounds `{name: list}`, whose names are alternatives, so that their lists add up."""
        if id(tree) not in self._pair_bounds:
            bound = sum(
                sum(map(self._bound, each.values())) if isinstance(each, YamlMapping) else 1
                for each in items(tree)
            )
            self._pair_bounds[id(tree)] = max(1, bound)
        return self._pair_bounds[id(tree)]
