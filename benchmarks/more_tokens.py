"""Prints aiter's tables of shapes as one, with each weight at some further token counts."""

import csv
import sys

TOKENS = (3, 5, 6, 10, 12, 20, 28, 40, 56, 72, 100, 150, 200, 300, 400, 600, 800, 1500, 3000)


def main():
    rows = []
    for path in sys.argv[1:]:
        with open(path, newline="") as stream:  # noqa: PTH123
            rows += csv.DictReader(stream)
    shapes = {tuple(row.items()): row for row in rows}
    for row in rows:
        for tokens in TOKENS:
            wider = row | {"M": str(tokens)}
            shapes.setdefault(tuple(wider.items()), wider)
    writer = csv.DictWriter(sys.stdout, rows[0])
    writer.writeheader()
    writer.writerows(shapes.values())


if __name__ == "__main__":
    main()
