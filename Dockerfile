# docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/upkeep:VERSION .
# `make image` writes the same image without a Docker engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY api api
COPY config/admission config/admission
COPY controllers controllers
COPY cmd/manager cmd/manager
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /manager ./cmd/manager

# The program carries its own root certificates and time zones.
FROM scratch
COPY --from=build /manager /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
