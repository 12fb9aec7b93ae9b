// Keeps a Python object's memory in place while the transfer layer has it. The layer lets go on any
// thread and with its mutex held, where it must not wait for the GIL. So the object is released
// later: as one of our calls returns, or else when the main thread next runs Python code.

#ifndef METAROCE_LIB_ADAPTERS_PYTHON_HELD_BUFFER_H_
#define METAROCE_LIB_ADAPTERS_PYTHON_HELD_BUFFER_H_

#include <pybind11/pytypes.h>

#include "metaroce/transfer.h"

namespace metaroce::python {

// Both need the GIL. The first throws if the object has no contiguous buffer.
transfer::Memory HoldBuffer(const pybind11::handle& object);
void ReleaseUnusedBuffers();

}  // namespace metaroce::python

#endif  // METAROCE_LIB_ADAPTERS_PYTHON_HELD_BUFFER_H_
