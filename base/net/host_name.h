#ifndef METAROCE_BASE_NET_HOST_NAME_H_
#define METAROCE_BASE_NET_HOST_NAME_H_

#include <cstdint>
#include <string>

namespace metaroce {

// Empty if it has none.
std::string HostName();

// On node7, "node7" and "node7.example.org" name the host, and "node7-ib0" one of its interfaces.
enum class NameOf : uint8_t { kOther, kHost, kInterface };
// It goes by the spelling alone, in either case, and never waits for DNS.
NameOf ClassifyName(const std::string& name, const std::string& host = HostName());

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_HOST_NAME_H_
