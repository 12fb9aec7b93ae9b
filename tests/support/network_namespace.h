#ifndef METAROCE_TESTS_SUPPORT_NETWORK_NAMESPACE_H_
#define METAROCE_TESTS_SUPPORT_NETWORK_NAMESPACE_H_

#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace metaroce::test {

// Without privilege, the process must have only one thread.
inline bool EnterNewNetwork() {
  if (unshare(CLONE_NEWNET) == 0) return true;
  const uid_t user = geteuid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  std::ofstream map("/proc/self/uid_map");
  return static_cast<bool>(map << "0 " + std::to_string(user) + " 1" << std::flush);
}

inline bool Shell(const std::string& script) {
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe): fixed text, and no other thread uses the
  // environment.
  return std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + script).c_str()) == 0;
}

inline bool CanMakeNetwork() { return Shell("unshare --map-root-user --net ip link set lo up"); }
inline constexpr char kNoNetwork[] = "it takes iproute2, and root or user namespaces";

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_NETWORK_NAMESPACE_H_
