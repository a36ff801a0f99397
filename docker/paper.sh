#!/bin/sh
# Sends a Gaussian source by the paper's protocol, at three levels of noise. The server can only
# estimate the error of what it fuses, so each time it is then shown the source, and measures it.
set -eu
cd "$(mktemp -d)"
python /opt/docker/samples.py source source.npy

for noise in 0.2 0.1 0.05; do
    sidecode send source.npy --as "gaussian-$noise" --replace --side gaussian-side \
        --noise "$noise" --model gaussian:1,0.01 --paper --trace
    # Only this step has the operator's token.
    (. /operator/environment && sidecode measure "gaussian-$noise" source.npy)
done
