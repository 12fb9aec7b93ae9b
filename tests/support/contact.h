#ifndef METAROCE_TESTS_SUPPORT_CONTACT_H_
#define METAROCE_TESTS_SUPPORT_CONTACT_H_

#include <cstdint>
#include <initializer_list>

#include "tests/support/sim_pair.h"

namespace metaroce::test {

// What a verbs program would tell its peer about that queue pair.
inline Contact ContactOf(const Address& peer, std::initializer_list<uint8_t> planes = {0},
                         uint32_t mtu = 4096) {
  Contact contact = {.qp_number = peer.qp_number,
                     .mtu = mtu,
                     .first_msn = peer.first_msn,
                     .first_csn = peer.first_csn};
  for (const uint8_t plane : planes) contact.paths.push_back({plane, peer.planes[plane].host});
  return contact;
}

inline void DiscoverEachOther(SimPair& pair, std::initializer_list<uint8_t> planes = {0}) {
  ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address(), planes)));
  ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), planes)));
}

// As the RESET of verbs does: a new connection under the same number.
inline void Remake(Host& host, FirstMessage first = {}) {
  const uint32_t number = host.qp.number();
  {
    const QueuePair old = std::move(host.qp);
  }
  host.qp = host.domain.CreateQueuePair(host.cq, {.first_sent = first, .number = number}).value();
  host.Collect();
  host.done.clear();
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_CONTACT_H_
