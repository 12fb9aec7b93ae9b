// Objects are made, reset, failed, reported on and destroyed in any order under traffic. It is
// above all for AddressSanitizer.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/random.h"
#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/support/stat.h"

namespace metaroce::test {
namespace {

constexpr uint32_t kRegionBytes = 1 << 15;

template <typename Object>
bool Has(const std::vector<Object*>& objects, const Object* object) {
  return std::ranges::find(objects, object) != objects.end();
}

void MakeNonBlocking(int fd) { ASSERT_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0); }

struct Side {
  Side() { MakeNonBlocking(host.context->async_fd); }

  // Before the host, which deregisters what is left.
  std::map<const ibv_mr*, std::vector<char>> memory;
  Host host;
  std::vector<ibv_comp_channel*> channels;
  std::vector<ibv_cq*> cqs;
  std::vector<ibv_srq*> srqs;
  std::vector<ibv_mr*> mrs;
  std::vector<ibv_qp*> qps;  // With further tags.
};

class Program {
 public:
  explicit Program(uint64_t seed) : random_(seed) {}

  // Returns how many requests and receives succeeded. What is left goes with the contexts.
  size_t Run() {
    for (int step = 0; step < 600; ++step) {
      const size_t which = random_.Below(2);
      Step(sides_[which], sides_[1 - which]);
    }
    return succeeded_;
  }

 private:
  void Step(Side& side, Side& peer) {
    const uint64_t roll = random_.Below(100);
    if (roll < 6) return MakeQps(side, peer);
    if (roll < 11) return Stop(side, peer);
    if (roll < 26) return Destroy(side);
    if (roll < 29) return Report();
    if (roll < 35) return TakeEvents(side);
    if (roll < 55) return Receive(side);
    if (roll < 80) return Post(side, peer);
    Poll(side);
  }

  template <typename Object>
  Object* Pick(const std::vector<Object*>& objects) {
    return objects.empty() ? nullptr : objects[random_.Below(objects.size())];
  }

  ibv_cq* AnyCq(Side& side) {
    if (!side.cqs.empty() && random_.Chance(0.6)) return Pick(side.cqs);
    if (random_.Chance(0.3)) {
      MakeNonBlocking(side.channels.emplace_back(ibv_create_comp_channel(side.host.context))->fd);
    }
    const int entries = random_.Chance(0.2) ? 1 : 255;
    return side.cqs.emplace_back(
        ibv_create_cq(side.host.context, entries, nullptr, Pick(side.channels), 0));
  }

  ibv_mr* AnyMr(Side& side) {
    if (!side.mrs.empty() && random_.Chance(0.95)) return Pick(side.mrs);
    std::vector<char> bytes(kRegionBytes);
    ibv_mr* const mr = ibv_reg_mr(side.host.pd, bytes.data(), kRegionBytes, kAllAccess);
    side.memory[mr] = std::move(bytes);
    return side.mrs.emplace_back(mr);
  }

  ibv_sge AnySge(Side& side, uint32_t length) {
    const ibv_mr* const mr = AnyMr(side);
    return {reinterpret_cast<uintptr_t>(mr->addr), length, mr->lkey};
  }

  // With `first`, its tag 1.
  ibv_qp* MakeQp(Side& side, const ibv_qp* first = nullptr) {
    if (ibv_srq_init_attr srq = {nullptr, {Host::kDepth, 1, 0}}; random_.Chance(0.2)) {
      side.srqs.push_back(ibv_create_srq(side.host.pd, &srq));
    }
    ibv_qp_init_attr_ex init = side.host.QpInit();
    init.send_cq = AnyCq(side);
    init.recv_cq = AnyCq(side);
    if (random_.Chance(0.4)) init.srq = Pick(side.srqs);
    if (first != nullptr) {
      init.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
      init.create_flags = IBV_QP_CREATE_SOURCE_QPN;
      init.source_qpn = 1 << 24 | first->qp_num;
    }
    ibv_qp* const qp = side.host.MakeQp(init);
    if (qp != nullptr) side.qps.push_back(qp);
    EXPECT_TRUE(qp != nullptr || errno == EEXIST);
    return qp;
  }

  void Join(Side& side, ibv_qp* ours, Side& peer, ibv_qp* theirs) {
    if (random_.Chance(0.5)) {
      MakeQp(side, ours);
      MakeQp(peer, theirs);
    }
    BringUp(ours, Towards(peer.host, theirs));
    BringUp(theirs, Towards(side.host, ours));
  }

  void MakeQps(Side& side, Side& peer) {
    ibv_qp* const ours = MakeQp(side);
    Join(side, ours, peer, MakeQp(peer));
  }

  void Stop(Side& side, Side& peer) {
    ibv_qp* const ours = Pick(side.qps);
    ibv_qp* const theirs = Pick(peer.qps);
    if (ours == nullptr || theirs == nullptr) return;
    if ((ours->qp_num | theirs->qp_num) >> 24 != 0 || random_.Chance(0.2)) {
      const bool in_reset = Query(ours).qp_state == IBV_QPS_RESET;
      EXPECT_EQ(Move(ours, IBV_QPS_ERR), in_reset ? EINVAL : 0);
      return;
    }
    ASSERT_EQ(Move(ours, IBV_QPS_RESET), 0);
    if (random_.Chance(0.3)) return;
    ASSERT_EQ(Move(theirs, IBV_QPS_RESET), 0);
    Join(side, ours, peer, theirs);
  }

  template <typename Object, typename User, typename Uses>
  void DestroyOne(std::vector<Object*>& objects, int (*destroy)(Object*),
                  const std::vector<User*>& users, Uses uses) {
    Object* const object = Pick(objects);
    if (object == nullptr) return;
    const bool busy = std::ranges::any_of(users, [&](User* user) { return uses(*user, object); });
    ASSERT_EQ(destroy(object), busy ? EBUSY : 0);
    if (!busy) std::erase(objects, object);
  }

  void Destroy(Side& side) {
    const auto never = [](const ibv_qp&, const void*) { return false; };
    switch (random_.Below(9)) {
      case 0:
        DestroyOne(side.mrs, ibv_dereg_mr, side.qps, never);
        std::erase_if(side.memory, [&](const auto& each) { return !Has(side.mrs, each.first); });
        return;
      case 1:
        return DestroyOne(side.channels, ibv_destroy_comp_channel, side.cqs,
                          [](const ibv_cq& cq, const void* it) { return cq.channel == it; });
      case 2:
        return DestroyOne(side.srqs, ibv_destroy_srq, side.qps,
                          [](const ibv_qp& qp, const void* it) { return qp.srq == it; });
      case 3:
      case 4:
      case 5:
        return DestroyOne(side.qps, ibv_destroy_qp, side.qps, never);
      default:
        return DestroyOne(side.cqs, ibv_destroy_cq, side.qps, [](const ibv_qp& qp, const void* it) {
          return qp.send_cq == it || qp.recv_cq == it;
        });
    }
  }

  static void Report() {
    for (const std::string& path : StatSockets()) {
      ASSERT_THAT(AnswerTo(path, "stat\n"), testing::EndsWith("\nend\n"));
    }
  }

  // No event may name an object that has gone.
  static void TakeEvents(Side& side) {
    for (ibv_async_event event; ibv_get_async_event(side.host.context, &event) == 0;) {
      const ibv_event_type type = event.event_type;
      ASSERT_TRUE(type == IBV_EVENT_CQ_ERR              ? Has(side.cqs, event.element.cq)
                  : type == IBV_EVENT_SRQ_LIMIT_REACHED ? Has(side.srqs, event.element.srq)
                                                        : Has(side.qps, event.element.qp))
          << ibv_event_type_str(type);
      ibv_ack_async_event(&event);
    }
    for (ibv_comp_channel* channel : side.channels) {
      void* context = nullptr;
      for (ibv_cq* cq = nullptr; ibv_get_cq_event(channel, &cq, &context) == 0;) {
        ASSERT_TRUE(Has(side.cqs, cq));
        ibv_ack_cq_events(cq, 1);
      }
    }
  }

  void Receive(Side& side) {
    ibv_qp* const qp = Pick(side.qps);
    if (qp == nullptr) return;
    if (PostReceive(qp, ++last_id_, AnySge(side, kRegionBytes)) == 0) pending_.insert(last_id_);
    if (ibv_srq_attr attr = {0, 0, 2}; qp->srq != nullptr) {
      EXPECT_EQ(ibv_modify_srq(qp->srq, &attr, IBV_SRQ_LIMIT), 0);
    }
  }

  void Post(Side& side, Side& peer) {
    constexpr std::array kOpcodes = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND,
                                     IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
    ibv_qp* const qp = Pick(side.qps);
    if (qp == nullptr) return;
    const ibv_wr_opcode opcode = kOpcodes[random_.Below(kOpcodes.size())];
    const uint32_t length = opcode == kOpcodes.back() ? 8 : 1 + random_.Below(kRegionBytes);
    const ibv_mr* const remote = AnyMr(peer);
    Request request(opcode, AnySge(side, length), reinterpret_cast<uintptr_t>(remote->addr),
                    remote->rkey);
    request.wr.wr_id = ++last_id_;
    if (random_.Chance(0.2)) request.wr.send_flags = 0;
    if (request.Post(qp) == 0) pending_.insert(last_id_);
  }

  void Poll(Side& side) {
    ibv_cq* const cq = Pick(side.cqs);
    if (cq == nullptr) return;
    EXPECT_EQ(ibv_req_notify_cq(cq, 0), 0);
    for (ibv_wc wc; ibv_poll_cq(cq, 1, &wc) == 1;) {
      ASSERT_EQ(pending_.erase(wc.wr_id), 1U) << "it was never posted, or has completed before";
      if (wc.status == IBV_WC_SUCCESS) ++succeeded_;
    }
  }

  Random random_;
  std::array<Side, 2> sides_;
  std::set<uint64_t> pending_;
  uint64_t last_id_ = 0;
  size_t succeeded_ = 0;
};

TEST(VerbsLifetimes, ObjectsComeAndGoInAnyOrderUnderTraffic) {
  const Variable log("METAROCE_LOG", "off");
  const Variable linger("METAROCE_LINGER", "0");
  const Variable faults("METAROCE_FAULTS", "loss=0.03,reorder=0.1,duplicate=0.02");
  size_t succeeded = 0;
  for (uint64_t seed = 1; seed <= 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    succeeded += Program(seed).Run();
  }
  EXPECT_GT(succeeded, 0U);
  EXPECT_TRUE(StatSockets().empty()) << "a device outlived its context";
}

}  // namespace
}  // namespace metaroce::test
