repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, layers and mypy
        entry: make lint
        language: system
        types_or: [python, toml]
        pass_filenames: false
