#!/bin/bash
# setup.sh FOLDER: prepares classic Tensile 4.43 and the TensileLite of October 2024 in FOLDER,
# unpatched, with some shipped logic. FOLDER/python runs them with Debian's clang and no ROCm. It
# needs Debian, git, and the packages clang-22, clang-tools-22 and lld-22. TENSILE_REPOSITORY,
# HIPBLASLT_REPOSITORY and ROCBLAS_REPOSITORY may name clones.
set -euo pipefail
folder=$(realpath -m "$1")
llvm=/usr/lib/llvm-22/bin
if [ ! -x $llvm/clang-offload-bundler ] || [ ! -x $llvm/ld.lld ]; then
    echo "install clang-22, clang-tools-22 and lld-22" >&2
    exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# checkout NAME REPOSITORY COMMIT PATH...
checkout() {
    local name=$1 repository=$2 commit=$3
    shift 3
    [ ! -d "$folder/$name" ] || return 0
    if [ ! -d "$repository" ]; then
        git init -q "$scratch/$name.git"
        git -C "$scratch/$name.git" fetch -q --depth 1 "$repository" "$commit"
        repository=$scratch/$name.git
    fi
    mkdir "$scratch/$name"
    git -C "$repository" archive "$commit" "$@" | tar -xC "$scratch/$name"
    mv "$scratch/$name" "$folder"
}
mkdir -p "$folder"/{rocm/bin,rocm/llvm/bin,answers}
checkout Tensile "${TENSILE_REPOSITORY:-https://github.com/ROCm/Tensile}" \
    be49885fce2a61b600ae4593f1c2d00c8b4fa11e Tensile
shipped=library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full/aquavanjaram/gfx942/Equality
checkout hipBLASLt "${HIPBLASLT_REPOSITORY:-https://github.com/ROCm/hipBLASLt}" \
    7d9fb683db25941d38c5f89749a2c26acc493992 tensilelite/Tensile "$shipped/*_Ailk_Bljk_BBS_*"
checkout rocBLAS "${ROCBLAS_REPOSITORY:-https://github.com/ROCm/rocBLAS}" \
    b520bc83fa67045bed4544f33ba83ce3a7c39c44 \
    library/src/blas3/Tensile/Logic/asm_full/aquavanjaram942{,X}/aquavanjaram942_Cijk_Ailk_Bljk_SB.yaml

# Tensile's helper kernels are HIP source, which needs HIP's headers and device libraries.
if [ ! -d "$folder/hip" ]; then
    "$(dirname "$0")/../rocm/download.sh" "$scratch" libamdhip64-dev rocm-device-libs-21
    for package in "$scratch"/*.deb; do dpkg-deb -x "$package" "$scratch/hip"; done
    mv "$scratch/hip" "$folder"
fi
bitcode=$(dirname "$(find "$folder/hip" -name ockl.bc)")

# At each start, Tensile asks the assembler about some 800 instructions. Its answers are kept.
cat >"$folder/rocm/bin/amdclang++" <<END
#!/bin/bash
if [[ \$1 == -x && \$2 == assembler && \${!#} == - ]]; then
    IFS= read -rd '' program
    answer=$folder/answers/\$(md5sum <<<"\$* \$program")
    if [ ! -e "\$answer" ]; then
        output=\$($llvm/clang++ "\$@" -o /dev/null 2>&1 <<<"\$program")
        printf '%d\n%s' \$? "\$output" >"\$answer\$\$" && mv "\$answer\$\$" "\$answer"
    fi
    { read -r status && IFS= read -rd '' output; } <"\$answer"
    printf %s "\$output" >&2
    exit "\$status"
elif [[ " \$* " == *" -x hip "* ]]; then
    # clang 22 no longer defines this macro, which HIP 6's headers use.
    exec $llvm/clang++ --rocm-path='$folder/hip/usr' --rocm-device-lib-path='$bitcode' \\
        -D__AMDGCN_WAVEFRONT_SIZE=64 "\$@"
fi
exec $llvm/clang++ "\$@"
END
printf '#!/bin/sh\necho "HIP version: 6.4.0"\n' >"$folder/rocm/bin/hipcc"
chmod +x "$folder"/rocm/bin/*
ln -sf $llvm/ld.lld $llvm/clang-offload-bundler "$folder/rocm/llvm/bin"

[ -d "$folder/venv" ] || python3 -m venv "$folder/venv"
"$folder/venv/bin/pip" install -q --disable-pip-version-check joblib msgpack packaging pyyaml
cat >"$folder/python" <<END
#!/bin/bash
export ROCM_PATH="$folder/rocm" PATH="$folder/rocm/bin:\$PATH"
unset PYTHONDONTWRITEBYTECODE PYTHONPATH
exec "$folder/venv/bin/python" "\$@"
END
chmod +x "$folder/python"

# The first start asks all those questions, which would pass for a hang.
for package in Tensile hipBLASLt/tensilelite; do
    (cd "$folder/$package" && "$folder/python" -c 'from Tensile.Common import *
assignGlobalParameters({"CxxCompiler": "amdclang++"})' >/dev/null 2>&1) &
    starting+=($!)
done
for process in "${starting[@]}"; do wait "$process"; done

# Debian's rocBLAS has no kernels for gfx942, so the least demanding shipped one stands in.
if [ ! -d "$folder/stock" ]; then
    name=aquavanjaram942_Cijk_Ailk_Bljk_SB.yaml
    mkdir "$scratch/logic"
    "$folder/python" - "$folder"/rocBLAS/library/src/*/*/*/*/aquavanjaram942/$name \
        >"$scratch/logic/$name" <<'END'
import sys, yaml
logic = yaml.load(open(sys.argv[1]), yaml.CSafeLoader)
needs = [sum(v for k, v in each.items() if k.endswith("ElementMultiple")) for each in logic[5]]
position = needs.index(min(needs))
logic[5], logic[7] = [logic[5][position] | {"SolutionIndex": 0}], [[[64, 64, 1, 64], [0, 1.0]]]
yaml.safe_dump(logic, sys.stdout)
END
    cd "$scratch"
    "$folder/python" "$folder/Tensile/Tensile/bin/TensileCreateLibrary" --merge-files \
        --separate-architectures --lazy-library-loading --code-object-version default \
        --architecture gfx942 "$scratch/logic" "$scratch/stock" HIP >/dev/null
    mv "$scratch/stock/library" "$folder/stock"
fi
