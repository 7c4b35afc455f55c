"""This package compiles sources with hipRTC, NVRTC or clang in child processes, behind a cache."""
