#ifndef METAROCE_LIB_ADAPTERS_VERBS_MAPPINGS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_MAPPINGS_H_

#include <cstddef>
#include <cstdint>

namespace metaroce::verbs {

// Refuses bad memory, as a NIC does when it is registered, and faults the pages in, as pinning
// does. It may take long. Returns 0 or an errno value.
int CheckMapped(uintptr_t start, size_t length, bool write);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_MAPPINGS_H_
