# `make image` compiles first and gives this file a context with the results.
FROM scratch
ARG TARGETARCH
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY hcloud-lb-sync-${TARGETARCH} /hcloud-lb-sync
USER 65532:65532
ENTRYPOINT ["/hcloud-lb-sync"]
