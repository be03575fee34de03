# cargo xtask dist && docker build --file deploy/Dockerfile --tag nsprof:0.1.0 target/dist
# For another machine, add `--target` to the first command and `--platform` to the second.

FROM alpine:3.22 AS certificates

FROM scratch
# For servers that speak TLS.
COPY --from=certificates /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A builder that does not set this takes the binary for the machine that made target/dist.
ARG TARGETARCH
COPY ${TARGETARCH:-.}/nsprof /usr/bin/nsprof
# No USER: container runtimes give added capabilities to root alone.
ENTRYPOINT ["/usr/bin/nsprof"]
CMD ["agent"]
