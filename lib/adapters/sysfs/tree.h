// Writes the device's files, in the layout and formats of Linux, under a tree of run_directory.h.

#ifndef METAROCE_LIB_ADAPTERS_SYSFS_TREE_H_
#define METAROCE_LIB_ADAPTERS_SYSFS_TREE_H_

#include <infiniband/verbs.h>

#include <filesystem>

#include "metaroce/counters.h"

namespace metaroce::sysfs {

// All but the counters' values, from the answers of the verbs queries. With a null `context`, for a
// device that cannot be opened, the port is down and has no GID.
void Describe(const std::filesystem::path& tree, ibv_device* device, ibv_context* context);

// Adds what one device has counted between two samples. The files are the totals of all devices,
// and so keep what those that have ended did. False if it added nothing for want of the lock.
bool AddToCounters(const std::filesystem::path& tree, const Counters& before, const Counters& now);

}  // namespace metaroce::sysfs

#endif  // METAROCE_LIB_ADAPTERS_SYSFS_TREE_H_
