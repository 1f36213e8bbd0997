#!/usr/bin/env bash
# Make a private authority, and one certificate that every Dask process shares: certificates.sh FOLDER
set -euo pipefail
folder=${1:?usage: certificates.sh FOLDER}
umask 077
mkdir -p "$folder"
cd "$folder"
key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
openssl req -x509 "${key[@]}" -days 825 -subj /CN=distsub-authority -keyout ca.key -out ca.pem \
    -addext keyUsage=critical,keyCertSign 2>/dev/null
openssl req "${key[@]}" -subj /CN=distsub -keyout dask.key 2>/dev/null |
    openssl x509 -req -days 825 -CA ca.pem -CAkey ca.key -CAcreateserial -out dask.pem \
        -extfile <(echo authorityKeyIdentifier=keyid) 2>/dev/null
rm ca.key ca.srl # nothing else is ever signed
