"""TensorRT's interface over ONNX Runtime on the CPU. It lists each use that is made of it, so that
test_tensorrt.py can hold them against the real bindings."""

import ctypes
import math
import pickle
from enum import IntEnum

import numpy as np

from hyperswath_runtime.backends.onnx_session import open_session

ENUMS = {
    "BuilderFlag": ["TF32"],
    "MemoryPoolType": ["WORKSPACE"],
    "NetworkDefinitionCreationFlag": ["STRONGLY_TYPED"],
    "ComputeCapability": ["SM89"],
    "Severity": ["ERROR"],
}
STORED_DTYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
uses = set()  # (class, member, the types of the arguments or None for an attribute)


class Listed:
    def __new__(cls, *arguments):
        if arguments:
            uses.add((cls.__name__, "__init__", _types(arguments)))
        return super().__new__(cls)

    def __init__(self, *arguments):
        self._given = arguments

    def __getattribute__(self, name):
        member = super().__getattribute__(name)
        if name.startswith("_"):
            return member

        def call(*arguments):
            uses.add((type(self).__name__, name, _types(arguments)))
            return member(*arguments)

        return call

    def __setattr__(self, name, value):
        if not name.startswith("_"):
            uses.add((type(self).__name__, name, None))
        super().__setattr__(name, value)


class StandIn:
    """The module."""

    def __init__(self, name="tensorrt", version="10.3.0"):
        self.__name__, self.__version__ = name, version
        self.Builder, self.OnnxParser, self.Runtime = Builder, OnnxParser, Runtime
        self.Logger = Logger

    def __getattr__(self, name):
        if name not in ENUMS:
            raise AttributeError(name)
        uses.update((name, member, None) for member in ENUMS[name])
        return IntEnum(name, ENUMS[name])


class Logger(Listed):
    ERROR = IntEnum("Severity", ["ERROR"]).ERROR
    uses.add(("Logger", "ERROR", None))


class Builder(Listed):
    builds = 0

    def create_network(self, flags):
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        assert not config._tf32
        Builder.builds += 1
        return pickle.dumps((network._graph, config._profile._shapes))


class INetworkDefinition(Listed):
    pass


class OnnxParser(Listed):
    def parse(self, graph):
        self._given[0]._graph = graph
        return bool(graph)

    def get_error(self, index):
        return ParserError()


class ParserError(Listed):
    def desc(self):
        return "it is empty"


class IBuilderConfig(Listed):
    _tf32 = True

    def clear_flag(self, flag):
        self._tf32 &= flag.name != "TF32"

    def set_memory_pool_limit(self, pool, size):
        pass

    def add_optimization_profile(self, profile):
        self._profile = profile

    def set_compute_capability(self, capability, index):
        return True


class IOptimizationProfile(Listed):
    def set_shape(self, name, least, usual, most):
        self._shapes = name, least, most


class Runtime(Listed):
    def deserialize_cuda_engine(self, plan):
        engine = ICudaEngine()
        try:
            engine._plan = pickle.loads(plan)
        except pickle.UnpicklingError:
            return None
        return engine


class ICudaEngine(Listed):
    def create_execution_context(self):
        context = IExecutionContext()
        context._session, context._profile = open_session(self._plan[0], 1), self._plan[1]
        context._shapes, context._addresses = {}, {}
        return context


class IExecutionContext(Listed):
    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        varying, least, most = self._profile
        return name != varying or (least <= shape <= most and shape[1:] == most[1:])

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        inputs = {}
        for tensor in self._session.get_inputs():
            kind, shape = np.dtype(STORED_DTYPES[tensor.type]), self._shapes[tensor.name]
            data = ctypes.string_at(self._addresses[tensor.name], kind.itemsize * math.prod(shape))
            inputs[tensor.name] = np.frombuffer(data, kind).reshape(shape)
        (output,), (scores,) = self._session.get_outputs(), self._session.run(None, inputs)
        ctypes.memmove(self._addresses[output.name], scores.tobytes(), scores.nbytes)
        return True


def _types(arguments):
    return tuple(type(argument).__name__ for argument in arguments)
