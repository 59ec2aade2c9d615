# shellcheck shell=bash
# Makes container images out of folders, with no Docker. Sourced; needs Linux, GNU tar and ldd.

# copy_libraries ROOTFS FILE...: copies the shared libraries that the FILEs load, and the loader, to the same
# paths under ROOTFS. Libraries that are already in ROOTFS stay as they are.
copy_libraries() {
  local rootfs=$1 library
  shift
  # ldd fails on a static binary, which needs nothing.
  { ldd "$@" 2>/dev/null || true; } | sed -nE 's#^\s+(\S+ => )?(/.*) \(0x[0-9a-f]+\)$#\2#p' | sort -u |
    while IFS= read -r library; do
      [[ $library == "$rootfs"/* ]] || install -D -m 755 "$library" "$rootfs$library"
    done
}

# pack_image ROOTFS NAME CONFIG: writes a one-layer image to stdout, in the format of `docker save`.
# CONFIG is the image's `config` object as JSON. The same files give the same image ID.
pack_image() (
  rootfs=$1 name=$2 config=$3
  # Anything else could not be a reference, and would not stay a string in the JSON below.
  if [[ ! $name =~ ^[a-z0-9][a-zA-Z0-9._:/-]*:[a-zA-Z0-9_][a-zA-Z0-9._-]*$ ]]; then
    echo "'$name' is not an image name; write it as HOST/NAME:TAG" >&2
    exit 2
  fi
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
  esac
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  same_every_time=(--sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner)
  tar -C "$rootfs" "${same_every_time[@]}" --mode=go+rX -cf "$work/layer.tar" .
  layer=$(sha256sum "$work/layer.tar" | cut -d' ' -f1)
  printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$config" "$layer" >"$work/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$name" >"$work/manifest.json"
  tar -C "$work" "${same_every_time[@]}" -cf - manifest.json config.json layer.tar
)
