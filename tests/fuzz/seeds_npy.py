import numpy as np


def write_seeds(folder):
    arrays = {
        "plain": np.arange(6, dtype="<f4").reshape(2, 3),
        "fortran": np.ones((2, 3, 2), ">c8", order="F"),
        "scalar": np.array(True),
        "text": np.array(["é"]),
        "record": np.zeros(2, [("a", "<i2", (2,)), ("b", [("c", "M8[s]")])]),
        "dict": np.array({"w": np.ones(2)}),
    }
    for name, array in arrays.items():
        np.save(folder / name, array)
