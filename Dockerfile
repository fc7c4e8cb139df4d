# docker build -t pstop .
# apptainer build pstop.sif docker-daemon:pstop:latest
ARG BASE=debian:bookworm-slim

FROM $BASE AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv
COPY . /src
RUN python3 -m venv /opt/pstop \
    && /opt/pstop/bin/pip install --no-cache-dir --constraint /src/tested-versions.txt /src \
    && chmod -R a+rX /opt/pstop

FROM python
COPY --from=build /opt/pstop /opt/pstop
# Apptainer passes the host's environment in, where PYTHONPATH could replace the tested libraries.
ENV PATH=/opt/pstop/bin:$PATH LANG=C.UTF-8 PYTHONHOME= PYTHONPATH=
# Caches and temporary files go here, so that it stays writable under docker run --read-only.
VOLUME /tmp
LABEL org.opencontainers.image.title="pstop" org.opencontainers.image.licenses="MIT"
ENTRYPOINT ["/opt/pstop/bin/pstop"]
