#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'END'
Makes Salver's image with no Docker, and prints the path of the archive.

usage: deploy/image.sh [--binary PATH] [--name REF] [--output FILE]

  --binary PATH   the binary to pack (default: a fresh release build)
  --name REF      the image's name (default: localhost/salver:VERSION)
  --output FILE   where to write it (default: target/salver-image.tar)

Load it with `kind load image-archive FILE`, `docker load -i FILE` or `ctr -n k8s.io images import FILE`.
END
}
fail() { echo "image.sh: $*" >&2; exit 1; }

root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
binary='' name='' output=$target/salver-image.tar
# shellcheck source=deploy/image-lib.sh
source "$root/deploy/image-lib.sh"

while (($#)); do
  case $1:$# in
    -h:* | --help:*) usage; exit ;;
    *:1) usage >&2; exit 2 ;;
    --binary:*) binary=$2 ;;
    --name:*) name=$2 ;;
    --output:*) output=$2 ;;
    *) usage >&2; exit 2 ;;
  esac
  shift 2
done

[[ $(uname) == Linux ]] || fail "this packs a binary of this machine, so it needs Linux; build the Containerfile instead"
if [[ -z $binary ]]; then
  cargo build --release --locked --manifest-path "$root/Cargo.toml" --package salver
  binary=$target/release/salver
fi
[[ -f $binary && -x $binary ]] || fail "$binary is not a program; leave --binary out to build one"
binary=$(realpath "$binary")
[[ -n $name ]] || name=localhost/salver:$("$binary" --version | cut -d' ' -f2)

# Not $SSL_CERT_FILE: a proxy's certificate on the build machine should not be trusted in every cluster.
for roots in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem ''; do
  [[ ! -s $roots ]] || break
done
[[ -n $roots ]] || fail "found no CA roots to put in the image; install the ca-certificates package"

rootfs=$(mktemp -d)
trap 'rm -rf "$rootfs" "$output.$$"' EXIT
install -D -m 755 "$binary" "$rootfs/usr/local/bin/salver"
install -D -m 644 "$roots" "$rootfs/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$root/LICENSE" "$rootfs/usr/share/doc/salver/LICENSE"
install -d -m 1777 "$rootfs/tmp"
echo 'salver:x:65532:65532::/tmp:/sbin/nologin' >"$rootfs/etc/passwd"
echo 'salver:x:65532:' >"$rootfs/etc/group"
echo 'hosts: files dns' >"$rootfs/etc/nsswitch.conf"
# Before version 2.34, glibc loads its resolver at run time, where ldd does not see it.
libc=$({ ldd "$binary" 2>/dev/null || true; } | awk '$1 == "libc.so.6" { print $3 }')
for resolver in "${libc%/*}"/libnss_{dns,files}.so.2; do
  [[ -e $resolver ]] || continue
  install -D -m 755 "$resolver" "$rootfs$resolver"
  copy_libraries "$rootfs" "$resolver"
done
copy_libraries "$rootfs" "$binary"

mkdir -p "$(dirname "$output")"
pack_image "$rootfs" "$name" \
  '{"User":"65532:65532","Entrypoint":["/usr/local/bin/salver"],"Env":["PATH=/usr/local/bin"]}' >"$output.$$"
mv "$output.$$" "$output"
echo "Made the image $name." >&2
echo "$output"
