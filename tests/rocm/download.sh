#!/bin/bash
# download.sh FOLDER PACKAGE...: puts these packages of Debian unstable into FOLDER, as .deb files.
# It uses the mirror and the keys of this machine's apt, and changes none of its state.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] $mirror unstable main" >"$scratch/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$scratch/lists" -o Dir::State::Status=/dev/null
    -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
"${apt[@]}" update
cd "$1"
"${apt[@]}" download "${@:2}"
