# docker build -f Containerfile -t localhost/salver:0.2.0 .
# deploy/image.sh makes an equivalent image with no container engine.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --package salver

# glibc, CA roots and a writable /tmp; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/dist/salver /usr/local/bin/salver
COPY LICENSE /usr/share/doc/salver/LICENSE
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/salver"]
