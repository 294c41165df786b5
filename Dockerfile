# The `mortise` binary, without the toolchains that build plugins. This file is untested.
# Add a job file and its built component in an image of your own: see docs/reference/cluster.md.
FROM rust:1-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libclang-dev libssl-dev pkg-config zlib1g-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package mortise

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data mortise
COPY --from=build /source/target/release/mortise /usr/local/bin/mortise
USER 10001
# Compiled components are kept beside the state, so that a restart need not compile them again.
ENV MORTISE_CACHE=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 7460
ENTRYPOINT ["mortise"]
CMD ["--help"]
