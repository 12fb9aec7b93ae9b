#ifndef METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_
#define METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "providers/ibverbs/framing.h"

namespace metaroce::ibverbs {

// From the text of an IPv6 address.
inline Host HostOf(const char* text) {
  Host host = {};
  EXPECT_EQ(inet_pton(AF_INET6, text, host.data()), 1) << text;
  return host;
}

}  // namespace metaroce::ibverbs

#endif  // METAROCE_TESTS_PROVIDERS_IBVERBS_HOSTS_H_
