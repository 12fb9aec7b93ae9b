#ifndef METAROCE_TESTS_SUPPORT_UNDER_TEST_H_
#define METAROCE_TESTS_SUPPORT_UNDER_TEST_H_

#include <cstdlib>

#include "metaroce/config.h"

namespace metaroce::test {

// Puts the controller that METAROCE_TEST_CONTROLLER names in place of the default one, so that one
// program serves for both. A test that chooses another keeps its choice.
inline TransportConfig UnderTest(TransportConfig config) {
  const char* const name = std::getenv("METAROCE_TEST_CONTROLLER");
  if (name != nullptr && config.congestion_control == TransportConfig().congestion_control) {
    config.congestion_control = name;
  }
  return config;
}

inline Config UnderTest(Config config) {
  config.transport = UnderTest(config.transport);
  return config;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_UNDER_TEST_H_
