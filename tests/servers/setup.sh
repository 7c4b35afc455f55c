#!/bin/bash
# setup.sh FOLDER PYTHON: puts the source of vLLM, SGLang and aiter in FOLDER, without what they
# depend on, and installs PyTorch and pandas there. AITER_REPOSITORY may name a clone.
set -euo pipefail
folder=$(realpath -m "$1")
if [ ! -d "$folder/vllm" ]; then
    "$2" -m pip install -q --no-deps --no-compile --target "$folder" vllm==0.36.0 sglang==1.0.1
fi
if [ ! -d "$folder/torch" ]; then
    "$2" -m pip install -q --no-compile --target "$folder" torch==2.13.0
fi
if [ ! -d "$folder/pandas" ]; then
    "$2" -m pip install -q --no-deps --no-compile --target "$folder" 'pandas<3' pytz python-dateutil six
fi
if [ ! -d "$folder/csrc" ]; then
    commit=e4048607a535ace3a2b51ded31b1c8c2d45c0879
    repository=${AITER_REPOSITORY:-https://github.com/ROCm/aiter}
    if [ ! -d "$repository" ]; then
        git init -q "$folder/aiter.git"
        git -C "$folder/aiter.git" fetch -q --depth 1 "$repository" $commit
        repository=$folder/aiter.git
    fi
    git -C "$repository" archive $commit aiter csrc hsa/gfx942 hsa/gfx950 |
        tar -xC "$folder" --exclude '*.co'
fi
