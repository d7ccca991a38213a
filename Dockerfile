ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /src
COPY requirements/production.txt ./
RUN python -m venv /opt/berth
RUN /opt/berth/bin/pip install --no-cache-dir --require-hashes --requirement production.txt
COPY pyproject.toml README.md ./
COPY scheduler scheduler
RUN /opt/berth/bin/pip install --no-cache-dir --no-deps .
RUN /opt/berth/bin/pip uninstall --yes pip setuptools

FROM $BASE
# The base image ships no bytecode, and a read-only root could not keep any between starts.
RUN python -m compileall -q -x 'lib2to3|site-packages|/test/' /usr/local/lib/python3.11
COPY --from=build /opt/berth /opt/berth
ENV HOME=/ PATH=/opt/berth/bin:$PATH
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["/opt/berth/bin/berth"]
CMD ["run"]
