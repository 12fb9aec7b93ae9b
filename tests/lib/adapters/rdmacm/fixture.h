// Both ends of a connection, as a program would write them. A step that fails throws.

#ifndef METAROCE_TESTS_LIB_ADAPTERS_RDMACM_FIXTURE_H_
#define METAROCE_TESTS_LIB_ADAPTERS_RDMACM_FIXTURE_H_

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "tests/support/waiting.h"

namespace metaroce::cm_test {

// Only a test that is failing waits this long.
inline constexpr std::chrono::milliseconds kPatience(30'000);

// InfiniBand's reasons for a rejection.
inline constexpr int kTimedOut = 4;
inline constexpr int kNoListener = 8;
inline constexpr int kByConsumer = 28;
// And for refusing a lookup.
inline constexpr int kNoService = 1;
inline constexpr int kLookupRejected = 2;

// The errno of a call that returns 0 or -1.
inline int ErrorOf(int result) { return result == 0 ? 0 : errno; }
void Must(bool succeeded, const char* what);

class At {
 public:
  At(const char* host, uint16_t port);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }

 private:
  sockaddr_storage storage_ = {};
};

std::string HostOf(const sockaddr* address);
uint16_t BoundPort(const UniqueFd& socket);
inline uint16_t PortOf(rdma_cm_id* id) { return ntohs(rdma_get_src_port(id)); }

inline std::string Padded(std::string text, size_t length) {
  text.resize(length);
  return text;
}

// It points into `private_data`.
rdma_conn_param Param(const std::string& private_data);
ibv_qp_init_attr SmallQp(ibv_qp_type type = IBV_QPT_RC);
ibv_qp_attr Query(ibv_qp* qp);
ibv_wc Completion(ibv_cq* cq);

// A copy of an event that has been acked.
struct Heard {
  rdma_cm_id* id;
  rdma_cm_id* listener;
  int status;
  rdma_conn_param param;
  std::string private_data;
  rdma_ud_param ud;
};

// A channel, with the ids and memory of one program.
class Side {
 public:
  explicit Side(rdma_port_space space = RDMA_PS_TCP);
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
  ~Side();

  rdma_event_channel* channel() const { return channel_; }

  rdma_cm_id* NewId();
  rdma_cm_id* Bind(const char* host = "127.0.0.1");
  rdma_cm_id* Listen(const char* host = "127.0.0.1", int backlog = 0);
  // An id that is ready to connect, but for its QP.
  rdma_cm_id* Resolve(uint16_t port, const char* host = "127.0.0.1");
  // These two give the id a QP first.
  rdma_cm_id* Connect(uint16_t port, const char* host = "127.0.0.1");
  rdma_cm_id* Accept();
  void AddQp(rdma_cm_id* id);
  void Destroy(rdma_cm_id* id);

  // The next event, which must be of this type.
  Heard Await(rdma_cm_event_type type);
  bool HasEvent() const;

  // Each moves all of memory().
  void PostSend(rdma_cm_id* id);
  void PostReceive(rdma_cm_id* id);
  std::array<char, 64>& memory() { return memory_; }
  const ibv_mr& region() const { return *region_; }

 private:
  rdma_port_space space_;
  rdma_event_channel* channel_;
  std::vector<rdma_cm_id*> ids_;
  std::array<char, 64> memory_ = {};
  ibv_mr* region_ = nullptr;
};

struct Pair {
  explicit Pair(const char* listen_on = "127.0.0.1", const char* connect_to = "127.0.0.1");

  // Whether a message from the client arrives whole.
  bool Carries();

  Side server;
  Side client;
  rdma_cm_id* listener;
  rdma_cm_id* active;
  rdma_cm_id* passive;
};

// A plain socket on loopback, for a test that plays the peer.
class Tcp {
 public:
  // On a free port, which refuses connections until Listen().
  static Tcp Bound();
  // Not valid() if refused.
  static Tcp To(uint16_t port, const char* host = "127.0.0.1");

  bool valid() const { return fd_.valid(); }
  uint16_t port() const { return BoundPort(fd_); }
  void Listen() const;
  Tcp Accept() const;
  void Write(const std::string& bytes) const;
  // Fewer if the connection ends.
  std::string Read(size_t length) const;
  // Or has ended.
  bool HasInput() const { return test::IsReadable(fd_.get()); }
  void Reset();

 private:
  explicit Tcp(int fd) : fd_(fd) {}

  UniqueFd fd_;
};

}  // namespace metaroce::cm_test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_RDMACM_FIXTURE_H_
