"""A pyzmq loop around the fastest tuned stock runtime, which `hyperswath run` is compared with.

Run it as a program, and pass it a folder that holds model.hsw, dark.hdr and white.hdr.
"""

import json
import sys
from operator import itemgetter
from pathlib import Path

import numpy as np
import zmq

from hyperswath_bench.peers.stock_runtimes import stock_runtimes, tuned
from hyperswath_core.model.model_file import load_model
from hyperswath_core.scenes.references import ReferenceFile
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import BATCH_PIXELS


def serve(folder: Path) -> None:
    """Score the lines that arrive at the folder's `in` socket, and publish them at `out`."""
    student = load_model(folder / "model.hsw").student
    dark, white = (ReferenceFile(folder / f"{name}.hdr").mean() for name in ("dark", "white"))
    calibration = Calibration(dark, white)
    line = white.astype(np.uint16).T
    trial = np.ascontiguousarray([line] * (BATCH_PIXELS // line.shape[1])).transpose(0, 2, 1)
    peers = (tuned(runtime, calibration, trial) for runtime in stock_runtimes(student).values())
    score, _ = min(peers, key=itemgetter(1))
    context = zmq.Context()
    input_socket, output_socket = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
    input_socket.rcvhwm = 8
    input_socket.bind(f"ipc://{folder}/in")
    output_socket.bind(f"ipc://{folder}/out")
    while True:
        sender, text, *data = input_socket.recv_multipart(copy=False)
        header = json.loads(text.bytes)
        if header["type"] == "lines":
            raw = np.frombuffer(data[0].buffer, header["dtype"]).reshape(-1, *line.shape)
            output_socket.send_multipart([b"scores", score(raw.transpose(0, 2, 1)).data])
        else:
            kind = "ready" if header["type"] == "start" else "done"
            input_socket.send_multipart(
                [sender, json.dumps({"v": 1, "type": kind, "problem": None}).encode()]
            )


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
