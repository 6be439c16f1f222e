#!/bin/sh
# Builds the image $IMAGE for each of $ARCHS, and pushes it if $PUSH is set.
set -eu

first_of() { for name; do if [ -n "$name" ] && { [ -f "$name" ] || command -v "$name" >/dev/null; }; then echo "$name"; return; fi; done; }

# A docker client without an engine is of no use.
docker=$(docker info >/dev/null 2>&1 && echo docker || true)
builder=${BUILDER:-$(first_of "$docker" podman buildah)}
[ -n "$builder" ] || { echo "make image needs podman, buildah or a running docker" >&2; exit 1; }
roots=${CA_BUNDLE:-$(first_of /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem)}
[ -n "$roots" ] || { echo "found no CA roots; set CA_BUNDLE to a PEM file" >&2; exit 1; }

context=bin/image
mkdir -p $context
install -m 644 "$roots" $context/ca-certificates.crt
platforms=
for arch in $ARCHS; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags "$LDFLAGS" -o "$context/hcloud-lb-sync-$arch" .
	chmod 755 "$context/hcloud-lb-sync-$arch"
	platforms=${platforms:+$platforms,}linux/$arch
done

if [ "$builder" = docker ]; then
	docker buildx build --platform "$platforms" --tag "$IMAGE" --file manifests/Dockerfile ${PUSH:+--push} $context
	exit
fi
"$builder" manifest rm "$IMAGE" >/dev/null 2>&1 || true # or the new images would join the old ones
"$builder" build --platform "$platforms" --manifest "$IMAGE" --file manifests/Dockerfile $context
if [ -n "${PUSH:-}" ]; then
	"$builder" manifest push --all "$IMAGE" "docker://$IMAGE"
fi
