#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'END'
Makes the release archive for this machine's system, with its checksum, and prints its path.

usage: deploy/release.sh [--binary PATH] [--output DIR]

  --binary PATH   the binary to pack (default: a fresh build of the profile dist)
  --output DIR    where to write it (default: target/archives)
END
}

root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
binary='' output=$target/archives

while (($#)); do
  case $1:$# in
    -h:* | --help:*) usage; exit ;;
    *:1) usage >&2; exit 2 ;;
    --binary:*) binary=$2 ;;
    --output:*) output=$2 ;;
    *) usage >&2; exit 2 ;;
  esac
  shift 2
done

if [[ -z $binary ]]; then
  cargo build --profile dist --locked --manifest-path "$root/Cargo.toml" --package salver
  binary=$target/dist/salver
fi
[[ -f $binary && -x $binary ]] || { echo "release.sh: $binary is not a program; leave --binary out to build one" >&2; exit 1; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$binary" "$work/salver"
name=salver-$("$work/salver" --version | cut -d' ' -f2)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
mkdir -p "$work/$name" "$output"
mv "$work/salver" "$work/$name/"
cp -R "$root"/{LICENSE,README.md,docs,examples} "$work/$name/"

tar -C "$work" --exclude=__pycache__ -czf "$output/$name.tar.gz" "$name"
(
  cd "$output"
  if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi
) >"$output/$name.tar.gz.sha256"
echo "$output/$name.tar.gz"
