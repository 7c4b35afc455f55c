"""Results as Markdown, ready for docs/performance.md."""


def print_table(headers, rows):
    for row in [headers, ["---"] * len(headers), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
