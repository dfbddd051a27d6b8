# Two images: `service` for the API, the workers and the init, and `runner` for a GPU host.
FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
RUN useradd --uid 1000 --create-home kledger
WORKDIR /home/kledger
COPY . /src

FROM base AS runner
# Triton compiles its launchers with the host's compiler. CUDA C++ kits also need nvcc.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ ninja-build \
    && rm -rf /var/lib/apt/lists/*
RUN pip install -c /src/constraints.txt '/src[runner]'
USER kledger
CMD ["kledger", "runner", "--key", "/run/secrets/runner_key", "--device", "cuda"]

FROM base AS service
RUN pip install -c /src/constraints.txt '/src[postgres]'
USER kledger
EXPOSE 8000
CMD ["python", "-m", "api.server", "0.0.0.0:8000", "2"]
