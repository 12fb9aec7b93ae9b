// The process's handler for SIGSEGV and SIGBUS. It ends a guarded copy that meets a fault in the
// program's memory, and gives every other signal to the action that it replaced, with the mask,
// stack and context that this would have had.

#ifndef METAROCE_LIB_CORE_MEMORY_FAULT_HANDLER_H_
#define METAROCE_LIB_CORE_MEMORY_FAULT_HANDLER_H_

#include "lib/core/memory/copiers.h"

namespace metaroce::internal {

// The list in which the handler looks for the copy that faulted.
Copiers& ProcessCopiers();

// Puts the handler in front of whatever the program has installed since the last call.
void ClaimFaultSignals();

// A fault whose signal is blocked kills the process. This unblocks both on the calling thread, and
// returns what the second function needs to undo that: 0 if neither was blocked.
unsigned UnblockFaultSignals();
void ReblockFaultSignals(unsigned blocked);

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_FAULT_HANDLER_H_
