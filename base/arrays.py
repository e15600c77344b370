"""Array type aliases. On a field of a block, they also fix the number of dimensions."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Vector = Annotated[NDArray[np.float64], "float64", 1]
Matrix = Annotated[NDArray[np.float64], "float64", 2]
Indices = Annotated[NDArray[np.int64], "int64", 1]
Codes = Annotated[NDArray[np.int8], "int8", 2]
Cube = Annotated[NDArray[np.float64], "float64", 3]
