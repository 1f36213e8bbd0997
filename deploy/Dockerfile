# Build from the root of the checkout: docker build --file deploy/Dockerfile --tag distsub .
FROM python:3.11-slim

# Open CASCADE, which reads STEP, links to OpenGL.
RUN apt-get update && apt-get install --yes --no-install-recommends libgl1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /opt/distsub/
COPY distsub /opt/distsub/distsub
COPY flows /opt/distsub/flows
RUN pip install --no-cache-dir --constraint /opt/distsub/constraints.txt \
    "/opt/distsub[step,fbx,meshopt,draco,hands]" \
    && useradd --create-home --uid 1000 distsub

USER distsub
WORKDIR /home/distsub
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
# A volume that is mounted here takes this folder's owner.
RUN mkdir .prefect
CMD ["distsub", "--help"]
