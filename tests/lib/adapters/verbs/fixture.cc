#include "tests/lib/adapters/verbs/fixture.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace metaroce::test {
namespace {

// Keeps clear of the default ports, to which other tests may still be retransmitting.
[[gnu::constructor]] void ChoosePorts() {
  setenv("METAROCE_UDP_PORT", std::to_string(10000 + getpid() % 64 * 256).c_str(), 0);
}

std::string Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

int GidIndex() { return std::stoi(Setting("VERBS_TEST_GID", "0")); }

// GoogleTest turns the exception into a failure.
template <typename Object>
Object* Need(Object* object) {
  if (object == nullptr) throw std::runtime_error(std::strerror(errno));
  return object;
}

void CallDevice(ibv_context* context) {
  ibv_port_attr port;
  ibv_query_port(context, 1, &port);
}

bool IsRxe() {
  static const bool kIsRxe = [] {
    if (std::getenv("VERBS_TEST_DEVICE") == nullptr) return false;
    ibv_context* const context = Need(OpenDevice());
    ibv_device_attr device = {};
    ibv_query_device(context, &device);
    ibv_close_device(context);
    return device.vendor_id == 0xffffff;
  }();
  return kIsRxe;
}

std::atomic<const ::testing::TestInfo*> untraced = nullptr;

void Trace(const std::string& line) {
  static const char* const kFile = std::getenv("VERBS_TEST_TRACE");
  if (kFile == nullptr) return;
  const ::testing::TestInfo* const test = ::testing::UnitTest::GetInstance()->current_test_info();
  if (test == untraced) return;
  static std::ofstream file(kFile);
  file << test->test_suite_name() << '.' << test->name() << ": " << line << '\n';
}

// The fields that ibv_poll_cq(3) and the operation define.
std::string Describe(const ibv_wc& wc) {
  std::string text = "id " + std::to_string(wc.wr_id) + ", " + ibv_wc_status_str(wc.status);
  if (wc.status != IBV_WC_SUCCESS) return text;
  text += ", opcode " + std::to_string(wc.opcode);
  if (wc.opcode == IBV_WC_SEND || wc.opcode == IBV_WC_RDMA_WRITE) return text;
  text += ", " + std::to_string(wc.byte_len) + " bytes";
  if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) text += ", immediate " + std::to_string(wc.imm_data);
  return text;
}

// Whether a post that is refused must set `bad_wr`.
bool NamesBadRequest(const ibv_qp* qp) {
  return qp->state >= IBV_QPS_RTS || !RxeDeparts("a post in the wrong state leaves bad_wr unset");
}

}  // namespace

bool RxeDeparts(const char* how) {
  Trace(std::string("rxe departs: ") + how);
  untraced = ::testing::UnitTest::GetInstance()->current_test_info();
  return IsRxe();
}

Variable::Variable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

Variable::~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

ibv_context* OpenDevice() {
  ibv_device** const list = Need(ibv_get_device_list(nullptr));
  ibv_context* context = nullptr;
  int error = ENODEV;
  for (ibv_device** each = list; *each != nullptr; ++each) {
    if (ibv_get_device_name(*each) != Setting("VERBS_TEST_DEVICE", "metaroce0")) continue;
    context = ibv_open_device(*each);
    error = errno;
  }
  ibv_free_device_list(list);
  errno = error;
  return context;
}

Request::Request(ibv_wr_opcode opcode, ibv_sge local, uint64_t address, uint32_t rkey)
    : sge(local) {
  wr.opcode = opcode;
  wr.num_sge = 1;
  wr.send_flags = IBV_SEND_SIGNALED;
  if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic = {address, 0, 0, rkey};
  } else {
    wr.wr.rdma = {address, rkey};
  }
}

ibv_send_wr* Request::Link(Request* next) {
  if (wr.num_sge == 1) wr.sg_list = &sge;
  if (next != nullptr) wr.next = next->Link();
  return &wr;
}

int Request::Post(ibv_qp* qp) {
  ibv_send_wr* bad = nullptr;
  const int error = ibv_post_send(qp, Link(), &bad);
  if (error == 0 || NamesBadRequest(qp)) {
    EXPECT_EQ(bad != nullptr, error != 0);
  }
  return error;
}

Host::Host()
    : context(Need(OpenDevice())),
      pd(Need(ibv_alloc_pd(context))),
      channel(Need(ibv_create_comp_channel(context))),
      cq(Need(ibv_create_cq(context, 4 * kDepth, this, channel, 0))),
      mr(Need(ibv_reg_mr(pd, memory.data(), kBytes, kAllAccess))),
      qp(Need(MakeQp(QpInit()))) {}

void Host::Close() {
  if (context == nullptr) return;
  EXPECT_EQ(ibv_close_device(std::exchange(context, nullptr)), 0);
}

ibv_qp_init_attr_ex Host::QpInit() const {
  ibv_qp_init_attr_ex init = {};
  init.send_cq = init.recv_cq = cq;
  init.cap = {kDepth, kDepth, 4, 4, 128};
  init.qp_type = IBV_QPT_RC;
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = pd;
  return init;
}

ibv_gid Host::Gid(std::optional<int> index) const {
  ibv_gid gid = {};
  EXPECT_EQ(ibv_query_gid(context, 1, index.value_or(GidIndex()), &gid), 0);
  return gid;
}

uint64_t Host::Address(size_t offset) const {
  return reinterpret_cast<uintptr_t>(memory.data()) + offset;
}

void Host::Put(size_t offset, const std::string& bytes) {
  CallDevice(context);
  bytes.copy(memory.data() + offset, bytes.size());
  CallDevice(context);
}

std::string Host::Get(size_t offset, size_t length) const {
  CallDevice(context);
  std::string bytes(memory.data() + offset, length);
  CallDevice(context);
  return bytes;
}

int Host::Receive(uint64_t id, size_t offset, uint32_t length) const {
  return PostReceive(qp, id, Sge(offset, length));
}

ibv_qp_attr Towards(const Host& peer, const ibv_qp* peer_qp) {
  ibv_qp_attr attr = {};
  attr.port_num = 1;
  attr.qp_access_flags = kAllAccess;
  attr.ah_attr.is_global = 1;
  attr.ah_attr.port_num = 1;
  attr.ah_attr.grh.dgid = peer.Gid();
  attr.ah_attr.grh.sgid_index = GidIndex();
  attr.ah_attr.grh.hop_limit = 64;
  attr.path_mtu = IBV_MTU_1024;
  attr.dest_qp_num = peer_qp->qp_num;
  attr.rq_psn = attr.sq_psn = 0xfffff0;  // About to wrap.
  attr.max_dest_rd_atomic = attr.max_rd_atomic = 4;
  attr.min_rnr_timer = 12;
  attr.timeout = 14;
  attr.retry_cnt = attr.rnr_retry = 7;
  return attr;
}

int Move(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr, int mask) {
  attr.qp_state = state;
  return ibv_modify_qp(qp, &attr, mask);
}

void BringUp(ibv_qp* qp, const ibv_qp_attr& attr) {
  EXPECT_EQ(Move(qp, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTR, attr, kRtrMask), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTS, attr, kRtsMask), 0);
}

void Connect(Host& a, Host& b) {
  BringUp(a.qp, Towards(b, b.qp));
  BringUp(b.qp, Towards(a, a.qp));
}

ibv_qp_attr Query(ibv_qp* qp) {
  ibv_qp_attr attr = {};
  ibv_qp_init_attr init = {};
  EXPECT_EQ(ibv_query_qp(qp, &attr, kInitMask | kRtrMask | kRtsMask | IBV_QP_CAP, &init), 0);
  return attr;
}

int PostReceive(ibv_qp* qp, uint64_t id, ibv_sge sge) {
  ibv_recv_wr wr = {id, nullptr, &sge, 1};
  ibv_recv_wr* bad = nullptr;
  const int error =
      qp->srq != nullptr ? ibv_post_srq_recv(qp->srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
  if (error == 0 || NamesBadRequest(qp)) {
    EXPECT_EQ(bad, error == 0 ? nullptr : &wr);
  }
  return error;
}

ibv_wc Next(ibv_cq* cq, std::chrono::seconds patience) {
  const auto end = std::chrono::steady_clock::now() + patience;
  ibv_wc wc = {};
  int count = 0;
  while ((count = ibv_poll_cq(cq, 1, &wc)) == 0 && std::chrono::steady_clock::now() < end) {
    std::this_thread::yield();
  }
  if (count != 1) throw std::runtime_error("no completion came");
  Trace(Describe(wc));
  return wc;
}

ibv_async_event NextEvent(ibv_context* context) {
  ibv_async_event event = {};
  if (!IsReadable(context->async_fd, kPatience) || ibv_get_async_event(context, &event) != 0) {
    throw std::runtime_error("no event came");
  }
  return event;
}

ibv_event_type TakeEvent(ibv_context* context) {
  ibv_async_event event = NextEvent(context);
  ibv_ack_async_event(&event);
  return event.event_type;
}

bool IsEmpty(ibv_cq* cq) {
  ibv_wc wc;
  return ibv_poll_cq(cq, 1, &wc) == 0;
}

ibv_wc_status Perform(const Host& host, Request request) {
  if (request.Post(host.qp) != 0) throw std::runtime_error("the post was refused");
  return Next(host.cq).status;
}

std::string Pattern(size_t length, uint32_t seed) {
  std::string bytes(length, 0);
  for (char& byte : bytes) byte = static_cast<char>((seed = seed * 1664525 + 1013904223) >> 24);
  return bytes;
}

std::string Word(uint64_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

Request TwoHosts::To(ibv_wr_opcode opcode, size_t offset, uint32_t length, uint64_t id) const {
  Request request(opcode, a_.Sge(offset, length), b_.Address(offset), b_.mr->rkey);
  request.wr.wr_id = id;
  return request;
}

}  // namespace metaroce::test
