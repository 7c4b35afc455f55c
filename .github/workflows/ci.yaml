name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: python:3.11-bookworm
      # The cluster tests make network namespaces, and Ray's object store needs shared memory.
      options: --privileged --shm-size 4g
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
