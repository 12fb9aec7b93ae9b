// DPDK's environment, of which a process has one. Once started it stays until the process ends.
#ifndef METAROCE_PROVIDERS_DPDK_EAL_H_
#define METAROCE_PROVIDERS_DPDK_EAL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace metaroce::dpdk {

// Starts the EAL with these arguments, unless the program or an earlier device has. Either way it
// then adds what is not there yet of their virtual devices, and of the `ports` that are PCI
// addresses. It touches no other PCI device unless the arguments say so. One thread at a time.
absl::Status JoinEal(const std::string& arguments, const std::vector<std::string>& ports);

// " (DPDK: ...)" with the errors logged since the last call, or "". The log is ours to read only if
// we started the EAL.
std::string TakeLog();

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_EAL_H_
