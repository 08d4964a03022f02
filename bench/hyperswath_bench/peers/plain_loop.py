"""A simple pyzmq, NumPy and ONNX Runtime loop that `hyperswath run` is compared with.

Run it as a program, and pass it a folder that holds model.hsw, dark.hdr and white.hdr.
"""

import json
import sys
from pathlib import Path

import numpy as np
import zmq

from hyperswath_core.model.model_file import load_model
from hyperswath_core.scenes.references import ReferenceFile
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.backends.student_graph import student_graph


def serve(folder: Path) -> None:
    """Score the lines that arrive at the folder's `in` socket, and publish them at `out`."""
    graph = student_graph(load_model(folder / "model.hsw").student)
    session = open_session(graph.SerializeToString(), 1)
    dark, white = (ReferenceFile(folder / f"{name}.hdr").mean().T for name in ("dark", "white"))
    dark, gain = (np.ascontiguousarray(x, np.float32) for x in (dark, 1 / (white - dark)))
    context = zmq.Context()
    input_socket, output_socket = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
    input_socket.rcvhwm = 8
    input_socket.bind(f"ipc://{folder}/in")
    output_socket.bind(f"ipc://{folder}/out")
    while True:
        sender, text, *data = input_socket.recv_multipart(copy=False)
        header = json.loads(text.bytes)
        if header["type"] == "lines":
            raw = np.frombuffer(data[0].buffer, header["dtype"]).reshape(-1, *dark.shape)
            spectra = ((raw - dark) * gain).transpose(0, 2, 1).reshape(-1, len(dark))
            output_socket.send_multipart([b"scores", session.run(None, {"spectra": spectra})[0]])
        else:
            kind = "ready" if header["type"] == "start" else "done"
            input_socket.send_multipart(
                [sender, json.dumps({"v": 1, "type": kind, "problem": None}).encode()]
            )


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
