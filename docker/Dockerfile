# One image for the server and the sample senders. Build it from the repository's root.
FROM python:3.14-slim-trixie
ARG EXTRAS=samples

# curl is for the health checks. A new volume takes the owner of the folder that it covers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home sidecode \
    && install --directory --owner sidecode --group sidecode /data /kernels \
        /volumes/tls /volumes/operator /volumes/feed /volumes/paper \
        /volumes/postgres /volumes/s3 /volumes/replica /volumes/objects

RUN --mount=target=/source pip install --no-cache-dir "/source[$EXTRAS]"
COPY --chmod=755 docker /opt/docker

USER 10001:10001
ENV PYTHONUNBUFFERED=1
ENV SIDECODE_DATA=/data
# The cache is for the builder's model of CPU. Where it is writable, another model adds its own.
ENV NUMBA_CACHE_DIR=/kernels
RUN sidecode warmup

EXPOSE 8000 50051
ENTRYPOINT ["/opt/docker/entrypoint.sh"]
CMD ["sidecode", "serve"]
