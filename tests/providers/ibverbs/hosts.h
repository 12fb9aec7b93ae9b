#ifndef METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_
#define METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_

#include "providers/ibverbs/framing.h"

namespace metaroce::ibverbs {

inline IpAddress HostOf(const char* text) { return ParseIpAddress(text).value(); }

}  // namespace metaroce::ibverbs

#endif  // METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_
