# The hooks use the tools that `make lint` installs, so commit with that environment active.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff check, entry: ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: clang-format, name: clang-format, entry: clang-format -i, language: system, files: '\.(cc|h)$'}
