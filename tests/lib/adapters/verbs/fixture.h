// A plain verbs program's view of a device. VERBS_TEST_DEVICE and VERBS_TEST_GID choose another
// than metaroce0 and GID 0, once LD_LIBRARY_PATH leads to a libibverbs that has it.
// VERBS_TEST_TRACE names a file that gets a line for each completion, to compare two devices by.

#ifndef METAROCE_TESTS_LIB_ADAPTERS_VERBS_FIXTURE_H_
#define METAROCE_TESTS_LIB_ADAPTERS_VERBS_FIXTURE_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/waiting.h"

namespace metaroce::test {

inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr int kInitMask =
    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
inline constexpr int kRtrMask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
inline constexpr int kRtsMask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

// Sets an environment variable for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// Null on failure.
ibv_context* OpenDevice();

// Whether the device is soft-RoCE, which at this point may break the rules as `how` says. On any
// device, the rest of the test is left out of the trace.
bool RxeDeparts(const char* how);

// For a call that makes an object: 0, or errno if it gave none.
inline int ErrnoOf(const void* object) { return object == nullptr ? errno : 0; }

// A signalled request that owns its one buffer.
struct Request {
  Request(ibv_wr_opcode opcode, ibv_sge local, uint64_t address = 0, uint32_t rkey = 0);

  ibv_send_wr* Link(Request* next = nullptr);
  int Post(ibv_qp* qp);

  ibv_sge sge;
  ibv_send_wr wr = {};
};

// A context with a CQ, a region and a QP in RESET. Closing it destroys all that was made in it.
struct Host {
  static constexpr size_t kBytes = 1 << 20;
  // rxe would round any other up to one less than a power of two.
  static constexpr uint32_t kDepth = 63;

  Host();
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() { Close(); }
  void Close();

  // To vary before making a QP.
  ibv_qp_init_attr_ex QpInit() const;
  ibv_qp* MakeQp(ibv_qp_init_attr_ex init) const { return ibv_create_qp_ex(context, &init); }
  ibv_gid Gid(std::optional<int> index = {}) const;

  uint64_t Address(size_t offset = 0) const;
  ibv_sge Sge(size_t offset, uint32_t length) const { return {Address(offset), length, mr->lkey}; }
  // These two also call the device, since a sanitizer cannot see the order that packets impose.
  void Put(size_t offset, const std::string& bytes);
  std::string Get(size_t offset, size_t length) const;

  int Receive(uint64_t id, size_t offset = 0, uint32_t length = 64) const;

  std::vector<char> memory = std::vector<char>(kBytes);
  ibv_context* context;
  ibv_pd* pd;
  ibv_comp_channel* channel;
  ibv_cq* cq;
  ibv_mr* mr;
  ibv_qp* qp;
};

// All that the three transitions need, towards `peer`.
ibv_qp_attr Towards(const Host& peer, const ibv_qp* peer_qp);
int Move(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr = {}, int mask = IBV_QP_STATE);
void BringUp(ibv_qp* qp, const ibv_qp_attr& attr);
void Connect(Host& a, Host& b);
ibv_qp_attr Query(ibv_qp* qp);

int PostReceive(ibv_qp* qp, uint64_t id, ibv_sge sge);

inline constexpr std::chrono::seconds kPatience(60);
// Each waits, and fails the test if none comes.
ibv_wc Next(ibv_cq* cq, std::chrono::seconds patience = kPatience);
ibv_async_event NextEvent(ibv_context* context);  // Not yet acknowledged.
// Acknowledges the next event.
ibv_event_type TakeEvent(ibv_context* context);
bool IsEmpty(ibv_cq* cq);

// Posts one request and waits for it.
ibv_wc_status Perform(const Host& host, Request request);

// Bytes that differ with `seed`, and do not repeat from packet to packet.
std::string Pattern(size_t length, uint32_t seed = 1);
std::string Word(uint64_t value);

MATCHER_P2(Completes, id, status, "") {
  *result_listener << "id " << arg.wr_id << ", " << ibv_wc_status_str(arg.status);
  return arg.wr_id == static_cast<uint64_t>(id) && arg.status == status;
}
inline auto Succeeds(uint64_t id) { return Completes(id, IBV_WC_SUCCESS); }

// Two hosts, not yet connected.
class TwoHosts : public ::testing::Test {
 protected:
  // From `a_` to the same offset of `b_`.
  Request To(ibv_wr_opcode opcode, size_t offset = 0, uint32_t length = 8, uint64_t id = 0) const;

  Host a_;
  Host b_;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_VERBS_FIXTURE_H_
