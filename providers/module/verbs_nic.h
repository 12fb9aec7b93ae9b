// DPDK drives NVIDIA's and Microsoft's NICs through libibverbs, while they stay with their kernel
// driver. The usual advice, to bind them to vfio-pci, would take them from both.
#ifndef METAROCE_PROVIDERS_MODULE_VERBS_NIC_H_
#define METAROCE_PROVIDERS_MODULE_VERBS_NIC_H_

#include <string>

#include "absl/status/status.h"

namespace metaroce::internal {

// `port` is DPDK's name for it, such as a PCI address. sysfs is under `root`.

// What to do if DPDK has not found the port. Empty unless it is such a NIC.
std::string AdviseOnVerbsNic(const std::string& port, const std::string& root = "");

// For a process that has the drop-in in place of libibverbs. Fails if the port is such a NIC.
absl::Status CheckPortUnderDropIn(const std::string& port, const std::string& root = "");

}  // namespace metaroce::internal

#endif  // METAROCE_PROVIDERS_MODULE_VERBS_NIC_H_
