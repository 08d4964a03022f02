"""The reasons for which the service refuses a request, and their HTTP statuses."""

from typing import Literal

from hyperswath_core.errors import HyperswathError

Cause = Literal[
    "no_token",
    "foreign",
    "not_found",
    "outside",
    "wrong_method",
    "not_acceptable",
    "too_slow",
    "no_stream",
    "gap",
    "model_differs",
    "left_buffer",
    "too_large",
    "wrong_type",
    "bad_input",
    "not_yet",
    "busy",
    "no_answer",
]
# Each cause's HTTP status, and what it means, for the OpenAPI description.
CAUSES: dict[Cause, tuple[int, str]] = {
    "no_token": (401, "the service has a token, and the request lacks it"),
    "foreign": (403, "the Host or Origin is not this service's"),
    "not_found": (404, "there is no such thing, or it is no longer kept"),
    "outside": (404, "the window is wider than the line, or past the stream's end"),
    "wrong_method": (405, "the path does not take this method"),
    "not_acceptable": (406, "Accept allows none of the answer's types"),
    "too_slow": (408, "the body took too long to arrive"),
    "no_stream": (409, "there is no runtime, or no stream has begun"),
    "gap": (409, "the window crosses missing lines or a change of references"),
    "model_differs": (409, "the runtime scores with a model that the service does not have"),
    "left_buffer": (410, "the lines are no longer in the buffer"),
    "too_large": (413, "the body or window is over its limit"),
    "wrong_type": (415, "the body's Content-Type is not one that is taken"),
    "bad_input": (422, "a field, the tile or the model is not valid"),
    "not_yet": (425, "the lines, or those needed after them, have not arrived"),
    "busy": (503, "too much work is waiting; try again"),
    "no_answer": (504, "the runtime did not reply, and may yet carry out the command"),
}


class Refusal(HyperswathError):
    """An error that the service turns into an HTTP error response, chosen by its `cause`."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
