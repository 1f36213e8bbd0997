# Build from the root of the checkout: docker build --file deploy/Dockerfile --tag distsub .
FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md /opt/distsub/
COPY distsub /opt/distsub/distsub
COPY flows /opt/distsub/flows
RUN pip install --no-cache-dir --constraint /opt/distsub/constraints.txt "/opt/distsub[step,draco,hands]" \
    && useradd --create-home --uid 1000 distsub

USER distsub
WORKDIR /home/distsub
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
# A volume that is mounted here takes this folder's owner.
RUN mkdir .prefect
CMD ["distsub", "--help"]
