# praetor and git. Build on it to add your agent and toolchain; docs/install.md says how to run it.
FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --features temporal --path praetor-cli --root /out

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 praetor \
    && install --directory --owner praetor --group praetor /project /home/praetor/state
COPY --from=build /out/bin/praetor /usr/local/bin/
USER 1000
ENV PRAETOR_HOME=/home/praetor/state
WORKDIR /project
ENTRYPOINT ["praetor"]
CMD ["help"]
