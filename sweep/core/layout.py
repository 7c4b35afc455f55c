"""This module describes a batch of column-major matrices."""

from typing import NamedTuple

from sweep.core.dtypes import is_complex, size_of


class Layout(NamedTuple):
    """A Layout says how a batch of matrices is stored. `ld` and `stride` count elements."""

    dtype: str
    rows: int
    cols: int
    ld: int
    stride: int
    batch: int

    @property
    def element_bytes(self) -> int:
        """Returns an element's size. One of under eight bits takes a byte until it is packed."""
        return size_of(self.dtype)

    @property
    def span(self) -> int:
        """Counts the elements from the first one to the last column's end, padding included."""
        return (self.batch - 1) * self.stride + self.cols * self.ld

    @property
    def span_bytes(self) -> int:
        return self.span * self.element_bytes

    @property
    def overlaps_itself(self) -> bool:
        """Returns whether two matrices of the batch share an element. Interleaved ones may not."""
        for matrix in range(1, self.batch):
            col, row = divmod(matrix * self.stride, self.ld)
            if col >= self.cols:
                break
            if row < self.rows or (self.ld - row < self.rows and col + 1 < self.cols):
                return True
        return False


def stored_shapes(m: int, n: int, k: int, trans_a: str, trans_b: str) -> dict[str, tuple[int, int]]:
    """Returns the rows and columns of each operand in memory, before any transpose."""
    return {
        "a": (m, k) if trans_a == "N" else (k, m),
        "b": (k, n) if trans_b == "N" else (n, k),
        "c": (m, n),
        "d": (m, n),
    }


def dense_layout(dtype: str, rows: int, cols: int = 1, batch: int = 1) -> Layout:
    """Returns a layout with no padding."""
    return Layout(dtype, rows, cols, rows, rows * cols, batch)


def reference_layout(output: Layout) -> Layout:
    """Returns the layout of an output's exact values, which are in float64 and have no padding."""
    dtype = "f64_c" if is_complex(output.dtype) else "f64"
    return dense_layout(dtype, output.rows, output.cols, output.batch)
