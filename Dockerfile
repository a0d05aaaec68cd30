# This file has not been built: the project's tests have no Docker engine.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /root/image/usr/bin/penstock ./cmd/penstock \
 && mkdir -p /root/image/etc/ssl/certs /root/workspace \
 && cp /etc/ssl/certs/ca-certificates.crt /root/image/etc/ssl/certs/ \
 && install -d -m 1777 /root/image/tmp

FROM scratch
COPY --from=build /root/image /
COPY --from=build --chown=65532:65532 /root/workspace /workspace
USER 65532:65532
ENV HOME=/tmp
WORKDIR /workspace
VOLUME /workspace
EXPOSE 8080
ENTRYPOINT ["/usr/bin/penstock"]
CMD ["--help"]
