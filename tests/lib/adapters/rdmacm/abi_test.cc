// The calls of RDMACM_1.4 and 1.5, reached as a program built with newer headers reaches them.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "fixture.h"

namespace metaroce::cm_test {
namespace {

constexpr int kAddrinfoResolved = 16;
constexpr int kUser = 18;

// Clang's sanitizer would tell a number from the enumeration that it stands for.
template <typename Result = int, typename... Arguments>
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
Result CallVersion(const char* version, const char* name, Arguments... arguments) {
  void* function = dlvsym(RTLD_DEFAULT, name, version);
  Must(function != nullptr, name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

int ResolveAddrinfo(rdma_cm_id* id, const char* node, int flags = RAI_NUMERICHOST) {
  rdma_addrinfo hints = {};
  hints.ai_flags = flags;
  return ErrorOf(CallVersion("RDMACM_1.4", "rdma_resolve_addrinfo", id, node, "4711", &hints));
}

int QueryAddrinfo(rdma_cm_id* id, rdma_addrinfo*& info) {
  return ErrorOf(CallVersion("RDMACM_1.4", "rdma_query_addrinfo", id, &info));
}

int WriteEvent(rdma_cm_id* id, int type, int status, uint64_t argument) {
  return ErrorOf(CallVersion("RDMACM_1.4", "rdma_write_cm_event", id, type, status, argument));
}

std::string NameOf(const rdma_cm_event& event) {
  return CallVersion<const char*>("RDMACM_1.0", "rdma_event_str", std::bit_cast<int>(event.event));
}

TEST(CmAddrinfo, AnEventTellsOfTheResultWhichIsTakenOnce) {
  Side side;
  rdma_cm_id* id = side.NewId();
  rdma_addrinfo* info = nullptr;
  EXPECT_EQ(QueryAddrinfo(id, info), ENOENT);
  ASSERT_EQ(ResolveAddrinfo(id, "127.0.0.7"), 0);
  EXPECT_EQ(ResolveAddrinfo(id, "127.0.0.8"), EBUSY);

  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(side.channel(), &event), 0);
  EXPECT_EQ(std::bit_cast<int>(event->event), kAddrinfoResolved);
  EXPECT_EQ(NameOf(*event), "RDMA_CM_EVENT_ADDRINFO_RESOLVED");
  EXPECT_EQ(event->id, id);
  rdma_ack_cm_event(event);
  EXPECT_FALSE(side.HasEvent());

  ASSERT_EQ(QueryAddrinfo(id, info), 0);
  EXPECT_EQ(HostOf(info->ai_dst_addr), "127.0.0.7");
  rdma_freeaddrinfo(info);
  EXPECT_EQ(QueryAddrinfo(id, info), ENOENT);
  // This result goes with the id.
  EXPECT_EQ(ResolveAddrinfo(id, "127.0.0.8"), 0);
}

TEST(CmAddrinfo, ASynchronousIdGoesOnToItsNextEvent) {
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(ResolveAddrinfo(id, "127.0.0.1"), 0);
  rdma_addrinfo* info = nullptr;
  ASSERT_EQ(QueryAddrinfo(id, info), 0);
  EXPECT_EQ(rdma_resolve_addr(id, nullptr, info->ai_dst_addr, 1000), 0);
  EXPECT_EQ(id->event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(ntohs(rdma_get_dst_port(id)), 4711);
  rdma_freeaddrinfo(info);
  rdma_destroy_id(id);
}

TEST(CmAddrinfo, AFailureIsReturnedAndHasNoEvent) {
  constexpr int kAskSubnetAdministrator = 0x10;
  Side side;
  EXPECT_EQ(ResolveAddrinfo(side.NewId(), "no address"), EADDRNOTAVAIL);
  EXPECT_EQ(ResolveAddrinfo(side.NewId(), nullptr, kAskSubnetAdministrator), EOPNOTSUPP);
  EXPECT_EQ(ResolveAddrinfo(nullptr, "127.0.0.1"), EINVAL);
  EXPECT_FALSE(side.HasEvent());
}

TEST(CmUserEvent, CarriesItsStatusAndArgument) {
  constexpr uint64_t kArgument = 0x0123456789abcdef;
  Side side;
  rdma_cm_id* id = side.NewId();
  EXPECT_EQ(WriteEvent(id, RDMA_CM_EVENT_ESTABLISHED, 0, 0), EINVAL);
  ASSERT_EQ(WriteEvent(id, kUser, -5, kArgument), 0);

  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(side.channel(), &event), 0);
  EXPECT_EQ(NameOf(*event), "RDMA_CM_EVENT_USER");
  EXPECT_EQ(event->id, id);
  EXPECT_EQ(event->status, -5);
  uint64_t argument = 0;
  std::memcpy(&argument, &event->param, sizeof(argument));
  EXPECT_EQ(argument, kArgument);
  rdma_ack_cm_event(event);
}

TEST(CmUserEvent, IsNoRequestToASynchronousListener) {
  rdma_cm_id* listener = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &listener, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_bind_addr(listener, At("127.0.0.1", 0).get()), 0);
  ASSERT_EQ(rdma_listen(listener, 1), 0);
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(WriteEvent(listener, kUser, 0, 0), 0);
    rdma_cm_id* request = nullptr;
    EXPECT_EQ(ErrorOf(rdma_get_request(listener, &request)), EINVAL);
  }
  EXPECT_EQ(rdma_destroy_id(listener), 0);
}

TEST(CmErrors, EpollForRsocketsIsNotSupported) {
  EXPECT_EQ(ErrorOf(CallVersion("RDMACM_1.5", "repoll_create", 0)), EOPNOTSUPP);
}

}  // namespace
}  // namespace metaroce::cm_test
