FROM python:3.12-slim

# LightGBM needs OpenMP. PyPI's torch would bring gigabytes of CUDA, and scoring is always on the CPU.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[postgresql]" && useradd --uid 1000 propsage && install -d -o propsage /data

USER propsage
# Compiled kernels are kept with the data, so only the first start waits for them.
ENV NUMBA_CACHE_DIR=/data/.kernels
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=90s CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["propsage", "serve", "/data/model", "--host", "0.0.0.0"]
