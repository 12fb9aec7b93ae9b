// Ids are made, connected, moved, disconnected and destroyed in any order. It is above all for
// AddressSanitizer.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "base/random.h"
#include "fixture.h"

namespace metaroce::cm_test {
namespace {

class Program {
 public:
  explicit Program(uint64_t seed) : random_(seed) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    while (!ids_.empty()) Destroy(AnyId());
  }

  // Returns how many ends were established.
  int Run() {
    for (int step = 0; step < 400; ++step) Step();
    return established_;
  }

 private:
  void Step() {
    const uint64_t roll = random_.Below(100);
    if (listener_ == nullptr) return Listen();
    if (roll < 15) return Connect();
    if (roll < 25) return Destroy(AnyId());
    if (roll < 30) {
      rdma_disconnect(AnyId());
    } else if (roll < 35) {
      EXPECT_EQ(rdma_migrate_id(AnyId(), AnyChannel()), 0);
    } else {
      TakeEvent();
    }
  }

  rdma_event_channel* AnyChannel() { return sides_[random_.Below(2)].channel(); }
  rdma_cm_id* AnyId() { return ids_[random_.Below(ids_.size())]; }

  rdma_cm_id* NewId() {
    Must(rdma_create_id(AnyChannel(), &ids_.emplace_back(), nullptr, RDMA_PS_TCP) == 0, "create");
    return ids_.back();
  }

  void Listen() {
    listener_ = NewId();
    ASSERT_EQ(rdma_bind_addr(listener_, At("127.0.0.1", 0).get()), 0);
    ASSERT_EQ(rdma_listen(listener_, 2), 0);
  }

  void Connect() {
    ASSERT_EQ(rdma_resolve_addr(NewId(), nullptr, At("127.0.0.1", PortOf(listener_)).get(), 0), 0);
  }

  void Destroy(rdma_cm_id* id) {
    if (id == listener_) listener_ = nullptr;
    std::erase(ids_, id);
    if (id->qp != nullptr) rdma_destroy_qp(id);
    EXPECT_EQ(rdma_destroy_id(id), 0);
  }

  void TakeEvent() {
    rdma_event_channel* const channel = AnyChannel();
    if (!test::IsReadable(channel->fd, std::chrono::milliseconds(random_.Below(8) / 7))) return;
    rdma_cm_event* event = nullptr;
    ASSERT_EQ(rdma_get_cm_event(channel, &event), 0);
    const rdma_cm_event heard = *event;
    ASSERT_EQ(rdma_ack_cm_event(event), 0);
    const bool request = heard.event == RDMA_CM_EVENT_CONNECT_REQUEST;
    ASSERT_EQ(std::ranges::count(ids_, request ? heard.listen_id : heard.id), 1)
        << rdma_event_str(heard.event) << " names an id that has gone";
    if (request) ids_.push_back(heard.id);
    Answer(heard.event, heard.id);
  }

  // The peer may have gone, so an answer may fail.
  void Answer(rdma_cm_event_type type, rdma_cm_id* id) {
    ibv_qp_init_attr attr = SmallQp();
    if (type == RDMA_CM_EVENT_ESTABLISHED) ++established_;
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) rdma_resolve_route(id, 0);
    if (type != RDMA_CM_EVENT_ROUTE_RESOLVED && type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    ASSERT_EQ(rdma_create_qp(id, nullptr, &attr), 0);
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      rdma_connect(id, nullptr);
    } else {
      random_.Chance(0.8) ? rdma_accept(id, nullptr) : rdma_reject(id, nullptr, 0);
    }
  }

  Random random_;
  std::array<Side, 2> sides_;
  std::vector<rdma_cm_id*> ids_;
  rdma_cm_id* listener_ = nullptr;
  int established_ = 0;
};

TEST(CmLifetimes, IdsComeAndGoInAnyOrder) {
  int established = 0;
  for (uint64_t seed = 1; seed <= 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    established += Program(seed).Run();
  }
  EXPECT_GT(established, 0);
}

}  // namespace
}  // namespace metaroce::cm_test
