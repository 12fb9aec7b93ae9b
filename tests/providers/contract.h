// The rules that hold for every provider. To hold another to them, link metaroce_provider_contract:
//
//   INSTANTIATE_TEST_SUITE_P(Mine, ProviderContract, Values(Subject{"Plain", Open}), SubjectName);

#ifndef METAROCE_TESTS_PROVIDERS_CONTRACT_H_
#define METAROCE_TESTS_PROVIDERS_CONTRACT_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "metaroce/provider.h"
#include "tests/providers/traffic.h"

namespace metaroce::testing {

// Two providers on a network that neither loses nor reorders. Either is null if this machine lacks
// what they need.
struct ProviderPair {
  std::unique_ptr<Provider> a = {};
  std::unique_ptr<Provider> b = {};
  // Lets time pass until `count` packets have come, and returns all that did.
  std::function<std::vector<Packet>(Provider& receiver, size_t count)> await = Await;
  // The bits of a traffic class that the framing has a field for. The others must arrive as zeros.
  uint8_t class_bits = 0xff;
};

struct Subject {
  std::string name;
  std::function<ProviderPair()> open;
};

inline std::string SubjectName(const ::testing::TestParamInfo<Subject>& info) {
  return info.param.name;
}

inline void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

class ProviderContract : public ::testing::TestWithParam<Subject> {
 protected:
  void SetUp() override {
    pair_ = GetParam().open();
    if (!pair_.a || !pair_.b) GTEST_SKIP() << "not available on this machine";
  }

  Provider& a() const { return *pair_.a; }
  Provider& b() const { return *pair_.b; }
  int Carried(int traffic_class) const { return traffic_class & pair_.class_bits; }
  std::vector<Packet> AwaitAt(Provider& receiver, size_t count) const {
    return pair_.await(receiver, count);
  }
  // Sends from a to b.
  std::vector<Packet> Carry(const std::vector<Packet>& packets) const {
    Send(a(), packets);
    return AwaitAt(b(), packets.size());
  }

 private:
  ProviderPair pair_;
};

}  // namespace metaroce::testing

#endif  // METAROCE_TESTS_PROVIDERS_CONTRACT_H_
