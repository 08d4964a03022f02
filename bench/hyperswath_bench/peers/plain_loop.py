"""The stream's peer: what one would write with pyzmq, NumPy and ONNX Runtime in an afternoon.

Run as a program, with a folder that holds model.hsw, dark.hdr and white.hdr.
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
    graph = student_graph(load_model(folder / "model.hsw").student)
    session = open_session(graph.SerializeToString(), 1)
    dark, white = (ReferenceFile(folder / f"{name}.hdr").mean().T for name in ("dark", "white"))
    dark, gain = (np.ascontiguousarray(x, np.float32) for x in (dark, 1 / (white - dark)))
    context = zmq.Context()
    inlet, outlet = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
    inlet.rcvhwm = 8
    inlet.bind(f"ipc://{folder}/in")
    outlet.bind(f"ipc://{folder}/out")
    while True:
        peer, text, *data = inlet.recv_multipart(copy=False)
        header = json.loads(text.bytes)
        if header["type"] == "lines":
            raw = np.frombuffer(data[0].buffer, header["dtype"]).reshape(-1, *dark.shape)
            spectra = ((raw - dark) * gain).transpose(0, 2, 1).reshape(-1, len(dark))
            outlet.send_multipart([b"scores", session.run(None, {"spectra": spectra})[0]])
        else:
            kind = "ready" if header["type"] == "start" else "done"
            inlet.send_multipart(
                [peer, json.dumps({"v": 1, "type": kind, "problem": None}).encode()]
            )


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
