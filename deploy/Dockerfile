# Not run: it has never been built. Build it from the repository's root.
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package blackboard-cli --no-default-features --features postgres

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/blackboard /usr/local/bin/
USER 65534
ENTRYPOINT ["blackboard"]
