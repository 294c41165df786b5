# The binary of `make dist`, without the toolchains that build plugins. This file is untested.
# Add a job file and its built component in an image of your own: see docs/reference/cluster.md.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN make dist \
    && mkdir /unpacked \
    && tar --extract --file target/dist/mortise-*.tar.gz --strip-components=1 --directory /unpacked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data mortise
COPY --from=build /unpacked/mortise /usr/local/bin/
COPY --from=build /unpacked/LICENSE /unpacked/THIRD-PARTY-LICENSES /usr/share/doc/mortise/
USER 10001
# Compiled components are kept beside the state, so that a restart need not compile them again.
ENV MORTISE_CACHE=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 7460
ENTRYPOINT ["mortise"]
CMD ["--help"]
