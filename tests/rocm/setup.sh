#!/bin/bash
# setup.sh FOLDER PYTHON: unpacks Debian unstable's hipBLASLt and rocBLAS, with their kernels for
# gfx90a, into FOLDER. Nothing is installed. FOLDER/python then runs PYTHON with those libraries.
# It needs Debian (for apt's mirror and keys) and g++.
set -euo pipefail
sources=$(cd "$(dirname "$0")" && pwd)
folder=$(realpath -m "$1")
python=$(realpath -s "$2")
libraries=$folder/usr/lib/x86_64-linux-gnu
# They were built against a newer C library than Debian stable has, so that comes along.
packages=(libhipblaslt1 libhipblaslt-dev librocblas4 libroctx64-4 libc6 libstdc++6 libgcc-s1)

unpack() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$folder"
    "$sources/download.sh" "$scratch" "${packages[@]}"
    for package in "$scratch"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" |
            tar -xC "$folder" --exclude='*gfx1*' --exclude='*gfx8*' --exclude='*gfx90[068]*'
        basename "$package" .deb
    done >"$scratch/packages.txt"
    mv "$scratch/packages.txt" "$folder"
}
[ -e "$folder/packages.txt" ] || unpack
cat "$folder/packages.txt"

# The libraries ask for each HIP function under the version that introduced it.
mkdir -p "$folder/lib"
objdump -T "$libraries"/lib{hipblaslt,rocblas}.so.? |
    sed -nE 's/.*\*UND\*.*\((hip_[0-9.]+)\) +(\w+)$/\1 \2/p' | sort -u |
    awk '{ names[$1] = names[$1] " " $2 ";" } END { for (v in names) print v " {" names[v] " };" }' \
        >"$folder/versions.map"
soname=$(objdump -p "$libraries"/libhipblaslt.so.? | awk '/NEEDED.*libamdhip64/ { print $2 }')
g++ -std=c++17 -O1 -Wall -shared -fPIC "$sources/recording_hip.cpp" -o "$folder/lib/$soname" \
    "-Wl,-soname,$soname,--version-script,$folder/versions.map"
ln -sf "$soname" "$folder/lib/libamdhip64.so"
for name in hipblaslt rocblas; do
    ln -sf "$libraries/lib$name.so".? "$folder/lib/lib$name.so"
done

own=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("LIBDIR"))')
cat >"$folder/python" <<END
#!/bin/bash
export SWEEP_REAL_ROCM="$folder" ROCM_PATH="$folder"
export HIPBLASLT_TENSILE_LIBPATH="$libraries/hipblaslt/library"
export ROCBLAS_TENSILE_LIBPATH="\${ROCBLAS_TENSILE_LIBPATH:-$(echo "$libraries"/rocblas/*/library)}"
exec "$libraries/ld-linux-x86-64.so.2" --argv0 "$python" \\
    --library-path "$folder/lib:$libraries:$own:/usr/lib/x86_64-linux-gnu" "$python" "\$@"
END
chmod +x "$folder/python"
